"""The rewrites of a GPU's plans are exact: Python's onnxruntime gives the same scores with them as without."""

import collections

import graphs
import keras_like
import numpy as np
import onnx
import onnxruntime
import pytest
import steps
import torch
from framelake.onnx_export import write_onnx
from framelake.train.networks import Segmenter2d
from framelake.train.sections import Network

REWRITES = ["global-pool", "upsampled-conv", "space-to-depth", "pool-as-matmul", "gated-conv"]
# These two match only what an earlier rewrite has made.
NEEDS = {"space-to-depth": "upsampled-conv", "pool-as-matmul": "global-pool"}
TOLERANCE = 1e-4


@pytest.fixture(scope="module")
def exports(tmp_path_factory):
    """Untrained, with batch statistics that give their values the usual size.

    Their residual branches are damped. Otherwise random layers amplify float32's own rounding to 1e-4.
    """
    folder = tmp_path_factory.mktemp("exports")
    for architecture in ["unet", "linknet"]:
        torch.manual_seed(0)
        network = Segmenter2d(Network(architecture=architecture, pretrained=False), 1, 1)
        with torch.no_grad():
            for block in network.encoder.modules():
                if getattr(block, "has_skip", False):
                    block.bn3.weight *= 0.2
            torch.optim.swa_utils.update_bn([torch.rand(4, 1, 128, 160)], network)
        write_onnx(network.eval(), 1, folder / f"{architecture}.onnx")
    keras_like.save(folder / "keras.onnx")
    return folder


def optimise(lake, graph, dims, only=(), output="logit"):
    """The new graph's file, and how many nodes each rewrite has replaced."""
    steps.write(lake.folder, dict(onnx=str(graph), output=output, pad_multiple=32))
    result = lake.folder / f"{graph.stem}+{'+'.join(only)}.onnx"
    options = ["--dims", ",".join(map(str, dims)), *(f"--only={rewrite}" for rewrite in only)]
    said = lake.run("model", "optimise", "card.toml", result, *options).stdout
    return result, {name: int(count) for name, count in (line.split(": ") for line in said.splitlines())}


def scores(graph, dims):
    session = onnxruntime.InferenceSession(graph, providers=["CPUExecutionProvider"])
    return session.run(None, {session.get_inputs()[0].name: np.random.default_rng(0).random(dims, np.float32)})[0]


def operators(graph):
    return collections.Counter(node.op_type for node in onnx.load(graph).graph.node if node.op_type != "Constant")


@pytest.mark.parametrize(
    ("name", "dims", "counts"),
    [
        ("unet", (2, 1, 96, 160), [16, 5, 4, 16, 5]),
        # Here only the last upsampling doubles its input.
        ("unet", (3, 1, 74, 102), [16, 1, 4, 16, 5]),
        ("unet", (1, 1, 75, 101), [16, 0, 0, 16, 5]),
        ("linknet", (2, 1, 96, 160), [16, 0, 0, 16, 5]),
        ("keras", (2, 64, 96, 3), [0, 3, 4, 2, 2]),
        ("keras", (3, 40, 24, 3), [0, 3, 4, 2, 1]),
    ],
)
def test_each_rewrite_alone_and_all_together(lake, exports, name, dims, counts):
    graph = exports / f"{name}.onnx"
    output = "probability" if name == "keras" else "logit"
    expected = scores(graph, dims)
    assert expected.std() > 100 * TOLERANCE
    together, replaced = optimise(lake, graph, dims, output=output)
    assert replaced == dict(zip(REWRITES, counts, strict=True))
    assert abs(scores(together, dims) - expected).max() < TOLERANCE
    assert not operators(together).keys() & {"ReduceMean", "GlobalAveragePool", "Shape"}

    for rewrite in REWRITES:
        alone, own = optimise(lake, graph, dims, [*filter(None, [NEEDS.get(rewrite)]), rewrite], output)
        assert own[rewrite] == replaced[rewrite]
        assert abs(scores(alone, dims) - expected).max() < TOLERANCE


