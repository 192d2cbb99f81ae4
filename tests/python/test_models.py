"""A model is fed what NumPy would feed it, and gives what Python onnxruntime gives."""

import graphs
import numpy as np
import onnx
import pytest
from conftest import on_both_paths
from harness import noise
from skimage.morphology import remove_small_objects

FRAMES = (noise((3, 21, 30)) * np.array([1, 0.5, 0.2])[:, None, None] + 7).clip(0, 4095).astype(np.uint16)
UNIT = (FRAMES / 4095).astype(np.float32)


def label(lake, model, frames=FRAMES, **card):
    lake.ingest_array("a", frames)
    lake.run("model", "add", "m", graphs.save(lake.folder, model, **card))
    lake.run("label", "mask", "segment('m', image)")
    return lake.masks("mask", "a")


def oracle(lake, tensors, threshold=0):
    expected = graphs.infer(lake.folder / "model.onnx", tensors) > threshold
    assert 0.02 < expected.mean() < 0.98
    return expected


def window(frame, low, high):
    return np.clip((frame - low) / (high - low), 0, 1)


SCALINGS = {
    graphs.RANGE: lambda f: f / 4095,
    'method = "range"\nlow = 64\nhigh = 1000': lambda f: window(f, 64, 1000),
    'method = "minmax"': lambda f: window(f, f.min(), f.max()),
    'method = "percentile"\nlow = 5\nhigh = 95': lambda f: window(f, *np.percentile(f, [5, 95])),
    'method = "percentile"\nhigh = 50': lambda f: window(f, f.min(), np.percentile(f, 50)),
    'method = "zscore"': lambda f: (f - f.mean()) / f.std(),
    'method = "minmax"\nto = 255': lambda f: window(f, f.min(), f.max()) * 255,
    'method = "minmax"\nquantize = "round"': lambda f: np.round(window(f, f.min(), f.max()) * 255) / 255,
    'method = "minmax"\nquantize = "floor"\nto = 255': lambda f: (window(f, f.min(), f.max()) * 255).astype(np.uint8),
    f"{graphs.RANGE}\nmean = [0.4]\nstd = [0.2]": lambda f: (f / 4095 - 0.4) / 0.2,
}


@pytest.mark.parametrize("scale", SCALINGS)
@on_both_paths
def test_scaling(lake, scale):
    tensors = np.array([SCALINGS[scale](frame.astype(float)) for frame in FRAMES], np.float32)[:, None]
    # So fast a wave shows the input's last digits in the mask.
    rate = np.float32(1e5 / np.abs(tensors).max())
    masks = label(lake, graphs.parse("v = Mul(x, rate) y = Sin(v)", rate=rate), scale=scale)
    assert np.array_equal(masks, oracle(lake, tensors))


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("colour", [False, True])
@on_both_paths
def test_three_channels_with_their_own_mean(lake, channels_last, colour):
    frames = noise((2, 21, 30, 3)) if colour else FRAMES
    mean, std = [0.485, 0.456, 0.406], [0.229, 0.124, 0.325]
    tensors = (((frames if colour else frames[..., None]) / 4095 - mean) / std).astype(np.float32)
    model = graphs.convolution(channels=3)
    if channels_last:
        body = "a = Transpose <perm = [0, 3, 1, 2]> (x) b = Conv <pads = [1, 1, 1, 1]> (a, k)"
        kernel = onnx.numpy_helper.to_array(model.graph.initializer[0])
        shapes = "float[N, H, W, 3]", "float[N, H, W, 1]"
        model = graphs.parse(f"{body} y = Transpose <perm = [0, 2, 3, 1]> (b)", *shapes, k=kernel)
    masks = label(lake, model, frames, scale=f"{graphs.RANGE}\nmean = {mean}\nstd = {std}")
    assert np.array_equal(masks, oracle(lake, tensors if channels_last else tensors.transpose(0, 3, 1, 2)))


