"""The report as a browser shows it, against SQL and the simulator's truth."""

import csv
import re
import shutil

import discs
import numpy as np
import pytest
from harness import BUILTIN_CARD, Lake
from pytest import approx
from selenium.webdriver import ActionChains, Keys

WIDTH, HEIGHT, FRAMES = 640, 304, 30
SPOILT_FRAME = 17
MARKUP = ["<script>", "<img src=x onerror=alert(1)>", "=1+1"]
BLURS = {MARKUP[0]: 1, MARKUP[1]: 3, "sharp": 1e-9, MARKUP[2]: 2}
CHARTS = ["size-by-number", "size-by-volume", "speed", "size-against-speed"]


def add_shot(lake, name, *, fragments=60, scale=("--mm-per-px", 0.1), edit=list):
    """Ingests a simulated film with its true masks, after `edit` has had their rows."""
    size = [f"--width={WIDTH}", f"--height={HEIGHT}", f"--frames={FRAMES}"]
    lake.run("simulate", f"{name}.cine", *size, f"--fragments={fragments}")
    lake.run("ingest", f"{name}.cine", "--duplicates", *scale)
    path = lake.folder / f"{name}.masks.csv"
    rows = edit(list(csv.DictReader(path.read_text().splitlines())))
    with open(path, "w", newline="") as file:
        table = csv.DictWriter(file, list(rows[0]))
        table.writeheader()
        table.writerows(rows)
    lake.run("import", "mask", path, "--format", "rle-csv")


def with_false_blob(rows):
    runs = " ".join(f"{y * WIDTH + 10} 240" for y in range(5, 65))
    return [*rows, rows[0] | dict(frame=SPOILT_FRAME, instance=9999, rle=runs)]


def first_twenty_frames(rows):
    return [row for row in rows if int(row["frame"]) < 20]


@pytest.fixture(scope="module")
def shot(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("shot"))
    add_shot(lake, "shot", edit=with_false_blob)
    return lake


@pytest.fixture(scope="module")
def campaign(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("campaign"))
    # As text, 9 would sort after 60 and 140.
    for name, fragments, angle in zip(MARKUP, [60, 9, 140], [25, 100, 5], strict=True):
        add_shot(lake, name, fragments=fragments)
        lake.run("set", "--video", name, f"tilt={angle}")
    add_shot(lake, "partial", edit=first_twenty_frames)
    lake.run("set", "--video", "=1+1", "note=<b>x</script><!--{{script}}{{style}}{{data}}")
    return lake


@pytest.fixture(scope="module")
def relabelled_lake(tmp_path_factory):
    """Its last version has a model that draws every disc smaller. The more blur, the more so."""
    lake = Lake(tmp_path_factory.mktemp("relabelled"))
    films = [discs.cine(lake.folder / f"{name}.cine", blur=blur) for name, blur in BLURS.items()]
    lake.run("ingest", *films, "--mm-per-px", 0.1)
    for level in [discs.BAD, discs.GOOD]:
        discs.add_model(lake, level)
        lake.run("label", "mask", discs.SEGMENT)
    return lake.path


@pytest.fixture
def relabelled(lake, relabelled_lake):
    shutil.copytree(relabelled_lake, lake.path)
    return lake


def assert_shows(text, value):
    """The text is the value, rounded to the digits that it has."""
    if value is None:
        assert text == "\N{EN DASH}"
    elif isinstance(value, str):
        assert text == value
    elif text.startswith("<"):
        assert 0 <= value < 0.001
    else:
        digits = text.replace(",", "").removesuffix("%")
        half_a_step = 0.501 * 10 ** -len(digits.partition(".")[2])
        assert float(digits) == approx(value * (100 if text.endswith("%") else 1), abs=half_a_step)


def keys(page, selector):
    return [element.get_attribute("data-key") for element in page.all(selector)]


def column(page, key):
    return page.texts(f'#shots tbody [data-key="{key}"] > span:first-child')


def headline(page, key):
    return page.text(f'#headline [data-key="{key}"] .value > :first-child')


def shown_frame(page):
    return int(page.text("#caption strong").removeprefix("Frame "))


def drawn_mask(page, canvas="#stage canvas"):
    """The frames are grey, so whatever is green is the mask."""
    pixels = page.pixels(canvas).astype(int)
    return pixels[..., 1] - pixels[..., 0] > 30


