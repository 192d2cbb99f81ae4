"""A GPU's plans are chosen, checked and dropped. The CPU stands in for the GPU, so the numbers are real.

In fp16, ONNX Runtime's CPU provider rounds the weights, but not the values between layers.
"""

import re
import shutil

import graphs
import keras_like
import numpy as np
import onnx
import pytest
import steps
import tifffile
from harness import BUILTIN_CARD, noise
from oracles import with_background
from servers import Cluster

LABEL = ("label", "mask", "segment('m', image)")
LAST_RUN = "SELECT plan, frames_checked, agreement FROM runs ORDER BY version DESC LIMIT 1"
ONE = np.float32([[[[1]]]])
# The graphs get the counts as they are.
COUNTS = 'method = "range"\nlow = 0\nhigh = 4096\nto = 4096'
# This finds the counts above 500. In fp16 the weight is 1, so the root is NaN for those above 1,000.
FRAGILE = graphs.parse(
    "a = Conv(x, weight) b = Mul(x, less) c = Sub(a, b) d = Add(c, room) e = Sqrt(d) f = Mul(e, zero)"
    " g = Sub(x, level) y = Add(f, g)",
    weight=1.0003 * ONE,
    less=np.float32(1.0002),
    room=np.float32(0.2),
    zero=np.float32(0),
    level=np.float32(500.5),
)
# This finds the odd counts. With fp16's pi it finds the even ones from 1,624 on, with no sign of a fault.
PARITY = graphs.parse("a = Conv(x, pi) b = Cos(a) y = Neg(b)", pi=np.pi * ONE)


@pytest.fixture
def lake(lake):
    lake.env |= {"FRAMELAKE_CPU_AS_GPUS": "1", "FRAMELAKE_PLAN": "fp16-fused"}
    return lake


def add(lake, model, keys=""):
    lake.run("model", "add", "m", graphs.save(lake.folder, model, COUNTS, f'output = "logit"\n{keys}'))


def ingest(lake, videos):
    for number, video in enumerate(videos):
        tifffile.imwrite(lake.folder / f"{number:02}.tif", video, photometric="minisblack")
    lake.run("ingest", *sorted(lake.folder.glob("*.tif")))


def areas(lake):
    return lake.values("SELECT mask_area(mask) FROM frames ORDER BY video, frame")


def iou(masks, others):
    return (masks & others).sum() / (masks | others).sum()


@pytest.mark.parametrize("plan", ["plain", "fp16-fused"])
@pytest.mark.parametrize("model", ["builtin", "keras"])
def test_real_videos_get_the_masks_of_pythons_onnxruntime_embedded_and_on_a_cluster(lake, data, model, plan):
    lake.env["FRAMELAKE_PLAN"] = plan
    lake.run("ingest", data / "beads-flume/frames", data / "cine/cine_781.cine")
    if model == "builtin":
        shutil.copy(BUILTIN_CARD.with_suffix(".onnx"), lake.folder / "model.onnx")
        lake.run("model", "add", "m", BUILTIN_CARD)
    else:
        keras_like.save(lake.folder / "model.onnx", darker_than=0.4)
        steps.write(lake.folder, dict(onnx="model.onnx", output="probability", scale=dict(method="minmax")))
        lake.run("model", "add", "m", "card.toml")
    lake.run(*LABEL)
    with Cluster(lake) as cluster:
        lake.run("label", "remote", LABEL[2], cluster.option)
    for used, checked, agreement in lake.rows("SELECT plan, frames_checked, agreement FROM runs"):
        assert used == plan and checked >= 2 and agreement >= 0.999

    for video in ["frames", "cine_781"]:
        frames = lake.pictures("image", video)
        if model == "builtin":
            expected = graphs.infer(lake.folder / "model.onnx", np.float32(with_background(frames) / 65535)) > 0
        else:
            tensors = np.float32([steps.scaled(frame, dict(method="minmax")) for frame in frames])
            expected = graphs.infer(lake.folder / "model.onnx", tensors[..., None].repeat(3, 3)) > 0.5
        assert 0.001 < expected.mean() < 0.9
        for column in ["mask", "remote"]:
            masks = lake.masks(column, video)
            assert np.array_equal(masks, expected) if plan == "plain" else iou(masks, expected) >= 0.999