@pytest.mark.parametrize(("pad", "mode"), [("", "edge"), ('pad = "reflect"', "reflect"), ('pad = "zero"', "constant")])
@on_both_paths
def test_frames_are_padded_to_what_the_graph_needs(lake, pad, mode):
    body = "a = AveragePool <kernel_shape = [8, 8], strides = [8, 8]> (x) b = Resize(a, , up) y = Sub(x, b)"
    masks = label(lake, graphs.parse(body, up=np.float32([1, 1, 8, 8])), card=f'output = "logit"\n{pad}')
    padded = np.pad(UNIT, [(0, 0), (0, 3), (0, 2)], mode)
    assert np.array_equal(masks, oracle(lake, padded[:, None])[:, :21, :30])


@on_both_paths
def test_a_fixed_size_and_batch(lake):
    masks = label(lake, graphs.convolution(given="float[2, 1, 32, 32]"))
    graphs.save(lake.folder, graphs.convolution())
    assert np.array_equal(masks, oracle(lake, np.pad(UNIT, [(0, 0), (0, 11), (0, 2)], "edge")[:, None])[:, :21, :30])
    lake.ingest_array("large", noise((2, 40, 30)))
    assert "the graph takes at most 32x32" in lake.refuse("label", "mask", "segment('m', image)")


@on_both_paths
def test_frames_do_not_meet_in_a_graph_that_mixes_its_batch(lake):
    masks = label(lake, graphs.parse("m = ReduceMean(x) y = Sub(x, m)"))
    assert np.array_equal(masks, oracle(lake, UNIT[:, None]))


@pytest.mark.parametrize("kind", ["uint8", "float16"])
@on_both_paths
def test_other_input_types(lake, kind):
    model = graphs.parse("v = Cast <to = 1> (x) y = Sub(v, level)", f"{kind}[N, 1, H, W]", level=np.float32(40.5))
    masks = label(lake, model, scale=f'{graphs.RANGE}\nto = 255\nquantize = "round"')
    assert np.array_equal(masks, np.round(FRAMES / 4095 * 255) > 40)


@on_both_paths
def test_the_threshold_is_on_the_probability(lake):
    logits = label(lake, graphs.brighter_than(0), card='output = "logit"\nthreshold = 0.55')
    assert np.array_equal(logits, 1 / (1 + np.exp(-UNIT)) > 0.55)
    probabilities = label(lake, graphs.parse("y = Sigmoid(x)"), card='output = "probability"\nthreshold = 0.55')
    assert np.array_equal(probabilities, logits)


@on_both_paths
def test_small_regions_are_dropped(lake):
    masks = label(lake, graphs.brighter_than(0.7), card='output = "logit"\nmin_area = 4')
    expected = [remove_small_objects(mask, max_size=3, connectivity=2) for mask in oracle(lake, UNIT[:, None])]
    assert np.array_equal(masks, expected)


@on_both_paths
def test_a_nan_is_an_error_and_not_background(lake):
    lake.ingest_array("a", FRAMES)
    lake.run("model", "add", "m", graphs.save(lake.folder, graphs.parse("y = Sqrt(x)"), 'method = "zscore"'))
    assert "the model gave the score NaN" in lake.refuse("label", "mask", "segment('m', image)")


@on_both_paths
@pytest.mark.parametrize("bits", [8, 16])
def test_every_count_of_a_depth_and_a_grey_frame_stored_as_colour(lake, bits):
    frames = noise((2, 21, 30), bits)
    frames[:, 0, :2] = 0, 2**bits - 1
    scale = f'method = "range"\nlow = 0\nhigh = {2**bits - 1}'
    masks = label(lake, graphs.convolution(), frames[..., None].repeat(3, 3), scale=scale)
    assert np.array_equal(masks, oracle(lake, (frames / (2**bits - 1)).astype(np.float32)[:, None]))


@on_both_paths
def test_infinite_logits_are_certain_and_a_score_at_the_threshold_is_background(lake):
    body = "sign = Sub(x, level) big = Mul(sign, huge) y = Mul(big, huge)"
    level = UNIT[0, 5, 5]
    masks = label(lake, graphs.parse(body, level=level, huge=np.float32(1e38)))
    assert np.array_equal(masks, level < UNIT)


