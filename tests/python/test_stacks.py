"""Models that see several frames: a window that moves, or a volume's slices."""

import graphs
import numpy as np
import onnx
import pytest
import steps
from conftest import on_both_paths
from harness import noise
from servers import Cluster
from steps import network

CALL = "segment('m', video, frame)"
# A segment ends after 1,024 frames.
LONG = noise((1030, 8, 12))
WINDOW = dict(stack=dict(before=2, after=1), scale=dict(method="minmax"))


def add(lake, keys, **options):
    card = steps.write(lake.folder, keys | dict(onnx=network(lake.folder, "a.onnx", **options)))
    lake.run("model", "add", "m", "card.toml")
    return card


def assert_windows(lake, card, video, film):
    found, padded = steps.stored(lake, "mask", video), np.pad(film, [(2, 1), (0, 0), (0, 0)], "edge")
    assert len(found) == len(film)
    for frame in {0, 1, 2, *range(len(film) - 12, len(film))}:
        assert np.array_equal(found[frame], steps.masks(card, steps.chances(lake.folder, card, padded[frame:][:4])))


@on_both_paths
def test_a_window_crosses_segments_but_not_videos_embedded_and_on_a_cluster(lake):
    other = noise((12, 8, 12), seed=1)
    lake.ingest_array("a", LONG)
    lake.ingest_array("b", other)
    card = add(lake, WINDOW, channels=4)
    with Cluster(lake) as cluster:
        lake.run("label", "mask", CALL, cluster.option)
        same = f"SELECT min(mask_iou(mask, {CALL})), count(mask) FROM frames WHERE frame % 1000 < 30"
        assert lake.rows(same) == lake.rows(same, cluster.option) == [(1, 72)]
    assert_windows(lake, card, "a", LONG)
    assert_windows(lake, card, "b", other)
    lake.run("label", "mask", CALL)
    assert lake.last_run() == (0, 1042, 0)


def test_a_segment_is_labelled_again_if_only_its_neighbour_has_changed(lake):
    lake.ingest_array("a", LONG)
    card = add(lake, WINDOW, channels=4)
    lake.run("label", "mask", CALL)
    changed = np.concatenate([LONG[:1024], noise((6, 8, 12), seed=2)])
    lake.ingest_array("b", changed)
    lake.run("label", "mask", CALL)
    assert_windows(lake, card, "b", changed)
    lake.run("remove", "video", "a")
    lake.run("remove", "video", "b")
    lake.ingest_array("a", changed)
    lake.run("label", "mask", CALL)
    assert_windows(lake, card, "a", changed)


@on_both_paths
def test_a_volume_has_one_mask_and_takes_the_other_steps(lake):
    volume = noise((9, 45, 70))
    lake.ingest_array("a", volume)
    lake.ingest_array("thin", volume[:6])
    keys = dict(stack=dict(slices=[2, 6]), scale=dict(method="zscore"), pad_multiple=4, flips=True)
    keys |= dict(tiles=dict(size=[32, 32], stride=[16, 24], ignore=2), threshold=dict(percentile=80), min_area=5)
    card = add(lake, keys, channels=5, shrink=4)
    assert "the model takes the slices 2 to 6, but the video's last is 5" in lake.refuse("label", "mask", CALL)
    assert lake.rows("SELECT video, frame FROM errors") == [("thin", 0)]
    found = steps.stored(lake, "mask", "a")
    assert list(found) == [0]
    assert np.array_equal(found[0], steps.masks(card, steps.chances(lake.folder, card, volume[2:7])))


@pytest.mark.parametrize(
    ("body", "given"),
    [
        ("v = Conv(x, kernel) y = Squeeze(v, depth)", "float[N, 1, 3, H, W]"),
        ("y = MatMul(x, column)", "float[N, H, W, 3]"),
    ],
)
@on_both_paths
def test_slices_as_depth_or_last(lake, body, given):
    volume, factors = noise((4, 20, 30)), np.float32([1, -3, 2])
    lake.ingest_array("a", volume)
    weights = dict(kernel=factors.reshape(1, 1, 3, 1, 1), depth=[2], column=factors[:, None])
    onnx.save(graphs.parse(body, given, "float[N, A, B, C]", **weights), lake.folder / "a.onnx")
    steps.write(lake.folder, dict(onnx="a.onnx", stack=dict(slices=[1, 3]), threshold=0.6))
    lake.run("model", "add", "m", "card.toml")
    lake.run("label", "mask", CALL)
    assert np.array_equal(lake.masks("mask", "a")[0], np.tensordot(factors, volume[1:] / 4095, 1) > np.log(1.5))


@on_both_paths
def test_slices_that_wait_in_files_are_read_back(lake):
    """Each frame stands in the stack many times, so a small film makes a stack of over 512 MiB."""
    film = noise((2, 1024, 1100))
    lake.ingest_array("a", film)
    body = "first = Gather <axis = 1> (x, zero) last = Gather <axis = 1> (x, end) y = Sub(last, first)"
    onnx.save(graphs.parse(body, "float[N, 256, H, W]", zero=[0], end=[255]), lake.folder / "a.onnx")
    tiles = dict(size=[256, 256], stride=[256, 256])
    steps.write(lake.folder, dict(onnx="a.onnx", stack=dict(before=254, after=1), tiles=tiles, threshold=0.50001))
    lake.run("model", "add", "m", "card.toml")
    assert lake.value(f"SELECT mask_area({CALL}) FROM frames WHERE frame = 0") == np.sum(film[1] > film[0])


def test_a_wrong_call_says_how_to_call(lake):
    lake.ingest_array("a", LONG[:5])
    add(lake, WINDOW, channels=4)
    assert f"call it as {CALL}" in lake.refuse("label", "mask", "segment('m', image)")
    assert f"call {CALL}" in lake.refuse("label", "mask", "segment('m', video, frame + 1)")
    assert "and no frame 5" in lake.refuse("sql", "SELECT segment('m', video, frame + 1) FROM frames")
    assert "takes one frame" in lake.refuse("label", "mask", "segment('builtin/fragments', video, frame)")
