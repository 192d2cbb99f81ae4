"""The example configs for clouds, ink and crops, on tiny networks, from labels to a model in SQL."""

import json
import tomllib
from collections import Counter

import msgspec
import numpy as np
import pytest
import torch
from framelake.train import UserError, config, split, warm_start
from framelake.train.classify import SIZES, Classification
from framelake.train.classify import Network as Classifier
from framelake.train.detect import Detection
from framelake.train.sections import Crops, Data, Detector, Network, Stack
from framelake.train.segment import Segmentation
from harness import PROJECT, noise
from PIL import Image
from pytest import approx
from trainer import train

TINY = dict(encoder="test_resnet", pretrained=False)


def example(lake, name, **changes):
    keys = tomllib.loads((PROJECT / f"jobs/train/{name}.toml").read_text())
    for key, value in changes.items():
        keys[key] = keys.get(key, {}) | value if isinstance(value, dict) else value
    (lake.folder / "config.toml").write_bytes(msgspec.toml.encode(keys))
    return "config.toml"


def blocks(shape, count, seed):
    """Numbers below `count`, in squares of 16 pixels."""
    return np.kron(np.random.default_rng(seed).integers(count, size=np.floor_divide(shape, 16)), np.ones((16, 16), int))


def save(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.astype(np.uint8)).save(path)


def clouds(lake, count):
    colours = np.array([[20, 20, 20], [200, 20, 20], [20, 200, 20], [20, 20, 200], [200, 200, 200]])
    for seed in range(count):
        numbers = blocks((80, 128), 5, seed)
        save(lake.folder / f"images/{seed}.png", colours[numbers] + noise((80, 128, 3), 5, seed))
        save(lake.folder / f"labels/{seed}.png", numbers)
    lake.run("ingest", "images", "--stills")
    lake.run("import", "truth", "labels", "--classes")


def volumes(lake, count, size=(64, 96)):
    for seed in range(count):
        ink, volume = blocks(size, 3, seed) == 0, noise((8, *size), 8, seed).astype(np.uint16)
        volume[3] += 400 * ink.astype(np.uint16)
        lake.ingest_array(f"v{seed}", volume)
        save(lake.folder / f"labels/v{seed}/000000.png", 255 * ink)
    lake.run("import", "truth", "labels")


def crops(lake, seeds):
    for seed in seeds:
        for kind, name in enumerate(["red", "green", "blue"]):
            pixels = noise((40, 40, 3), 6, 3 * seed + kind) + 180 * np.eye(3)[kind]
            save(lake.folder / f"images/{'test' if seed % 5 == 4 else 'train'}/{name}/{seed}.png", pixels)
    lake.run("ingest", "images", "--stills")
    lake.run("label", "truth", "split_part(video, '/', 2)")


def test_clouds_learn_their_classes_in_colour_at_a_smaller_size(lake):
    clouds(lake, 8)
    fast = dict(epochs=4, batch=4, accumulate=2, learning_rate=0.01)
    train(
        lake,
        example(lake, "clouds", resize=[64, 96], network=TINY, crops=dict(size=[64, 96], per_frame=16), train=fast),
    )
    lake.run("label", "mask", "segment('clouds', image)")
    for kind in range(1, 5):
        query = f"SELECT pixel_scores(mask_of(truth, {kind}), mask_of(mask, {kind}))['dice'] FROM frames"
        assert lake.value(query) > 0.7


def test_the_folds_of_ink_become_one_ensemble(lake):
    volumes(lake, 4)
    changes = dict(data=dict(folds=2), stack=dict(slices=[1, 6]), network=TINY | dict(group=3))
    changes |= dict(crops=dict(size=64, per_frame=64), train=dict(epochs=3, average_from=2, learning_rate=0.02))
    assert "added the model ink, version 1" in train(lake, example(lake, "ink", **changes))
    held = lake.rows("SELECT model, video FROM training_videos WHERE role = 'validation'")
    assert sorted(video for _, video in held) == ["v0", "v1", "v2", "v3"]
    assert Counter(model for model, _ in held) == {"ink-fold-1": 2, "ink-fold-2": 2}
    card = tomllib.loads((lake.folder / "runs/0002/ensemble.toml").read_text())
    assert (len(card["members"]), card["flips"]) == (2, True)
    lake.run("label", "ink", "segment('ink', video, frame)")
    assert lake.value("SELECT pixel_scores(truth, ink)['dice'] FROM frames") > 0.8

    lake.run("model", "add", "ink-fold-1", "runs/0002/model.toml")
    said = train(lake, "config.toml")
    assert said.count("finished before") == 2 and "ink-fold-1, version 3" in said and "ink-fold-2, version 1" in said
    before = config.read(lake.folder / "config.toml")
    train(lake, example(lake, "ink"), "--restore")
    assert config.read(lake.folder / "config.toml") == before
    whole = example(lake, "ink", network=dict(weights="ink"))
    with pytest.raises(UserError, match="is an ensemble, so name one of its folds, as 'ink-fold-2'"):
        warm_start.resolve_weights(config.read(lake.folder / whole), lake.folder / "runs")
    swapped = example(lake, "ink", **changes | dict(network=dict(weights="ink-fold-1"), scale=dict(mean=[0.5])))
    assert "was trained without scale.mean" in train(lake, swapped, status=1)


FOUR = ("a", "b", "c", "d")