def test_a_short_job_gets_the_plain_plan_and_a_card_may_opt_out_of_fp16(lake):
    ingest(lake, [noise((3, 16, 16), 9)])
    add(lake, PARITY)
    assert "plan: fp16-fused, checked on" in lake.run(*LABEL).stdout
    add(lake, PARITY, "fp16 = false")
    lake.run(*LABEL)
    assert lake.rows(LAST_RUN)[0][::2] == ("plain", 1)
    add(lake, PARITY)
    del lake.env["FRAMELAKE_PLAN"]
    lake.run("label", "short", LABEL[2])
    assert lake.rows(LAST_RUN)[0][0] == "plain"
    del lake.env["FRAMELAKE_CPU_AS_GPUS"]
    lake.run("label", "on_cpu", LABEL[2])
    assert lake.rows(LAST_RUN) == [(None, None, None)]


CASES = pytest.mark.parametrize(
    ("model", "truth"),
    [(FRAGILE, lambda videos: videos > 500), (PARITY, lambda videos: videos % 2 == 1)],
    ids=["NaN", "no sign"],
)


@CASES
def test_a_plan_that_is_wrong_on_the_first_frames_gives_way_to_the_next(lake, model, truth):
    videos = noise((4, 3, 16, 16))
    ingest(lake, videos)
    add(lake, model)
    said = lake.run(*LABEL).stderr
    assert re.findall(r"the plan (\S+) is dropped", said) == ["fp16-fused", "fp16"] and "starts again" not in said
    assert areas(lake) == list(truth(videos).sum((2, 3)).ravel())
    assert lake.rows(LAST_RUN)[0][::2] == ("plain", 1)


def dim_then_bright():
    return np.concatenate([noise((4, 3, 16, 16), 9), noise((36, 3, 16, 16), 12)])


@CASES
@pytest.mark.parametrize("place", ["embedded", "cluster"])
def test_a_plan_that_goes_wrong_later_has_its_work_done_again(lake, model, truth, place):
    videos = dim_then_bright()
    ingest(lake, videos)
    add(lake, model)
    lake.env |= {"FRAMELAKE_THREADS": "1", "FRAMELAKE_MAX_SEGMENTS": "1"}
    if place == "embedded":
        said = lake.run(*LABEL).stderr
    else:
        with Cluster(lake, executors=1) as cluster:
            said = lake.run(*LABEL, cluster.option).stderr
    assert said.count("labelling starts again") == 1
    assert areas(lake) == list(truth(videos).sum((2, 3)).ravel())
    assert lake.last_run() == (120, 0, 0) and lake.rows(LAST_RUN)[0][0] == "plain"


def test_a_sample_catches_a_plan_that_goes_wrong_on_frames_that_look_like_the_first(lake):
    """Every video has the same peak and as many odd counts, but the first have only one that fp16 gets wrong."""
    videos = noise((60, 3, 128, 128))
    videos[:4] //= 4
    videos[:, :, 0, 0] = 4095
    ingest(lake, videos)
    add(lake, PARITY)
    said = lake.run(*LABEL, "--threads=1", "--max-segments=1", env={"FRAMELAKE_LOG": "framelake=debug"}).stderr
    assert said.count("labelling starts again") == 1 and "a sample of the plan fp16-fused" in said
    assert areas(lake) == list((videos % 2).sum((2, 3)).ravel())


