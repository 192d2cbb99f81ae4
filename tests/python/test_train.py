"""`framelake-train` as a user runs it, from old labels to a registered model."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tomllib

import numpy as np
import pytest
import timm
import torch
from conftest import missing
from harness import BUILTIN, BUILTIN_CARD, PROJECT, Lake
from pages import saved_rows
from pytest import approx
from trainer import start, train, train_by_command, wait_for_an_epoch

VIDEOS = ["a", "b", "c", "d", "e", "f", "it's", "h"]
TINY = """
name = "tiny"
description = "<b>first</b>"
data = { labels = "grown", videos = "campaign = 'old' -- not the others", frames = "frame % 2 = 0" }
network = { architecture = "compact" }
crops = { size = 64, per_frame = 8 }
train = { epochs = 5, learning_rate = 0.01 }
"""


def config(lake, text):
    (lake.folder / "config.toml").write_text(text)
    return "config.toml"


def graph(lake, run):
    return (lake.folder / "runs" / run / "model.onnx").read_bytes()


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    lake = Lake(tmp_path_factory.mktemp("trained"))
    plume = ["--width=200", "--height=120", "--frames=10", "--fragments=14", "--speed-m-s=50"]
    for seed, video in enumerate([*VIDEOS, "new"]):
        lake.run("simulate", f"{video}.cine", *plume, f"--seed={seed}")
        lake.run("ingest", f"{video}.cine", "--mm-per-px", 0.1, "--campaign", "new" if video == "new" else "old")
        lake.run("import", "circles", f"{video}.circles.csv", "--format", "circles")
    lake.run("import", "truth", "new.masks.csv")
    lake.run("label", "grown", "mask_from_circles(image, circles)")
    assert "added the model tiny, version 1" in train_by_command(lake, config(lake, TINY))
    return lake


@pytest.fixture
def copy(trained, tmp_path):
    """Another lake with the same history, and the first run's folder."""
    for name in ["lake", "runs"]:
        shutil.copytree(trained.folder / name, tmp_path / name)
    return Lake(tmp_path)


def test_a_tiny_model_learns_from_circles(trained):
    assert trained.value("SELECT pixel_scores(truth, segment('tiny', image))['iou'] FROM frames") > 0.75


def test_the_split_is_by_video_and_the_score_is_what_sql_gives(trained):
    videos = trained.sql("SELECT * FROM training_videos")
    assert sorted(row["video"] for row in videos) == sorted(VIDEOS)
    assert sorted((row["role"], row["frames"]) for row in videos) == [("training", 5)] * 6 + [("validation", 5)] * 2
    (run,) = trained.sql("SELECT * FROM trainings")
    assert (run["training_frames"], run["validation_frames"], run["epochs"], run["run"]) == (30, 10, 5, "0001")
    assert run["lake_version"] == trained.version() - 1
    assert run["model_hash"] == trained.value("SELECT hash FROM models")
    dice = trained.value("""SELECT pixel_scores(grown, segment('tiny', image))['dice'] FROM frames
        WHERE frame % 2 = 0 AND video IN (SELECT video FROM training_videos WHERE role = 'validation')""")
    assert (run["metric"], run["score"]) == ("dice", approx(dice, abs=1e-3))
    best = trained.rows("SELECT epoch, score FROM training_epochs ORDER BY validation_loss LIMIT 1")
    assert best == [(run["best_epoch"], run["score"])]


def test_the_folder_holds_all_that_made_the_model(trained):
    folder = trained.folder / "runs/0001"
    saved = tomllib.loads((folder / "config.toml").read_text())
    assert (saved["seed"], saved["train"]["stop_after"], saved["loss"]["terms"]) == (0, 10, ["focal", "jaccard"])
    history = json.loads((folder / "history.json").read_text())
    assert [epoch["score"] for epoch in history] == trained.values("SELECT score FROM training_epochs ORDER BY epoch")
    assert f"torch=={torch.__version__.partition('+')[0]}" in (folder / "packages.txt").read_text()
    assert (folder / "code/framelake_train/train/loop.py").exists() and not (folder / "checkpoint.pt").exists()
    assert [path.name for path in folder.parent.iterdir()] == ["0001"]
    assert b".py" not in graph(trained, "0001")


