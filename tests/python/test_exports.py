"""Models as their frameworks export them give their frameworks' masks, and get a card drafted."""

import framelake
import graphs
import numpy as np
import onnx
import pytest
import torch
import torchvision
from conftest import on_both_paths
from harness import BUILTIN_CARD, noise
from scipy.ndimage import gaussian_filter
from torch import nn
from torch.nn import functional

RANGE = dict(method="range", low=0, high=255)
FIELD = gaussian_filter(np.random.default_rng(0).normal(size=(3, 64, 96)), (0, 3, 3))
FILM = (128 + 40 * FIELD / FIELD.std()).clip(0, 255).astype(np.uint8)
PIXELS = torch.from_numpy(FILM)[:, None] / 255


class Function(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


@pytest.fixture
def filled(api):
    api.ingest(FILM, name="a")
    return api


def export(network, path, example=PIXELS[:1], free=True):
    axes = {"x": {0: "n", 2: "h", 3: "w"}} if free else None
    torch.onnx.export(network.eval(), (example,), path, input_names=["x"], dynamic_axes=axes, dynamo=False)
    return path


def labelled(api, numbers=None):
    api.label("mask", "segment('m', image)")
    return np.asarray(api.video("a", "mask", numbers=numbers))


def assert_agree(found, wanted):
    """Rounding may tip a few pixels."""
    wanted = np.asarray(wanted)
    assert 0.02 < (wanted > 0).mean() < 0.98 and (found != wanted).mean() < 5e-4


def three_classes(x, layer):
    return layer(8 * (x - 0.5)) + torch.tensor([2.0, 0, 0]).reshape(3, 1, 1)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "ending",
    [
        lambda scores: scores.argmax(1),
        lambda scores: scores.argmax(1, keepdim=True).int(),
        lambda scores: scores.softmax(1).argmax(1).float(),
        lambda scores: scores.permute(0, 2, 3, 1).flatten(1, 2).softmax(2),
    ],
    ids=["argmax", "argmax with its axis", "argmax as floats", "flattened"],
)
def test_argmax_and_flattened_outputs(filled, lake, ending):
    layer = nn.Conv2d(1, 3, 3, padding=1, bias=False)
    layer.weight.data += torch.tensor([0, 0.3, -0.3]).reshape(3, 1, 1, 1)
    graph = export(Function(lambda x, layer: ending(three_classes(x, layer)), layer), lake.folder / "m.onnx")
    filled.add_model("m", graph, scale=RANGE, classes=["background", "drop", "dust"])
    assert_agree(labelled(filled, "class"), three_classes(PIXELS, layer).argmax(1))


def unpadded(x, down, deep, up):
    near = down(8 * (x - 0.5)).tanh()
    far = functional.interpolate(deep(functional.max_pool2d(near, 2)), scale_factor=2)
    return up(torch.cat([near[..., 2:-2, 2:-2], far - 0.1], 1))


@on_both_paths
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("side", [None, 16, 44], ids=["any size", "half is left", "fixed"])
def test_an_unpadded_unet_equals_the_whole_frame_mirrored(filled, lake, side):
    network = Function(unpadded, nn.Conv2d(1, 4, 3), nn.Conv2d(4, 4, 3), nn.Conv2d(8, 1, 3))
    mirrored = functional.pad(PIXELS, [4] * 4, "reflect")
    network.layers[2].bias.data -= network(mirrored).mean().detach()
    example = torch.zeros(1, 1, side or 32, side or 32)
    filled.add_model("m", export(network, lake.folder / "m.onnx", example, free=not side), scale=RANGE, pad="reflect")
    lake.run("label", "mask", "segment('m', image)")
    assert_agree(lake.masks("mask", "a"), network(mirrored)[:, 0] > 0)