def test_the_figures_are_those_of_sql(report, shot):
    page = report(shot)
    (expected,) = shot.sql("SELECT * FROM shots")
    assert page.text("h1") == "shot"
    assert {"fragments", "volume_mm3", "volume_d50_mm", "mean_speed_m_s"} <= set(keys(page, "#headline > *"))
    for key in keys(page, "#headline > *"):
        assert_shows(headline(page, key), expected.get(key))

    shown = [key for key in keys(page, "#shots thead th") if not key.startswith("facts.")]
    assert {"parks_beta_per_mm", "untracked_share", "half_pixel_volume_change"} <= set(shown)
    assert "pellet_share" not in shown
    for key in shown:
        assert_shows(*column(page, key), expected[key])
    low, high = re.findall(r"[\d.]+", page.text('#shots tbody [data-key="volume_d50_mm"] small'))
    assert_shows(low, expected["volume_d50_low_mm"])
    assert_shows(high, expected["volume_d50_high_mm"])


def test_it_names_what_its_numbers_came_from(report, lake):
    add_shot(lake, "shot")
    lake.run("model", "add", "plume", BUILTIN_CARD)
    lake.run("label", "found", "segment('plume', image)")
    version = lake.version()
    text = report(lake, "--column", "found").text("#provenance")
    assert text.startswith(f"Lake version {version} ")
    assert "column found = segment('plume', image)" in text
    assert f"model plume {lake.value('SELECT hash FROM models')[:12]}" in text
    assert re.search(r"tracker revision \d+", text)
    assert text.endswith(lake.run("--version").stdout.strip())


def test_imported_masks_name_no_model(report, shot):
    text = report(shot).text("#provenance")
    assert "column mask (imported)" in text and "model" not in text


def test_the_charts_hold_every_fragment_and_the_fit(report, shot):
    page = report(shot)
    ((fragments, beta),) = shot.rows("SELECT fragments, parks_beta_per_mm FROM shots")
    assert [figure.get_attribute("id") for figure in page.all("#charts figure:has(svg)")] == CHARTS
    for chart in ["size-by-number", "speed"]:
        assert sum(int(tip.split()[-1]) for tip in page.texts(f"#{chart} .bar title")) == fragments
    shares = [float(tip.split()[-1]) for tip in page.texts("#size-by-volume .bar title")]
    assert sum(shares) == approx(100, abs=0.5)
    assert len(page.all("#size-against-speed circle")) == fragments
    assert page.texts("#size-against-speed .label") == ["Diameter (mm)", "Speed (m/s)"]
    for chart in ["size-by-number", "size-by-volume"]:
        assert page.one(f"#{chart} .fit").size["width"] > 100
    fit = re.match(r"β = (\S+) ± \S+ per mm, p-value", page.text("#size-by-number figcaption p"))
    assert_shows(fit[1], beta)


def test_without_calibration_it_speaks_of_pixels(report, lake):
    add_shot(lake, "shot", scale=())
    page = report(lake)
    assert_shows(headline(page, "d50_px"), lake.value("SELECT d50_px FROM shots"))
    assert column(page, "d50_mm") == []
    assert page.texts("#size-against-speed .label") == ["Diameter (px)", "Speed (px/frame)"]


@pytest.mark.parametrize("limit", [[], ["--frames", 8]])
def test_the_most_doubtful_frame_comes_first(report, shot, limit):
    page = report(shot, *limit)
    assert page.texts("#thumbnails strong")[0] == f"Frame {SPOILT_FRAME}"
    assert "%" in page.texts("#thumbnails small")[0]
    assert drawn_mask(page, "#thumbnails canvas")[5:65, 10:250].all()
    assert shown_frame(page) == SPOILT_FRAME
    page.click("#thumbnails > :last-child")
    assert f"Frame {shown_frame(page)}" == page.texts("#thumbnails strong")[-1]


def test_stepping_draws_each_frames_own_mask(report, shot):
    page = report(shot)
    truth = shot.masks("mask", "shot")

    def assert_at(frame):
        assert shown_frame(page) == frame
        assert np.array_equal(drawn_mask(page), truth[frame])

    assert_at(SPOILT_FRAME)
    page.click("#next")
    assert_at(SPOILT_FRAME + 1)
    page.press("body", Keys.ARROW_RIGHT)
    assert_at(SPOILT_FRAME + 2)
    page.click("#previous")
    assert_at(SPOILT_FRAME + 1)
    page.press("#slider", Keys.ARROW_LEFT)
    assert_at(SPOILT_FRAME)
    page.press("#slider", Keys.END)
    page.press("body", Keys.ARROW_RIGHT)
    assert_at(FRAMES - 1)
    assert not page.one("#next").is_enabled()