@on_both_paths
def test_a_score_that_is_no_probability_fails_only_its_frame(lake):
    frames = np.stack([FRAMES[1], FRAMES[0], FRAMES[2]])
    lake.ingest_array("a", frames)
    # Only the brightest frame goes above 1.
    card = dict(scale=f"{graphs.RANGE}\nstd = [0.6]", card='output = "probability"')
    lake.run("model", "add", "m", graphs.save(lake.folder, graphs.parse("y = Relu(x)"), **card))
    assert "the card's `output` does not allow" in lake.refuse("label", "mask", "segment('m', image)")
    assert lake.values("SELECT frame FROM errors") == [1]


@on_both_paths
def test_an_old_file_with_its_weights_as_inputs_and_in_a_file_of_their_own(lake):
    model = graphs.convolution()
    model.ir_version, model.opset_import[0].version = 3, 7
    model.graph.input.append(onnx.helper.make_tensor_value_info("kernel", onnx.TensorProto.FLOAT, [1, 1, 3, 3]))
    assert np.array_equal(label(lake, model, external=True), oracle(lake, UNIT[:, None]))


@on_both_paths
def test_a_chosen_output_that_comes_from_a_branch(lake):
    branches = "then_branch = a () => (float[N, 1, H, W] p) { p = Sub(x, level) }"
    branches += ", else_branch = b () => (float[N, 1, H, W] q) { q = Neg(x) }"
    model = graphs.parse(f"y = Neg(x) z = If <{branches}> (yes)", yes=True, level=np.float32(0.25))
    model.graph.output.append(onnx.helper.make_tensor_value_info("z", onnx.TensorProto.FLOAT, ["N", 1, "H", "W"]))
    assert np.array_equal(label(lake, model, card='output = "logit"\noutput_name = "z"'), UNIT > 0.25)


@pytest.mark.parametrize(
    ("model", "card", "cause"),
    [
        (None, dict(card='output = "logit"\ntreshold = 0.5'), "unknown field `treshold`"),
        (None, dict(card=""), "missing field `output`"),
        (None, dict(card='output = "logit"\nthreshold = 0'), "is a probability"),
        (None, dict(card='output = "probability"'), "no probability"),
        (None, dict(card='output = "logit"\noutput_name = "z"'), "graph's outputs: y"),
        (None, dict(scale='method = "range"'), "needs `low` and `high`"),
        (None, dict(scale='method = "percentile"\nhigh = 0.95'), "looks like a fraction"),
        (None, dict(scale='method = "minmax"\nmean = [1, 2, 3]'), "takes 1 channel"),
        (graphs.parse("y = Sigmoid(x)"), {}, "ends in a sigmoid"),
        (graphs.parse("a = Sigmoid(x) b = Add(a, a) y = Div(b, two)", two=np.float32(2)), {}, "ends in a sigmoid"),
        (graphs.parse("y = Relu(x)", "float[N, 10]", "float[N, 10]"), {}, "NCHW or NHWC"),
        (graphs.parse("y = Concat <axis = 1> (x, x)", gives="float[N, 2, H, W]"), {}, "one score for each pixel"),
        (graphs.parse("y = Cast <to = 1> (x)", "uint8[N, 1, H, W]"), {}, "takes uint8"),
    ],
)
def test_a_wrong_card_is_refused_at_once(lake, model, card, cause):
    message = lake.refuse("model", "add", "m", graphs.save(lake.folder, model or graphs.brighter_than(0.5), **card))
    assert "model.toml" in message and cause in message
    assert not lake.path.exists()


def test_missing_and_foreign_files_are_named(lake):
    card = graphs.save(lake.folder, graphs.convolution(), external=True)
    (lake.folder / "model.onnx.data").unlink()
    assert "model.onnx.data" in lake.refuse("model", "add", "m", card)
    graph = lake.folder / "model.onnx"
    graph.write_bytes(graph.read_bytes().replace(b"model.onnx.data", b"../../onnx.data"))
    assert "outside the graph's folder" in lake.refuse("model", "add", "m", card)
    graph.write_text("version https://git-lfs")
    assert "not an ONNX model" in lake.refuse("model", "add", "m", card)
