"""A setting takes effect or is refused, and a cell means what its user sees."""

import datetime
import re
import zipfile

import discs
import openpyxl
import pytest
from openpyxl.utils.datetime import CALENDAR_MAC_1904


@pytest.fixture
def shots(lake):
    for radius, name in enumerate("abc", 3):
        discs.cine(lake.folder / f"may/{name}.cine", radius)
    lake.run("ingest", "may")
    return lake


def column(lake, name):
    return lake.values(f"SELECT {name} FROM videos ORDER BY video")


def workbook(lake, rows, merged=(), epoch=None):
    book = openpyxl.Workbook()
    book.epoch = epoch or book.epoch
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(lake.folder / "s.xlsx")
    return "set", "--sheet", "s.xlsx"


def test_a_name_near_a_settings_is_that_setting_or_is_refused(shots):
    (shots.folder / "s.csv").write_text('Shot,Start of window [frame],Excluded frames,ROI in pixels\na,2,4,"0,0,9,9"\n')
    shots.run("set", "--sheet", "s.csv")
    assert shots.rows("SELECT window_start, exclude_frames, roi FROM videos WHERE video = 'a'") == [(2, "4", "0,0,9,9")]
    assert "Did you mean 'window_end'?" in shots.refuse("set", "--video", "a", "windwo_end=5")
    assert "give it as window_end" in shots.refuse("set", "--video", "a", "Window end (ms)=5")


def test_a_value_goes_with_its_cell_in_a_jobs_sheet(lake):
    discs.cine(lake.folder / "incoming/a.cine")
    job = '[[ingest]]\nfrom = "incoming"\nsettle = "0s"\nsheet = "s.csv"\nmm_per_px = 0.5'
    (lake.folder / "job.toml").write_text(job)

    def night(sheet):
        (lake.folder / "s.csv").write_text(sheet)
        lake.run("run", "job.toml")
        return lake.rows("SELECT mm_per_px, window_start, window_end FROM videos")[0]

    headings = "video,mm_per_px,window_start,window_end\n"
    assert night(f"{headings}a,0.1,2,") == (0.1, 2, None)
    lake.run("set", "--video", "a", "window_end=8")
    assert night(f"{headings}a,,n/a,") == (0.5, None, 8)
    version = lake.version()
    assert night(f"{headings}a,,,") == (0.5, None, 8) and lake.version() == version
    assert night(f"{headings}a,0.2,3,7") == (0.2, 3, 7)
    assert night("video,mm_per_px\na,0.2") == (0.2, None, None)
    assert night("video,mm_per_px\nb,0.3") == (0.2, None, None)


def test_a_row_for_another_folders_film_is_not_applied(shots):
    (shots.folder / "s.csv").write_text(
        "file,mm_per_px\njune/a.cine,0.1\nD:\\2026\\May\\b.cine,0.2\nold/may/c.cine,0.4\nmay/c,0.3"
    )
    assert "'june/a.cine' matches no video" in shots.run("set", "--sheet", "s.csv").stderr
    assert column(shots, "mm_per_px") == [None, 0.2, 0.3]


def test_merged_cells_hold_for_all_their_rows(shots):
    rows = [["Campaign of May"], ["shot", "gas", "mm_per_px"], ["First day"], ["a", "Ne", 0.1], ["b", None, 0.2], ["c"]]
    shots.run(*workbook(shots, rows, merged=["A1:C1", "A3:C3", "B4:B6", "C5:C6"]))
    assert (column(shots, "gas"), column(shots, "mm_per_px")) == (["Ne"] * 3, [0.1, 0.2, 0.2])


@pytest.mark.parametrize(("cell", "cause"), [("=1/8", "has no stored value"), ("#REF!", "the error #REF!")])
def test_a_cell_with_no_value_is_refused(shots, cell, cause):
    message = shots.refuse(*workbook(shots, [["shot", "fps"], ["a", 5], ["b", cell]]))
    assert "s.xlsx: row 3" in message and cause in message


def test_an_error_in_a_column_of_the_users_own_is_null(shots):
    shots.run("set", "--video", "b", "angle=7")
    shots.run(*workbook(shots, [["shot", "angle"], ["a", 5], ["b", "#DIV/0!"], ["c", 100]]))
    assert column(shots, "angle") == [5, None, 100]


def test_a_zero_that_stands_in_for_a_formulas_value_is_refused(shots):
    command = workbook(shots, [["shot", "angle"], ["a", "=10+5"]])
    with zipfile.ZipFile(shots.folder / "s.xlsx") as book:
        parts = {name: re.sub(rb"<v ?/>|<v></v>", b"<v>0</v>", book.read(name)) for name in book.namelist()}
    assert b"<v>0</v>" in parts["xl/worksheets/sheet1.xml"]
    with zipfile.ZipFile(shots.folder / "s.xlsx", "w") as book:
        for name, content in parts.items():
            book.writestr(name, content)
    assert "has no stored value" in shots.refuse(*command)


@pytest.mark.parametrize("epoch", [None, CALENDAR_MAC_1904])
def test_times_and_durations_read_as_they_are_shown(shots, epoch):
    cells = {
        "clock": (datetime.time(9, 5), "09:05"),
        "exact": (datetime.time(23, 59, 30), "23:59:30"),
        "cooling": (datetime.timedelta(hours=50, minutes=1), "50:01:00"),
        "stamp": (datetime.datetime(2026, 2, 3, 0, 0, 0, 500_000), "2026-02-03 00:00:00.500"),
        "made": (datetime.date(2026, 2, 3), "2026-02-03"),
    }
    shots.run(*workbook(shots, [["shot", *cells], ["a", *(value for value, _ in cells.values())]], epoch=epoch))
    assert {name: column(shots, name)[0] for name in cells} == {name: shown for name, (_, shown) in cells.items()}


def test_labels_are_read_as_sheets_are(shots):
    rows = [["Masks of May"], ["Shot no.", "Frame number", "RLE", "dialect"], ["a", 1, "0 7", "rows"]]
    workbook(shots, rows)
    shots.run("import", "truth", "s.xlsx")
    assert shots.rows("SELECT video, frame, mask_area(truth) FROM frames WHERE truth IS NOT NULL") == [("a", 1, 7)]
