"""Thermal events, the shift check, the frames to annotate, and their report."""

import csv
from collections import defaultdict

import numpy as np
import pytest
from cocos import import_boxes
from harness import Lake, noise
from pages import saved_rows, table_card
from pytest import approx
from scipy import stats
from selenium.webdriver import Keys
from servers import Cluster

SIZE = ["--width=160", "--height=128"]


def film(lake, frames, *options, name="v"):
    lake.ingest_array(name, np.full((len(frames), 120, 200), 100, np.uint16), "--duplicates", *options)
    import_boxes(lake, "boxes", name, frames)


def spans(lake, table="events"):
    return lake.rows(f"SELECT first_frame, last_frame, hot_spots, is_ufo FROM {table} ORDER BY event")


def test_the_columns_of_a_still_event_and_a_ufo(lake):
    pixels = np.full((8, 120, 200), 100, np.uint16)
    pixels[[3, 5], 52, 104], pixels[4, 12, 21] = 900, 700
    lake.ingest_array("v", pixels, "--fps", 50)
    lake.run("set", "--video", "v", "celsius_per_count=0.5", "celsius_at_zero=10")
    still = [
        [("spot" if i == 2 else "strike", 0.6 + i / 20, 100, 50, 10, 4 + i % 2 * 2)] * (1 <= i <= 6) for i in range(8)
    ]
    flying = [[("spot", 0.9, 8 + 12 * (i - 3), 19 - 9 * (i - 3), 4, 4)] * (3 <= i <= 5) for i in range(8)]
    import_boxes(
        lake, "boxes", "v", [a + b + [("spot", 0.3, 150, 90, 9, 9)] for a, b in zip(still, flying, strict=True)]
    )
    first, second = lake.sql("SELECT * FROM events ORDER BY event")
    assert first == approx(
        dict(video="v", event=1, is_ufo=False, hot_spots=6, score=0.775, first_frame=1, last_frame=6)
        | dict(start_s=0.02, end_s=0.12, duration_s=0.1, peak=900, peak_c=460, peak_frame=3, peak_s=0.06)
        | dict(x=104.5, y=52, mean_area=50, max_area=60, travel_px=1, speed_px_frame=0.2, speed_px_s=10, angle_deg=None)
        | {"class": "strike"}
    )
    motion = dict(is_ufo=True, travel_px=30, speed_px_frame=15, speed_px_s=750, angle_deg=np.degrees(np.arctan(3 / 4)))
    assert second == approx(second | motion | dict(peak=700, peak_frame=4))
    assert lake.rows("SELECT peak_x, peak_y, event FROM hot_spots WHERE peak = 700") == [(21, 12, 2)]
    assert spans(lake, "events('boxes', 0.25)")[0] == (0, 7, 8, False)
    assert "a least score from 0 to 1" in lake.refuse("sql", "SELECT * FROM events('boxes', 50)")


SPOT = [("a", None, 50, 50, 8, 8)]


def test_an_event_bridges_five_missing_frames_and_not_six(lake):
    film(lake, [SPOT, *[[]] * 5, SPOT, *[[]] * 6, SPOT])
    assert spans(lake) == [(0, 6, 2, False), (13, 13, 1, False)]


def test_a_ufo_passes_over_a_still_spot_and_outlasts_a_miss(lake):
    film(lake, [SPOT + [("a", None, 12 + 10 * i, 52, 4, 4)] * (i != 6) for i in range(10)])
    assert spans(lake) == [(0, 9, 10, False), (0, 9, 9, True)]


def test_scattered_false_boxes_are_no_ufos_and_hide_none(lake):
    random = np.random.default_rng(0)
    frames = [[("a", 0.6, *random.uniform([0, 0], [632, 504]), 8, 8) for _ in range(10)] for _ in range(100)]
    for i in range(40, 48):
        frames[i].append(("a", 0.6, 30 * i - 1100, 100 + random.normal(), 8, 8))
    lake.ingest_array("v", np.zeros((100, 512, 640), np.uint8))
    import_boxes(lake, "boxes", "v", frames)
    # A false box may claim its first.
    assert [span for span in spans(lake) if span[3]] in ([(40, 47, 8, True)], [(41, 47, 7, True)])


