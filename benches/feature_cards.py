"""One near-free model for each kind of card, so that a label's time is that of the steps around the graph."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import onnx
import onnx.parser

HEIGHT = 512
WIDTH = 1024
# A scaled value below this is an object's.
LEVEL = 0.25
TILE = 256
STRIDE = 192
RESIZED = [256, 512]
CLASSIFIER_SIZE = [224, 224]
# The detector has one box of twice this side for each square of the frame.
CELL = 16

DARKNESS = "y = Sub(level, x)"
GRAPHS = {
    "segment": ("float[N, 1, H, W]", "float[N, 1, H, W]", DARKNESS),
    "stack": ("float[N, 3, H, W]", "float[N, 1, H, W]", "m = ReduceMean <axes = [1]> (x) y = Sub(level, m)"),
    "classes": ("float[N, 1, H, W]", "float[N, 2, H, W]", "y = Sub(levels, x)"),
    "classify": (
        "float[N, 1, H, W]",
        "float[N, 2]",
        "d = Sub(levels, x) y = ReduceMean <axes = [2, 3], keepdims = 0> (d)",
    ),
    "detect": (
        f"float[1, 1, {HEIGHT}, {WIDTH}]",
        "float[1, 5, A]",
        f"m = AveragePool <kernel_shape = [{CELL}, {CELL}], strides = [{CELL}, {CELL}]> (x) d = Sub(level, m) "
        "g = Mul(d, gain) p = Sigmoid(g) s = Reshape(p, row) y = Concat <axis = 1> (boxes, s)",
    ),
}
# Each kind of card has a graph, and these keys.
CARDS: dict[str, tuple[str, dict[str, Any]]] = {
    "plain": ("segment", {}),
    "percentile": ("segment", {"scale": {"method": "percentile", "low": 0, "high": 99}}),
    "flips": ("segment", {"flips": True}),
    "tiles": ("segment", {"tiles": {"size": [TILE] * 2, "stride": [STRIDE] * 2}}),
    "resize": ("segment", {"resize": {"method": "stretch", "size": RESIZED}}),
    "stack": ("stack", {"stack": {"before": 1, "after": 1}}),
    "classes": ("classes", {"classes": ["dark", "darker"]}),
    "classifier": (
        "classify",
        {
            "task": "classify",
            "classes": ["a", "b"],
            "resize": {"method": "stretch", "size": CLASSIFIER_SIZE, "antialias": True},
        },
    ),
    "detector": (
        "detect",
        {"task": "detect", "output": "yolov8", "classes": ["spot"], "threshold": 0.5, "nms_iou": 0.3},
    ),
}


def write(name: str, folder: Path) -> Path:
    """Writes one of `CARDS` with its graph, and returns the card's path."""
    kind, keys = CARDS[name]
    given, gives, body = GRAPHS[kind]
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["" : 13]> g ({given} x) => ({gives} y) {{ {body} }}'
    )
    rows, columns = np.mgrid[CELL // 2 : HEIGHT : CELL, CELL // 2 : WIDTH : CELL].reshape(2, -1)
    sides = np.full_like(rows, 2 * CELL)
    constants = {
        "level": np.array(LEVEL, np.float32),
        "levels": np.array([LEVEL, LEVEL / 2], np.float32).reshape(1, 2, 1, 1),
        "gain": np.array(20, np.float32),
        "row": np.array([1, 1, -1]),
        "boxes": np.array([[columns, rows, sides, sides]], np.float32),
    }
    used = {given for node in model.graph.node for given in node.input}
    model.graph.initializer.extend(onnx.numpy_helper.from_array(constants[key], key) for key in used & set(constants))
    onnx.save(model, folder / f"{name}.onnx")
    plain = {"task": "segment", "onnx": f"{name}.onnx", "output": "logit"}
    (folder / f"{name}.toml").write_bytes(
        msgspec.toml.encode(plain | {"scale": {"method": "range", "low": 0, "high": 4095}} | keys)
    )
    return folder / f"{name}.toml"


def call(name: str) -> str:
    """Returns the SQL that runs one of `CARDS`."""
    function = CARDS[name][1].get("task", "segment")
    return f"{function}('{name}', {'video, frame' if name == 'stack' else 'image'})"
