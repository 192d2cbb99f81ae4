"""The guide from a new campaign to an adapted detector, with its own job and configs on a tiny network."""

import csv
import json
import shutil
import signal
import tomllib

import msgspec
import pytest
from harness import PROJECT, Lake
from test_docs import OF_BOXES, documented_queries
from test_train import graph
from trainer import start, train, wait_for_an_epoch

SIZE = ["--width=96", "--height=64", "--frames=30"]
CLASSES = ["UFO", "electron type 1", "hot spot", "inboard strike point", "outboard strike point"]
CLASSES += ["radiated heat flux", "reflection"]
NETWORK = dict(backbone="test_resnet", pretrained=False, anchors=[6, 20], channels=16, hidden=32, classes=CLASSES)
NETWORK |= dict(proposals=30, regions=32)
SHORT = dict(optimiser="adamw", batch=4, epochs=1, steps=4, warm_up=2, learning_rate=1e-4)
CHECK = "the campaign is like what the model learned from"


def tiny(lake, name, **sections):
    keys = tomllib.loads((PROJECT / f"jobs/train/{name}.toml").read_text())
    for section, values in ({"network": {}, "train": {}} | sections).items():
        keys[section] = {"network": NETWORK, "train": SHORT}.get(section, {}) | keys.get(section, {}) | values
    (lake.folder / "config.toml").write_bytes(msgspec.toml.encode(keys))
    return "config.toml"


def nightly(lake, status):
    done = lake.attempt("run", "job.toml", "--format=json")
    assert done.returncode == status, done.stdout + done.stderr
    listed = list(csv.DictReader((lake.folder / "results/to_annotate.csv").read_text().splitlines()))
    return {step["name"]: step for step in json.loads(done.stdout)["steps"]}, listed


@pytest.fixture(scope="module")
def alarmed(tmp_path_factory):
    """A detector of campaign A, which has met more of A, and then B."""
    lake = Lake(tmp_path_factory.mktemp("adapt"))
    for seed in range(8):
        lake.run("simulate", f"old/a{seed}.pcr", *SIZE, f"--seed={seed}")
    lake.run("ingest", "old", "--campaign=A")
    for seed in range(6):
        lake.run("import", "truth", f"old/a{seed}.boxes.json")
    burn_in = dict(epochs=2, steps=120, learning_rate=5e-3, freeze_norms=False, drops=[0.8])
    lake.said = train(lake, tiny(lake, "wall", train=burn_in))

    (lake.folder / "incoming").mkdir()
    (lake.folder / "films.csv").write_text("video,celsius_per_count,celsius_at_zero\nb0,0.025,0\n")
    (lake.folder / "job.toml").write_text(
        (PROJECT / "jobs/infrared.toml").read_text().replace('campaign = "B"', 'campaign = "B"\nsettle = "0s"')
    )
    lake.quiet = nightly(lake, 0)
    for seed in range(4):
        lake.run("simulate", f"incoming/b{seed}.pcr", *SIZE, f"--seed={20 + seed}", "--campaign=b")
    lake.fired = nightly(lake, 3)
    return lake


@pytest.fixture
def copy(alarmed, tmp_path):
    shutil.copytree(alarmed.folder, tmp_path / "copy")
    return Lake(tmp_path / "copy")


def annotate(lake, listed):
    """The simulator's boxes stand in for an annotator's, on the listed frames alone."""
    for video in {row["video"] for row in listed}:
        dataset = json.loads((lake.folder / f"incoming/{video}.boxes.json").read_text())
        ids = {int(row["frame"]) + 1 for row in listed if row["video"] == video}
        dataset["images"] = [image for image in dataset["images"] if image["id"] in ids]
        dataset["annotations"] = [one for one in dataset["annotations"] if one["image_id"] in ids]
        (lake.folder / "annotated.json").write_text(json.dumps(dataset))
        lake.run("import", "truth", "annotated.json")


