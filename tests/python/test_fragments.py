"""What `tracks` makes of merges, borders, blemishes and dust, and whole shots against their truth."""

import cameras
import numpy as np
import pytest
from harness import BUILTIN
from pytest import approx
from scipy.stats import linregress
from skimage.draw import disk

DARK = "threshold(image, 'below', 1500)"


def film(lake, *objects, frames=24):
    """Each object gives its x, y and radius in a frame, or None."""
    pixels = np.full((frames, 200, 500), 3000, np.uint16)
    for i, frame in enumerate(pixels):
        for x, y, radius in filter(None, (place(i) for place in objects)):
            frame[disk((y, x), radius, shape=frame.shape)] = 200
    lake.ingest_array("a", pixels, "--fps", 1000, "--mm-per-px", 1)
    lake.run("label", "mask", DARK)


def test_a_merge_changes_neither_size_nor_speed(lake):
    film(lake, lambda i: (20 + 20 * i, 100, 12), lambda i: (35 + 18 * i, 60 + 4 * i, 8))
    rows = lake.sql("SELECT * FROM fragments ORDER BY diameter_mm")
    assert [row["diameter_mm"] for row in rows] == approx([16, 24], rel=0.03)
    assert [row["speed_m_s"] for row in rows] == approx([np.hypot(18, 4), 20])
    assert [row["size_from"] for row in rows] == ["clean", "clean"]
    merged = lake.values("SELECT frame FROM regions GROUP BY frame HAVING count(*) = 1")
    assert len(merged) > 6
    assert sorted(lake.values("SELECT frame FROM sightings WHERE NOT clean AND NOT touches_border")) == sorted(merged)


def test_a_fragment_that_is_never_alone_gets_an_estimated_size(lake):
    def guest(arrival):
        return lambda i: (30 + 18 * i, 100 + 3 * (i - arrival), 7)

    film(lake, lambda i: (30 + 18 * i, 100, 22), guest(4), guest(19))
    largest, *guests = lake.sql("SELECT * FROM fragments ORDER BY diameter_mm DESC")
    assert [guest["diameter_mm"] for guest in guests] == approx([14, 14], rel=0.05)
    assert (largest["size_from"], largest["clean_sightings"]) == ("blobs", 0)
    assert largest["diameter_mm"] == approx(44, rel=0.06)
    assert lake.value("SELECT estimated_share FROM shots") > 0.9


def test_a_fragment_on_the_border_is_flagged(lake):
    film(lake, lambda i: (20 + 20 * i, 6, 10))
    ((size_from, diameter, error, speed),) = lake.rows(
        "SELECT size_from, diameter_mm, diameter_error_mm, speed_m_s FROM fragments"
    )
    assert (size_from, error, speed) == ("border", None, approx(20))
    assert 17 < diameter < 20


def test_statuses_keep_blemishes_clouds_and_glimpses_out_of_fragments(lake):
    film(
        lake,
        lambda i: (20 + 20 * i, 20, 6),
        lambda i: (260, 24, 4),
        lambda i: (100 + 6 * i, 130, 15 + 1.5 * i),
        lambda i: (450, 150 + i, 5) if i in (3, 4) else None,
    )
    assert lake.values("SELECT status FROM tracks ORDER BY 1") == ["dust", "fragment", "short", "still"]
    assert lake.values("SELECT diameter_mm FROM fragments") == approx([12], rel=0.03)


def test_what_creeps_or_shakes_is_no_part_of_the_plume(lake):
    flying = [lambda i, n=n: (25 * (i - 9 * n), 20 + 5 * n, 4) for n in range(8)]
    film(lake, *flying, lambda i: (99 + 0.3 * i, 150, 15), lambda i: (300 + 3 * (i % 2), 150, 3), frames=100)
    assert lake.rows("SELECT status, count(*) FROM tracks GROUP BY 1 ORDER BY 1") == [("fragment", 8), ("still", 2)]


def test_a_large_shard_that_turns_edge_on_is_not_dust(lake):
    film(lake, lambda i: (20 + 20 * i, 20, 6), lambda i: (40 + 19 * i, 130, 35 - 0.8 * i))
    assert lake.values("SELECT status FROM tracks") == ["fragment"] * 2


@pytest.mark.parametrize("radius", [10, 11, 15])
def test_fragments_that_are_merged_for_most_of_the_view_count_once_each(lake, radius):
    film(lake, lambda i: (15 * i - 15, 83 + i, radius), lambda i: (15 * i - 15, 117 - i, 10), frames=36)
    assert lake.values("SELECT diameter_px FROM fragments ORDER BY 1") == approx([20, 2 * radius], rel=0.05)


