"""The viewer's frames, masks, fragments and thermal events, against the films' own pixels and SQL."""

import numpy as np
import pytest
from harness import Lake, noise, wait_for
from pages import (
    CANVAS,
    FRAMES,
    add_shot,
    assert_shows,
    beside_the_scale_bar,
    camera,
    click_pixel,
    column,
    drawn,
    drawn_mask,
    pointer_at,
    saved_rows,
    shown_frame,
    table_card,
)
from pytest import approx
from scipy import ndimage
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin

SHAPE = (48, 64)


@pytest.fixture(scope="module")
def shot(tmp_path_factory):
    """It has true masks, and a column `dark` that was labelled twice."""
    lake = Lake(tmp_path_factory.mktemp("shot"))
    add_shot(lake, "shot")
    for level in [700, 1100]:
        lake.run("label", "dark", f"threshold(image, 'below', {level})")
    return lake


def levels(page):
    return [int(page.one(f"#{name}").get_property("value")) for name in ["black", "white"]]


def assert_draws(page, frame, black, white, gamma=1):
    expected = 255 * np.clip((frame.astype(float) - black) / (white - black), 0, 1) ** (1 / gamma)
    error = drawn(page, frame.shape[:2]) - expected.reshape(*frame.shape[:2], -1)
    assert np.abs(error[: len(error) * 3 // 4]).max() <= 0.51


def test_a_dim_frame_is_drawn_from_all_its_bits_and_hot_pixels_are_ignored(view, lake):
    frames = 30000 + noise((3, *SHAPE), bits=4).astype(np.uint16)
    frames[:, 10:12, 10:12] = 30040
    frames[:, 20, 20], frames[:, 30, 30], frames[:, :, 50] = 65535, 0, 65000
    lake.ingest_array("dim", frames)
    page = view(lake, screen="frames", frame=1)
    black, white = levels(page)
    assert 30000 <= black < 30008 and white == 30040
    assert_draws(page, frames[1], black, white)
    page.fill("#white", "30016")
    page.press("#gamma", Keys.END)
    page.click("#next")
    assert levels(page) == [black, 30016]
    assert_draws(page, frames[2], black, 30016, gamma=4)
    page.click("#auto-levels")
    assert levels(page)[1] == 30040
    pointer_at(page, 20, 20).perform()
    assert page.text("#readout") == "x 20, y 20 · count 65535"


@pytest.mark.parametrize(
    "frames", [noise((2, *SHAPE, 3), bits=8), noise((2, *SHAPE)).astype(np.int16) - 2000], ids=["rgb", "signed"]
)
def test_colour_and_signed_frames_keep_their_counts(view, lake, frames):
    lake.ingest_array("film", frames)
    page = view(lake, screen="frames", frame=1)
    assert_draws(page, frames[1], *levels(page))
    pointer_at(page, 5, 9).perform()
    assert page.text("#readout").endswith(f"count {', '.join(map(str, np.ravel(frames[1, 9, 5])))}")


def test_stepping_draws_each_frames_own_mask_as_fills_or_outlines(view, shot):
    page = view(shot, screen="frames", frame=15, masks="fill", tracks=0)
    truth = shot.masks("mask", "shot")
    for key, frame in [(Keys.ARROW_RIGHT, 16), (Keys.PAGE_UP, 6), (Keys.ARROW_LEFT, 5), (Keys.END, FRAMES - 1)]:
        page.press("#stage", key)
        assert shown_frame(page) == frame
        assert np.array_equal(*map(beside_the_scale_bar, [drawn_mask(page), truth[frame]]))
    page.fill("#frame", "15")
    page.choose("#show-masks", "outline")
    outlines, mask = map(beside_the_scale_bar, [drawn_mask(page), truth[15]])
    assert 0 < outlines.sum() < 0.6 * mask.sum() and not (outlines & ~mask).any()
    assert ndimage.label(mask)[1] <= ndimage.label(outlines)[1] + 3


def test_the_legend_counts_the_frames_regions_by_status(view, shot):
    page = view(shot, screen="frames", column="dark", frame=15)
    counts = [int(text.rpartition(" ")[2].replace(",", "")) for text in page.texts("#legend li") if ": " in text]
    assert sum(counts) == shot.value("SELECT count(*) FROM sightings('dark') WHERE frame = 15")
    clean = shot.value("""SELECT count(*) FROM sightings('dark') s JOIN tracks('dark') t ON s.track = t.track
        WHERE frame = 15 AND clean AND status = 'fragment'""")
    assert f"fragment: {clean}" in page.texts("#legend li")


def test_playing_runs_to_the_end(view, shot):
    page = view(shot, screen="frames", frame=20, rate=30)
    page.press("#stage", Keys.SPACE)
    wait_for(lambda: shown_frame(page) == FRAMES - 1 and page.text("#play") == "Play")
    assert page.text("#caption").startswith(
        f"Frame 29 at {1000 * shot.value('SELECT time_s FROM frames WHERE frame = 29'):.4f} ms"
    )


def test_the_wheel_zooms_at_the_pointer_and_a_drag_pans(view, shot):
    page = view(shot, screen="frames", frame=15)
    assert page.one(CANVAS).get_attribute("data-scale-bar") == "5 mm"
    pointer_at(page, 100, 60).perform()
    before = page.text("#readout")
    step = camera(page)[2]
    rect = page.one(CANVAS).rect
    left, top, _ = camera(page)
    place = round(rect["x"] + (100.5 - left) / step), round(rect["y"] + (60.5 - top) / step)
    for _ in range(2):
        ActionChains(page.driver).scroll_from_origin(ScrollOrigin.from_viewport(*place), 0, -240).perform()
    wait_for(lambda: camera(page)[2] < step / 5)
    page.point("body", place[0] + 1, place[1]).move_by_offset(-1, 0).perform()
    assert page.text("#readout") == before and "x 100, y 60" in before
    assert page.one(CANVAS).get_attribute("data-scale-bar") == "1 mm"
    left, top, step = camera(page)
    page.point(CANVAS, 300, 200).click_and_hold().move_by_offset(-80, -40).release().perform()
    assert camera(page) == approx([left + 80 * step, top + 40 * step, step], abs=0.02) and not page.all("#strip")


def test_a_picked_fragment_is_kept_across_frames_with_its_figures_and_its_sightings(view, shot):
    (track,) = shot.sql("SELECT * FROM fragments WHERE clean_sightings >= 6 ORDER BY diameter_mm DESC LIMIT 1")
    seen = shot.sql(f"SELECT * FROM sightings WHERE track = {track['track']} ORDER BY frame")
    start = next(row for row in seen if row["clean"])
    page = view(shot, screen="frames", frame=start["frame"], masks="none")
    click_pixel(page, start["x"], start["y"])
    assert page.text("#inspector h3") == f"Track {track['track']}fragment" and "It counts" in page.text(
        "#status-reason"
    )
    for key in ["diameter_mm", "speed_m_s", "volume_mm3", "angle_deg", "sightings"]:
        assert_shows(page.text(f'#inspector [data-key="{key}"] > span'), track[key])
    path = ndimage.binary_dilation(drawn_mask(page))
    assert all(path[round(row["y"]), round(row["x"])] for row in seen)

    frames = [int(text) for text in page.texts("#strip small")]
    assert (frames[0], frames[-1]) == (track["first_frame"], track["last_frame"])
    crop = page.pixels("#strip :nth-child(3) canvas")
    assert crop[30:38, 30:38].mean() < 0.6 * np.percentile(crop, 75)
    page.press("#stage", "++++")
    page.click("#strip :nth-child(5)")
    (there,) = (row for row in seen if row["frame"] == frames[4])
    left, top, step = camera(page)
    assert shown_frame(page) == frames[4] and page.text("#inspector h3").startswith(f"Track {track['track']}")
    assert 0 < (there["x"] - left) / step < 1366 and 0 < (there["y"] - top) / step < 768
    page.press("#stage", Keys.ESCAPE)
    assert not page.all("#strip")


def test_two_columns_or_two_versions_are_compared_on_one_frame(view, shot):
    page = view(shot, screen="frames", column="dark", frame=15)
    own = shot.masks("dark", "shot")[15]
    earlier = shot.version() - 1
    others = {
        "column:mask": shot.masks("mask", "shot")[15],
        f"version:{earlier}": shot.pictures("dark", "shot", "--at", earlier)[15] == 255,
    }
    for choice, other in others.items():
        page.choose("#against", choice)
        name = choice.removeprefix("column:").replace(":", " ")
        assert page.texts("#legend li") == [
            f"both: {(own & other).sum():,} px, IoU {(own & other).sum() / (own | other).sum():.3f}",
            f"only dark: {(own & ~other).sum():,} px",
            f"only {name}: {(other & ~own).sum():,} px",
        ]
        red, green, blue = np.moveaxis(drawn(page, own.shape), 2, 0)
        assert np.array_equal(*map(beside_the_scale_bar, [(blue > green + 10) & (green > red), own & ~other]))
        assert np.array_equal(*map(beside_the_scale_bar, [red > blue + 10, other & ~own]))


def test_a_thermal_event_has_its_temperature_against_time(view, lake):
    for name, seed in [("wall", 1), ("other", 2)]:
        lake.run("simulate", f"{name}.pcr", "--width=320", "--height=256", "--frames=40", f"--seed={seed}")
        lake.run("ingest", f"{name}.pcr")
        lake.run("import", "boxes", f"{name}.boxes.json")
        lake.run("set", "--video", name, "celsius_per_count=0.1", "celsius_at_zero=5", f"power_mw={seed}")
    page = view(lake)
    assert column(page, "events") == [
        str(n) for n in lake.values("SELECT count(*) FROM events GROUP BY video ORDER BY video")
    ]
    saved_rows(page, lake, table_card("shots"))
    page.click("#go-distributions")
    for card in ["#trend", "#peak-against-duration", table_card("events")]:
        saved_rows(page, lake, card)

    (event,) = lake.sql("SELECT * FROM events ORDER BY peak_c DESC, video, event LIMIT 1")
    page.click("#events tbody tr")
    assert shown_frame(page) == event["peak_frame"] and page.texts("#inspector h3")[0].startswith(
        f"Event {event['event']}{event['class']}"
    )
    assert_shows(page.text('#inspector [data-key="peak_c"] > span'), event["peak_c"])
    rows = saved_rows(page, lake, "#temperature")
    assert len(rows) == len(page.all("#temperature .point")) == event["hot_spots"]
    (spot,) = lake.sql(
        f"SELECT * FROM hot_spots WHERE video = '{event['video']}' AND event = {event['event']} "
        f"AND frame = {event['peak_frame']}"
    )
    wait_for(lambda: pointer_at(page, spot["peak_x"], spot["peak_y"]).perform() or "°C" in page.text("#readout"))
    assert page.text("#readout").endswith(f"count {spot['peak']} · {spot['peak_c']:.1f} °C")
    page.press("#stage", Keys.ESCAPE)
    assert len(saved_rows(page, lake, table_card("video-events"))) > 1
    click_pixel(page, spot["x"] - 0.5, spot["y"] - 0.5)
    page.press("#temperature svg", Keys.HOME + Keys.ENTER)
    assert shown_frame(page) == event["first_frame"]


def test_a_damaged_file_takes_its_frame_off_the_stage(view, lake):
    lake.ingest_array("sound", noise((2, *SHAPE)))
    before = set(lake.path.glob("data/*/segments/*"))
    lake.ingest_array("damaged", noise((2, *SHAPE), seed=1))
    (file,) = set(lake.path.glob("data/*/segments/*")) - before
    file.write_bytes(file.read_bytes()[:-9])
    page = view(lake, screen="frames", video="sound")
    page.choose("#video", "damaged")
    assert file.name in page.text("#notice") and not page.pixels(CANVAS).any()
    page.choose("#video", "sound")
    assert page.pixels(CANVAS).any()