def weights(*shape):
    return (np.random.default_rng(len(shape) + shape[0]).normal(size=shape) / 3).astype(np.float32)


SAME = "Conv <pads = [1, 1, 1, 1]>"
NEAREST = 'Resize <coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">'
HALVED = "a = Conv <strides = [2, 2]> (x, stem)"
GATE = "a = Conv(x, stem) m = GlobalMaxPool(a) g = Sigmoid(m) b = Mul(g, a)"
CONSTANTS = dict(
    stem=weights(4, 1, 1, 1),
    k1=weights(1, 4, 1, 1),
    k3=weights(1, 4, 3, 3),
    k5=weights(1, 4, 5, 5),
    joined=weights(1, 6, 3, 3),
    grouped=weights(4, 1, 3, 3),
    single=weights(1, 1, 3, 3),
    twice=np.float32([1, 1, 2, 2]),
    over_twice=np.float32([1, 1, 2.002, 2.002]),
)


def small_case(lake, body, external=False):
    """How many nodes are replaced in a graph, which must keep its scores."""
    used = {name: value for name, value in CONSTANTS.items() if f" {name})" in body}
    graph = lake.folder / "small.onnx"
    dims = (2, 1, 32, 32)
    model = graphs.parse(body, gives="float[N, 1, A, B]", **used)
    onnx.save(model, graph, save_as_external_data=external, location="weights", size_threshold=60)
    result, replaced = optimise(lake, graph, dims)
    assert abs(scores(result, dims) - scores(graph, dims)).max() < TOLERANCE
    return sum(replaced.values())


@pytest.mark.parametrize("external", [False, True])
@pytest.mark.parametrize(
    "body",
    [
        f"{HALVED} b = Resize(a, , twice) y = {SAME} (b, k3)",
        f"{HALVED} b = {NEAREST} (a, , twice) n = Neg(x) c = Concat <axis = 1> (x, b, n) y = {SAME} (c, joined)",
        f"{GATE} y = Conv(b, k1)",
    ],
    ids=["ONNX's default rounding", "skips on both sides", "the gate first"],
)
def test_other_spellings_of_a_pattern(lake, body, external):
    assert small_case(lake, body, external) == 1


@pytest.mark.parametrize(
    "body",
    [
        f'{HALVED} b = Resize <mode = "linear"> (a, , twice) y = {SAME} (b, k3)',
        f'{HALVED} b = Resize <nearest_mode = "floor"> (a, , twice) y = {SAME} (b, k3)',
        f"{HALVED} b = {NEAREST} (a, , over_twice) y = {SAME} (b, k3)",
        f"{HALVED} b = {NEAREST} (a, , twice) y = Conv <pads = [2, 2, 2, 2]> (b, k5)",
        f"{HALVED} b = {NEAREST} (a, , twice) y = Conv <pads = [2, 2, 0, 0]> (b, k3)",
        f"{HALVED} b = {NEAREST} (a, , twice) y = Conv <pads = [1, 1, 1, 1], strides = [2, 2]> (b, k3)",
        f"{HALVED} b = {NEAREST} (a, , twice) y = Conv <pads = [2, 2, 2, 2], dilations = [2, 2]> (b, k3)",
        f"{HALVED} b = {NEAREST} (a, , twice) c = Conv <pads = [1, 1, 1, 1], group = 4> (b, grouped) y = Conv(c, k1)",
        f'{HALVED} b = DepthToSpace <blocksize = 2, mode = "CRD"> (a) y = {SAME} (b, single)',
        "a = Conv(x, stem) m = ReduceMean <axes = [1, 2]> (a) y = Sub(x, m)",
        f"{GATE} y = {SAME} (b, k3)",
        f"{GATE} y = Conv <strides = [2, 2]> (b, k1)",
        "a = Conv(x, stem) b = Mul(a, x) y = Conv(b, k1)",
    ],
)
def test_a_graph_that_only_resembles_a_pattern_is_left_alone(lake, body):
    assert small_case(lake, body) == 0
