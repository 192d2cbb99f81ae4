"""Masks without a model, and overlays as video."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import noise
from PIL import Image
from scipy.ndimage import binary_fill_holes

KINDS = pytest.mark.parametrize(("channels", "bits"), [((), 8), ((), 16), ((3,), 8)], ids=["grey8", "grey16", "rgb"])


def sums(frames, channels):
    return frames.sum(-1) if channels else frames


def labelled(lake, expression, video="a"):
    lake.run("label", "mask", expression)
    return lake.masks("mask", video)


def squares(count, height, width):
    masks = np.zeros((count, height, width), bool)
    for frame, mask in enumerate(masks):
        mask[8:24, 8 * frame : 8 * frame + 16] = True
    return masks


@KINDS
def test_threshold_equals_numpy(lake, channels, bits):
    frames = noise((5, 21, 37, *channels), bits)
    level = 2 ** (bits - 1)
    frames[:, 3] = level
    lake.ingest_array("a", frames)
    means = frames.mean(-1) if channels else frames
    assert np.array_equal(labelled(lake, f"threshold(image, 'below', {level})"), means < level)
    assert np.array_equal(labelled(lake, f"threshold(image, 'above', {level})"), means > level)
    query = "SELECT mask_area(threshold(image, 'above', frame * 50 - 0.5)) FROM frames ORDER BY frame"
    assert lake.values(query) == [(mean > frame * 50 - 0.5).sum() for frame, mean in enumerate(means)]


@KINDS
def test_a_short_videos_background_is_its_median(lake, channels, bits):
    videos = {name: noise((count, 21, 37, *channels), bits, seed=count) for name, count in [("a", 7), ("b", 27)]}
    for name, frames in videos.items():
        lake.ingest_array(name, frames)
    lake.run("label", "mask", "threshold(image, 'below', 0.75, background)")
    for name, frames in videos.items():
        median = np.median(frames, 0)
        assert np.array_equal(lake.pictures("background", name), [median] * len(frames))
        assert np.array_equal(lake.masks("mask", name), sums(frames, channels) < 0.75 * sums(median, channels))
        # Choosing frames must not change the background.
        area = "mask_area(threshold(image, 'above', 1.25, background))"
        found = lake.value(f"SELECT {area} FROM frames WHERE video = '{name}' AND frame = 2")
        assert found == (sums(frames[2], channels) > 1.25 * sums(median, channels)).sum()


def test_moving_objects_drop_out_of_a_long_videos_background(lake):
    scene = 100 + noise((16, 64), 7)
    scene[4:7, 30:33] = 20
    masks = np.zeros((700, *scene.shape), bool)
    for frame, mask in enumerate(masks):
        mask[2:10, 5 * frame % 61 :][:, :4] = True
    # This one rests through the first third.
    masks[:230, 12:15, 5:9] = True
    lake.ingest_array("a", np.where(masks, 5, scene).astype(np.uint8))
    assert np.array_equal(labelled(lake, "threshold(image, 'below', 0.5, background)"), masks)
    assert np.array_equal(lake.pictures("background", "a")[-1], scene)
    assert "outdated" not in lake.run("status").stdout


def test_bad_thresholds_are_refused_and_null_gives_null(lake):
    lake.ingest_array("a", noise((3, 6, 8)))
    lake.ingest_array("b", noise((3, 8, 6)))
    for call, cause in [
        ("threshold(image, 'under', 5) FROM frames", "'below' or 'above'"),
        ("threshold(image, 'below', 'NaN'::DOUBLE) FROM frames", "NaN"),
        ("threshold(image, 5) FROM frames", "side"),
        ("threshold(image, 'below', 0.5, 7) FROM frames", "image"),
        ("threshold(x.image, 'below', 1, y.background) FROM frames x JOIN frames y ON x.video < y.video", "background"),
        ("mask_fill_holes(image) FROM frames", "mask"),
    ]:
        assert cause in lake.refuse("sql", f"SELECT {call}"), call
    calls = ["image, 'below', NULL", "image, NULL, 5", "image, 'below', 1, CASE WHEN frame < 0 THEN background END"]
    for call in calls:
        assert lake.values(f"SELECT mask_area(mask_fill_holes(threshold({call}))) FROM frames") == [None] * 6


@pytest.mark.parametrize("shape", [(33, 47), (1, 9), (9, 2), (3, 5)])
def test_fill_holes_equals_scipy(lake, shape):
    masks = np.random.default_rng(0).random((41, *shape)) < np.linspace(0, 1, 41)[:, None, None]
    lake.ingest_array("a", masks.astype(np.uint8))
    expected = [binary_fill_holes(mask) for mask in masks]
    assert np.array_equal(labelled(lake, "mask_fill_holes(threshold(image, 'above', 0))"), expected)


def test_each_instance_is_filled_by_itself(lake):
    lake.ingest_array("a", noise((2, 12, 24)))
    # The first is a ring. The other two make a ring only together.
    instances = np.zeros((12, 24), np.uint16)
    instances[2:10, 1:9], instances[2:10, 12:16], instances[2:10, 16:20] = 1, 2, 3
    instances[4:8, 3:7] = instances[4:8, 14:18] = 0
    (lake.folder / "rings/a").mkdir(parents=True)
    Image.fromarray(instances).save(lake.folder / "rings/a/000000.png")
    lake.run("import", "rings", "rings")
    lake.run("label", "mask", "mask_fill_holes(rings)")
    instances[4:8, 3:7] = 1
    assert np.array_equal(lake.pictures("mask", "a", "--instances"), [instances])


def decode(ffmpeg, path):
    probe = [Path(ffmpeg).with_name("ffprobe"), "-v", "error", "-count_frames", "-show_streams", "-of", "json", path]
    (stream,) = json.loads(subprocess.check_output(probe))["streams"]
    raw = subprocess.check_output([ffmpeg, "-v", "error", "-i", path, "-f", "rawvideo", "-pix_fmt", "rgb24", "-"])
    shape = int(stream["nb_read_frames"]), stream["height"], stream["width"], 3
    return np.frombuffer(raw, np.uint8).reshape(shape).astype(int)


def is_green(frames):
    return frames[..., 1] - np.maximum(frames[..., 0], frames[..., 2]) > 40


@pytest.mark.parametrize(
    ("name", "height", "width"),
    [("out.mp4", 48, 80), ("out.mp4", 47, 81), ("-a: b.mkv", 48, 80), ("out.webm", 48, 80), ("out.avi", 48, 80)],
)
def test_an_overlay_video_is_green_where_the_mask_is(lake, ffmpeg, name, height, width):
    masks = squares(7, height, width)
    lake.ingest_array("a", np.where(masks, 1000, 3000).astype(np.uint16))
    lake.run("label", "mask", "threshold(image, 'below', 2000)")
    lake.run("export", "--format", "overlay", "--", "mask", name)
    frames = decode(ffmpeg, lake.folder / name)
    # An odd side is padded, since the usual pixel format needs even ones.
    assert frames.shape == (7, height + height % 2, width + width % 2, 3)
    for green, mask in zip(is_green(frames[:, :height, :width]), masks, strict=True):
        assert (green & mask).sum() / (green | mask).sum() > 0.8


def test_an_overlay_video_shows_one_video_and_only_its_labelled_frames(lake, ffmpeg):
    masks = squares(6, 32, 64)
    for name in "ab":
        lake.ingest_array(name, np.where(masks, 60, 180).astype(np.uint8), "--duplicates")
    lake.run("label", "mask", "CASE WHEN video = 'a' AND frame > 1 THEN threshold(image, 'below', 100) END")
    export, out = ["export", "mask", "out.mp4", "--format", "overlay"], lake.folder / "out.mp4"
    assert "--where" in lake.refuse(*export)
    assert "no frame of 'b' has a label" in lake.refuse(*export, "--where", "video = 'b'")
    assert "video" in lake.refuse(*export, "--where", "false")
    assert "ffmpeg" in lake.refuse(*export, "--where", "video = 'a'", env={"PATH": str(lake.folder)})
    assert sorted(file.name for file in lake.folder.iterdir() if file.is_file()) == ["a.tif", "b.tif"]
    result = lake.run(*export, "--where", "video = 'a'")
    assert len(decode(ffmpeg, out)) == 4
    assert "2 " in result.stdout + result.stderr
