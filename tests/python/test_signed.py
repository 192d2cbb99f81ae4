"""Frames with negative values keep them, in every place that a value shows."""

import framelake
import graphs
import numpy as np
import pyarrow.parquet
import pytest
from framelake.train.frames import Frames
from framelake.train.lake import Lake
from harness import BINARY
from pytest import approx


@pytest.mark.parametrize("kind", [np.int8, np.int16])
def test_signed_frames_equal_numpy(lake, kind, monkeypatch):
    limits = np.iinfo(kind)
    frames = np.random.default_rng(0).integers(limits.min, limits.max, (5, 6, 7), kind, endpoint=True)
    lake.ingest_array("a", frames)
    lake.run("sql", "SELECT image, background FROM frames ORDER BY frame", "--output=out.parquet")
    table = pyarrow.parquet.read_table(lake.folder / "out.parquet")
    assert np.array_equal([framelake.array(cell) for cell in table["image"]], frames)
    assert np.array_equal(framelake.array(table["background"][0]), np.median(frames, 0))

    lake.run("set", "--video=a", "celsius_per_count=0.5", "celsius_at_zero=20")
    query = """SELECT image_stats(image) AS whole, mask_stats(image, threshold(image, 'below', -3), calibration) AS low
        FROM frames ORDER BY frame"""
    for frame, (whole, low) in zip(frames.astype(int), lake.rows(query), strict=True):
        assert whole == approx(dict(min=frame.min(), max=frame.max(), sum=frame.sum(), mean=frame.mean()))
        own = frame[frame < -3]
        expected = dict(pixels=own.size, min=own.min(), max=own.max(), mean=own.mean(), mean_c=20 + own.mean() / 2)
        assert {key: low[key] for key in expected} == approx(expected)

    # With flips, a model takes its other way through the code.
    for name, keys in dict(direct="", flipped="flips = true").items():
        scale, card = 'method = "range"\nlow = -100\nhigh = 100', f'output = "logit"\n{keys}'
        lake.run("model", "add", name, graphs.save(lake.folder, graphs.brighter_than(0.2525), scale, card))
        lake.run("label", name, f"segment('{name}', image)")
        assert np.array_equal(lake.masks(name, "a"), frames > -49.5)

    monkeypatch.setenv("PATH", str(BINARY.parent))
    scale = dict(method="range", low=-100, high=100)
    for_training = Frames(Lake(str(lake.path)), "direct", "true", scale, lake.folder)
    assert for_training.image(0)[0] == approx(np.clip((frames[0] + 100.0) / 200, 0, 1))


def test_one_run_scales_signed_and_unsigned_frames_of_each_depth_by_their_values(lake):
    videos = {}
    for kind in [np.int8, np.uint8, np.int16, np.uint16]:
        limits = np.iinfo(kind)
        frames = np.random.default_rng(0).integers(max(limits.min, -300), min(limits.max, 300), (2, 6, 7), kind)
        videos[kind.__name__] = frames
        lake.ingest_array(kind.__name__, frames)
    scale = 'method = "range"\nlow = -100\nhigh = 100'
    lake.run("model", "add", "bright", graphs.save(lake.folder, graphs.brighter_than(0.7525), scale))
    lake.run("label", "mask", "segment('bright', image)")
    for name, frames in videos.items():
        assert np.array_equal(lake.masks("mask", name), frames > 50.5)


def test_a_png_takes_signed_frames_only_if_none_is_negative(lake):
    frames = np.arange(3 * 6 * 7, dtype=np.int16).reshape(3, 6, 7)
    lake.ingest_array("a", frames)
    assert np.array_equal(lake.pictures("image", "a"), frames)
    lake.ingest_array("b", frames - 1)
    lake.ingest_array("c", -frames)
    assert "negative values" in lake.refuse("sql", "SELECT threshold(image, 'below', 0.8, background) FROM frames")
    assert "negative values" in lake.refuse("export", "image", "out", "--format=png")