def test_masks_and_tracks_can_be_hidden(report, shot):
    page = report(shot)
    truth = shot.masks("mask", "shot")
    assert page.all("#stage .fragment")
    page.click("#show-tracks")
    assert not page.all("#stage .fragment")
    page.click("#show-masks")
    page.click("#next")
    assert not drawn_mask(page).any()
    grey, mask = page.pixels("#stage canvas")[..., 0], truth[shown_frame(page)]
    assert grey[mask].mean() < 0.7 * grey[~mask].mean()


def test_pointing_at_a_fragment_names_its_track(report, shot):
    page = report(shot)
    page.click("#next")
    ((x, y, track),) = shot.rows(f"""SELECT x, y, track FROM sightings JOIN fragments USING (video, track)
        WHERE frame = {shown_frame(page)} AND NOT touches_border ORDER BY diameter_px DESC LIMIT 1""")
    canvas = page.one("#stage canvas")
    page.driver.execute_script("arguments[0].scrollIntoView()", canvas)
    zoom = canvas.size["width"] / WIDTH
    from_centre = (x + 0.5 - WIDTH / 2) * zoom, (y + 0.5 - HEIGHT / 2) * zoom
    ActionChains(page.driver).move_to_element_with_offset(canvas, *map(round, from_centre)).perform()
    assert page.one("#tooltip").text.startswith(f"track {track} · fragment")


def test_the_table_sorts_numbers_as_numbers_with_nulls_last(report, campaign):
    page = report(campaign)
    for key, order in [("fragments", [1, 0, 2]), ("facts.tilt", [2, 0, 1])]:
        rising = [MARKUP[i] for i in order]
        heading = f'#shots thead [data-key="{key}"]'
        page.click(heading)
        assert column(page, "video") == [*rising, "partial"]
        assert keys(page, "[aria-sort]") == keys(page, "[aria-sort=ascending]") == [key]
        page.press(f"{heading} button", Keys.ENTER)
        assert column(page, "video") == [*reversed(rising), "partial"]
        assert keys(page, "[aria-sort=descending]") == [key]


def test_a_campaign_adds_up_its_complete_shots(report, campaign):
    page = report(campaign)
    counts = dict(campaign.rows("SELECT video, fragments FROM shots WHERE complete"))
    assert page.text("h1") == "4 shots"
    assert_shows(headline(page, "fragments"), sum(counts.values()))
    assert len(page.all("#size-against-speed circle")) == sum(counts.values())
    together, *videos = page.texts("#shot option")
    assert together == "All complete shots" and sorted(videos) == sorted(MARKUP)
    for position, video in enumerate(videos, 2):
        page.click(f"#shot :nth-child({position})")
        assert len(page.all("#size-against-speed circle")) == counts[video]


def test_names_and_sheet_cells_stay_text(report, campaign):
    page = report(campaign)
    assert sorted(column(page, "video")) == sorted([*MARKUP, "partial"])
    assert "<b>x</script><!--{{script}}{{style}}{{data}}" in column(page, "facts.note")
    assert set(page.texts("#video option")) & set(MARKUP)
    assert not page.all("img, b") and len(page.all("script")) == 2


@pytest.mark.parametrize("name", MARKUP)
def test_a_name_stays_text_in_the_title(report, campaign, name):
    page = report(campaign, "--where", f"video = '{name}'")
    assert page.text("h1") == page.text("#video option") == name
    assert page.driver.title.startswith(name)
    assert not page.all("img") and len(page.all("script")) == 2


def test_a_partly_labelled_video_is_marked_in_a_campaign(report, campaign):
    page = report(campaign)
    assert "partial" in page.one("#warnings").text
    assert page.texts("#shots tr.partial th > span") == ["partial", "partly labelled"]
    assert_shows(page.text('#shots tr.partial [data-key="volume_mm3"]'), None)
    assert_shows(page.text('#shots tr.partial [data-key="unlabelled_frames"]'), FRAMES - 20)