def test_mask_rcnn_as_a_module_gives_torchvisions_masks(filled):
    backbone = nn.Sequential(nn.Conv2d(3, 8, 3, 4, 1), nn.ReLU(), nn.Conv2d(8, 8, 3, 2, 1))
    backbone.out_channels = 8
    detection = torchvision.models.detection
    network = detection.MaskRCNN(
        backbone,
        num_classes=2,
        min_size=64,
        max_size=96,
        rpn_anchor_generator=detection.rpn.AnchorGenerator([[16, 32]], [[1.0]]),
        box_roi_pool=torchvision.ops.MultiScaleRoIAlign(["0"], 3, 2),
        mask_roi_pool=torchvision.ops.MultiScaleRoIAlign(["0"], 4, 2),
        rpn_post_nms_top_n_test=20,
        box_detections_per_img=4,
    )
    network.roi_heads.box_predictor.cls_score.bias.data = torch.tensor([0.0, 1.0])
    network.roi_heads.box_predictor.cls_score.weight.data *= 10
    filled.add_model("m", network, scale=RANGE, classes=["background", "drop"])
    assert network.training
    wanted = np.zeros(FILM.shape, int)
    for frame, pixels in zip(wanted, PIXELS.expand(-1, 3, -1, -1), strict=True):
        (found,) = network.eval()([pixels])
        for number, mask in enumerate(found["masks"][found["scores"] > 0.5], 1):
            frame[mask[0] > 0.5] = number
    assert_agree(labelled(filled, "instance"), wanted)


