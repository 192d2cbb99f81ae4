"""The report as a browser shows it, against SQL and the simulator's truth."""

import base64
import re
import shutil

import discs
import numpy as np
import pytest
from harness import BUILTIN_CARD, Lake
from pages import (
    FRAMES,
    HEIGHT,
    MARKUP,
    WIDTH,
    add_shot,
    assert_shows,
    bar_counts,
    beside_the_scale_bar,
    click_pixel,
    column,
    drawn,
    drawn_mask,
    first_twenty_frames,
    keys,
    pointer_at,
    saved_rows,
    shown_frame,
    table_card,
)
from pytest import approx
from selenium.webdriver import Keys

SPOILT_FRAME = 17
BLURS = {MARKUP[0]: 1, MARKUP[1]: 3, "sharp": 1e-9, MARKUP[2]: 2}
CHARTS = ["size-by-number", "size-by-volume", "speed-by-number", "speed-by-volume", "size-against-speed"]


def with_false_blob(rows):
    runs = " ".join(f"{y * WIDTH + 10} 240" for y in range(5, 65))
    return [*rows, rows[0] | dict(frame=SPOILT_FRAME, instance=9999, rle=runs)]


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


def headline(page, key):
    return page.text(f'#headline [data-key="{key}"] .value > :first-child')


def with_filled_masks(page):
    page.choose("#show-masks", "fill")
    page.click("#show-tracks")
    return page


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
    for chart in CHARTS[:4]:
        assert sum(bar_counts(page, chart)) == fragments
    assert len(page.all("#size-against-speed .point")) == fragments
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
    assert (np.ptp(page.pixels("#thumbnails canvas")[5:39, 8:154], axis=2) > 10).all()
    assert shown_frame(page) == SPOILT_FRAME
    page.click("#thumbnails > :last-child")
    assert f"Frame {shown_frame(page)}" == page.texts("#thumbnails strong")[-1]


def test_stepping_draws_each_frames_own_mask(report, shot):
    page = with_filled_masks(report(shot))
    truth = beside_the_scale_bar(shot.masks("mask", "shot"))

    def assert_at(frame):
        assert shown_frame(page) == frame
        assert np.array_equal(beside_the_scale_bar(drawn_mask(page)), truth[frame])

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
    assert page.one("#next").get_attribute("aria-disabled") == "true"


def test_masks_and_tracks_can_be_hidden(report, shot):
    page = report(shot)
    page.choose("#show-masks", "none")
    assert drawn_mask(page).any()
    page.click("#show-tracks")
    page.click("#next")
    assert not drawn_mask(page).any()
    grey = drawn(page, (HEIGHT, WIDTH))[..., 0]
    mask = shot.masks("mask", "shot")[shown_frame(page)]
    assert grey[mask].mean() < 0.7 * grey[~mask].mean()


def test_a_fragment_shows_its_track_its_size_and_its_speed(report, shot):
    page = report(shot)
    page.click("#next")
    (row,) = shot.sql(f"""SELECT * FROM sightings JOIN fragments USING (video, track)
        WHERE frame = {shown_frame(page)} AND clean ORDER BY diameter_px DESC LIMIT 1""")
    pointer_at(page, row["x"], row["y"]).perform()
    assert page.text("#readout").startswith(f"track {row['track']} · fragment")
    click_pixel(page, row["x"], row["y"])
    for key in ["diameter_mm", "speed_m_s", "sightings"]:
        assert_shows(page.text(f'#inspector [data-key="{key}"] > span'), row[key])
    assert len(page.all("#strip canvas")) == min(row["sightings"], 8)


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
    assert len(page.all("#size-against-speed .point")) == sum(counts.values())
    together, *videos = page.texts("#shot option")
    assert together == "All" and sorted(videos) == sorted([*MARKUP, "partial"])
    for video in MARKUP:
        page.choose("#shot", video)
        assert len(page.all("#size-against-speed .point")) == counts[video]


def test_names_and_sheet_cells_stay_text(report, campaign):
    page = report(campaign)
    assert sorted(column(page, "video")) == sorted([*MARKUP, "partial"])
    assert "<b>x</script><!--{{script}}{{style}}{{data}}" in column(page, "facts.note")
    assert set(page.texts("#video option")) > set(MARKUP)
    assert not page.all("img:not([alt]), b") and len(page.all("script")) == 2


@pytest.mark.parametrize("name", MARKUP)
def test_a_name_stays_text_in_the_title(report, campaign, name):
    page = report(campaign, "--where", f"video = '{name}'")
    assert page.text("h1") == page.text("#video option") == name
    assert page.driver.title.startswith(name)
    assert not page.all("img") and len(page.all("script")) == 2