def test_the_next_plan_must_get_right_the_frame_that_showed_the_fault(lake):
    """The one wrong video has the emptier masks and the lower contrast, so no other check would pick it."""
    videos = noise((6, 3, 64, 64), 10) | 1
    videos[:, :, 0, 0] = 4095
    videos[0] = 3000
    videos[0, :, :8] = 3001
    ingest(lake, videos)
    add(lake, PARITY)
    said = lake.run(*LABEL, "--threads=1", "--max-segments=1").stderr
    assert re.findall(r"the plan (\S+) is dropped", said) == ["fp16-fused", "fp16"]
    assert areas(lake) == list((videos % 2).sum((2, 3)).ravel())


def test_work_adopted_from_a_killed_run_falls_with_its_plan(lake):
    videos = dim_then_bright()[3:5]
    ingest(lake, videos)
    add(lake, PARITY)
    lake.run("label", "first", LABEL[2], "--where", "video = '00'")
    # Under another id, that run's folder is one that never committed.
    (folder,) = lake.path.glob("data/*-label-*")
    killed = shutil.copytree(folder, folder.with_name(f"{folder.name}0"))
    lake.run("label", "adopted", LABEL[2], "--where", "video = '00'")
    assert lake.last_run() == (0, 3, 0)

    assert "labelling starts again" in lake.run(*LABEL).stderr
    assert lake.last_run() == (6, 0, 0) and (killed / "retracted.json").exists()
    assert areas(lake) == list((videos % 2).sum((2, 3)).ravel())


def test_each_gpu_is_proven_by_itself(lake):
    ingest(lake, noise((24, 12, 256, 256), 9))
    add(lake, graphs.slow(0))
    said = lake.run(
        *LABEL, env={"FRAMELAKE_CPU_AS_GPUS": "3", "FRAMELAKE_PLAN": "plain", "FRAMELAKE_LOG": "framelake=debug"}
    )
    used = set(re.findall(r"GPU (\d) takes a batch", said.stderr))
    assert len(used) > 1 and set(re.findall(r"plain is proven on GPU (\d)", said.stderr)) == used


def test_a_frame_on_which_the_graph_raises_an_error_fails_alone(lake):
    videos = noise((12, 4, 8, 8), 9)
    videos[7, 2, 0, 0] = 4000
    ingest(lake, videos)
    # The graph gets twice each count, and its table ends at 4,096.
    body = "a = Conv(x, one) index = Cast <to = 7> (x) b = Gather(table, index) y = Sub(a, b)"
    model = graphs.parse(body, one=ONE, table=np.full(4097, 511, np.float32))
    lake.run("model", "add", "m", graphs.save(lake.folder, model, f"{COUNTS}\nstd = [0.5]"))
    message = lake.refuse(*LABEL)
    assert "1 frames failed" in message and "dropped" not in message
    assert lake.rows("SELECT video, frame FROM errors") == [("07", 2)]
    assert lake.rows(LAST_RUN)[0][0] == "fp16-fused"


def test_if_no_plan_agrees_nothing_is_stored_or_reused(lake):
    videos = dim_then_bright()
    ingest(lake, videos)
    add(lake, FRAGILE, "fp16 = true")
    lake.env |= {"FRAMELAKE_THREADS": "1", "FRAMELAKE_MAX_SEGMENTS": "1"}
    version = lake.version()
    message = lake.refuse(*LABEL)
    assert "nothing is stored" in message and "Remove `fp16 = true`" in message
    assert lake.version() == version and not list(lake.path.glob("data/*/sidecars/*.parquet"))
    assert "Remove `fp16 = true`" in lake.refuse("sql", f"SELECT sum(mask_area({LABEL[2]})) FROM frames")

    # A sidecar that an executor writes after the client has cleaned up must not be adopted either.
    (folder,) = (mark.parent for mark in lake.path.glob("data/*/retracted.json"))
    lake.run(*LABEL, "--where", "video = '00'")
    (sidecar,) = lake.path.glob("data/*/sidecars/*.parquet")
    (folder / "sidecars").mkdir(exist_ok=True)
    shutil.copy(sidecar, folder / "sidecars")
    lake.run("label", "distrusted", LABEL[2], "--where", "video = '00'")
    assert lake.last_run() == (3, 0, 0)
    (folder / "retracted.json").unlink()
    lake.run("label", "adopted", LABEL[2], "--where", "video = '00'")
    assert lake.last_run() == (0, 3, 0)


