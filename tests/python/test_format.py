"""Other programs read the lake as docs/format.md says, and stored lakes keep opening."""

import json
import re
import shutil

import framelake
import graphs
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from harness import PROJECT, noise


def recipe(lake, monkeypatch):
    (code,) = re.findall(r"```python\n(.*?)```", (PROJECT / "docs/format.md").read_text(), re.DOTALL)
    monkeypatch.chdir(lake.folder)
    exec(code, names := {})
    return names


@pytest.mark.parametrize("reader", ["with_pyarrow", "with_duckdb"])
def test_the_recipe_reads_frames_and_masks(lake, monkeypatch, reader):
    films = {"deep": noise((1030, 5, 7)), "eight": noise((3, 9, 4), 8), "rgb": noise((2, 4, 6, 3), 16)}
    for name in ["deep", "eight"]:
        lake.ingest_array(name, films[name])
    for level in (0.9, 0.03001):
        lake.run("model", "add", "m", graphs.save(lake.folder, graphs.brighter_than(level), 'method = "minmax"'))
        lake.run("label", "mask", "segment('m', image)")
    lake.ingest_array("rgb", films["rgb"])
    # Each label's three sidecars share one file.
    assert [file.suffixes for file in lake.path.glob("data/*/sidecars/*")] == [[".pack", ".parquet"]] * 2

    names = recipe(lake, monkeypatch)
    images, masks = list(names["images"](names[reader])), list(names["masks"]("mask", names[reader]))
    assert (len(images), len(masks)) == (1035, 1033)
    for video, frame, image in images:
        assert np.array_equal(image.squeeze(), films[video][frame])
    for video, frame, mask in masks:
        counts = films[video][frame]
        assert np.array_equal(mask, (counts - counts.min()) / np.ptp(counts) > 0.03001)


def stored_images(lake):
    lake.run("sql", "SELECT video, image FROM frames ORDER BY video, frame", "--output=images.parquet")
    return pq.read_table(lake.folder / "images.parquet").to_pylist()