def test_training_again_from_the_folder_gives_the_same_model(copy):
    copy.run("label", "grown", "mask_from_circles(image, circles, 'published')")
    with start(copy, "runs/0001", "--lake", "lake") as process:
        wait_for_an_epoch(process, copy.folder / "runs/0002")
        process.terminate()
        assert "interrupted" in process.communicate()[1]
    # The run's own number of threads must win over the environment's.
    output = train_by_command(copy, "runs/0001", "--lake", "lake", env={"OMP_NUM_THREADS": "2"})
    assert "the same, byte for byte" in output and "warning" not in output
    assert graph(copy, "0002") == graph(copy, "0001")
    assert copy.values("SELECT version FROM models") == [1]
    assert "has other frames or labels" in train(copy, "runs/0001", "--lake=lake", "--at", copy.version(), status=1)

    with open(copy.folder / "runs/0001/code/framelake_train/program.py", "a") as source:
        source.write("raise SystemExit('the copy ran')\n")
    command = train_by_command(copy, "runs/0001", status=1).splitlines()[-1]
    ran = subprocess.run(command.replace("python", sys.executable, 1), shell=True, cwd=copy.folder, capture_output=True)
    assert b"the copy ran" in ran.stderr


def test_a_killed_run_resumes_to_the_same_model(copy):
    with start(copy, config(copy, TINY)) as process:
        wait_for_an_epoch(process, copy.folder / "runs/0002")
        process.send_signal(signal.SIGSTOP)
        assert "another process is training" in train(copy, "runs/0002", status=1)
        process.kill()
    assert copy.values("SELECT version FROM models") == [1]
    assert re.search("resuming after epoch [1-4]", train(copy, "config.toml"))
    assert graph(copy, "0002") == graph(copy, "0001")
    assert len(set(copy.rows("SELECT epoch, training_loss, validation_loss FROM training_epochs"))) == 5
    assert copy.rows("SELECT run, count(DISTINCT model_hash) FROM trainings GROUP BY ROLLUP (run) ORDER BY 1") == [
        ("0001", 1),
        ("0002", 1),
        (None, 1),
    ]


def test_the_default_is_the_papers_unet_with_imagenet_weights(copy):
    try:
        imagenet = timm.create_model("efficientnet_b0.ra_in1k", pretrained=True).state_dict()
    except OSError:
        missing("the model hub")
    text = 'name = "u"\ndata = { labels = "grown", frames = "frame = 5" }\ncrops.per_frame = 1\ntrain.epochs = 1'
    # The hub's settings and cache are the user's.
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("FRAMELAKE", "PATH", "CUDA"))}
    assert "in multiples of 32" in train_by_command(copy, config(copy, text), env=kept)
    ours = torch.load(copy.folder / "runs/0002/best.pt")["encoder.model.blocks.3.0.conv_pw.weight"]
    # One step of Adam moves a weight by at most the learning rate.
    assert 0 < (ours - imagenet["blocks.3.0.conv_pw.weight"]).abs().max() < 1.01e-3
    settings = copy.value("SELECT settings FROM trainings WHERE model = 'u'")
    assert [settings[key] for key in ["crops.size", "data.validation", "scale.method"]] == ["256", "0.25", "minmax"]


def test_runs_are_compared_in_sql_and_in_the_report(copy, report):
    text = TINY.replace("epochs = 5", 'epochs = 2, precision = "mixed"').replace("<b>first</b>", "</script>")
    train(copy, config(copy, text + 'loss.terms = ["bce", "dice"]'))
    queries = re.findall(r"```sql\n(.*?)```", (PROJECT / "docs/training.md").read_text(), re.DOTALL)
    assert queries and all(copy.sql(query) for query in queries)

    page = report(copy, "--trainings")
    assert page.text("h1") == "2 training runs"
    assert page.texts("#runs tbody th") == ["tiny v1", "tiny v2"]
    assert {"<b>first</b>", "</script>", '["bce","dice"]'} < set(page.texts("#runs td"))
    assert "train.epochs" in page.texts("#runs thead th") and "crops.size" not in page.texts("#runs thead th")
    for column, drawn in [("score", "score"), ("training_loss", "log(training_loss)")]:
        points = " ".join(line.get_attribute("points") for line in page.all(f"#{column} polyline"))
        xs, ys = np.array([point.split(",") for point in points.split()], float).T
        epochs, values = np.transpose(copy.rows(f"SELECT epoch, {drawn} FROM training_epochs ORDER BY version, epoch"))
        assert [np.corrcoef(xs, epochs)[0, 1], np.corrcoef(ys, values)[0, 1]] == approx([1, -1])
    saved_rows(page, copy, "#score")
    page.click("#runs tbody input")
    assert [curve.get_attribute("data-run") for curve in page.all("#charts .curve")] == ["tiny v2"] * 4

    page = report(copy, "--trainings", "--where", "settings['loss.terms'] LIKE '%focal%'")
    assert page.texts("#runs tbody th") == ["tiny v1"]
    assert "no training run matches" in copy.refuse("report", "--trainings", "-o", "r.html", "--where", "version > 2")


