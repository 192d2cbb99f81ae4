"""The viewer's table of shots and its distributions, against SQL and SciPy."""

import io
from xml.etree import ElementTree

import numpy as np
import pytest
from harness import Lake
from pages import (
    MARKUP,
    add_bad_shot,
    add_shot,
    assert_shows,
    bar_counts,
    column,
    first_twenty_frames,
    keys,
    saved_rows,
    shown_frame,
    table_card,
)
from PIL import Image
from pytest import approx
from scipy import special, stats
from selenium.webdriver import Keys

ODD = 'it\'s "odd", </text>'
HISTOGRAMS = [f"{kind}-by-{weight}" for kind in ["size", "speed"] for weight in ["number", "volume"]]


@pytest.fixture(scope="module")
def campaign(tmp_path_factory):
    """Four shots at two angles, one with no angle, and three that cannot be pooled."""
    lake = Lake(tmp_path_factory.mktemp("campaign"))
    for seed, (name, angle) in enumerate(zip([*MARKUP, "plain"], [15, 15, 25, 25], strict=True)):
        add_shot(lake, name, f"--seed={seed}", f"--mean-diameter-mm={15 / angle}", fragments=50 + 20 * seed)
        lake.run("set", "--video", name, f"angle={angle}", f"gas={ODD if seed % 2 else '@neon'}")
    add_shot(lake, "unknown", "--seed=7", fragments=30)
    add_shot(lake, "partial", edit=first_twenty_frames)
    add_shot(lake, "unscaled", scale=())
    add_bad_shot(lake)
    lake.run("set", "--video=dense", "fragments=many")
    return lake


def test_the_table_has_the_verdicts_the_figures_and_the_sheet(view, campaign):
    page = view(campaign)
    expected = campaign.sql("SELECT s.*, v.angle FROM shots s JOIN videos v USING (video) ORDER BY video")
    assert keys(page, "#shots thead th")[:4] == ["video", "quality", "problems", "fragments"]
    assert column(page, "quality") == [row["quality"] or "no verdict" for row in expected]
    assert "bad" in column(page, "quality")
    for key in ["video", "fragments", "volume_mm3", "volume_d50_mm", "mean_speed_m_s", "facts.angle"]:
        for text, row in zip(column(page, key), expected, strict=True):
            assert_shows(text, row[key.removeprefix("facts.")])
    for text, row in zip(column(page, "problems"), expected, strict=True):
        assert (row["problems"] or "") in text
    assert ODD in column(page, "facts.gas") and not page.all("img") and len(page.all("script")) == 2
    rows = saved_rows(page, campaign, table_card("shots"))
    assert {"'=1+1", "'@neon", "many"} <= {cell for row in rows for cell in row.values()}


@pytest.mark.parametrize(
    ("text", "condition"),
    [
        ("angle >= 20", "angle >= 20"),
        ("Angle=15 mean_speed_m_s>100", "angle = 15 AND mean_speed_m_s > 100"),
        ("NEON", "gas LIKE '%neon%'"),
        ("quality != good", "quality <> 'good'"),
        ("=1+1", "v.video = '=1+1'"),
    ],
)
def test_a_filter_keeps_what_sql_would(view, campaign, text, condition):
    page = view(campaign)
    page.fill("#filter", text)
    expected = campaign.values(f"SELECT v.video FROM shots s JOIN videos v ON s.video = v.video WHERE {condition}")
    assert sorted(column(page, "video")) == sorted(expected)
    assert len(saved_rows(page, campaign, table_card("shots"))) == len(expected)


def test_a_filter_that_cannot_be_read_shows_no_rows_or_charts(view, campaign):
    page = view(campaign, filter="angle > 2,5")
    assert "'2,5' is not one" in page.text("#screen-shots") and not page.all("#shots")
    page.click("#go-distributions")
    assert "'2,5' is not one" in page.text("#charts")
    page.click("#go-shots")
    page.fill("#filter", "angel = 15")
    assert "no column 'angel'" in page.text("#screen-shots")


def test_the_address_holds_the_view(view, campaign):
    page = view(campaign)
    page.choose("#verdict", "good")
    page.click('#shots thead [data-key="fragments"]')
    page.click('#shots thead [data-key="fragments"]')
    order = campaign.values("SELECT video FROM shots WHERE quality = 'good' ORDER BY fragments DESC, video")
    page.reload()
    assert column(page, "video") == order
    page.click('#shots tbody [data-key="fragments"]')
    frame = shown_frame(page)
    page.type(Keys.ARROW_RIGHT, "n", "+")
    before = page.pixels("#stage canvas")
    page.reload()
    assert (page.one("#video").get_property("value"), shown_frame(page)) == (order[0], frame + 1)
    assert np.array_equal(page.pixels("#stage canvas"), before) and page.all("#strip canvas")
    page.driver.back()
    page.settle()
    assert page.one("#shots").is_displayed()


