"""Each step of a card, and all of them together, give what NumPy gives."""

import graphs
import numpy as np
import onnx
import pytest
import steps
from conftest import on_both_paths
from harness import noise
from steps import network

GREY, COLOUR = noise((2, 45, 70)), noise((2, 45, 70, 3), seed=1)
THREE = ["fish", "flower", "gravel"]
TILES = dict(size=[16, 24], stride=[10, 16])
IMAGENET = steps.RANGE | dict(mean=[0.485, 0.456, 0.406], std=[0.229, 0.224, 0.225])

# Each has the graph's options, and the card's keys.
STEPS = {
    "overlapping classes": (dict(classes=3), dict(classes=THREE)),
    "exclusive classes": (dict(classes=4), dict(classes=["background", *THREE], exclusive=True)),
    "exclusive classes with no background": (dict(classes=3), dict(classes=THREE, exclusive=True)),
    "exclusive classes that must be sure": (dict(classes=3), dict(classes=THREE, exclusive=True, threshold=0.6)),
    "a threshold for each class": (dict(classes=3), dict(classes=THREE, threshold=[0.3, dict(percentile=93), 0.7])),
    "an area for each class": (dict(classes=3), dict(classes=THREE, threshold=0.7, min_area=[0, 3, 8])),
    "a percentile": ({}, dict(threshold=dict(percentile=87.5))),
    "colour": (dict(channels=3, classes=3), dict(classes=THREE, scale=IMAGENET)),
    "a coarse output": (dict(shrink=4), dict(pad_multiple=4)),
    "stretching": ({}, dict(resize=dict(method="stretch", size=[32, 96]))),
    "stretching to the graph's size": (dict(size="64, 48"), dict(resize=dict(method="stretch"))),
    "shrinking smoothly": ({}, dict(resize=dict(method="stretch", size=[20, 30], antialias=True))),
    "a letterbox": ({}, dict(resize=dict(method="letterbox", size=[64, 64]))),
    "flips": ({}, dict(flips=True)),
    "rotations": ({}, dict(rotations=True)),
    "flips and rotations": ({}, dict(flips=True, rotations=True)),
    "flips of a padded frame": (dict(shrink=2), dict(flips=True, pad_multiple=8, pad="reflect")),
    "zeros as padding": (dict(shrink=2), dict(pad_multiple=8, pad="zero", tiles=TILES | dict(stride=[8, 16]))),
    "tiles": ({}, dict(tiles=TILES)),
    "tiles that are averaged": ({}, dict(tiles=TILES | dict(ignore=0))),
    "tiles that are blended": ({}, dict(tiles=TILES | dict(ignore=1, blend="linear"))),
    "tiles of a fixed size, higher than the frame": (dict(size="48, 24"), dict(tiles=TILES | dict(size=[48, 24]))),
}


def label(lake, card, frames):
    lake.ingest_array("a", frames)
    lake.run("model", "add", "m", "card.toml")
    lake.run("label", "mask", "segment('m', image)")
    kinds = len(set(card.get("classes", "1")) - {"background"})
    return np.array(list(steps.stored(lake, "mask", "a", kinds).values()))


def assert_as_numpy(lake, keys, frames):
    card = steps.write(lake.folder, keys)
    expected = np.array([steps.masks(card, steps.chances(lake.folder, card, frame)) for frame in frames])
    assert all(0.01 < share < 0.9 for share in expected.mean((0, 2, 3)))
    assert np.array_equal(label(lake, card, frames), expected)


@pytest.mark.parametrize("step", STEPS)
@on_both_paths
def test_each_step(lake, step):
    options, keys = STEPS[step]
    frames = COLOUR if "channels" in options else GREY
    assert_as_numpy(lake, keys | dict(onnx=network(lake.folder, "a.onnx", **options)), frames)


@on_both_paths
def test_an_ensemble_weighs_probabilities_and_keeps_weight_files_of_one_name_apart(lake):
    members = [
        dict(onnx=network(lake.folder, "a/model.onnx", external=True), weight=3),
        dict(onnx=network(lake.folder, "b/model.onnx", seed=1, external=True), scale=dict(method="zscore")),
        dict(onnx="c.onnx", output="probability", weight=0.5),
    ]
    onnx.save(graphs.parse("y = Sigmoid(x)"), lake.folder / "c.onnx")
    assert_as_numpy(lake, dict(members=members), GREY)
    lake.run("verify")

    (lake.folder / "b/weights").unlink()
    network(lake.folder, "b/model.onnx", seed=2, external=True)
    lake.run("model", "add", "m", "card.toml")
    assert "outdated" in lake.run("status").stdout


@on_both_paths
def test_all_steps_together(lake):
    options = dict(channels=3, classes=4)
    small = dict(onnx=network(lake.folder, "a.onnx", size="32, 32", **options), resize=dict(method="letterbox"))
    coarse = dict(onnx=network(lake.folder, "b.onnx", shrink=2, seed=1, **options), pad_multiple=4, weight=2)
    coarse |= dict(resize=dict(method="stretch", size=[54, 90], antialias=True), scale=dict(method="minmax"))
    keys = dict(
        members=[small | dict(tiles=dict(size=[32, 32], stride=[32, 32])), coarse],
        scale=IMAGENET,
        classes=["background", *THREE],
        exclusive=True,
        flips=True,
        rotations=True,
        tiles=TILES | dict(ignore=2, blend="linear"),
        threshold=[0.26, dict(percentile=85), 0.0],
        min_area=[2, 3, 4],
    )
    assert_as_numpy(lake, keys, COLOUR)