def test_a_partly_labelled_video_is_marked_in_a_campaign(report, campaign):
    page = report(campaign)
    assert "no verdictpartialonly partly labelled; 10 frames without a mask" in page.texts("#verdict-list li")
    assert page.texts("#shots tr.withheld th") == ["partial"]
    assert page.texts("#omitted li") == ["partial: only partly labelled."]
    assert_shows(page.text('#shots tr.withheld [data-key="volume_mm3"]'), None)
    assert_shows(page.text('#shots tr.withheld [data-key="unlabelled_frames"]'), FRAMES - 20)


def test_a_partly_labelled_video_has_no_figures_of_its_own(report, campaign):
    page = report(campaign, "--where", "video = 'partial'")
    assert_shows(headline(page, "volume_mm3"), None)
    assert page.text("#charts").endswith("this shot has no figures: only partly labelled.")
    page.press("#slider", Keys.END)
    assert page.texts("#caption .badge") == ["unlabelled"]


def test_a_shot_with_two_usable_frames_says_so(report, lake):
    add_shot(lake, "shot")
    lake.run("set", "--video=shot", "window_start=10", "window_end=11")
    assert report(lake).text("#charts").endswith("only 2 usable frames, where tracking needs 3.")


def test_it_leads_with_the_verdicts_and_names_each_shot_that_is_not_good(report, lake):
    for seed in range(12):
        add_shot(lake, f"late{seed:02}", f"--seed={seed}", fragments=40)
    lake.run("set", "--where", "video <> 'late00'", "window_end=8")
    page = report(lake, "--frames", 12)
    others = dict(lake.rows("SELECT video, problems FROM shots WHERE quality <> 'good'"))
    assert len(others) > 10 and page.all("main > section")[0].get_attribute("id") == "verdicts"
    assert (
        dict(zip(page.texts("#verdict-list strong"), page.texts("#verdict-list li > :last-child"), strict=True))
        == others
    )
    assert len(page.all("#video option")) == len(page.all("#contact-sheet img")) == 12


def test_it_says_which_shots_it_has_no_frames_of(report, campaign):
    page = report(campaign, "--frames", 2)
    held = set(page.texts("#video option"))
    assert set(page.text("#frames details p").split(", ")) == {*MARKUP, "partial"} - held and len(held) == 2
    assert len(page.all("#contact-sheet img")) == 4
    bare = report(campaign, "--frames", 0)
    assert not bare.all("#contact-sheet img, canvas") and "holds no frames" in bare.text("#frames")


def test_it_compares_by_a_column_and_saves_what_its_sql_gives(report, campaign):
    page = report(campaign, "--by", "tilt", "--where", "tilt <> 100")
    assert page.texts("#size-by-number .key text") == ["tilt = 5", "tilt = 25", "Parks fit"]
    rows = saved_rows(page, campaign, "#size-by-volume", extra=["parks_fit_share"])
    assert {row["group"] for row in rows} == {5, 25}
    for card in ["#size-against-speed", "#trend", table_card("groups"), table_card("shots")]:
        saved_rows(page, campaign, card)
    page.one("#size-by-number svg").send_keys(Keys.ARROW_RIGHT, Keys.ENTER)
    page.settle()
    assert len(saved_rows(page, campaign, table_card("fragments"))) == bar_counts(page, "size-by-number")[0]
    assert "did you mean 'tilt'" in campaign.refuse("report", "--output=other.html", "--by=tlit").lower()


def test_a_jobs_report_has_the_same_comparison(report, campaign):
    (campaign.folder / "job.toml").write_text('output = "results"\n[report]\nby = "tilt"\n')
    campaign.run("run", "job.toml")
    report(campaign, "--by", "tilt")
    assert (campaign.folder / "results/report.html").read_text() == (campaign.folder / "report.html").read_text()


def test_every_cell_of_its_tables_is_on_the_printed_page(report, campaign):
    page = report(campaign)
    devtools = page.driver.execute_cdp_cmd
    assert base64.b64decode(devtools("Page.printToPDF", {})["data"]).startswith(b"%PDF")
    # An A4 page with its margins is 718 pixels wide.
    devtools("Emulation.setDeviceMetricsOverride", dict(width=718, height=1000, deviceScaleFactor=1, mobile=False))
    devtools("Emulation.setEmulatedMedia", {"media": "print"})
    try:
        script = "return [...document.querySelectorAll('td')].map(cell => cell.getBoundingClientRect().right)"
        edges = page.driver.execute_script(script)
    finally:
        devtools("Emulation.setEmulatedMedia", {"media": ""})
        devtools("Emulation.clearDeviceMetricsOverride", {})
    assert len(edges) > 150 and min(edges) > 0 and max(edges) <= 718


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
    assert not page.all("img:not([alt])") and len(page.all("script")) == 2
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
    earlier = [f"{key}_before" for key in cells]
    for row in saved_rows(page, relabelled, table_card("changed-shots"), extra=earlier):
        assert row["volume_mm3_before"] == approx(before[row["video"].removeprefix("'")]["volume_mm3"])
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