def test_many_pixels_at_the_threshold_drop_fp16_but_never_float32(lake):
    frames = noise((3, 600, 600))
    ingest(lake, [frames])
    # Every logit is within 0.004 of the threshold, and fp16 moves 0.7% of the mask across it.
    weights = dict(weight=1.0004 * ONE, level=np.float32(3800.2), small=np.float32(1e-6))
    add(lake, graphs.parse("a = Conv(x, weight) b = Sub(a, level) y = Mul(b, small)", **weights))
    assert "for an IoU of 0.99" in lake.run(*LABEL).stderr
    assert lake.rows(LAST_RUN)[0][0] == "plain"
    assert np.array_equal(lake.masks("mask", "00"), frames * 1.0004 > 3800.2)


def test_a_graph_that_was_exported_in_fp16_takes_every_plan(lake):
    frames = noise((3, 24, 32))
    ingest(lake, [frames])
    kernel = np.float16(np.full((1, 1, 3, 3), 1 / 8))
    body = """a = Cast <to = 10> (x) b = Conv <pads = [1, 1, 1, 1]> (a, kernel)
        level = Constant <value = float16 {24576}> () c = Sub(b, level) y = Cast <to = 1> (c)"""
    add(lake, graphs.parse(body, kernel=kernel))
    lake.ingest_array("blots", np.where(frames > 3700, 2048, 16).astype(np.uint16))
    expected = graphs.infer(lake.folder / "model.onnx", np.float32(lake.pictures("image", "blots"))[:, None]) > 0
    assert 0.05 < expected.mean() < 0.5
    for plan in ["plain", "fp16"]:
        lake.run("label", plan, LABEL[2], "--where", "video = 'blots'", env={"FRAMELAKE_PLAN": plan})
        assert lake.rows(LAST_RUN)[0][0] == plan and np.array_equal(lake.masks(plan, "blots"), expected)


def test_batches_span_segments_and_keep_one_shape(lake):
    videos = noise((30, 3, 256, 256))
    ingest(lake, videos)
    add(lake, graphs.slow(0))
    said = lake.run(*LABEL, env={"FRAMELAKE_PLAN": "plain", "FRAMELAKE_LOG": "framelake=debug"}).stderr
    batches = [
        (int(items), int(slots)) for items, slots in re.findall(r"GPU 0 takes a batch of (\d+) in (\d+) slots", said)
    ]
    assert sum(items for items, _ in batches) == 90 and max(batches)[0] > 3
    assert {slots for _, slots in batches} == {48}


@pytest.mark.parametrize("task", ["segment", "classify"])
def test_frames_do_not_meet_in_any_graph_that_mixes_its_batch(lake, task):
    frames = noise((5, 8, 8)) // np.arange(1, 6, dtype=np.uint16)[:, None, None]
    ingest(lake, [frames])
    body = "m = ReduceMean(x) y = Sub(x, m)"
    keys = dict(flips=True)
    model = graphs.parse(body)
    if task == "classify":
        model = graphs.parse("m = ReduceMean(x) a = Sub(x, m) y = GlobalMaxPool(a)", gives="float[N, 1, 1, 1]")
        keys |= dict(task=task, classes=["a", "b"])
    onnx.save(model, lake.folder / "a.onnx")
    card = steps.write(lake.folder, keys | dict(onnx="a.onnx"))
    lake.run("model", "add", "m", "card.toml")
    centred = (frames - frames.mean((1, 2), keepdims=True)) / 4095
    if task == "classify":
        found = lake.values("SELECT classify('m', image)['scores']['b'] FROM frames ORDER BY frame")
        assert found == pytest.approx(1 / (1 + np.exp(-centred.max((1, 2)))), abs=1e-5)
    else:
        lake.run(*LABEL)
        assert card["flips"] and np.array_equal(lake.masks("mask", "00"), centred > 0)