@pytest.mark.parametrize("tiles", [TILES, TILES | dict(ignore=2, blend="linear"), dict(size=[9, 9], stride=[5, 5])])
@on_both_paths
def test_tiles_change_nothing_if_their_margin_covers_what_the_network_sees(lake, tiles):
    graph = network(lake.folder, "a.onnx")
    whole = label(lake, steps.write(lake.folder, dict(onnx=graph)), GREY)
    assert np.array_equal(label(lake, steps.write(lake.folder, dict(onnx=graph, tiles=tiles)), GREY), whole)
    without_margin = steps.write(lake.folder, dict(onnx=graph, tiles=tiles | dict(ignore=0)))
    assert not np.array_equal(label(lake, without_margin, GREY), whole)


@on_both_paths
def test_classes_may_come_last(lake):
    card = steps.write(lake.folder, dict(onnx=network(lake.folder, "a.onnx", 3, 3), classes=THREE, rotations=True))
    first = label(lake, card, COLOUR)
    weights = {one.name: onnx.numpy_helper.to_array(one) for one in onnx.load(lake.folder / "a.onnx").graph.initializer}
    body = """a = Transpose <perm = [0, 3, 1, 2]> (x) b = Conv <pads = [1, 1, 1, 1]> (a, first) c = Tanh(b)
        d = Conv <pads = [1, 1, 1, 1]> (c, last) y = Transpose <perm = [0, 2, 3, 1]> (d)"""
    onnx.save(graphs.parse(body, "float[N, H, W, 3]", "float[N, H, W, 3]", **weights), lake.folder / "a.onnx")
    assert np.array_equal(label(lake, card, COLOUR), first)


@on_both_paths
def test_a_percentile_keeps_pixels_that_are_too_certain_to_rank(lake):
    onnx.save(
        graphs.parse("v = Sub(x, level) y = Mul(v, big)", level=np.float32(0.8001), big=np.float32(1e6)),
        lake.folder / "a.onnx",
    )
    card = steps.write(lake.folder, dict(onnx="a.onnx", threshold=dict(percentile=93)))
    assert np.array_equal(label(lake, card, GREY)[:, 0], GREY / 4095 > 0.8001)


@on_both_paths
def test_a_nan_in_one_tile_fails_its_frame(lake):
    frames = GREY // 2 + 2048
    frames[1, 30, 60] = 0
    lake.ingest_array("a", frames)
    onnx.save(graphs.parse("y = Sqrt(x)"), lake.folder / "a.onnx")
    steps.write(lake.folder, dict(onnx="a.onnx", tiles=TILES, scale=steps.RANGE | dict(mean=[0.05])))
    lake.run("model", "add", "m", "card.toml")
    assert "the model gave the score NaN" in lake.refuse("label", "mask", "segment('m', image)")
    assert lake.values("SELECT frame FROM errors") == [1]


@pytest.mark.parametrize(
    ("options", "keys", "cause"),
    [
        (dict(classes=3), dict(classes=THREE[:2]), "each of the card's 2 class(es)"),
        (dict(classes=3), dict(classes=THREE, threshold=[0.5, 0.5]), "one for each of the 3 class(es)"),
        (dict(classes=3), dict(classes=["background", "a", "b"]), "needs `exclusive = true`"),
        (dict(classes=2), dict(classes=["a", "a"]), "has a name twice"),
        (dict(classes=2), dict(classes=["a", "background"], exclusive=True), "must be the first"),
        ({}, dict(exclusive=True), "at least two"),
        ({}, dict(threshold=dict(percentile=0.93)), "such as 93"),
        ({}, dict(members=[dict(onnx="a.onnx")]), "`onnx` or `members`, not both"),
        ({}, dict(tiles=dict(size=[16, 16], stride=[17, 16])), "to all of it"),
        ({}, dict(tiles=TILES | dict(ignore=4)), "or it leaves gaps"),
        ({}, dict(tiles=TILES | dict(overlap=4)), "unknown field `overlap`"),
        (dict(size="32, 32"), dict(tiles=TILES), "the tiles are 24x16, but the graph takes"),
        (dict(size="32, 48"), dict(rotations=True), "or a square"),
        ({}, dict(resize=dict(method="stretch")), "needs `size`"),
        ({}, dict(flips=True, skip_empty=dict(contrast=9)), "no other step"),
        ({}, dict(max_boxes=3), "does not apply to a segmenter"),
        (dict(channels=5), {}, "unless the card has a `stack`"),
        (dict(channels=5), dict(stack=dict(before=1, after=1)), "for a stack of 3 frames"),
        ({}, dict(stack=dict(slices=[5, 4])), "with the first before the last"),
        ({}, dict(stack=dict(before=1)), "`stack` is { before = N, after = N }"),
    ],
)
def test_a_card_that_cannot_work_is_refused_at_once(lake, options, keys, cause):
    steps.write(lake.folder, keys | dict(onnx=network(lake.folder, "a.onnx", **options)))
    message = lake.refuse("model", "add", "m", "card.toml")
    assert "card.toml" in message and cause in message