def test_excluded_frames_do_not_end_an_event(lake):
    film(lake, [SPOT] * 19)
    lake.run("set", "--video", "v", "exclude_frames=8-14")
    assert spans(lake) == [(0, 18, 12, False)]


def test_a_sweeping_strike_point_is_no_ufo(lake):
    film(lake, [[("a", None, 20, 30 + 2 * i, 90, 8)] for i in range(20)])
    assert spans(lake) == [(0, 19, 20, False)]


def test_what_a_user_leaves_out_and_what_is_unlabelled(lake):
    film(lake, [SPOT + [("a", None, 150, 50, 8, 8)]] * 7 + [None])  # noqa: RUF005
    assert "'boxes' lacks frames of the video 'v'" in lake.run("sql", "SELECT count(*) FROM events").stderr
    assert len(spans(lake)) == 2
    lake.run("set", "--video", "v", "roi=0,0,100,120", "window_start=1", "exclude_frames=3")
    assert spans(lake) == [(1, 6, 5, False)]
    assert lake.value("SELECT count(*) FROM detections") == 14
    assert "needs a column of masks" in lake.refuse("sql", "SELECT * FROM tracks('boxes')")


def test_too_many_hot_spots_are_refused(lake):
    film(lake, [SPOT * 501, []])
    assert "'v': frame 0 is past the limit of 500 hot spots" in lake.refuse("sql", "SELECT * FROM events")


def test_events_are_kept_until_their_boxes_change(lake):
    film(lake, [SPOT] * 3)
    assert spans(lake) == [(0, 2, 3, False)]
    kept = sorted(lake.path.glob("cache/*/*"))
    lake.run("gc", "--delete")
    assert kept and kept == sorted(lake.path.glob("cache/*/*"))
    import_boxes(lake, "boxes", "v", [None, None, []])
    assert spans(lake) == [(0, 1, 2, False)]


@pytest.mark.parametrize(("jitter", "missed", "least"), [(0, 0, 0.95), (0.06, 0.05, 0.9)])
def test_simulated_events_are_recovered_whole(lake, jitter, missed, least):
    """With jitter and misses, as from a detector, which also cannot tell a UFO from a hot spot."""
    random, true = np.random.default_rng(0), defaultdict(set)
    for seed in range(50, 54):
        lake.run("simulate", f"{seed}.pcr", *SIZE, "--frames=250", f"--seed={seed}")
        lake.run("ingest", f"{seed}.pcr")
        frames = [[] for _ in range(250)]
        for row in csv.DictReader((lake.folder / f"{seed}.hot_spots.csv").read_text().splitlines()):
            box = np.array([float(row[f"box_{key}"]) for key in ["x", "y", "width", "height"]])
            box += jitter * np.tile(box[2:], 2) * random.standard_normal(4)
            if random.random() >= missed:
                frames[int(row["frame"])].append((row["class"].replace("UFO", "hot spot"), None, *box))
                true[seed, row["event"], row["class"] == "UFO"].add((str(seed), int(row["frame"]), box[0], box[1]))
        import_boxes(lake, "boxes", seed, frames)
    found = defaultdict(set)
    query = "SELECT event, is_ufo, video, frame, box_x, box_y FROM hot_spots JOIN events USING (video, event)"
    for event, is_ufo, *spot in lake.rows(query):
        found[spot[0], event, is_ufo].add(tuple(spot))
    marks = {frozenset(spots): key[2] for key, spots in found.items()}
    outcomes = [(key[2], marks.get(frozenset(spots))) for key, spots in true.items()]
    assert len(outcomes) > 200 and np.mean([mark is not None for _, mark in outcomes]) >= least
    assert np.mean([mark is True for is_ufo, mark in outcomes if is_ufo]) >= least - 0.08
    assert (False, True) not in outcomes