def test_a_partly_labelled_video_has_no_figures_of_its_own(report, campaign):
    page = report(campaign, "--where", "video = 'partial'")
    assert page.text("h1 .badge") == "partly labelled"
    assert_shows(headline(page, "volume_mm3"), None)
    assert not page.all("#charts svg")
    page.press("#slider", Keys.END)
    assert page.texts("#caption .badge") == ["unlabelled"]


def test_a_film_with_no_fragments(report, lake):
    add_shot(lake, "empty", fragments=0)
    page = report(lake)
    assert headline(page, "fragments") == "0"
    assert page.text("#charts") == "No fragments were found."
    assert not drawn_mask(page).any()
    assert not re.search("NaN|undefined|null", page.one("body").text)


def changes(page):
    """Each row's cells by their keys, in the page's order."""
    names, columns = page.texts("#changed-shots tbody th"), keys(page, "#changed-shots tbody tr:first-child td")
    cells = zip(*(page.texts(f'#changed-shots td[data-key="{key}"]') for key in columns), strict=True)
    return {name: dict(zip(columns, row, strict=True)) for name, row in zip(names, cells, strict=True)}


def assert_shows_share(text, share):
    assert text[0] == ("+" if share > 0 else "\N{MINUS SIGN}")
    assert_shows(text[1:], abs(share))


def test_a_new_model_shows_what_it_did_to_each_shot_largest_change_first(report, relabelled):
    version = relabelled.version() - 1
    before, after = (
        {row["video"]: row for row in relabelled.sql("SELECT * FROM shots", *at)} for at in [["--at", version], []]
    )
    page = report(relabelled)
    rows = changes(page)
    assert list(rows) == sorted(BLURS, key=BLURS.get, reverse=True)
    assert not page.all("img") and len(page.all("script")) == 2
    for video, cells in rows.items():
        largest, shares = cells.pop("largest"), []
        assert set(cells) == {"fragments", "volume_mm3", "d50_mm", "volume_d50_mm", "mean_speed_m_s"}
        for key, text in cells.items():
            old, new = before[video][key], after[video][key]
            if old == new:
                assert_shows(text, new)
                continue
            shown_old, shown_new, share = re.fullmatch(r"(\S+) → (\S+) \((\S+)\)", text).groups()
            shares.append(new / old - 1)
            assert_shows(shown_old, old)
            assert_shows(shown_new, new)
            assert_shows_share(share, shares[-1])
        if shares:
            assert_shows_share(largest, max(shares, key=abs))
        else:
            assert largest == "no change"
    note = page.text("#changes-note")
    assert re.search(rf"[Ll]ake version {version}\b", note)
    assert relabelled.value("SELECT model_hash FROM runs ORDER BY version LIMIT 1")[:12] in note


def test_only_the_masks_count_as_a_change(report, relabelled):
    relabelled.run("set", "--video", "sharp", "mm_per_px=0.3")
    relabelled.run("correct", "mask", discs.pngs(relabelled.folder / "fixed", "sharp", {4: discs.masks(7)[4]}))
    relabelled.run("ingest", discs.cine(relabelled.folder / "later.cine", 7))
    relabelled.run("label", "mask", discs.SEGMENT)
    page = report(relabelled)
    rows = changes(page)
    assert set(rows) == set(BLURS) and "1 shot." in page.text("#changes-note")
    assert rows["sharp"]["largest"] == "no change"
    assert_shows(rows["sharp"]["volume_mm3"], relabelled.value("SELECT volume_mm3 FROM shots WHERE video = 'sharp'"))


def test_a_model_that_finds_nothing_shows_as_a_change(report, relabelled):
    discs.add_model(relabelled, 0)
    relabelled.run("label", "mask", discs.SEGMENT)
    page = report(relabelled)
    shown = {(cells["largest"], cells["fragments"]) for cells in changes(page).values()}
    assert shown == {("all lost", "3 → 0 (\N{MINUS SIGN}100.0%)")}
    assert not re.search("NaN|Infinity|undefined|null|false", page.one("#changes").text)


def test_without_a_change_there_is_no_such_section(report, relabelled):
    assert not report(relabelled, "--at", relabelled.version() - 1).all("#changes")
    relabelled.run("gc", "--keep", "0s", "--delete")
    assert not report(relabelled).all("#changes")
