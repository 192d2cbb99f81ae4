"""A small EfficientNet U-Net, node for node as tf2onnx 1.17 writes one from Keras's segmentation_models.

It takes and gives NHWC, pads as SAME_UPPER, works out each Resize's size from shapes, and reshapes around its gates.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


class Export:
    def __init__(self):
        self.nodes, self.weights, self.random = [], [], np.random.default_rng(0)

    def constant(self, values, kind=np.int64):
        self.weights.append(numpy_helper.from_array(np.asarray(values, kind), f"const__{len(self.weights)}"))
        return self.weights[-1].name

    def op(self, operator, *inputs, **attributes):
        self.nodes.append(helper.make_node(operator, inputs, [f"{operator}__{len(self.nodes)}:0"], **attributes))
        return self.nodes[-1].output[0]

    def conv(self, x, channels, filters, size=1, stride=1, group=1):
        shape = (filters, channels // group, size, size)
        weights = self.constant(self.random.normal(size=shape) * np.sqrt(1.5 / np.prod(shape[1:])), np.float32)
        bias = self.constant(self.random.normal(size=filters) / 10, np.float32)
        options = dict(kernel_shape=[size] * 2, strides=[stride] * 2, dilations=[1, 1], group=group)
        return self.op("Conv", x, weights, bias, auto_pad="SAME_UPPER", **options)

    def swish(self, x):
        return self.op("Mul", x, self.op("Sigmoid", x))

    def block(self, x, channels, filters):
        wide = 2 * channels
        x = self.swish(self.conv(self.swish(self.conv(x, channels, wide)), wide, wide, 3, stride=2, group=wide))
        gate = self.op("Squeeze", self.op("GlobalAveragePool", x), self.constant([2, 3]))
        gate = self.swish(self.conv(self.op("Reshape", gate, self.constant([-1, wide, 1, 1])), wide, 4))
        gate = self.op("Sigmoid", self.conv(self.op("Reshape", gate, self.constant([-1, 4, 1, 1])), 4, wide))
        return self.conv(self.op("Mul", x, gate), wide, filters)

    def upsample(self, x):
        shape = self.op("Shape", x)
        nhwc = self.op("Cast", self.op("Gather", shape, self.constant([0, 2, 3, 1])), to=TensorProto.INT32)
        size = self.op("Slice", nhwc, self.constant([1]), self.constant([3]), self.constant([0]))
        size = self.op("Cast", self.op("Mul", size, self.constant([2, 2], np.int32)), to=TensorProto.INT64)
        sizes = self.op("Concat", self.op("Slice", shape, self.constant([0]), self.constant([2])), size, axis=0)
        empty = self.constant([], np.float32)
        options = dict(coordinate_transformation_mode="tf_half_pixel_for_nn", mode="nearest", nearest_mode="floor")
        return self.op("Resize", x, empty, empty, sizes, **options)

    def decode(self, x, skips, channels, filters):
        x = self.op("Concat", self.upsample(x), *skips, axis=1) if skips else self.upsample(x)
        return self.op("Relu", self.conv(self.op("Relu", self.conv(x, channels, filters, 3)), filters, filters, 3))


def save(path, darker_than=None):
    """Its weights are random. With `darker_than`, they only move the edges of what is darker than that level."""
    graph = Export()
    image = graph.op("Transpose", "input_1", perm=[0, 3, 1, 2])
    half = graph.swish(graph.conv(image, 3, 8, 3, stride=2))
    quarter = graph.block(half, 8, 12)
    x = graph.decode(graph.block(quarter, 12, 16), [quarter], 16 + 12, 24)
    x = graph.decode(graph.decode(x, [half], 24 + 8, 20), [], 20, 8)
    logits = graph.conv(x, 8, 1, 3)
    if darker_than is not None:
        slope = graph.constant(np.full((1, 3, 1, 1), -10), np.float32)
        darkness = graph.op("ReduceSum", graph.op("Mul", image, slope), graph.constant([1]))
        logits = graph.op("Add", logits, graph.op("Add", darkness, graph.constant(30 * darker_than, np.float32)))
    result = graph.op("Transpose", graph.op("Sigmoid", logits), perm=[0, 2, 3, 1])
    given, gives = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [f"unk__{name}{axis}" for axis in range(3)] + [channels])
        for name, channels in [("input_1", 3), (result, 1)]
    )
    body = helper.make_graph(graph.nodes, "tf2onnx", [given], [gives], graph.weights)
    onnx.save(helper.make_model(body, ir_version=8, opset_imports=[helper.make_opsetid("", 15)]), path)