@pytest.fixture(scope="module")
def campaigns(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("campaigns"))
    for seed, campaign in enumerate(["A"] * 6 + ["A later"] * 4 + ["B"] * 3):
        lake.run("simulate", f"{seed}.pcr", *SIZE, "--frames=80", f"--seed={seed}", f"--campaign={campaign[0]}")
        lake.run("ingest", f"{seed}.pcr", "--campaign", campaign)
        lake.run("import", "boxes", f"{seed}.boxes.json")
    return lake


def test_the_shift_is_seen_in_b_and_not_in_more_of_a(campaigns):
    rows = campaigns.sql("SELECT * FROM shift('boxes', 'A')")
    assert len(rows) == 16 and {row["reference_videos"] for row in rows} == {6}
    assert {(row["campaign"], row["statistic"]) for row in rows if row["moved"]} >= {("B", "noise"), ("B", "stripes")}
    assert not any(row["moved"] for row in rows if row["campaign"] == "A later")
    for row in rows:
        t = row["distance"] / np.sqrt(1 / row["videos"] + 1 / 6)
        assert row["p_value"] == approx(2 * stats.t.sf(abs(t), 5), rel=1e-5)
    with Cluster(campaigns, executors=1) as cluster:
        assert campaigns.sql("SELECT * FROM shift('boxes', 'A')", cluster.option) == rows


def test_a_shift_with_nothing_to_compare_is_an_error(campaigns):
    assert "as in shift('boxes', 'spring')" in campaigns.refuse("sql", "SELECT * FROM shift")
    assert "at least 3 videos of the campaign 'a'" in campaigns.refuse("sql", "SELECT * FROM shift('boxes', 'a')")


def test_noise_alone_is_a_shift(lake):
    for seed, spread in enumerate([10, 10, 10, 10, 14]):
        pixels = np.random.default_rng(seed).normal(5000, spread, (3, 64, 64)).astype(np.uint16)
        lake.ingest_array(seed, pixels, "--campaign", f"noise {spread}")
        import_boxes(lake, "boxes", seed, [[]] * 3)
    rows = {row["statistic"]: row for row in lake.sql("SELECT * FROM shift('boxes', 'noise 10')")}
    assert rows["noise"]["moved"] and rows["noise"]["value"] / rows["noise"]["reference_value"] == approx(1.4, rel=0.03)
    assert not rows["level"]["moved"] and rows["level"]["value"] == approx(5000, abs=1)


def test_doubtful_frames_far_apart_are_the_ones_to_annotate(lake):
    scores = {10: 0.5, 11: 0.55, 70: 0.7}
    film(lake, [[("a", scores.get(i, 0.99), 50, 50, 8, 8)] for i in range(100)])
    picks = lake.rows("SELECT frame, doubt FROM to_annotate ORDER BY rank")
    assert picks[:2] == [(10, 1), (70, approx(0.84))] and len({frame for frame, _ in picks}) == 20
    film(lake, [[]] * 100, name="w")
    spread = sorted(lake.values("SELECT frame FROM to_annotate WHERE video = 'w' AND rank <= 5"))
    assert np.diff(spread).min() >= 15


def test_the_report_of_boxes(lake, report):
    name = "<img src=x>"
    lake.ingest_array("v", noise((4, 120, 200)), "--fps", 50)
    lake.run("set", "--video", "v", "celsius_per_count=0.1", "celsius_at_zero=0")
    import_boxes(lake, "boxes", "v", [[(name, 0.9, 10, 20, 30, 40), ("faint", 0.3, 100, 50, 9, 9)]] * 4)
    page = report(lake, "--column", "boxes")
    assert page.texts("#headline .value > span:first-child") == ["1", "4", "0", "409"]
    assert page.texts("#events td[data-key=class]") == page.texts("#classes tbody [data-key=class]") == [name]
    assert page.texts("#gallery text") == [f"{name} 0.90"] and "Not measured" in page.text("#shift-note")
    assert [page.one("#gallery rect").get_attribute(key) for key in ["x", "y", "width", "height"]] == [
        "10",
        "20",
        "30",
        "40",
    ]
    for table in ["classes", "events", "shots"]:
        saved_rows(page, lake, table_card(table))
    page.press("#least-score", Keys.HOME)
    assert len(page.all("#gallery rect")) == 2