def test_a_run_goes_on_from_earlier_weights(copy):
    text = TINY.replace('"compact"', '"compact", weights = "runs/0001/best.pt"')
    gentle = "epochs = 1, learning_rate = 1e-6, freeze_norms = true"
    train(copy, config(copy, text.replace("epochs = 5, learning_rate = 0.01", gentle)))
    first, second = (torch.load(copy.folder / f"runs/{run}/best.pt") for run in ["0001", "0002"])
    assert 0 < (first["stem.0.weight"] - second["stem.0.weight"]).abs().max() < 1e-3
    assert torch.equal(first["stem.1.running_var"], second["stem.1.running_var"])


def test_a_model_that_finds_nothing_does_not_replace_one_that_does(copy):
    copy.run("label", "unseen", "mask_from_rle('100 1', 200, 120, 'rows')")
    text = TINY.replace("epochs = 5", "epochs = 1").replace("grown", "unseen")
    assert "finds nothing, and is not registered" in train(copy, config(copy, text), status=1)
    assert copy.values("SELECT version FROM models") == [1]


def test_a_record_outlives_gc_and_goes_with_its_model(copy):
    copy.run("label", "again", "grown")
    copy.run("gc", "--keep", "0s", "--delete")
    copy.run("verify")
    assert copy.value("SELECT count(*) FROM training_epochs") == 5
    copy.run("remove", "model", "tiny")
    assert "no training runs" in copy.refuse("report", "--trainings", "-o", "r.html")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("epochs", "epoch", "config.toml: Object contains unknown field `epoch` - at `$.train`"),
        ('"compact"', '"compact", weights = "wrong.pt"', "wrong.pt is not the best.pt of a run"),
        ("size = 64", "size = 100", "`size` must be a multiple of 32, from 64 - at `$.crops`"),
        ('"tiny"', '"builtin/fragments"', "cannot begin with builtin/"),
        ("name =", "name", "line 2"),
        ('"grown"', '"circles"', "data.labels: 'circles' is not a column of masks"),
        ("frame % 2 = 0", "campaign = 'old'", "data.frames, on the table frames"),
        ("network", 'scale.method = "zscore"\nnetwork', "leave out [scale]"),
        ('labels = "grown"', 'labels = "grown", split_by = "campaign"', "a split needs at least 2 values of campaign"),
        ('architecture = "compact" }', 'pretrained = false }\nscale.method = "range"', "the range method needs `low`"),
    ],
)
def test_a_bad_config_is_refused_before_a_run_begins(copy, old, new, cause):
    (copy.folder / "wrong.pt").write_text(TINY)
    assert cause in train(copy, config(copy, TINY.replace(old, new)), status=1)
    assert [path.name for path in (copy.folder / "runs").iterdir()] == ["0001"]


def test_the_builtin_model_is_its_files_and_is_small(lake):
    assert BUILTIN_CARD.with_suffix(".onnx").stat().st_size < 1e6
    lake.run("simulate", "shot.cine", "--width=330", "--height=210", "--frames=6")
    lake.run("ingest", "shot.cine")
    lake.run("model", "add", "copy", BUILTIN_CARD)
    lake.run("label", "mask", BUILTIN)
    assert lake.value("SELECT model_hash FROM runs") == lake.value("SELECT hash FROM models")
    assert "up to date" in lake.run("status").stdout


def test_the_builtin_model_sees_through_dust(lake):
    lake.run("simulate", "shot.cine", "--frames=16", "--fragments=0", "--dust")
    lake.run("ingest", "shot.cine")
    query = f"SELECT max(mask_area({BUILTIN})), max(mask_area(threshold(image, 'below', 700))) FROM frames"
    ((model, threshold),) = lake.rows(query)
    assert model < 200 and threshold > 20_000