@pytest.mark.parametrize("choices", [{}, {"cumulative": 1, "log_size": 1, "log_share": 1}])
def test_each_histogram_saves_what_its_sql_gives(view, campaign, choices):
    page = view(campaign, screen="distributions", **choices)
    page.choose("#by", "gas")
    assert page.texts("#speed-by-number .key text") == ["gas = @neon", f"gas = {ODD}", "gas = (none)"]
    assert page.texts("#omitted li") == [
        "dense: bad, so left out of the figures.",
        "partial: only partly labelled.",
        "unscaled: no scale.",
    ]
    for chart in HISTOGRAMS:
        rows = saved_rows(page, campaign, f"#{chart}", extra=["parks_fit_share"])
        assert bar_counts(page, chart) == [row["fragments"] for row in rows if row["fragments"]]
    for card in ["#size-against-speed", "#trend", table_card("groups")]:
        saved_rows(page, campaign, card)


def test_shares_intervals_and_fits_are_those_of_scipy(view, campaign):
    page = view(campaign, screen="distributions", filter="angle = 25", cumulative=1)
    sizes, volumes = np.transpose(
        campaign.rows("SELECT diameter_mm, volume_mm3 FROM fragments JOIN videos USING (video) WHERE angle = 25")
    )

    def saved(chart, fit):
        page.choose("#fit", fit)
        rows = saved_rows(page, campaign, chart, extra=[f"{fit}_fit_share"])
        return {name: np.array([row[name] for row in rows]) for name in rows[0]}

    by_number = saved("#size-by-number", "rosin_rammler")
    edges = by_number["to_mm"]
    assert by_number["share"] == approx([(sizes < edge).mean() for edge in edges])
    assert by_number["rosin_rammler_fit_share"] == approx(
        stats.weibull_min(*stats.weibull_min.fit(sizes, floc=0)).cdf(edges), abs=1e-4
    )

    by_volume = saved("#size-by-volume", "log_normal")
    mean = np.average(np.log(sizes), weights=volumes)
    spread = np.sqrt(np.cov(np.log(sizes), aweights=volumes, bias=True))
    assert by_volume["log_normal_fit_share"] == approx(stats.norm(mean, spread).cdf(np.log(edges)), abs=1e-5)
    draws = np.random.default_rng(0).multinomial(len(sizes), np.ones(len(sizes)) / len(sizes), 2000) * volumes
    middle = len(edges) // 2
    error = np.std(draws @ (sizes < edges[middle]) / draws.sum(axis=1))
    assert by_volume["share_high"][middle] - by_volume["share"][middle] == approx(1.96 * error, rel=0.15)

    smallest = campaign.value("SELECT max(parks_smallest_mm) FROM shots JOIN videos USING (video) WHERE angle = 25")
    (group,) = saved_rows(page, campaign, table_card("groups"))
    above, start = (
        x * special.k1(x) for x in [group["parks_beta_per_mm"] * edges[-1], group["parks_beta_per_mm"] * smallest]
    )
    last = float(saved("#size-by-number", "parks")["parks_fit_share"][-1])
    assert last == approx(1 - (sizes >= smallest).mean() * above / start, abs=1e-5)


def test_one_shot_has_the_figures_of_its_row(view, campaign):
    page = view(campaign, screen="distributions", shot="plain")
    (group,) = saved_rows(page, campaign, table_card("groups"))
    (row,) = campaign.sql("SELECT * FROM shots WHERE video = 'plain'")
    shared = group.keys() & row.keys()
    assert len(shared) >= 12 and {key: group[key] for key in shared} == approx({key: row[key] for key in shared})
    page.choose("#shot", "unscaled")
    assert page.texts("#size-against-speed .label") == ["Diameter (px)", "Speed (px/frame)"]
    saved_rows(page, campaign, "#size-by-volume", extra=["parks_fit_share"])
    page.choose("#shot", "dense")
    assert "this shot has no figures: bad" in page.text("#charts")