@pytest.mark.filterwarnings("ignore")
def test_a_yolo_seg_export_needs_no_card(api, lake):
    api.ingest(FILM[:, :, :64], name="a")
    # Each column is a box's centre and size, two classes' scores, and three prototypes' weights.
    columns = [
        [20, 20, 24, 16, 0.9, 0, 1, -1, 0],
        [21, 20, 24, 16, 0.8, 0, 0, 0, 1],
        [44, 45, 30, 30, 0, 0.6, 0, 1, -1],
    ]
    head = torch.tensor([*columns, [9, 50, 9, 9, 0.1, 0, 1, 1, 1], *[[0] * 9] * 80]).T[None]
    layer = nn.Conv2d(3, 3, 4, 4)
    network = Function(lambda x, layer: (head + 0 * x.sum(), layer(8 * (x - 0.5))), layer)
    pixels = PIXELS[..., :64].expand(-1, 3, -1, -1)
    model = onnx.load(export(network, lake.folder / "m.onnx", pixels[:1], free=False))
    noted = dict(author="Ultralytics", task="segment", imgsz="[64, 64]", names="{0: 'drop', 1: 'ice shard'}")
    onnx.helper.set_model_props(model, noted)
    onnx.save(model, lake.folder / "m.onnx")
    assert api.add_model("m", lake.folder / "m.onnx").card["output"] == "yolov8-seg"

    wanted = np.zeros((3, 64, 64), int)
    for number, (x, y, width, height, _, _, *weights) in [(1, columns[0]), (2, columns[2])]:
        summed = torch.einsum("c,nchw->nhw", torch.tensor(weights).float(), network(pixels)[1])
        inside = functional.interpolate(summed[:, None], (64, 64), mode="bilinear")[:, 0] > 0
        box = np.s_[:, y - height // 2 : y + height // 2, x - width // 2 : x + width // 2]
        wanted[box][inside[box]] = number
    assert_agree(labelled(api, "instance"), wanted)
    assert_agree(labelled(api, "class"), wanted)


def test_a_module_is_exported_in_evaluation_mode_and_checked(filled):
    network = nn.Sequential(nn.Conv2d(1, 4, 3, padding=1), nn.BatchNorm2d(4), nn.Dropout(), nn.Conv2d(4, 1, 1))
    network[3].bias.data -= network.eval()(PIXELS).mean().detach()
    filled.add_model("m", network.train(), scale=RANGE)
    assert_agree(labelled(filled), network.eval()(PIXELS)[:, 0] > 0)
    two_faced = Function(lambda x: -x if torch.onnx.is_in_onnx_export() else x)
    with pytest.raises(framelake.InputError, match="other outputs than the module"):
        filled.add_model("other", two_faced, scale=RANGE)


@pytest.mark.parametrize(
    ("scaled", "level", "method"),
    [
        (lambda film: film / 4095, 0.3, dict(method="range", low=0, high=4095)),
        (lambda film: (film - film.mean((1, 2), keepdims=True)) / film.std((1, 2), keepdims=True), 1.5, "zscore"),
        (lambda film: np.round(film / 4095 * 255), 80.5, dict(to=255)),
    ],
)
def test_true_masks_choose_the_scaling(api, lake, scaled, level, method):
    film = (FILM * np.array([6, 9, 12])[:, None, None] + noise(FILM.shape, 2)).astype(np.uint16)
    api.ingest(film, name="a")
    onnx.save(graphs.brighter_than(level), lake.folder / "m.onnx")
    assert "--scale" in lake.refuse("model", "add", "m", "m.onnx") and lake.version() == 1
    api.import_masks("truth", "a", scaled(film) > level)
    scale = api.add_model("m", lake.folder / "m.onnx").card["scale"]
    assert scale["method"] == method if isinstance(method, str) else method.items() <= scale.items()
    assert_agree(labelled(api), scaled(film) > level)


def test_a_graph_that_fits_no_scaling_or_names_no_classes_is_refused(filled, lake):
    onnx.save(graphs.parse("y = Concat <axis = 1> (x, x)", gives="float[N, 2, H, W]"), lake.folder / "two.onnx")
    assert "--classes" in lake.refuse("model", "add", "m", "two.onnx", "--scale", "method = 'minmax'")
    filled.import_masks("truth", "a", FILM < 100)
    onnx.save(graphs.brighter_than(0.5), lake.folder / "m.onnx")
    assert "no usual scaling fits" in lake.refuse("model", "add", "m", "m.onnx")
    assert lake.value("SELECT count(*) FROM models WHERE name = 'm'") == 0


def test_tune_and_compare_take_a_models_name(filled, lake):
    filled.import_masks("truth", "a", FILM > 150)
    filled.add_model("m", graphs.save(lake.folder, graphs.brighter_than(0.5)), scale=RANGE)
    filled.add_model("copy", BUILTIN_CARD)
    (lake.folder / "model.onnx").unlink()
    for name in ["builtin/fragments", "copy", "m"]:
        lake.run("tune", name, "--output", f"{name[0]}.toml")
        lake.run("model", "add", "m" if name == "m" else "tuned", f"{name[0]}.toml")
    assert (labelled(filled) != (FILM > 150)).mean() < 0.03
    assert (
        "frames/s"
        in lake.run(
            "model",
            "compare",
            "builtin/fragments",
            "--with",
            "skip_empty = { contrast = 9, size = 32, stride = 16 }",
            "--frames=2",
        ).stdout
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("ending", "keys", "question"),
    [
        (lambda logit: 1 - (-logit).sigmoid().clamp(1e-4, 1 - 1e-4), {}, "output = 'probability'"),
        (lambda logit: torch.cat([-logit, logit], 1).softmax(1), dict(classes=["air", "drop"]), "call it 'background'"),
        (lambda logit: torch.cat([-logit, logit], 1).argmax(1), dict(classes=["air", "drop"]), "call it 'background'"),
    ],
)
def test_what_an_output_leaves_open_is_asked_or_tried(filled, lake, ending, keys, question):
    graph = export(Function(lambda x: ending(9 * (x - 150.5 / 255))), lake.folder / "m.onnx")
    with pytest.raises(framelake.InputError, match=question):
        filled.add_model("m", graph, scale=RANGE, **keys)
    filled.import_masks("truth", "a", FILM > 150)
    filled.add_model("m", graph, scale=RANGE, **keys)
    assert_agree(labelled(filled), FILM > 150)
