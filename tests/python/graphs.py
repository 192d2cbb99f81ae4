"""Small ONNX models, and Python onnxruntime as the oracle for them."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime

RANGE = 'method = "range"\nlow = 0\nhigh = 4095'


def parse(body, given="float[N, 1, H, W]", gives="float[N, 1, H, W]", **weights):
    text = f'<ir_version: 8, opset_import: ["" : 13]> g ({given} x) => ({gives} y) {{ {body} }}'
    model = onnx.parser.parse_model(text)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(v), k) for k, v in weights.items())
    return model


def save(folder, model, scale=RANGE, card='output = "logit"', external=False):
    (folder / "model.onnx.data").unlink(missing_ok=True)
    options = dict(save_as_external_data=True, location="model.onnx.data", size_threshold=0) if external else {}
    onnx.save(model, folder / "model.onnx", **options)
    (folder / "model.toml").write_text(f'task = "segment"\nonnx = "model.onnx"\n{card}\n[scale]\n{scale}\n')
    return folder / "model.toml"


def brighter_than(level):
    return parse("y = Sub(x, level)", level=np.float32(level))


def convolution(seed=0, channels=1, given=None):
    """Neighbours and channels all matter, so a wrong layout or padding changes the mask."""
    kernel = np.random.default_rng(seed).normal(size=(1, channels, 3, 3)).astype(np.float32)
    kernel -= kernel.mean()
    return parse("y = Conv <pads = [1, 1, 1, 1]> (x, kernel)", given or f"float[N, {channels}, H, W]", kernel=kernel)


def slow(layers=6):
    """Takes long enough to be caught in the middle."""
    rng = np.random.default_rng(0)
    shapes = [(16, 1), *[(16, 16)] * layers, (1, 16)]
    weights = {f"w{i}": rng.normal(size=(*shape, 3, 3)).astype(np.float32) for i, shape in enumerate(shapes)}
    names = ["x", *(f"v{i}" for i in range(len(shapes) - 1)), "y"]
    steps = [f"{names[i + 1]} = Conv <pads = [1, 1, 1, 1]> ({names[i]}, w{i})" for i in range(len(shapes))]
    return parse("\n".join(steps), **weights)


def greedy(most):
    """Like `brighter_than(0.25)`, but asks for a petabyte when a batch has more than `most` frames."""
    body = """
        shape = Shape(x)
        frames = Gather(shape, first)
        too_many = Greater(frames, most)
        size = Where(too_many, huge, one)
        zeros = ConstantOfShape(size)
        zero = ReduceSum(zeros)
        bright = Sub(x, level)
        y = Add(bright, zero)
    """
    return parse(body, first=[0], most=[most], huge=[2**48], one=[1], level=np.float32(0.25))


def infer(path, tensors):
    """Runs each tensor alone, as a batch of one."""
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    return np.array([session.run(None, {name: tensor[None]})[0].squeeze() for tensor in tensors])