def lit_frames(kind, shape, step=1):
    """A frame of noise on a slope, with one edge that spans the type's range, and then a flat frame."""
    limits = np.iinfo(kind)
    slope = np.linspace(limits.min // step, limits.max // step - 4, shape[1]).reshape(-1, *[1] * (len(shape) - 2))
    noisy = (slope.astype(int) + np.random.default_rng(0).integers(0, 4, shape)) * step
    noisy[5:7, 3] = np.reshape([limits.min, limits.max // step * step], (2, *[1] * (len(shape) - 2)))
    return np.stack([noisy, np.full(shape, 7)]).astype(kind)


def test_python_and_the_recipe_read_both_encodings_of_every_sample_type(lake, monkeypatch):
    videos = {kind: lit_frames(kind, (40, 95)) for kind in ["uint8", "int8", "uint16", "int16"]}
    videos |= {"shifted": lit_frames("uint16", (40, 64), 16), "rgb": lit_frames("uint16", (40, 21, 3))}
    for name, frames in videos.items():
        lake.ingest_array(name, frames)
    rows = stored_images(lake)
    assert [row["image"]["encoding"] for row in rows] == ["row-deltas", "zstd-planes"] * len(videos)
    expected = [frame for _, frames in sorted(videos.items()) for frame in frames]
    by_recipe = [image.squeeze() for _, _, image in recipe(lake, monkeypatch)["images"]()]
    for decoded in [by_recipe, [framelake.array(row["image"]) for row in rows]]:
        for found, frame in zip(decoded, expected, strict=True):
            assert found.dtype == frame.dtype and np.array_equal(found, frame)
    assert lake.values("SELECT image_stats(image)['sum'] FROM frames ORDER BY video, frame") == [
        frame.sum(dtype=int) for frame in expected
    ]


def test_real_videos_take_little_more_space_than_zstd_would(lake, data):
    files = [*data.glob("**/cine/*.cine"), data / "mraw/ball_12bit.cihx", *data.glob("more/mraw/*.cih*")]
    lake.run("ingest", *files)
    sizes = {}
    for row in stored_images(lake):
        counts = framelake.array(row["image"])
        planes = np.moveaxis(counts[..., None].view(np.uint8), -1, 0).tobytes()
        own = [len(row["image"]["data"]), pa.Codec("zstd", 1).compress(planes).size]
        sizes[row["video"]] = np.add(sizes.get(row["video"], 0), own)
    ratios = [ours / zstd for ours, zstd in sizes.values()]
    assert len(ratios) == len(files) and max(ratios) <= 1.05 and np.median(ratios) < 0.97


def test_a_lake_of_format_1_mixes_with_new_segments_and_then_needs_format_2(lake, monkeypatch):
    shutil.copytree(PROJECT / "tests/lakes/format-1", lake.path)
    old = lake.pictures("image", "shot")
    frames = lit_frames("uint16", (40, 95))
    lake.ingest_array("new", frames)
    first, *_, before, newest = (json.loads(file.read_text()) for file in sorted(lake.path.glob("manifests/*")))
    assert [(own["min_reader"], own["min_writer"]) for own in [first, before, newest]] == [(1, 1), (1, 1), (2, 2)]
    assert {len(file.stem) for file in lake.path.glob("data/*/segments/*")} == {32, 64}
    assert "0 problem(s)" in lake.run("verify").stdout
    read = list(recipe(lake, monkeypatch)["images"]())
    for name, expected in [("shot", old), ("new", frames)]:
        assert np.array_equal([image.squeeze() for video, _, image in read if video == name], expected)


def test_a_lake_of_format_1_opens_whole_and_takes_more(lake):
    shutil.copytree(PROJECT / "tests/lakes/format-1", lake.path)
    ramp = np.arange(3 * 4 * 6).reshape(3, 4, 6) * 50
    assert np.array_equal(lake.pictures("image", "shot"), ramp)
    assert np.array_equal(lake.masks("mask", "shot"), ramp / 4095 > 0.5)
    videos = "SELECT video, campaign, bit_depth, round(fps), mm_per_px FROM videos ORDER BY 1"
    assert lake.rows(videos) == [("beads", None, 8, 100, None), ("shot", "first", 12, 1000, 0.5)]
    frames = "SELECT camera_frame, round(time_s, 6), source_file, share FROM frames ORDER BY video, frame"
    assert lake.rows(frames) == [
        (1, 0, "b1.png", None),
        (3, 0.02, "b3.png", None),
        (-1, -0.001, None, None),
        (0, 0, None, 14),
        (1, 0.001, None, 4),
    ]
    assert lake.rows("SELECT frame, region, area FROM regions('truth') ORDER BY 2") == [(1, 4, 3), (1, 9, 2)]
    assert lake.value("SELECT count(*) FROM errors") == 3
    assert lake.values("SELECT column_name FROM runs ORDER BY version") == ["mask", "share"]

    assert "outdated" not in lake.run("status").stdout
    assert lake.value("SELECT min(mask_iou(mask, segment('m', image))) FROM frames WHERE video = 'shot'") == 1
    lake.ingest_array("more", noise((2, 4, 4)))
    lake.run("label", "mask", "segment('m', image)")
    assert lake.last_run() == (2, 5, 0)
    lake.run("label", "checked", "segment('m', image)", "--where", "video = 'more'", env={"FRAMELAKE_CPU_AS_GPUS": "1"})
    assert lake.values("SELECT plan FROM runs ORDER BY version") == [None, None, None, "plain"]


def test_a_campaign_of_format_1_opens_whole(lake):
    """A job made it from a sheet, two MP4s and a TIFF stack. Then came a correction, boxes, and the removal of `bad`.

    Each video has 5 frames of 32x16, with a dark square of 4 pixels that moves 4 to the right in each.
    """
    shutil.copytree(PROJECT / "tests/lakes/format-1-campaign", lake.path)
    assert "0 problem(s)" in lake.run("verify").stdout
    videos = "SELECT video, round(fps), fps_source, mm_per_px, gas, window_start FROM videos ORDER BY 1"
    assert lake.rows(videos) == [
        ("fast", 1000, "container", 0.5, "Ne", None),
        ("slow", None, None, 0.25, "D2", None),
        ("stack", 200, "given", 2, "Ar", 1),
    ]
    for video, top in [("fast", 2), ("slow", 4), ("stack", 6)]:
        masks = np.zeros((5, 16, 32), bool)
        for frame in range(5):
            masks[frame, top : top + 4, 4 + 4 * frame : 8 + 4 * frame] = True
        assert np.array_equal(lake.pictures("image", video) < 100, masks)
        masks[4] &= video != "stack"
        assert np.array_equal(lake.masks("mask", video), masks)
    assert lake.rows("SELECT video, frame, class, box_x, box_width FROM detections") == [("slow", 1, "spot", 8, 4)]
    shots = "SELECT video, corrected_frames, mean_speed_px_frame, round(mean_speed_m_s, 6) FROM shots ORDER BY 1"
    assert lake.rows(shots) == [("fast", 0, 4, 2), ("slow", 0, 4, None), ("stack", 1, 4, 1.6)]
    assert "outdated" not in lake.run("status").stdout

    lake.run("set", "--video", "slow", "fps=30")
    lake.run("restore", lake.version() - 2, "--video", "bad")
    assert lake.rows("SELECT round(mean_speed_m_s, 6) FROM shots WHERE video = 'slow'") == [(0.03,)]
    assert lake.value("SELECT count(mask) FROM frames") == 20
