"""Calibration and shot data, from sheets and from `set`."""

import csv
import datetime
import io

import cameras
import numpy as np
import openpyxl
import pytest
import tifffile
from harness import noise
from pytest import approx
from skimage.draw import disk

HEADINGS = ["Shot", "Scale (mm/px)", "Frame rate (Hz)", "Pellet diameter (mm)", "Neon %", "Angle (°)", "Gas"]
ROWS = [["a", 0.2, 30000, 8.5, 10, -12.5, "Ne, D2"], ["b", 0.125, 20000, 12, 0, 25, "D2"]]
COLUMNS = "video, mm_per_px, fps, pellet_diameter_mm, neon_percent, angle_deg, gas"


def films(lake, *names):
    for seed, name in enumerate(names):
        path = lake.folder / "films" / f"{name}.tif"
        path.parent.mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(path, noise((5, 8, 12), seed=seed), photometric="minisblack")
    return "films"


def text_sheet(lake, text):
    (lake.folder / "shots.csv").write_bytes(text.encode())
    return "shots.csv"


def csv_sheet(lake, rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text_sheet(lake, text.getvalue())


def xlsx_sheet(lake, *worksheets):
    book = openpyxl.Workbook()
    for rows in worksheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
        for cell in (cell for row in sheet for cell in row if cell.data_type == "f"):
            cell.data_type = "s"
    book.save(lake.folder / "shots.xlsx")
    return "shots.xlsx"


def videos(lake, columns="*"):
    return lake.rows(f"SELECT {columns} FROM videos ORDER BY video")


@pytest.fixture
def two(lake):
    lake.run("ingest", films(lake, "a", "b"))
    return lake


@pytest.mark.parametrize("write", [csv_sheet, xlsx_sheet])
def test_ingest_takes_calibration_and_own_columns_from_a_sheet(lake, write):
    sheet = write(lake, [["Campaign of May"], [], HEADINGS, *ROWS, ["lost", 1]])
    result = lake.run("ingest", films(lake, "a", "b", "extra"), "--sheet", sheet)
    assert videos(lake, COLUMNS) == [*map(tuple, ROWS), ("extra", *[None] * 6)]
    assert f"{sheet}: row 6: 'lost' matches no video" in result.stderr
    assert "extra: the sheet has no row for it" in result.stderr
    assert "2 of 3" in result.stdout


@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_set_takes_a_sheet_with_any_separator(two, delimiter):
    two.run("set", "--sheet", csv_sheet(two, [HEADINGS, *ROWS], delimiter=delimiter))
    assert videos(two, COLUMNS) == [*map(tuple, ROWS)]


def test_a_decimal_comma_is_a_decimal_point(two):
    two.run(
        "set", "--sheet", text_sheet(two, "\ufeffvideo;mm_per_px;speed;exclude_frames\na;0,2;1,5;1,3\nb;0,125;2;\n")
    )
    assert videos(two, "mm_per_px, speed, exclude_frames") == [(0.2, 1.5, "1,3"), (0.125, 2, None)]


def test_a_comma_in_one_column_or_cell_changes_no_other_number(two):
    assert "more cells" in two.refuse("set", "--sheet", text_sheet(two, "video,fps,notes\na,30,000,\n"))
    sheet = text_sheet(two, 'video,cameras,pressure_pa\na,"1,2","30,000"\n')
    assert "'30,000' could be for thousands" in two.refuse("set", "--sheet", sheet)
    assert "'30.000'" in two.refuse("set", "--sheet", text_sheet(two, 'video,fps,mm_per_px\na,30.000,"0,2"\n'))
    two.run("set", "--sheet", text_sheet(two, "video,fps,mm_per_px\na,30\u00a0000,0.1,\nb,20'000,0.2,\n"))
    assert videos(two, "fps, mm_per_px") == [(30000, 0.1), (20000, 0.2)]


def test_dates_and_grouped_numbers_are_stored_so_that_they_compare(two):
    rows = [
        "video;day;made;unclear;pressure",
        "a;17/05/2024;3 Jan 2024 9:30;01/02/2024;12\u00a0500,5",
        "b;01/06/2024;TBD;;7",
    ]
    result = two.run("set", "--sheet", text_sheet(two, "\n".join(rows)))
    assert "could be 2024-02-01 or 2024-01-02" in result.stderr
    expected = [("2024-05-17", "2024-01-03 09:30", "01/02/2024", 12500.5), ("2024-06-01", "TBD", None, 7)]
    assert videos(two, "day, made, unclear, pressure") == expected


def test_a_date_that_was_saved_as_a_day_number_is_pointed_out(two):
    notes = two.run("set", "--sheet", text_sheet(two, "video,Shot date,pressure\na,45429,45430\n")).stderr
    assert "the shot_date '45429' stays a number" in notes and "45430" not in notes
    assert videos(two, "shot_date") == [(45429,), (None,)]


def test_an_accent_matches_however_it_is_encoded(lake):
    lake.run("ingest", films(lake, "cafe\u0301"), "--sheet", text_sheet(lake, "video,mm_per_px\ncaf\u00e9,0.2\n"))
    assert videos(lake, "mm_per_px") == [(0.2,)]


def test_a_point_that_may_group_thousands_in_a_semicolon_sheet_is_not_guessed(two):
    result = two.attempt("set", "--sheet", text_sheet(two, "video;fps\na;30.000\nb;20.000\n"))
    assert result.returncode == 1 and "'30.000'" in result.stderr, videos(two, "fps")


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
def test_a_cell_of_several_lines_costs_no_row(lake, end):
    rows = ["video,mm_per_px,note", 'a,1,"one\ntwo\nthree\nfour"', "b,2,", "c,3,"]
    lake.run("ingest", films(lake, "a", "b", "c"), "--sheet", text_sheet(lake, end.join(rows)))
    assert videos(lake, "mm_per_px, note") == [(1, "one\ntwo\nthree\nfour"), (2, None), (3, None)]


def test_an_unclosed_quote_does_not_swallow_the_rows_below(two):
    result = two.attempt("set", "--sheet", text_sheet(two, 'video,mm_per_px,note\na,1,"cracked\nb,2,whole\n'))
    assert result.returncode == 1 and "row 2: a quote is never closed" in result.stderr
    assert videos(two, "mm_per_px") == [(None,), (None,)]


def test_a_title_is_not_taken_for_the_headings(two):
    two.run("set", "--sheet", text_sheet(two, "Name,May campaign\n\nvideo,mm_per_px\na,1\nb,2\n"))
    assert videos(two, "mm_per_px") == [(1,), (2,)]


def test_a_workbooks_dates_and_other_worksheets(two):
    rows = [["video", "day"], ["a", datetime.date(2024, 5, 7)], ["b", datetime.datetime(2024, 5, 7, 13, 30)]]
    two.run("set", "--sheet", xlsx_sheet(two, [["Notes", "none"]], rows))
    assert videos(two, "day") == [("2024-05-07",), ("2024-05-07 13:30:00",)]
    assert "more than one table" in two.refuse("set", "--sheet", xlsx_sheet(two, rows, rows))


def test_a_shot_number_keeps_its_leading_zero(lake):
    sheet = text_sheet(lake, "video,shot,mm_per_px\n0441,0441,0.1\n442,0442,0.2\n")
    lake.run("ingest", films(lake, "0441", "0442"), "--sheet", sheet)
    assert videos(lake, "video, shot, mm_per_px") == [("0441", "0441", 0.1), ("0442", "0442", 0.2)]


def test_rows_match_file_names_and_an_ambiguous_row_is_not_used(lake):
    lake.run("ingest", films(lake, "may/s1", "june/s1", "may/s2", "may/s3"))
    sheet = text_sheet(lake, "file,mm_per_px\ns1,1\nS2.TIF,2\njune/s3,3\n,4\n")
    notes = lake.run("set", "--sheet", sheet).stderr
    assert "row 2: 's1' is not used, since it could be" in notes
    assert "row 4: 'june/s3' matches no video" in notes
    assert "row 5 names no video" in notes
    assert lake.rows("SELECT source, mm_per_px FROM videos WHERE mm_per_px IS NOT NULL") == [("s2.tif", 2)]


def test_an_empty_or_unknown_cell_changes_nothing(two):
    two.run("set", "--where", "true", "mm_per_px=0.5", "gas=Ne")
    two.run("set", "--sheet", text_sheet(two, "video,mm_per_px,gas\na,,Ar\nb,n/a,\n"))
    assert videos(two, "mm_per_px, gas") == [(0.5, "Ar"), (0.5, "Ne")]


def test_a_column_that_the_lake_measures_is_kept_beside_it(two):
    two.run("set", "--sheet", text_sheet(two, "video,width\na,1024\n"))
    assert videos(two, "width, sheet_width") == [(12, 1024), (12, None)]


def test_one_word_among_numbers_is_pointed_out(two):
    notes = two.run("set", "--sheet", text_sheet(two, "video,speed\na,250\nb,about 90\n")).stderr
    assert "speed holds text" in notes and "about 90" in notes
    two.run("set", "--video", "b", "speed=90")
    assert two.values("SELECT speed FROM videos ORDER BY speed") == [90, 250]


def test_a_bad_sheet_changes_nothing_and_names_file_row_and_cause(two):
    before = two.version(), videos(two)
    for text, causes in [
        ("video,mm_per_px\na,0.1\nb,wide\n", ["row 3", "'wide'", "not a number"]),
        ("video,mm_per_px\na,0.1\nb,-1\n", ["row 3", "'-1'", "above 0"]),
        ("video,fps\na,100\nb,inf\n", ["row 3", "'inf'"]),
        ("video;fps;mm_per_px\na;30,000;0,2\n", ["row 2", "'30,000'", "thousands"]),
        ('video,fps\na,100\nb,"30,000"\n', ["row 3", "'30,000'", "thousands"]),
        ("video;fps;mm_per_px\na;100;0,2\nb;30.000;0,2\n", ["row 3", "'30.000'", "thousands"]),
        ("video,mm_per_px\na,0.1\nb,1,5\n", ["row 3", "under no heading"]),
        ("video,mm_per_px\na,0.1\na,0.2\n", ["row 3", "another mm_per_px"]),
        ('video,roi\na,"0,0,4,4"\nb,"0,0,40,4"\n', ["row 3", "roi", "12x8"]),
        ("video,exclude_frames\na,1\nb,2-5\n", ["row 3", "0 to 4"]),
        ("video,scale\na,0.1\n", ["'scale'", "mm_per_px"]),
        ("video,fps,FPS\na,1,2\n", ["two columns", "fps"]),
        ("video,fps,frame rate\na,1,2\n", ["two columns", "fps"]),
        ("a,0.1\nb,0.2\n", ["heading"]),
        ("video,fps\n", ["no rows"]),
        ("", ["heading"]),
    ]:
        message = two.refuse("set", "--sheet", text_sheet(two, text))
        assert all(cause in message for cause in ["shots.csv", *causes]), (text, message)
    message = two.refuse("set", "--sheet", xlsx_sheet(two, [["video", "fps"], ["a", 1], [], ["b", "#DIV/0!"]]))
    assert all(cause in message for cause in ["shots.xlsx", "row 4", "#DIV/0!"])
    (two.folder / "shots.xlsx").write_text("video,fps\na,1\n")
    assert "shots.xlsx: it is not an xlsx workbook" in two.refuse("set", "--sheet", "shots.xlsx")
    assert "absent.csv" in two.refuse("set", "--sheet", "absent.csv")
    assert "no video was matched" in two.refuse("set", "--sheet", text_sheet(two, "video,fps\nc,1\n"))
    assert (two.version(), videos(two)) == before


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_row_has_its_own_number_after_empty_lines(two, end):
    sheet = text_sheet(two, end.join(["video,fps", "a,1", "", "", "b,fast", ""]))
    assert "row 5:" in two.refuse("set", "--sheet", sheet)


def test_ingest_stores_nothing_with_an_unreadable_sheet(lake):
    assert "row 2" in lake.refuse("ingest", films(lake, "a"), "--sheet", text_sheet(lake, "video,fps\na,fast\n"))
    assert lake.version() == 0


def test_each_change_is_a_version_and_an_empty_value_clears(two):
    first = two.version()
    two.run("set", "--video", "a", "mm_per_px=0.1", "fps=500", "campaign=may", "Shatter angle=25")
    two.run("set", "--where", "shatter_angle IS NULL", "mm_per_px=0,3")
    columns = "mm_per_px, fps, campaign, shatter_angle"
    assert videos(two, columns) == [(0.1, 500, "may", 25), (0.3, None, None, None)]
    assert two.version() == first + 2

    assert "0 video(s) changed" in two.run("set", "--video", "b", "mm_per_px=0.30").stdout
    assert "no video" in two.refuse("set", "--video", "c", "fps=1")
    assert "no video" in two.refuse("set", "--where", "false", "fps=1")
    assert "NAME=VALUE" in two.refuse("set", "--video", "a", "fps")
    assert "'0'" in two.refuse("set", "--video", "a", "gas=Ne", "fps=0")
    assert two.version() == first + 2

    two.run("set", "--video", "a", "mm_per_px=", "fps=", "campaign=", "shatter_angle=")
    assert videos(two, "mm_per_px, fps, campaign") == [(None, None, None), (0.3, None, None)]
    assert "shatter_angle" not in two.sql("SELECT * FROM videos")[0]


def test_ingesting_again_keeps_what_was_set(two):
    two.run("set", "--video", "a", "mm_per_px=0.1", "fps=500", "gas=Ne", "roi=1,1,4,4")
    two.run("ingest", "films")
    two.run("ingest", "films", "--campaign", "may")
    assert videos(two, "campaign, mm_per_px, fps, gas, roi")[0] == ("may", 0.1, 500, "Ne", "1,1,4,4")


def test_calibration_shows_at_once_without_labelling_again(lake):
    frames = np.full((8, 32, 160), 200, np.uint8)
    for number, frame in enumerate(frames):
        frame[disk((16, 12 + 18 * number), 5)] = 20
    lake.ingest_array("a", frames)
    lake.run("label", "mask", "threshold(image, 'below', 100)")
    diameter = np.sqrt(4 * (frames[0] == 20).sum() / np.pi)
    query = (
        "SELECT diameter_mm, speed_m_s, d50_mm, mean_speed_m_s, pellet_share FROM fragments JOIN shots USING (video)"
    )
    assert lake.rows(query) == [(None,) * 5]

    for scale, fps, length in [(0.1, 1000, 3), (0.25, 1000, 3), (0.25, 4000, 5)]:
        sheet = f"video,mm_per_px,fps,pellet_diameter_mm,pellet_length_mm\na,{scale},{fps},4,{length}\n"
        lake.run("set", "--sheet", text_sheet(lake, sheet))
        size, speed = diameter * scale, 18 * scale * fps / 1000
        assert lake.rows(query) == [approx((size, speed, size, speed, size**3 / 6 / (2**2 * length)))]

    lake.run("set", "--video", "a", "fps=", "pellet_length_mm=")
    assert lake.rows(query) == [approx((size, None, size, None, None))]
    lake.run("label", "mask", "threshold(image, 'below', 100)")
    assert lake.value("SELECT sum(frames_computed) FROM runs") == len(frames)


def test_a_cameras_own_stamps_win_over_fps(lake):
    cameras.cine(lake.folder / "a.cine", noise((3, 8, 16)), times=[0, 0.01, 0.02])
    notes = lake.run("ingest", "a.cine", "--sheet", text_sheet(lake, "video,fps\na,500\n")).stderr
    assert "500" in notes
    assert "700" in lake.run("set", "--video", "a", "fps=700").stderr
    assert videos(lake, "fps, fps_source") == [(approx(100), "camera")]
    assert lake.values("SELECT time_s FROM frames ORDER BY frame") == approx([0, 0.01, 0.02], abs=1e-8)


@pytest.mark.parametrize("write", [csv_sheet, xlsx_sheet])
def test_formulas_and_markup_stay_text(lake, write):
    rows = [["<script>", "=2+2", 0.1, -3], ["=1+1", "<script>alert(1)</script>", 0.2, 4], ["@x", "-a", 0.3, 5]]
    sheet = write(lake, [["video", "note", "mm_per_px", "angle"], *rows])
    lake.run("ingest", films(lake, *(row[0] for row in rows)), "--sheet", sheet)
    assert videos(lake, "video, note, mm_per_px, angle") == [*map(tuple, rows)]
    text = lake.run("sql", "--format", "csv", "SELECT video, note, angle FROM videos ORDER BY video").stdout
    assert list(csv.reader(io.StringIO(text)))[1:] == [
        ["<script>", "'=2+2", "-3.0"],
        ["'=1+1", "<script>alert(1)</script>", "4.0"],
        ["'@x", "'-a", "5.0"],
    ]


def export_videos(lake):
    lake.run("ingest", films(lake, "=1+1", "<script>", "0441"))
    lake.run("set", "--where", "true", "mm_per_px=0.125", "fps=29.97", "note==2+2", "shot=0441", "angle=-12")
    lake.run("set", "--video", "=1+1", "roi=1,1,6,6", "window_start=1", "exclude_frames=2,4", "campaign=+may")
    return text_sheet(lake, lake.run("sql", "--format", "csv", "SELECT * FROM videos").stdout)


def test_an_exported_table_of_videos_restores_their_values(lake):
    sheet = export_videos(lake)
    columns = ", ".join(lake.sql("SELECT * FROM videos")[0])
    before = videos(lake)
    names = ["mm_per_px", "fps", "note", "shot", "angle", "roi", "window_start", "exclude_frames", "campaign"]
    lake.run("set", "--where", "true", *(f"{name}=" for name in names))
    lake.run("set", "--sheet", sheet)
    assert videos(lake, columns) == before


def test_an_exported_table_of_videos_adds_no_columns(lake):
    sheet = export_videos(lake)
    before = list(lake.sql("SELECT * FROM videos")[0])
    lake.run("set", "--sheet", sheet)
    assert list(lake.sql("SELECT * FROM videos")[0]) == before