def test_the_burn_in_learns_from_a_budget_spread_over_films(alarmed):
    assert "added the model wall, version 1" in alarmed.said
    roles = alarmed.rows("SELECT role, frames, count(*) FROM training_videos GROUP BY 1, 2 ORDER BY 1")
    assert roles == [("training", 16, 4), ("validation", 16, 2)]
    # The frames of a budget are the middles of equal stretches.
    frames = ", ".join(str((2 * i + 1) * 30 // 32) for i in range(16))
    held = "video IN (SELECT video FROM training_videos WHERE role = 'validation')"
    scores = alarmed.value(f"SELECT coco_eval(truth, boxes) FROM frames WHERE {held} AND frame IN ({frames})")
    assert alarmed.rows("SELECT metric, score FROM trainings") == [("ap", pytest.approx(scores["ap"], abs=0.003))]
    assert scores["ap50"] > 0.1
    assert alarmed.values("SELECT learning_rate FROM training_epochs ORDER BY epoch") == pytest.approx([5e-3, 5e-4])


def test_the_check_is_quiet_on_unseen_films_and_fires_on_a_new_campaign(alarmed):
    (steps, listed), (later_steps, later) = alarmed.quiet, alarmed.fired
    assert steps[CHECK]["count"] == 0 and listed == []
    assert {row["campaign"] for row in later_steps[CHECK]["examples"]} == {"B"}
    assert alarmed.values("SELECT DISTINCT videos FROM shift WHERE campaign = 'A'") == [2]
    assert sorted(row["video"] for row in later) == sorted([f"b{seed}" for seed in range(4)] * 12)
    assert "Unlike what the model learned from" in (alarmed.folder / "results/report.html").read_text()


def test_the_documented_queries(alarmed):
    queries = [query for query in documented_queries() if OF_BOXES.search(query)]
    assert len(queries) > 8
    for query in queries:
        assert alarmed.sql(query), query


def test_adapting_ends_the_alarm_and_a_killed_teacher_resumes_exactly(alarmed, copy):
    copy.run("export", "image", "frames", "--format=overlay", "--flat", "--frames=results/to_annotate.csv")
    assert len(list(copy.folder.glob("frames/b?__*.png"))) == 48
    annotate(copy, alarmed.fired[1])
    assert "added the model wall-fine-tuned" in train(copy, tiny(copy, "wall-fine-tuned"))

    config = tiny(
        copy, "wall-teacher", train=dict(epochs=3, steps=12, batch=4), teacher=dict(budget=50, sure_score=0.6)
    )
    with start(copy, config) as process:
        wait_for_an_epoch(process, copy.folder / "runs/0003")
        process.send_signal(signal.SIGKILL)
    said = train(copy, config)
    assert "resuming after epoch" in said and "added the model wall, version 2" in said
    assert "the same, byte for byte" in train(copy, "runs/0003") and graph(copy, "0003") != graph(copy, "0002")
    roles = copy.rows("SELECT video, role, frames FROM training_videos WHERE model = 'wall' AND version = 2")
    unlabelled = {video: frames for video, role, frames in roles if role == "unlabelled"}
    assert sum(unlabelled.values()) == 50 and all(video[0] == "b" for video in unlabelled)
    assert not any(video in unlabelled for video, role, _ in roles if role == "validation")

    learned = copy.values("SELECT video FROM training_videos WHERE role = 'training' AND version = 1")
    assert not any(video in learned for video, role, _ in roles if role == "validation")

    copy.run("simulate", "incoming/b9.pcr", *SIZE, "--seed=29", "--campaign=b")
    assert nightly(copy, 0)[1] == []
    assert copy.values("SELECT DISTINCT reference_campaign FROM shift ORDER BY 1") == ["A", "B"]


@pytest.mark.parametrize(
    ("name", "sections", "cause"),
    [
        ("wall", dict(teacher=dict(videos="true")), "[teacher] needs network.weights"),
        ("wall", dict(crops=dict(size=64)), "unknown field `crops`"),
        ("wall", dict(data=dict(labels="image")), "'image' is not a column of boxes"),
        ("wall", dict(network=dict(classes=["UFO"])), "but the network has only: UFO"),
        ("wall-teacher", {}, "has added a model 'wall-fine-tuned'"),
        ("wall-fine-tuned", dict(network=dict(anchors=[9, 20])), "was trained with network.anchors = [6,20]"),
        ("wall-teacher", dict(network=dict(weights="wall")), "data.budget must name the campaigns"),
    ],
)
def test_a_config_that_cannot_work_is_refused(copy, name, sections, cause):
    assert cause in train(copy, tiny(copy, name, **sections), status=1)