def test_a_bar_leads_to_its_fragments_and_those_to_their_frames(view, campaign):
    page = view(campaign, screen="distributions", by="angle", filter="angle > 0")
    count = bar_counts(page, "size-by-number")[-6]
    page.all("#size-by-number .bar")[-6].click()
    page.settle()
    rows = saved_rows(page, campaign, table_card("fragments"))
    assert len(rows) == count and {row["group"] for row in rows} == {25}
    page.click("#fragments tbody tr")
    assert page.one("#video").get_property("value") == rows[0]["video"].removeprefix("'")
    assert page.text("#inspector h3") == f"Track {rows[0]['track']:.0f}fragment"
    assert_shows(page.text('#inspector [data-key="diameter_mm"] > span'), rows[0]["diameter_mm"])


def test_any_figure_is_plotted_against_any_column_and_a_point_opens_its_shot(view, campaign):
    page = view(campaign, screen="distributions")
    page.choose("#trend-figure", "span")
    page.choose("#trend-across", "gas")
    assert len(saved_rows(page, campaign, "#trend")) == 4
    page.choose("#trend-across", "angle")
    page.choose("#trend-figure", "fragments")
    expected = campaign.rows(
        "SELECT angle, s.fragments, video FROM shots s JOIN videos USING (video) WHERE angle > 0 ORDER BY 1, 3"
    )
    places = [[float(point.get_attribute(name)) for name in ["cx", "cy"]] for point in page.all("#trend .point")]
    assert np.corrcoef([y for _, y in places], [row[1] for row in expected])[0, 1] == approx(-1, abs=1e-4)
    # Shots of one angle are dodged sideways, by at most 10 pixels.
    across = np.array([x for x, _ in places])
    angles = [row[0] for row in expected]
    line = np.polyfit(angles, across, 1)
    assert line[0] > 0 and across == approx(np.polyval(line, angles), abs=10) and np.ptp(across) > 200
    page.all("#trend .point")[-1].click()
    page.settle()
    assert page.one("#video").get_property("value") == expected[-1][2]


def test_a_saved_picture_stands_alone_and_names_its_source(view, campaign):
    page = view(campaign, screen="distributions", by="gas")
    name, content = page.download('#size-by-volume [data-save="svg"]')
    root = ElementTree.fromstring(content)
    texts = [element.text for element in root.iterfind(".//{*}text")]
    assert name == f"size-by-volume-v{campaign.version()}.svg"
    assert {f"gas = {ODD}", "Diameter (mm)", f"framelake, lake version {campaign.version()}, column mask"} <= set(texts)
    assert campaign.sql(root.find("{*}desc").text) and not any(word in content for word in [b"href", b"var(", b"url("])
    assert all(line.get("stroke") and line.get("fill") == "none" for line in root.iterfind(".//{*}polyline"))
    picture = Image.open(io.BytesIO(page.download('#size-by-volume [data-save="png"]')[1]))
    assert picture.size == (4 * float(root.get("width")), 4 * float(root.get("height")))
    assert {(255, 255, 255, 255), (0, 114, 178, 255), (213, 94, 0, 255)} <= {
        colour for _, colour in picture.getcolors(2**24)
    }


def tab_to(page, selector):
    for _ in range(80):
        page.type(Keys.TAB)
        if page.driver.execute_script("return document.activeElement.matches(arguments[0])", selector):
            return
    pytest.fail(f"the Tab key never reaches {selector}")


def test_the_keyboard_leads_from_the_table_to_a_frame_and_from_a_chart_to_a_fragment(view, campaign):
    page = view(campaign)
    tab_to(page, "#shots a")
    page.type(Keys.ARROW_DOWN, Keys.ENTER)
    assert page.one("#video").get_property("value") == column(page, "video")[1]
    page.press("#go-distributions", Keys.ENTER)
    tab_to(page, "#size-against-speed svg")
    page.type(Keys.END, Keys.ENTER)
    ((video, track),) = campaign.rows(
        "SELECT video, track FROM fragments WHERE complete ORDER BY diameter_mm DESC NULLS LAST LIMIT 1"
    )
    assert (page.one("#video").get_property("value"), page.text("#inspector h3")) == (video, f"Track {track}fragment")


@pytest.mark.parametrize("screen", ["shots", "frames", "distributions", "history"])
def test_each_screen_fits_a_laptops_window(view, campaign, screen):
    page = view(campaign, screen=screen, all_columns=1)
    script = """const root = document.documentElement;
        return [innerWidth, innerHeight, root.scrollWidth - innerWidth, root.scrollHeight - innerHeight]"""
    width, height, *overflow = page.driver.execute_script(script)
    assert width <= 1366 and height <= 768 and overflow == [0, 0]
    unnamed = [
        own.get_attribute("outerHTML")
        for own in page.all(f"#screen-{screen} :is(input, select)")
        if own.is_displayed() and not own.accessible_name
    ]
    assert unnamed == []