@pytest.mark.parametrize(
    ("fill", "keys"),
    [
        (clouds, dict(network=Network("linknet", classes=FOUR, exclusive=True, **TINY))),
        (clouds, dict(network=Network("segformer", "mit_b0", pretrained=False, classes=FOUR))),
        (volumes, dict(network=Network("3d", "mc3_18", pretrained=False), stack=Stack(slices=(2, 5)))),
        (volumes, dict(network=Network(**TINY), stack=Stack(before=1, after=2))),
        (lambda lake, count: volumes(lake, count, (64, 2208)), dict(network=Network(**TINY))),
    ],
    ids=["linknet", "segformer", "3d", "window", "tiled"],
)
def test_each_kind_of_network_learns_and_exports_what_framelake_agrees_with(lake, source, fill, keys):
    """`export` refuses a model on which framelake and PyTorch differ."""
    fill(lake, 2)
    torch.manual_seed(0)
    settings = config.SegmentConfig("m", Data("truth"), crops=Crops(size=64, per_frame=2), **keys)
    task, cpu = Segmentation(settings, source.pinned(), split.split(source, settings.data, 0), lake.folder), "cpu"
    batch, optimiser = task[task.plan(np.random.default_rng(0))[0]], torch.optim.Adam(task.network.parameters(), 1e-3)
    task.network.train()
    losses = []
    for _ in range(4):
        optimiser.zero_grad()
        losses.append(task.loss(batch, cpu))
        losses[-1].backward()
        optimiser.step()
    assert losses[-1] < losses[0]
    task.network.eval()
    with torch.no_grad():
        task.export(lake.folder / "model.toml")
    assert "added the model m" in lake.run("model", "add", "m", "model.toml").stdout


def test_a_detector_can_give_all_the_boxes_of_a_crowded_frame(lake, source):
    images = [dict(id=i, file_name=f"{i}.png", width=128, height=128) for i in range(2)]
    boxes = [dict(image_id=i % 2, category_id=1, bbox=[i // 2 % 20 * 6, i // 40 * 6, 4, 4]) for i in range(400)]
    for i in range(2):
        save(lake.folder / f"images/{i}.png", noise((128, 128), 8, i))
    labels = dict(images=images, annotations=boxes, categories=[dict(id=1, name="speck")])
    (lake.folder / "truth.json").write_text(json.dumps(labels))
    lake.run("ingest", "images", "--stills")
    lake.run("import", "truth", "truth.json")
    network = Detector("test_resnet", False, anchors=(4,), ratios=(1,), channels=4, hidden=4, proposals=500)
    settings = config.DetectConfig("m", Data("truth"), network=network)
    torch.manual_seed(0)
    task = Detection(settings, source.pinned(), split.split(source, settings.data, 0), lake.folder)
    task.network.eval()
    with torch.no_grad():
        task.export(lake.folder / "model.toml")
    lake.run("model", "add", "m", "model.toml")
    assert lake.value("SELECT min(cardinality(detect('m', image))) FROM frames") == 400


def test_a_classifier_is_trained_adapted_and_its_parameters_restored(lake):
    crops(lake, range(20))
    fast = dict(epochs=3, min_epochs=2, batch=4, learning_rate=1e-3, freeze_norms=True)
    changes = dict(resize=[64, 64], network=dict(pretrained=False), data=dict(validation=0.25), train=fast)
    assert "added the model crops, version 1" in train(lake, example(lake, "crops", **changes))
    query = "SELECT class_scores(truth, classify('crops', image)['class'])['f1'] FROM frames WHERE video LIKE 'test/%'"
    assert lake.value(query) > 0.9
    assert lake.values("SELECT epoch FROM training_epochs ORDER BY epoch") == approx(np.arange(1, 25) / 8)
    assert lake.value("SELECT best_epoch FROM trainings") > 2

    example(lake, "crops", **changes | dict(seed=5))
    assert "of runs/0001 again" in train(lake, "config.toml", "--restore")
    assert config.read(lake.folder / "config.toml") == config.read(lake.folder / "runs/0001/config.toml")
    assert "seed = 5" in (lake.folder / "config.toml.before").read_text()

    # New images of two classes. The third must keep its place.
    changes |= dict(network=dict(weights="crops"), data=dict(videos="video LIKE 'test/%' AND video NOT LIKE '%blue%'"))
    changes |= dict(train=dict(epochs=1, min_epochs=0, learning_rate=1e-6, freeze_norms=True))
    assert "added the model crops, version 2" in train(lake, example(lake, "crops", **changes))
    assert lake.value(query) > 0.9


def test_class_weights_repeat_a_class_in_each_epoch(lake, source):
    crops(lake, range(4))
    keys = dict(class_weights=dict(green=3), network=config.Classifier("small", pretrained=False))
    settings = config.ClassifyConfig("m", Data("truth", validation="video LIKE '%/0'"), **keys)
    task = Classification(settings, source.pinned(), split.split(source, settings.data, 0), lake.folder)
    targets = torch.cat([task[step][1] for step in task.plan(np.random.default_rng(0))])
    assert targets.bincount().tolist() == [3, 9, 3]


def test_a_class_that_validation_lacks_is_named(lake, source, caplog):
    crops(lake, range(2))
    data = Data("truth", validation="video LIKE '%/0' AND video NOT LIKE '%blue%'")
    settings = config.ClassifyConfig("m", data, network=config.Classifier("small", pretrained=False))
    Classification(settings, source.pinned(), split.split(source, data, 0), lake.folder)
    assert "no validation frame has the class 'blue'" in caplog.text


def test_the_four_sizes_grow():
    networks = (Classifier(config.Classifier(size, pretrained=False), 1, 3) for size in SIZES)
    counts = [sum(weights.numel() for weights in network.parameters()) for network in networks]
    assert len(counts) == 4 and counts == sorted(set(counts))
