"""The verdict on a shot, what a bad one withholds, and the figures of realistic and of real videos."""

import numpy as np
import pytest
from harness import BUILTIN, PROJECT
from pytest import approx
from scipy import stats
from scipy.ndimage import gaussian_filter
from servers import Cluster
from skimage.draw import disk

SMALL = {"width": 640, "height": 320, "frames": 50, "speed_m_s": 130}


def simulated(lake, name, *flags, **settings):
    """Ingests a realistic shot, with its true masks as one foreground, as a model would give them."""
    options = [f"--{key.replace('_', '-')}={value}" for key, value in (SMALL | settings).items()]
    lake.run("simulate", f"{name}.cine", "--realistic", *flags, *options)
    lake.run("ingest", f"{name}.cine", "--mm-per-px", 0.1)
    lake.run("import", "truth", f"{name}.masks.csv")
    lake.run("label", "mask", "mask_union(truth, truth)")


@pytest.fixture
def campaign(lake):
    simulated(lake, "clear", fragments=100, mean_diameter_mm=0.7)
    simulated(lake, "dense", fragments=3000, frames=24)


def test_a_bad_shot_has_no_figures_until_it_is_accepted(lake, campaign):
    clear, dense = lake.sql("SELECT * FROM shots ORDER BY video")
    assert (clear["quality"], clear["problems"], clear["left_out"]) == ("good", None, False)
    assert (dense["quality"], dense["left_out"]) == ("bad", True) and "crowding: " in dense["problems"]
    figures = [name for name in dense if name.endswith(("_mm", "_mm3", "_m_s"))]
    assert {dense[name] for name in [*figures, "fragments"]} == {None} and None not in [clear[name] for name in figures]
    assert lake.values("SELECT DISTINCT video FROM fragments") == ["clear"]
    kept = lake.value("SELECT count(*) FROM tracks WHERE video = 'dense' AND status = 'fragment'")
    assert kept > 0

    lake.run("set", "--video=dense", "accept_shot=Yes")
    assert lake.rows("SELECT quality, fragments FROM shots WHERE video = 'dense'") == [("bad", kept)]
    assert lake.value("SELECT count(*) FROM fragments WHERE video = 'dense'") == kept
    assert "left out" not in lake.run("sql", "SELECT count(*) FROM fragments").stderr
    assert "is not yes or no" in lake.refuse("set", "--video=dense", "accept_shot=maybe")


def test_queries_jobs_and_the_report_name_the_shots_that_they_leave_out(lake, campaign, report):
    with Cluster(lake) as cluster:
        for options in [[cluster.option], []]:
            for table in ["fragments", "shots"]:
                said = lake.run("sql", f"SELECT count(*) FROM {table}", *options).stderr
                assert said.count("the shot 'dense' is bad") == 1 and "'clear'" not in said
            assert "is bad" not in lake.run("sql", "SELECT * FROM shots WHERE video = 'clear'", *options).stderr

    nightly = (PROJECT / "jobs/nightly.toml").read_text()
    (lake.folder / "job.toml").write_text('output = "results"\n' + nightly[nightly.index("[[track]]") :])
    job = lake.attempt("run", "job.toml")
    assert job.returncode != 0 and "no shot is bad" in job.stdout + job.stderr
    assert report(lake).text("#verdict-list").startswith("baddensebad, so left out of the figures; crowding: ")

    lake.run("set", "--video=dense", "accept_shot=no")
    lake.run("run", "job.toml")


def test_the_pellet_and_what_breaks_up_are_not_counted(lake):
    simulated(lake, "shot", "--intact-pellet", fragments=60, break_up=0.5, width=1280, height=480, speed_m_s=220)
    counts = dict(lake.rows("SELECT status, count(*) FROM tracks GROUP BY status"))
    ((count, volume),) = lake.rows("SELECT count(*), sum(volume_mm3) FROM 'shot.fragments.csv'")
    print(counts, count, lake.value("SELECT volume_mm3 FROM shots") / volume)
    assert counts["pellet"] == 1 and counts["parent"] >= 3
    assert counts["fragment"] == approx(count, rel=0.15)
    assert lake.value("SELECT volume_mm3 FROM shots") == approx(volume, rel=0.25)
    parents = lake.values("SELECT DISTINCT b.status FROM tracks AS a JOIN tracks AS b ON a.parent = b.track")
    assert parents == ["parent"]


@pytest.mark.parametrize(("drops", "within", "sphere_ratio"), [(0, 0.15, 1.5), (1, 0.03, 1)])
def test_volume_and_mass_are_those_of_the_solids(lake, drops, within, sphere_ratio):
    simulated(lake, "shot", fragments=80, frames=120, drops=drops)
    lake.run("set", "--video=shot", "Density (kg/m³)=1444")
    volume = lake.value("SELECT sum(volume_mm3) FROM 'shot.fragments.csv'")
    (shot,) = lake.sql("SELECT * FROM shots")
    print(f"{shot['volume_mm3'] / volume - 1:+.1%}")
    assert shot["volume_mm3"] == approx(volume, rel=within)
    assert shot["sphere_volume_mm3"] == approx(sphere_ratio * volume, rel=2 * within)
    assert shot["volume_low_mm3"] < volume < shot["volume_high_mm3"]
    assert shot["mass_mg"] == approx(1.444 * shot["volume_mm3"])
    flow = lake.sql((PROJECT / "sql/examples/mass_flow.sql").read_text())
    assert sum(0.1 * row["g_per_s"] for row in flow) == approx(shot["mass_mg"], rel=1e-3)
    # Fragments cross x = 640 as they leave this view, which is within the 4 ms of the video or just after.
    assert 0.4 <= flow[0]["from_ms"] < flow[-1]["from_ms"] < 4.3


