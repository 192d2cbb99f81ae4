"""PCR films, librir's compressed ones, and temperatures."""

import struct
import subprocess

import numpy as np
import pytest
from cocos import import_boxes
from harness import noise
from pytest import approx

TRAILER = b"\0" * 8 + struct.pack("<QQ", 0, 38) + b"H264ATTRIBUTES"


def pcr(lake, frames, stamps=None, rate=50, padding=0, count=0, end=b"", cut=0):
    """As librir's own writer does it, which leaves the count of frames at 0."""
    header, size = np.zeros(256, "<i4"), frames[0].nbytes + padding
    header[[1, 2, 3, 5, 7, 9]] = count, frames.shape[2], frames.shape[1], 16, rate, size
    body = [frame.astype("<u2").tobytes() + b"\0" * padding for frame in frames]
    if stamps is not None:
        body = [frame[:-8] + struct.pack("<q", stamp) for frame, stamp in zip(body, stamps, strict=True)]
    content = header.tobytes() + b"".join(body) + end
    (lake.folder / "v.PCR").write_bytes(content[: len(content) - cut])
    return "v.PCR"


def times(lake):
    return lake.values("SELECT time_s FROM frames ORDER BY frame")


@pytest.mark.parametrize("options", [{}, {"padding": 64, "count": 6}, {"end": TRAILER}])
def test_a_film_without_stamps(lake, options):
    frames = noise((6, 9, 14), bits=16)
    # Its last pixel warms up, so the frames' last bytes rise as stamps would.
    frames[:, -1, -1] = 1000 + np.arange(6)
    lake.run("ingest", pcr(lake, frames, **options))
    assert np.array_equal(lake.pictures("image", "v"), frames)
    assert lake.rows("SELECT bit_depth, fps, fps_source FROM videos") == [(16, 50, "header")]
    assert times(lake) == approx(np.arange(6) / 50)


@pytest.mark.parametrize(
    ("first", "unit", "start"),
    [(30_000, 1, -2), (500, 1, 0), (30 * 10**9, 10**6, -2), (-(10**9), 10**6, -1), (17 * 10**17, 10**6, 0)],
)
def test_stamps_are_times_and_not_hot_pixels(lake, first, unit, start):
    frames, milliseconds = 5000 + noise((7, 9, 14)), np.array([0, 20, 40, 60, 120, 140, 160])
    assert "last 4 pixels hold its time" in lake.run("ingest", pcr(lake, frames, first + unit * milliseconds)).stderr
    frames[:, -1, -4:] = frames[:, -2, -4:]
    assert np.array_equal(lake.pictures("image", "v"), frames)
    assert times(lake) == approx(start + milliseconds / 1000)
    assert lake.values("SELECT tick FROM frames ORDER BY frame") == list(milliseconds // 20)


@pytest.mark.parametrize(
    ("stamps", "unit"),
    [([0, 20, 40, 60, 160, 260, 360], 1e-3), ([0, 3000, 6000, 9000], 1e-3), (range(0, 10**5, 20_000), 1e-6)],
)
def test_stamps_at_other_rates_and_in_other_units(lake, stamps, unit):
    lake.run("ingest", pcr(lake, 5000 + noise((len(stamps), 9, 14)), stamps, rate=50 * (stamps[1] != 3000)))
    assert lake.pictures("image", "v").min() >= 5000 and times(lake) == approx(np.multiply(stamps, unit))


def test_stamps_that_stall_are_still_not_pixels(lake):
    frames = 5000 + noise((7, 9, 14))
    said = lake.run("ingest", pcr(lake, frames, [0, 20, 40, 40, 80, 100, 120])).stderr
    assert "do not always increase" in said and lake.pictures("image", "v").min() >= 5000
    assert times(lake) == approx(np.arange(7) / 50)


def test_rows_of_camera_data_are_left_out(lake):
    frames = noise((2, 515, 640), bits=16)
    assert "last 3 rows" in lake.run("ingest", pcr(lake, frames, [100, 120])).stderr
    assert np.array_equal(lake.pictures("image", "v"), frames[:, :512])
    assert lake.value("SELECT fps_source FROM videos") == "camera"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"cut": 5}, "middle of frame 2"),
        ({"count": 4}, "it has 3 of its 4 frames"),
        ({"padding": 4000}, "bytes to each frame"),
        ({"cut": 1500}, "shorter than the header"),
    ],
)
def test_a_damaged_film_is_refused(lake, options, cause):
    message = lake.refuse("ingest", pcr(lake, noise((3, 9, 14)), **options))
    assert "v.PCR" in message and cause in message


@pytest.mark.parametrize(("name", "end"), [("v.mp4", TRAILER), ("v.h264", TRAILER), ("v.mp4", b"")])
def test_a_compressed_film_is_never_read_as_video(lake, ffmpeg, name, end):
    counts = noise((3, 32, 48), bits=16)
    planes = np.stack([np.zeros_like(counts), counts & 255, counts >> 8], 1).astype(np.uint8)
    raw = ["-f", "rawvideo", "-pix_fmt", "yuv444p", "-s", "48x32", "-i", "-"]
    path = lake.folder / name
    subprocess.run(
        [ffmpeg, "-v", "error", *raw, "-c:v", "libx264", "-qp", "0", "-f", "mp4", path],
        input=planes.tobytes(),
        check=True,
    )
    path.write_bytes(path.read_bytes() + end)
    message = lake.refuse("ingest", name)
    assert name in message and "librir" in message and "PCR or 16-bit TIFF" in message