def test_a_ragged_object_costs_no_small_fragments(lake):
    places = np.random.default_rng(0).uniform([-150, 90, 19], [0, 190, 25], (60, 3))
    specks = [lambda i, x=x, y=y, v=v: (x + v * i, y, 1.3) for x, y, v in places]
    comb = [lambda i, x=x, y=y: (x, y, 1.2) for x in range(10, 50) for y in range(10, 50) if y == 10 or x % 6 == 0]
    film(lake, *specks, *comb, frames=36)
    assert lake.value("SELECT max(raggedness) FROM sightings") > 5
    assert lake.value("SELECT count(*) FROM fragments") == approx(60, abs=1)


def test_a_rate_that_halves_breaks_no_track(lake):
    ticks = np.r_[0:12, 12:26:2]
    pixels = np.full((len(ticks), 200, 512), 3000, np.uint16)
    for tick, frame in zip(ticks, pixels, strict=True):
        for n in range(5):
            frame[disk((20 + 40 * n, 12 + (16 + n) * tick), 5)] = 200
    cameras.cine(lake.folder / "a.cine", pixels, times=ticks / 1000)
    lake.run("ingest", "a.cine", "--mm-per-px", 1)
    lake.run("label", "mask", DARK)
    assert lake.rows("SELECT speed_m_s, sightings FROM fragments ORDER BY 1") == [
        approx((16 + n, 19)) for n in range(5)
    ]


def test_two_frames_give_null_and_not_zero(lake):
    film(lake, lambda i: (20 + 20 * i, 20, 6), frames=2)
    assert lake.rows("SELECT complete, fragments, volume_mm3 FROM shots") == [(True, None, None)]


def test_a_track_that_starts_in_mid_view_is_counted(lake):
    film(lake, lambda i: (20 * i - 60, 40, 6), lambda i: (20 * i, 150, 6) if i >= 10 else None)
    assert lake.values("SELECT starts_mid_view FROM fragments ORDER BY mean_y") == [False, True]
    assert lake.value("SELECT mid_view_starts FROM shots") == 1


def test_uncertainties_are_those_of_the_fit(lake):
    jitter = np.random.default_rng(0).normal(0, 0.6, (24, 3))
    film(lake, lambda i: np.add((20 + 20 * i, 100, 8), jitter[i]).tolist())
    t, x, y, d = np.transpose(lake.rows("SELECT time_s, x, y, equivalent_diameter FROM sightings WHERE clean"))
    along, across = linregress(t, x / 1000), linregress(t, y / 1000)
    error, speed = np.sqrt((along.stderr**2 + across.stderr**2) / 2), np.hypot(along.slope, across.slope)
    (found,) = lake.sql("SELECT * FROM fragments")
    assert [found["speed_m_s"], found["speed_error_m_s"]] == approx([speed, error])
    assert found["angle_error_deg"] == approx(np.degrees(error / speed), rel=1e-4)
    assert found["diameter_error_mm"] == approx(1.253 * d.std(ddof=1) / np.sqrt(len(d)))


def test_blur_is_the_path_during_the_exposure(lake):
    lake.run("simulate", "shot.cine", "--frames=30", "--fragments=5", "--exposure-us=2")
    lake.run("ingest", "shot.cine")
    lake.run("import", "mask", "shot.masks.csv")
    truth = lake.values("SELECT speed_m_s * 1000 / 0.1 * 2e-6 FROM 'shot.fragments.csv' ORDER BY 1")
    assert lake.values("SELECT blur_px FROM fragments ORDER BY 1") == approx(truth, rel=0.01)


@pytest.mark.parametrize(
    ("options", "expression"),
    [
        ("--frames=90", BUILTIN),
        ("--frames=40 --seed=3 --angle-deg=30", BUILTIN),
        ("--frames=90 --seed=2 --angle-deg=180 --dust --structure", BUILTIN),
        # This marks the dust as well.
        ("--frames=90 --seed=2 --angle-deg=180 --dust --structure", "threshold(image, 'below', 0.6, background)"),
    ],
)
def test_a_shot_of_600_fragments_gives_its_truth_back(lake, options, expression):
    lake.run("simulate", "shot.cine", "--fragments=600", *options.split())
    lake.run("ingest", "shot.cine", "--mm-per-px", 0.1)
    lake.run("label", "mask", expression)
    d, speeds, angles = np.transpose(lake.rows("SELECT diameter_mm, speed_m_s, angle_deg FROM 'shot.fragments.csv'"))
    truth = {
        "mean_speed_m_s": (speeds.mean(), 0.01),
        "volume_d50_mm": (np.quantile(d, 0.5, weights=d**3, method="inverted_cdf"), 0.05),
        "fragments": (600, 0.05),
        # The mean diameter is 1 mm.
        "parks_beta_per_mm": (np.pi / 2, 0.1),
    }
    (shot,) = lake.sql("SELECT * FROM shots")
    print({name: f"{shot[name] / value - 1:+.1%}" for name, (value, _) in truth.items()})
    for name, (value, within) in truth.items():
        assert shot[name] == approx(value, rel=within), name
    heading = np.exp(1j * np.radians(angles)).mean()
    assert np.degrees(np.angle(np.exp(1j * np.radians(shot["mean_angle_deg"])) / heading)) == approx(0, abs=0.5)
