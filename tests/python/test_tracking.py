"""`track` on tables of sightings whose true tracks are known."""

import numpy as np
import plumes
import pytest
from pytest import approx


def tracked(lake, rows):
    plumes.save(lake.folder / "seen.csv", rows)
    return lake.rows("SELECT frame, track(frame, x, y, area) OVER (), truth FROM 'seen.csv'")


def assert_scores(lake, rows, least_f1, count_within):
    f1, count = plumes.score(tracked(lake, rows))
    print(f"link F1 {f1:.4f}, count {count - 1:+.1%}")
    assert f1 >= least_f1
    assert count == approx(1, abs=count_within)


@pytest.mark.parametrize(
    ("fragments", "harm", "least_f1", "count_within"),
    [
        (600, {}, 0.99, 0.02),
        (2500, {}, 0.97, 0.1),
        # With the 0.25 pixels that are there, this makes 0.5.
        (600, {"noise": 0.433}, 0.97, 0.05),
        (600, {"drag": 0.004, "lost": 0.1, "false": 0.1}, 0.97, 0.05),
    ],
    ids=str,
)
def test_the_reference_plumes(lake, data, fragments, harm, least_f1, count_within):
    rows = np.loadtxt(data / f"plumes/plume_{fragments}.csv", delimiter=",", skiprows=1)
    assert_scores(lake, plumes.spoil(rows, **harm), least_f1, count_within)


@pytest.mark.parametrize(
    "settings",
    [
        {"angle": 200, "speed": 40},
        {"angle": -15, "speed": 200},
        {"speed": 20, "release": 20},
        {"angle_sd": 40},
        {"angle_sd": 3, "speed_sd": 0.05, "release": 15},
        {"drag": 0.02, "gravity": 0.3},
        {"fragments": 12},
    ],
    ids=str,
)
def test_plumes_of_other_directions_speeds_and_spreads(lake, settings):
    assert_scores(lake, plumes.plume(**settings), 0.99, 0.02)


def test_a_plume_that_crosses_the_short_side_of_the_view(lake):
    assert_scores(lake, plumes.plume(angle=90, diameter=4.5), 0.98, 0.02)


@pytest.mark.parametrize(
    "options",
    [
        "--fragments=40",
        "--fragments=600",
        "--fragments=600 --angle-deg=180 --speed-m-s=90 --spread-deg=25",
        "--fragments=600 --angle-deg=-60 --speed-m-s=150 --speed-spread=0.5",
        "--fragments=600 --angle-deg=150 --speed-m-s=400 --spread-deg=3",
    ],
)
def test_simulated_films(lake, options):
    lake.run("simulate", "shot.cine", "--frames=40", *options.split())
    lake.run("ingest", "shot.cine")
    lake.run("import", "mask", "shot.masks.csv")
    f1, count = plumes.score(lake.rows("SELECT frame, track, region FROM sightings WHERE NOT touches_border"))
    print(f"link F1 {f1:.4f}, count {count - 1:+.1%}")
    assert f1 > 0.99 and count == approx(1, abs=0.02)


def test_the_authors_bead_tracks_are_recovered(lake, data):
    area = "CASE category WHEN 0 THEN 669 ELSE 297 END"
    rows = lake.rows(f"SELECT frame, track(frame, x, y, {area}) OVER (), track_id FROM '{data}/beads-flume/tracks.csv'")
    print(f"link F1 {plumes.link_f1(rows):.4f}")
    assert plumes.link_f1(rows) > 0.99


def test_real_fish_that_swim_in_bursts_keep_their_tracks(lake, data):
    table = np.genfromtxt(data / "more/zebrafish-backlit/tracking.txt", names=True)
    rows = tracked(lake, np.c_[*(table[name] for name in ["imageNumber", "xBody", "yBody", "areaBody", "id"])])
    tracks = len({track for _, track, _ in rows} - {None})
    print(f"link F1 {plumes.link_f1(rows):.4f} in {tracks} tracks")
    assert plumes.link_f1(rows) >= 0.98 and tracks <= 28


def test_wandering_objects_are_not_cut_into_flights(lake):
    assert_scores(lake, plumes.walkers(), 0.999, 0)


def test_resting_objects_keep_their_tracks_while_a_plume_passes(lake):
    assert_scores(lake, np.vstack([plumes.plume(), plumes.walkers(100, 50, step=0.05)]), 0.99, 0.02)


def test_a_long_spell_of_wanderers_costs_a_plume_nothing(lake):
    later = np.add(plumes.walkers(10, 1500, step=8), [100, 0, 0, 0, 0])
    found = tracked(lake, np.vstack([plumes.plume(), later]))
    f1, count = plumes.score([row for row in found if row[0] < 100])
    assert f1 > 0.99 and count == approx(1, abs=0.03)


@pytest.mark.parametrize("area", ["area", "area / 1280.0 / 1280"])
def test_places_may_be_shares_of_the_view(lake, area):
    plumes.save(lake.folder / "seen.csv", plumes.plume())
    rows = lake.rows(f"SELECT frame, track(frame, x / 1280, y / 1280, {area}) OVER (), truth FROM 'seen.csv'")
    assert plumes.score(rows)[0] > 0.99


def test_frames_that_are_missing_are_bridged(lake):
    rows = plumes.plume()
    assert_scores(lake, rows[~np.isin(rows[:, 0], [12, 13, 14, 20])], 0.98, 0.03)


def test_the_order_of_a_plumes_rows_is_irrelevant(lake):
    rows = plumes.plume()
    order = np.random.default_rng(0).permutation(len(rows))
    in_order = tracked(lake, rows)
    assert tracked(lake, rows[order]) == [in_order[i] for i in order]


@pytest.mark.parametrize(("width", "area"), [(0, 5), (3, 5), (100, 10**7), (1280, 5), (1e14, 5)])
def test_a_hopeless_crowd_ends_with_a_track_in_one_place_at_a_time(lake, width, area):
    rng = np.random.default_rng(0)
    rows = np.c_[rng.integers(0, 6, 30_000), rng.uniform(0, width, (30_000, 2)), np.tile([area, -1], (30_000, 1))]
    found = tracked(lake, rows)
    places = [row[:2] for row in found if row[1] is not None]
    assert len(found) == len(rows) and len(set(places)) == len(places)