def test_spray_figures_and_fits_equal_scipys(lake):
    simulated(lake, "shot", fragments=100, mean_diameter_mm=0.7)
    (shot,) = lake.sql("SELECT * FROM shots")
    d, volumes = np.transpose(lake.rows("SELECT diameter_mm, volume_mm3 FROM fragments"))
    low, middle, high = np.quantile(d, [0.1, 0.5, 0.9], weights=volumes, method="inverted_cdf")
    assert [shot[name] for name in ["dv10_mm", "dv50_mm", "dv90_mm"]] == approx([low, middle, high])
    assert [shot["span"], shot["d32_mm"]] == approx([(high - low) / middle, (d**3).sum() / (d**2).sum()])
    by_volume = np.repeat(d, np.rint(volumes / volumes.sum() * 50_000).astype(int))
    sigma, _, median = stats.lognorm.fit(by_volume, floc=0)
    assert [shot["log_normal_median_mm"], shot["log_normal_gsd"]] == approx([median, np.exp(sigma)], rel=0.005)
    n, _, size = stats.weibull_min.fit(by_volume, floc=0)
    assert [shot["rosin_rammler_size_mm"], shot["rosin_rammler_n"]] == approx([size, n], rel=0.005)


def test_contrast_and_sharpness_are_those_of_the_edge(lake):
    shadows = np.zeros((2, 12, 160, 400))
    for frame in range(12):
        shadows[0, frame][disk((40, 30 + 30 * frame), 15)] = 0.9
        shadows[1, frame][disk((120, 30 + 30 * frame), 15)] = 0.5
    blurred = gaussian_filter(shadows[0], (0, 1, 1)) + gaussian_filter(shadows[1], (0, 2.5, 2.5))
    lake.ingest_array("a", np.uint16(3000 * (1 - blurred)))
    lake.run("label", "mask", "threshold(image, 'below', 2000)")
    sharp, soft = lake.rows("SELECT contrast, sharpness FROM fragments ORDER BY mean_y")
    # A Gaussian edge's steepest slope is its height over sqrt(2 pi) standard deviations.
    assert sharp == approx((0.9, 0.4), rel=0.15) and soft == approx((0.5, 0.16), rel=0.15)


def test_a_slow_faint_soft_puff_is_dust(lake):
    shadows = np.zeros((2, 12, 200, 400))
    for frame in range(12):
        for row in range(3):
            shadows[0, frame][disk((20 + 35 * row, 20 + (30 + row) * frame), 8)] = 0.9
        shadows[1, frame][disk((160, 40 + 20 * frame), 20)] = 0.3
    blurred = gaussian_filter(shadows[0], (0, 1, 1)) + gaussian_filter(shadows[1], (0, 3, 3))
    lake.ingest_array("a", np.uint16(3000 * (1 - blurred)))
    lake.run("label", "mask", "threshold(image, 'below', 2500)")
    assert lake.values("SELECT status FROM tracks ORDER BY mean_y") == ["fragment"] * 3 + ["dust"]


def test_a_rejected_track_stays_rejected_with_other_masks(lake):
    simulated(lake, "shot", fragments=30, mean_diameter_mm=0.8)
    ((anchor, *flight),) = lake.rows(
        "SELECT anchor, speed_m_s, mean_y FROM fragments ORDER BY diameter_px DESC LIMIT 1"
    )
    lake.run("set", "--video=shot", f"reject_tracks={anchor}", "min_diameter_px=5")
    lake.run("label", "mask", BUILTIN)
    assert lake.rows("SELECT speed_m_s, mean_y FROM tracks WHERE status = 'rejected'") == [approx(flight, rel=0.02)]
    largest_small = lake.value("SELECT max(diameter_px) FROM tracks WHERE status = 'small'")
    assert largest_small < 5 <= lake.value("SELECT min(diameter_px) FROM fragments")
    assert "is not frame:x:y" in lake.refuse("set", "--video=shot", "reject_tracks=17")
    assert "frames are 0 to 49" in lake.refuse("set", "--video=shot", "reject_tracks=50:1:1")


@pytest.mark.parametrize("specks", [200, 1000])
def test_random_specks_are_no_fragments(lake, specks):
    lake.run("simulate", "s.cine", "--frames=40", "--width=480", "--height=240", "--fragments=25", "--speed-m-s=90")
    lake.run("ingest", "s.cine")
    lake.run("import", "truth", "s.masks.csv")
    frames = np.uint8(255 * (lake.pictures("truth", "s") > 0))
    random = np.random.default_rng(1)
    for frame in frames:
        frame[random.integers(0, 240, specks), random.integers(0, 480, specks)] = 255
    lake.ingest_array("noisy", frames)
    lake.run("label", "mask", "threshold(image, 'above', 100)", "--where=video = 'noisy'")
    ((quality, count),) = lake.rows("SELECT quality, fragments FROM shots WHERE video = 'noisy'")
    assert count == 25 or quality == "bad"


def test_a_real_ball_with_a_bright_middle_is_one_object(lake, data):
    lake.run("ingest", data / "mraw/ball_12bit.cihx")
    lake.run("label", "mask", BUILTIN)
    # The ball is 127 pixels from side to side, and falls 37 in 14 frames.
    assert lake.rows("SELECT diameter_px, speed_px_frame FROM fragments") == [approx((127, 37 / 14), rel=0.05)]


def test_real_beads_have_their_size_or_are_not_called_good(lake, data):
    lake.run("ingest", data / "beads-flume/frames", "--fps", 130, "--mm-per-px", 0.2056)
    lake.run("label", "mask", BUILTIN)
    ((quality, median),) = lake.rows("SELECT quality, d50_mm FROM shots")
    assert quality in ("doubtful", "bad") or median == approx(6, rel=0.1)
