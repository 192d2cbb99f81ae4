"""fp16, int8 and skip_empty, against NumPy, and the command that measures them."""

import re
import tomllib

import graphs
import numpy as np
import pytest
from harness import BUILTIN, BUILTIN_CARD, noise
from scipy.signal import correlate
from skimage.measure import label as numbered

LABEL = ("label", "mask", "segment('m', image)")
FRAMES = noise((4, 40, 56))
UNIT = (FRAMES / 4095).astype(np.float32)
GPU_PATH = {"FRAMELAKE_CPU_AS_GPUS": "1"}
PATHS = pytest.mark.parametrize("env", [{}, GPU_PATH], ids=["cpu path", "gpu path"])
NORMALISING = graphs.parse("y = InstanceNormalization(x, one, one)", one=np.float32([1]))


def add(lake, model, keys="", **options):
    card = graphs.save(lake.folder, model, card=f'output = "logit"\n{keys}', **options)
    lake.run("model", "add", "m", card)
    return card


def layers():
    """The first layer has too few channels for int8. The second has a Relu, and a filter with only a bias."""
    rng = np.random.default_rng(0)
    shapes = dict(w0=(16, 1, 3, 3), w1=(16, 16, 3, 3), b1=16, w2=(1, 16, 3, 3))
    weights = {name: rng.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    weights["w1"][3], weights["b1"][3] = 0, 9
    conv = "Conv <pads = [1, 1, 1, 1]>"
    body = f"a = {conv} (x, w0) b = {conv} (a, w1, b1) c = Relu(b) d = {conv} (c, w2) y = Sub(d, level)"
    scores = [convolve(np.maximum(second(frame, weights)[1], 0), weights["w2"]) for frame in UNIT]
    weights["level"] = np.float32(np.median(scores))
    return graphs.parse(body, **weights), weights


def convolve(values, kernels):
    padded = np.pad(values.astype(float), [(0, 0), (1, 1), (1, 1)])
    return np.array([correlate(padded, kernel.astype(float), "valid", "direct")[0] for kernel in kernels])


def second(frame, weights):
    """The second layer's input and output."""
    given = convolve(frame[None], weights["w0"])
    return given, convolve(given, weights["w1"]) + weights["b1"][:, None, None]


def in_256_levels(values, low, high):
    step = (high - low) / 255
    zero = round(-low / step)
    return (np.clip(np.round(values / step) + zero, 0, 255) - zero) * step


def in_7_bits(kernels):
    steps = np.maximum(np.abs(kernels).max(axis=(1, 2, 3), keepdims=True) / 63, 1e-12)
    return np.round(kernels / steps) * steps


def calibrated(lake, card):
    card.write_text(card.read_text() + lake.run("model", "calibrate", card).stdout)
    lake.run("model", "add", "m", card)
    return tomllib.loads(card.read_text())["int8"]


@pytest.mark.parametrize("external", [False, True])
def test_int8_is_the_rounding_that_the_card_states(lake, external):
    model, weights = layers()
    lake.ingest_array("a", FRAMES)
    card = add(lake, model, external=external)
    lake.run(*LABEL)
    plain, ranges = lake.masks("mask", "a"), calibrated(lake, card)
    given, result = (np.array(side) for side in zip(*(second(frame, weights) for frame in UNIT), strict=True))
    assert list(ranges) == ["b", "d"]
    assert ranges["b"] == pytest.approx([given.min(), given.max(), 0, result.max()], rel=1e-4)

    lake.run(*LABEL)
    assert lake.last_run() == (4, 0, 0)
    expected = []
    for values in given:
        values = convolve(in_256_levels(values, *ranges["b"][:2]), in_7_bits(weights["w1"]))
        values = in_256_levels(values + weights["b1"][:, None, None], *ranges["b"][2:])
        expected.append(in_256_levels(convolve(values, in_7_bits(weights["w2"])), *ranges["d"][2:])[0])
    masks = lake.masks("mask", "a")
    assert (masks != (np.array(expected) > weights["level"])).mean() < 0.001 < (masks != plain).mean() < 0.03


def test_a_layer_left_out_of_int8_stays_in_float(lake):
    model, weights = layers()
    lake.ingest_array("a", FRAMES)
    card = add(lake, model)
    ranges = calibrated(lake, card)["b"]
    card.write_text(re.sub(r"(?m)^d = .*$", "", card.read_text()))
    lake.run("model", "add", "m", card)
    lake.run(*LABEL)
    values = convolve(in_256_levels(second(UNIT[0], weights)[0], *ranges[:2]), in_7_bits(weights["w1"]))
    values = convolve(in_256_levels(values + weights["b1"][:, None, None], *ranges[2:]), weights["w2"])
    assert (lake.masks("mask", "a")[0] != (values[0] > weights["level"])).mean() < 0.002


def test_fp16_rounds_convolutions_alone_and_is_part_of_the_key(lake):
    # The quotient would overflow in half precision, and the weight rounds to 1 there.
    weights = dict(weight=np.float32([[[[1.0003]]]]), small=np.float32(1e-6), level=np.float32(1023.1e6 / 2048))
    model = graphs.parse("a = Conv(x, weight) b = Div(a, small) y = Sub(b, level)", **weights)
    frames = np.where(FRAMES > 2048, 2000, 100).astype(np.uint16)
    frames[0, 0, 0] = 1023
    lake.ingest_array("a", frames)
    for keys, lowest in [("", 1023), ("fp16 = true", 1024), ("fp16 = false", 1023)]:
        add(lake, model, keys, scale='method = "range"\nlow = 0\nhigh = 2048')
        lake.run(*LABEL, env=GPU_PATH)
        assert lake.last_run() == (4, 0, 0)
        assert np.array_equal(lake.masks("mask", "a"), frames >= lowest)


def test_a_precision_is_refused_where_it_would_be_another(lake):
    lake.ingest_array("a", FRAMES)
    card = add(lake, layers()[0], "fp16 = true")
    for command in [LABEL, ("model", "compare", card)]:
        assert "runs only on a GPU" in lake.refuse(*command)
    calibrated(lake, add(lake, layers()[0]))
    assert "runs only on the CPU" in lake.refuse(*LABEL, env=GPU_PATH)
    assert lake.value("SELECT count(*) FROM runs") == 0


def sparse_frames():
    """Specks, one on a border between tiles; a blot that covers whole tiles; a blank frame; and a full one."""
    frames = 3000 + noise((4, 500, 700)) // 128
    frames[0, 40:44, 50:53] = frames[0, 106:120, 200:216] = frames[0, 497:, 696:] = 500
    frames[1, 10:260, 20:250] = 500
    frames[3, ::50, ::50] = 500
    return frames


@PATHS
def test_skipping_gives_the_plain_masks_where_objects_stand_out(lake, env):
    frames = sparse_frames()
    # This is dark enough for the model, but stands out too little.
    frames[2] = 1010 + noise((500, 700)) // 512
    frames[2, 300:303, 300:303] = 900
    lake.ingest_array("a", frames)
    kernel = np.full((1, 1, 3, 3), -1 / 9, np.float32)
    body = 'p = Pad <mode = "edge"> (x, pads) y = Conv(p, kernel, level)'
    model = graphs.parse(body, pads=[0, 0, 1, 1] * 2, kernel=kernel, level=np.float32([0.24]))
    add(lake, model, "skip_empty = { contrast = 400 }\npad_multiple = 32")
    lake.run(*LABEL, env=env)
    expected = graphs.infer(lake.folder / "model.onnx", (frames / 4095).astype(np.float32)[:, None]) > 0
    masks = lake.masks("mask", "a")
    assert expected[1, 20:250, 30:240].all() and expected[2].any() and not masks[2].any()
    assert np.array_equal(masks[[0, 1, 3]], expected[[0, 1, 3]])


@PATHS
@pytest.mark.parametrize(("pad", "mode"), [("reflect", "reflect"), ("zero", "constant")])
def test_skipping_pads_and_scales_a_tile_as_the_whole_frame(lake, env, pad, mode):
    frames = sparse_frames()[[0, 1, 3]]
    lake.ingest_array("a", frames)
    kernel = np.full((1, 1, 3, 3), -1 / 9, np.float32)
    model = graphs.parse("y = Conv <pads = [1, 1, 1, 1]> (x, kernel, level)", kernel=kernel, level=np.float32([-2]))
    add(lake, model, f"skip_empty = {{ contrast = 400 }}\npad_multiple = 32\npad = '{pad}'", scale='method = "zscore"')
    lake.run(*LABEL, env=env)
    scaled = (frames - frames.mean((1, 2), keepdims=True)) / frames.std((1, 2), keepdims=True)
    padded = np.pad(scaled, [(0, 0), (0, 12), (0, 4)], mode).astype(np.float32)
    expected = graphs.infer(lake.folder / "model.onnx", padded[:, None])[:, :500, :700] > 0
    assert expected[0, -1, -1] and np.array_equal(lake.masks("mask", "a"), expected)


def test_compare_reports_what_skipping_loses(lake):
    frames = sparse_frames()
    frames[0, 300:310, 400:410] = 2000
    lake.ingest_array("a", frames)
    lake.ingest_array("other", 4095 - frames)
    model = graphs.parse("y = Sub(level, x)", level=np.float32(0.6))
    card = graphs.save(lake.folder, model, card='output = "logit"\nskip_empty = { contrast = 1500 }')
    said = lake.run("model", "compare", card, "--where", "video = 'a'").stdout
    plain, kept = frames < 0.6 * 4095, frames == 500
    regions = sum(numbered(mask).max() for mask in plain)
    assert re.search(rf"plain +\| [\d.]+ +\| {plain.sum()} +\| {regions} ", said)
    assert re.search(rf"this card +\| [\d.]+ +\| {kept.sum()} +\| {regions - 1} ", said)
    assert f"IoU: {kept.sum() / plain.sum():.4f}, and {kept[0].sum() / plain[0].sum():.4f} at worst" in said
    assert "in frame 0 of 'a'" in said and "over 4 frames" in said and "1 lost and 0 new" in said
    assert lake.value("SELECT count(*) FROM runs") == 0


def test_the_builtin_model_takes_every_shortcut(lake):
    lake.run("simulate", "shot.cine", "--frames=16", "--fragments=12", "--width=640", "--height=400")
    lake.run("ingest", "shot.cine")
    lake.run("label", "plain", BUILTIN)
    text = BUILTIN_CARD.read_text().replace("model.onnx", "builtin/fragments")
    card = lake.folder / "card.toml"
    for keys in ["fp16 = true", "skip_empty = { contrast = 600 }", ""]:
        card.write_text(f"{keys}\n{text}")
        lake.run("model", "add", "m", card) if keys else calibrated(lake, card)
        lake.run(*LABEL, env=GPU_PATH if "fp16" in keys else {})
        assert lake.value("SELECT pixel_scores(plain, mask)['iou'] FROM frames") > 0.95, keys


@pytest.mark.parametrize(
    ("model", "keys", "cause"),
    [
        (None, "fp16 = true\nint8 = { b = [0, 1, 0, 1] }", "not both"),
        (None, "int8 = {}", "model calibrate"),
        (None, "int8 = true", "int8"),
        (None, "int8 = { b = [1, 0, 0, 1] }", "from low to high"),
        (None, "int8 = { b = [0, nan, 0, 1] }", "from low to high"),
        (None, "int8 = { a = [0, 1, 0, 1] }", "names 'a'"),
        (graphs.convolution(), "int8 = { y = [0, 1, 0, 1] }", "nothing to change"),
        (graphs.brighter_than(0.5), "fp16 = true", "no convolution"),
        (NORMALISING, "skip_empty = { contrast = 9 }", "InstanceNormalization"),
        (None, "skip_empty = { size = 64 }", "missing field `contrast`"),
        (None, "skip_empty = { contrast = 9, size = 96 }", "a larger `size`"),
        (None, "skip_empty = { contrast = 9 }\npad_multiple = 64", "multiples of 64"),
        (graphs.convolution(given="float[1, 1, 64, 64]"), "skip_empty = { contrast = 9 }", "any size"),
    ],
)
def test_a_wrong_shortcut_is_refused_at_once(lake, model, keys, cause):
    card = graphs.save(lake.folder, model or layers()[0], card=f'output = "logit"\n{keys}')
    message = lake.refuse("model", "add", "m", card)
    assert "model.toml" in message and cause in message


def test_compare_does_not_pass_nothing_off_as_agreement(lake):
    card = graphs.save(lake.folder, graphs.brighter_than(2))
    assert "no `fp16`, [int8] or `skip_empty`" in lake.refuse("model", "compare", card)
    card = graphs.save(lake.folder, graphs.brighter_than(2), card='output = "logit"\nskip_empty = { contrast = 9 }')
    assert "there is no lake" in lake.refuse("model", "compare", card)
    lake.ingest_array("a", FRAMES)
    assert "agreement is not measured" in lake.refuse("model", "compare", card)
    keys = 'output = "logit"\nfp16 = true\nstack = { before = 1, after = 1 }'
    card = graphs.save(lake.folder, graphs.convolution(channels=3), card=keys)
    assert "only a segmenter of single frames" in lake.refuse("model", "compare", card, env=GPU_PATH)
