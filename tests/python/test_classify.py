"""`classify`, its scores in SQL, and the job that leaves dusty frames out."""

import csv
import shutil

import graphs
import numpy as np
import onnx
import pytest
import steps
from conftest import on_both_paths
from harness import BUILTIN_CARD, PROJECT, noise
from pytest import approx
from servers import Cluster
from sklearn import metrics
from test_docs import OF_CLASSES, documented_queries

CLASSES = ["clear", "dusty", "it's dark"]
FRAMES = noise((12, 21, 30))


def linear(lake, name, side, outputs=3, seed=0):
    weights = np.random.default_rng(seed).normal(size=(side * side, outputs)).astype(np.float32)
    shapes = f"float[N, 1, {side}, {side}]", f"float[N, {outputs}]"
    model = graphs.parse("v = Flatten(x) y = MatMul(v, w)", *shapes, w=(weights - weights.mean(0)) * 8 / side)
    onnx.save(model, lake.folder / name)
    return name


def add(lake, name="m", **keys):
    card = steps.write(lake.folder, dict(task="classify", classes=CLASSES, resize=dict(method="stretch")) | keys)
    lake.run("model", "add", name, "card.toml")
    return card


@on_both_paths
def test_an_ensemble_with_turns_gives_numpys_scores_embedded_and_on_a_cluster(lake):
    lake.ingest_array("a", FRAMES)
    members = [dict(onnx=linear(lake, "a.onnx", 8), weight=2), dict(onnx=linear(lake, "b.onnx", 12, seed=1))]
    card = add(lake, members=members, flips=True, rotations=True)
    with Cluster(lake) as cluster:
        lake.run("label", "found", "classify('m', image)", cluster.option)
        query = "SELECT class_scores('clear', found['class']) FROM frames"
        assert lake.value(query, cluster.option) == lake.value(query)
    rows = lake.rows("SELECT found, classify('m', image) FROM frames ORDER BY frame")
    for frame, (found, embedded) in zip(FRAMES, rows, strict=True):
        expected = steps.chances(lake.folder, card, frame)
        assert found == embedded and found["scores"] == approx(dict(zip(CLASSES, expected, strict=True)), abs=1e-5)
        assert (found["class"], found["score"]) == (CLASSES[expected.argmax()], approx(expected.max(), abs=1e-5))
    assert len({found["class"] for found, _ in rows}) > 1


@on_both_paths
def test_one_logit_stands_for_the_second_of_two_classes(lake):
    lake.ingest_array("a", FRAMES[:, :8, :8])
    add(lake, onnx=linear(lake, "a.onnx", 8, outputs=1), classes=CLASSES[:2])
    logits = graphs.infer(lake.folder / "a.onnx", np.float32(FRAMES[:, None, :8, :8] / 4095))
    found = lake.values("SELECT classify('m', image)['scores']['dusty'] FROM frames ORDER BY frame")
    assert found == approx(1 / (1 + np.exp(-logits)), abs=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_the_scores_are_scikit_learns(lake, seed):
    """One class is never found, one is never true, and some rows lack either."""
    random = np.random.default_rng(seed)
    truth, found = random.choice(["a", "b", "c", ""], 60), random.choice(["a", "b", "d", ""], 60)
    rows = [f"{frame},{ours},{theirs}" for frame, (ours, theirs) in enumerate(zip(truth, found, strict=True))]
    (lake.folder / "rows.csv").write_text("\n".join(["frame,truth,found", *rows]))
    scores = lake.value("SELECT class_scores(truth, found) FROM 'rows.csv'")
    truth, found = (side[(truth != "") & (found != "")] for side in (truth, found))
    each = np.array(metrics.precision_recall_fscore_support(truth, found, zero_division=0))
    assert [one["class"] for one in scores["classes"]] == ["a", "b", "c", "d"]
    assert np.array(
        [[one[key] for one in scores["classes"]] for key in ["precision", "recall", "f1", "frames"]]
    ) == approx(each)
    assert [scores[key] for key in ["precision", "recall", "f1"]] == approx(each[:3].mean(1))
    assert (scores["accuracy"], scores["frames"]) == (approx(metrics.accuracy_score(truth, found)), len(truth))
    assert lake.value("SELECT class_scores(truth, found)['f1'] FROM 'rows.csv' WHERE frame < 0") is None


def test_mistakes_are_named(lake):
    lake.ingest_array("a", FRAMES)
    keys = dict(task="classify", onnx=linear(lake, "a.onnx", 32), classes=CLASSES)
    for wrong, cause in [
        (dict(classes=CLASSES[:2]), "each of the 2 classes"),
        (dict(threshold=0.5), "does not apply"),
        (dict(resize=dict(method="stretch", size=[16, 16])), "is not one that the graph takes"),
    ]:
        steps.write(lake.folder, keys | wrong)
        assert cause in lake.refuse("model", "add", "m", "card.toml")
    steps.write(lake.folder, keys)
    lake.run("model", "add", "m", "card.toml")
    assert "give the card a `resize`" in lake.refuse("label", "found", "classify('m', image)")
    assert "is for classify, and not for segment" in lake.refuse("label", "mask", "segment('m', image)")


def test_the_job_leaves_dusty_frames_out_and_the_documented_queries_run(lake):
    lake.run("simulate", "shot.cine", "--width=200", "--height=120", "--frames=16", "--fragments=9", "--speed-m-s=30")
    lake.run("ingest", "shot.cine")
    film, dusty = lake.pictures("image", "shot"), [6, 7, 11]
    lake.run("remove", "video", "shot")
    level = 0.75 * film.mean() / 4095
    film[dusty] //= 2
    lake.ingest_array("a", film, "--fps=30000", "--mm-per-px=0.1")
    body = "mean = ReduceMean <axes = [2, 3], keepdims = 0> (x) y = Sub(level, mean)"
    onnx.save(graphs.parse(body, gives="float[N, 1]", level=np.float32(level)), lake.folder / "a.onnx")
    add(lake, "dust", onnx="a.onnx", classes=CLASSES[:2], resize=dict(method="stretch", size=[32, 32]))
    lake.run("model", "add", "plume", BUILTIN_CARD)
    lake.run("run", shutil.copy(PROJECT / "jobs/dusty.toml", lake.folder))

    (sizes,) = csv.DictReader((lake.folder / "without-dust/sizes.csv").read_text().splitlines())
    clear, everything = lake.rows("SELECT count(*) FILTER (WHERE frame NOT IN (6, 7, 11)), count(*) FROM regions")[0]
    assert int(sizes["regions"]) == clear < everything
    lake.run("set", "--sheet", "without-dust/excluded.csv")
    seen = lake.values("SELECT DISTINCT frame FROM sightings")
    assert {5, 8} <= set(seen) and not set(dusty) & set(seen)

    lake.run("label", "truth", "CASE WHEN frame IN (6, 7) THEN 'dusty' ELSE 'clear' END")
    queries = [query for query in documented_queries() if OF_CLASSES.search(query)]
    assert len(queries) >= 4 and all(lake.sql(query) for query in queries)