PLANCK = dict(planck_r=1.6e6, planck_b=1501.0, planck_f=1.0, planck_o=-900.0)
CURVES = {
    "linear": (dict(celsius_per_count=0.04, celsius_at_zero=-273.15), lambda counts: 0.04 * counts - 273.15),
    "planck": (PLANCK, lambda counts: 1501 / np.log(1.6e6 / (counts - 900.0) + 1) - 273.15),
}


def calibrate(lake, constants, video="v"):
    lake.run("set", "--video", video, *(f"{name}={value}" for name, value in constants.items()))


@pytest.mark.parametrize("kind", CURVES)
def test_statistics_inside_boxes_and_masks(lake, kind):
    frames, (constants, celsius) = 1000 + 9 * noise((2, 30, 40)), CURVES[kind]
    lake.ingest_array("v", frames)
    boxes = [(3, 4, 10, 6), (2.6, 3.4, 9.8, 7.2), (30, 25, 20, 20), (7.1, 8.1, 0.2, 0.2)]
    areas = [np.s_[4:10, 3:13], np.s_[3:11, 3:12], np.s_[25:, 30:], np.s_[8:9, 7:8]]
    import_boxes(lake, "boxes", "v", [None, [("a", None, *box) for box in boxes]])
    query = "SELECT box_stats(image, boxes, calibration) FROM frames ORDER BY frame"
    nothing, bare = lake.values(query)
    assert nothing is None and bare[0]["max"] == frames[1][areas[0]].max() and bare[0]["max_c"] is None
    calibrate(lake, constants)

    def expected(inside):
        counts, (y, x) = frames[1][inside], np.unravel_index(np.argmax(frames[1] * inside), inside.shape)
        keys = dict(pixels=counts.size, min=counts.min(), max=counts.max(), mean=counts.mean(), max_x=x, max_y=y)
        return approx(
            keys | dict(min_c=celsius(counts).min(), max_c=celsius(counts).max(), mean_c=celsius(counts).mean())
        )

    within = lake.values(query)[1]
    for stats, area in zip(within, areas, strict=True):
        inside = np.zeros((30, 40), bool)
        inside[area] = True
        assert stats == expected(inside)
    call = "mask_stats(image, threshold(image, 'above', 20000), calibration)"
    assert lake.value(f"SELECT {call} FROM frames WHERE frame = 1") == expected(frames[1] > 20000)
    assert lake.values("SELECT mean_c FROM hot_spots LIMIT 4") == approx([stats["mean_c"] for stats in within])


def test_a_new_calibration_outdates_the_labels_that_read_it(lake):
    for name in "vw":
        lake.ingest_array(name, np.full((2, 8, 8), 100, np.uint16), "--duplicates")
    (lake.folder / "films.csv").write_text("Video;Celsius per count;Celsius at zero\nv;0,5;-10\nw;1;0\n")
    lake.run("set", "--sheet", "films.csv")
    label = "label", "peak", "mask_stats(image, threshold(image, 'above', 0), calibration)['max_c']"
    lake.run(*label)
    calibrate(lake, dict(celsius_at_zero=5))
    assert "outdated" in lake.run("status").stdout
    lake.run(*label)
    assert lake.last_run() == (2, 2, 0)
    assert lake.rows("SELECT DISTINCT video, peak FROM frames ORDER BY 1") == [("v", 55), ("w", 100)]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (["celsius_per_count=0.1"], "needs all of celsius_per_count, celsius_at_zero"),
        (["celsius_per_count=0", "celsius_at_zero=0"], "must be above 0"),
        (["celsius_per_count=hot", "celsius_at_zero=0"], "'hot': it is not a number"),
        (["celsius_per_count=1", "celsius_at_zero=0", *(f"{name}=1" for name in PLANCK)], "has both"),
    ],
)
def test_half_a_calibration_is_refused(lake, settings, cause):
    lake.ingest_array("v", noise((2, 8, 8)))
    assert cause in lake.refuse("set", "--video", "v", *settings)


def test_the_simulator(lake):
    size = ["--width=160", "--height=128", "--frames=200"]
    for name, campaign in [("v", "a"), ("w", "A"), ("x", "b")]:
        lake.run("simulate", f"{name}.pcr", *size, "--campaign", campaign)
    v, w, x = ((lake.folder / f"{name}.pcr").read_bytes() for name in "vwx")
    assert v == w != x
    lake.run("ingest", "v.pcr")
    lake.run("import", "boxes", "v.boxes.json")
    assert lake.rows("SELECT frames, round(fps, 6), fps_source FROM videos") == [(200, 50, "camera")]
    calibrate(lake, dict(celsius_per_count=0.025, celsius_at_zero=0))
    above_the_wall = "min(peak_c - image_stats(image)['mean'] / 40)"
    peaks = dict(
        lake.rows(f"SELECT class, {above_the_wall} FROM hot_spots JOIN frames USING (video, frame) GROUP BY 1")
    )
    assert len(peaks) == 7 and min(peaks.values()) > 0
    assert "need a film whose name ends in .cine" in lake.refuse("simulate", "v.pcr", "--dust")
    assert "ends in .pcr" in lake.refuse("simulate", "v.cine", "--campaign", "b")
