"""`framelake finetune`, on scenes in which the built-in model marks the wrong objects."""

import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import graphs
import numpy as np
import pytest
from framelake.train import annotations
from harness import BUILTIN, Lake, wait_for
from PIL import Image
from scenes import FRAMES, SHAPE, bubbles
from scipy import ndimage
from trainer import train

QUICKLY = ["--steps=240", f"--python={sys.executable}"]
ONE_THREAD = {"FRAMELAKE_THREADS": "1"}


def add_video(lake, name, seed, column="truth", frames=range(FRAMES)):
    images, labels = bubbles(seed)
    lake.ingest_array(name, images)
    folder = lake.folder / f"{column}-{name}"
    folder.mkdir()
    for frame in frames:
        Image.fromarray(labels[frame]).save(folder / f"{name}__{frame:06}.png")
    lake.run("import", column, folder, "--instances")


def f1(lake, model):
    call = f"segment('{model}', image)"
    return lake.value(f"SELECT object_scores(truth, {call})['f1'] FROM frames WHERE video = 'test'")


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("tuned"), **ONE_THREAD)
    add_video(lake, "shot", 0, "few", [1, 5, 9])
    add_video(lake, "test", 1)
    lake.said = lake.run("finetune", "bubbles", "--labels=few", *QUICKLY).stdout
    return lake


def test_three_frames_teach_it_other_objects_and_to_split_them(tuned):
    assert "bubbles is better than builtin/fragments" in tuned.said and "added the model bubbles" in tuned.said
    assert f1(tuned, "bubbles") > 0.7 > 0.4 > f1(tuned, "builtin/fragments")
    card = json.loads(tuned.value("SELECT card FROM models"))
    assert card["instances"] and card["background"]
    assert tuned.rows("SELECT run, training_frames FROM trainings") == [("0001", 3)]
    old, new = map(float, re.findall(r"object F1 ([\d.]+)", tuned.said))
    scores = json.loads((tuned.folder / "runs/0001/scores.json").read_text())
    assert [old, new] == pytest.approx([scores["old"]["f1"], scores["new"]["f1"]], abs=0.001)


def test_the_run_repeats_byte_for_byte(tuned):
    assert "the model is the same, byte for byte" in train(tuned, "runs/0001")


def test_labels_that_teach_nothing_do_not_replace_a_model(tuned):
    """The labels are the model's own masks, so no other model can agree better with them."""
    tuned.run("label", "own", "segment('bubbles', image)", "--where=video = 'shot'")
    result = tuned.attempt("finetune", "bubbles", "--labels=own", "--from=bubbles", "--minutes=0.5", QUICKLY[1])
    assert "bubbles is NO BETTER than bubbles" in result.stdout and "was not added" in result.stderr
    assert result.returncode == 1 and tuned.values("SELECT version FROM models") == [1]


def test_a_models_masks_are_distilled_and_held_out_shots_compared(lake):
    for seed in range(3):
        lake.run(
            "simulate",
            f"{seed}.cine",
            "--width=200",
            "--height=120",
            "--frames=12",
            "--speed-m-s=40",
            "--fragments=20",
            f"--seed={seed}",
        )
    lake.run("ingest", *lake.folder.glob("*.cine"))
    lake.run("label", "slow", BUILTIN)
    said = lake.run("finetune", "fast", "--labels=slow", *QUICKLY, env=ONE_THREAD).stdout
    (held,) = lake.values("SELECT video FROM training_videos WHERE role = 'validation'")
    assert held not in lake.values("SELECT video FROM training_videos WHERE role = 'training'")
    assert "finetune_" not in lake.run("status").stdout and re.search(r"frames/s on cpu, [\d.]+ times", said)
    lake.run("label", "fast", "segment('fast', image)")
    figures = "SELECT count(*), median(diameter_px) FROM tracks('{}') WHERE status = 'fragment' AND video = '{}'"
    (ours,), (theirs,) = (lake.rows(figures.format(column, held)) for column in ["fast", "slow"])
    count, size = (own / other - 1 for own, other in zip(ours, theirs, strict=True))
    assert f"  {held}: count {count:+.1%}, median size {size:+.1%}" in said and abs(size) < 0.1


def test_what_cannot_be_learned_is_refused_before_any_training(lake):
    add_video(lake, "shot", 0, frames=[0])
    lake.run("label", "area", "mask_area(truth)")
    lake.run("label", "empty", "mask_difference(truth, truth)")
    lake.run("model", "add", "other", graphs.save(lake.folder, graphs.convolution()))
    version = lake.version()
    for arguments, cause in [
        (["new", "--labels=nothing"], "'nothing'"),
        (["new", "--labels=area"], "masks"),
        (["new", "--labels=empty"], "too few objects"),
        (["new", "--labels=truth", "--from=nobody"], "'nobody'"),
        (["new", "--labels=truth", "--from=other"], "distil that with finetune"),
        (["builtin/fragments", "--labels=truth"], "builtin/"),
    ]:
        assert cause in lake.refuse("finetune", *arguments, *QUICKLY), arguments
    assert "minutes" in lake.refuse("finetune", "new", "--labels=truth", "--minutes=0")
    assert lake.version() == version and not list(lake.folder.glob("runs/0*"))


def test_without_pytorch_it_says_how_to_get_it(lake):
    add_video(lake, "shot", 0, frames=[0])
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", lake.folder / "bare"], check=True)
    said = lake.refuse("finetune", "new", "--labels=truth", "--python=bare/bin/python")
    assert "pip install torch" in said and "whl/cpu" in said


def test_the_training_ends_with_a_killed_command(lake):
    add_video(lake, "shot", 0, frames=[0])
    with lake.start("finetune", "new", "--labels=truth", "--minutes=60", f"--python={sys.executable}") as process:

        def trainers():
            children = [
                pid for file in Path(f"/proc/{process.pid}/task").glob("*/children") for pid in file.read_text().split()
            ]
            return children if (lake.folder / "runs").exists() else []

        (pid,) = wait_for(trainers)
        os.kill(process.pid, signal.SIGKILL)
    state = Path(f"/proc/{pid}/stat")
    wait_for(lambda: not state.exists() or state.read_text().rpartition(")")[2].split()[0] == "Z")
    assert lake.values("SELECT name FROM models") == []


@pytest.mark.parametrize("seed", range(5))
def test_cores_lie_within_their_objects_and_keep_them_apart(seed):
    labels = bubbles(seed)[1][0].astype(np.int32)
    cores = annotations.cores(labels)
    components, count = ndimage.label(cores, np.ones((3, 3)))
    assert not cores[labels == 0].any()
    assert all(len(np.unique(labels[components == number])) == 1 for number in range(1, count + 1))
    assert set(np.unique(labels[cores])) == set(np.unique(labels)) - {0}


@pytest.mark.parametrize("key", [b"\0\0", b"\0\1", b"\1\0", b"\1\1"])
def test_the_held_out_strip_is_a_small_part_of_the_trusted_objects(key):
    labels = bubbles(0)[1][0].astype(np.int32)
    trusted = np.zeros(SHAPE, bool)
    trusted[:, : SHAPE[1] * 3 // 4] = True
    strip = annotations.held_out_strip(labels, trusted, key)
    assert not strip[~trusted].any() and 0.03 < (labels[strip] > 0).sum() / (labels[trusted] > 0).sum() < 0.3
