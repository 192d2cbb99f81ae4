"""Faults that users have reported in other tools. Those of packing, headers, clocks and stacks are in test_films.py."""

import struct

import cameras
import numpy as np
import pytest
from harness import noise
from pycocotools import mask as coco


def test_a_viewers_gain_and_gamma_are_not_applied(lake):
    """https://github.com/ottomatic-io/pycine/issues/15"""
    frames, path = noise((2, 4, 6)), lake.folder / "a.cine"
    cameras.cine(path, frames)
    content = bytearray(path.read_bytes())
    # Bright, Contrast and Gamma, in the settings.
    struct.pack_into("<3i", content, 84 + 788, 30, 40, 50)
    path.write_bytes(content)
    lake.run("ingest", path)
    assert np.array_equal(lake.pictures("image", "a"), frames)


@pytest.mark.parametrize("pixels", [np.zeros((3, 5)), np.ones((3, 5)), np.tri(3, 5, 1)], ids=["empty", "full", "skew"])
def test_coco_strings_of_masks_with_no_transition_or_no_symmetry(lake, pixels):
    """huggingface/transformers, pull 35665; roboflow/supervision, pull 2228; talmolab/sleap-io, pull 487."""
    text = coco.encode(np.asfortranarray(pixels, np.uint8))["counts"].decode()
    rows = " ".join(f"{at} 1" for at in np.flatnonzero(pixels))
    ours, theirs = f"mask_from_rle('{rows}', 5, 3, 'rows')", f"mask_from_rle('{text}', 5, 3, 'coco')"
    assert lake.rows(f"SELECT mask_to_rle({ours}, 'coco') AS a, mask_iou({ours}, {theirs}) AS b") == [(text, 1)]


def test_runs_of_no_length_do_not_widen_a_box(lake):
    """cocodataset/cocoapi, pull 477."""
    (region,) = lake.value("SELECT mask_regions(mask_from_rle('[1, 0, 0, 0, 8, 2, 0, 0, 8, 0, 1]', 5, 4, 'coco'))")
    assert [region[key] for key in ["box_x", "box_y", "box_width", "box_height"]] == [2, 1, 1, 2]


def tracks(lake, rows):
    values = ", ".join(f"({frame}, {x}, {y})" for frame, x, y in rows)
    return lake.values(f"SELECT track(f, x, y, 9) OVER () FROM (VALUES {values}) AS t(f, x, y) ORDER BY f, x, y")


def test_frames_with_no_detection_count_towards_a_gap(lake):
    """https://github.com/soft-matter/trackpy/issues/370"""
    assert tracks(lake, [(frame, 5 * frame, 9) for frame in [0, 1, 2, 3, 40, 41, 42, 43]]) == [1] * 4 + [2] * 4


def test_a_dense_grid_gives_each_detection_one_track(lake):
    """https://github.com/soft-matter/trackpy/issues/599 and https://github.com/soft-matter/trackpy/pull/477"""
    found = tracks(lake, [(frame, 10 * x + frame, 10 * y) for frame in range(6) for x in range(10) for y in range(10)])
    assert len(set(found[:100]) - {None}) == 100 and found == found[:100] * 6
