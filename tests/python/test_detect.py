"""`detect` with each family of graphs, against that family's own post-processing in PyTorch."""

import json
import warnings

import graphs
import numpy as np
import onnx
import pytest
import torch
import torchvision
from conftest import missing, on_both_paths
from harness import BUILTIN_CARD, noise
from pytest import approx
from servers import Cluster
from torch import nn
from torch.nn import functional
from torchvision import ops

CLASSES = ["cat", "hot spot", "it's"]
SCALE = 'scale = { method = "range", low = 0, high = 4095 }'
HEIGHT, WIDTH = 70, 100


def export(lake, network, example, card, free=(), names=("x",), classes=CLASSES):
    with warnings.catch_warnings(action="ignore"):
        options = dict(input_names=list(names), dynamic_axes={names[0]: list(free)}, opset_version=17, dynamo=False)
        torch.onnx.export(network.eval(), example, lake.folder / "model.onnx", **options)
    return write_card(lake, card, classes)


def write_card(lake, card, classes=CLASSES):
    path = lake.folder / "model.toml"
    path.write_text(f'task = "detect"\nonnx = "model.onnx"\nclasses = {json.dumps(classes)}\n{card}')
    return path


def found(lake, *options):
    """For each frame, its boxes' classes, and their scores and edges."""
    cells = lake.values("SELECT detect('m', image) FROM frames ORDER BY video, frame", *options)
    numbers = [
        [[b["score"], b["box_x"], b["box_y"], b["box_x"] + b["box_width"], b["box_y"] + b["box_height"]] for b in cell]
        for cell in cells
    ]
    return [
        ([box["class"] for box in cell], np.reshape(own, (-1, 5))) for cell, own in zip(cells, numbers, strict=True)
    ]


def assert_same(ours, boxes, scores, labels, classes=CLASSES, pixels=0.01, least_score=0):
    """Close scores may change places, so each box is looked for among all."""
    theirs = torch.cat([scores[:, None], boxes], 1).numpy()
    assert len(ours[0]) == len(theirs) and list(ours[1][:, 0]) == sorted(ours[1][:, 0], reverse=True)
    for label, numbers in zip(labels.tolist(), theirs, strict=True):
        near = (abs(ours[1] - numbers) <= [pixels / 50, *[pixels] * 4]).all(1)
        assert numbers[0] < least_score or classes[label] in np.array(ours[0])[near], numbers


@pytest.fixture
def frames(lake):
    torch.manual_seed(0)
    pixels = noise((3, HEIGHT, WIDTH))
    lake.ingest_array("v", pixels)
    return torch.from_numpy(pixels / np.float32(4095))[:, None, None].expand(-1, 1, 3, -1, -1)


class Grid(nn.Module):
    """A box for each cell of 8 pixels, which any change in those pixels moves."""

    def __init__(self, family, channels_last=False):
        super().__init__()
        self.family, self.channels_last, self.cells = family, channels_last, nn.Conv2d(3, 5 + len(CLASSES), 8, 8)

    def forward(self, image):
        raw = self.cells((image.permute(0, 3, 1, 2) if self.channels_last else image) * 8 - 4)
        x, y = (torch.ones_like(raw[:, 0]).cumsum(axis) * 8 - 4 for axis in (2, 1))
        boxes = torch.stack([x + raw[:, 0], y + raw[:, 1], 30 + raw[:, 2], 20 + raw[:, 3]], 1).flatten(2)
        scores = raw[:, 4:].sigmoid().flatten(2)
        if self.family == "yolov5":
            return torch.cat([boxes, scores], 1).transpose(1, 2)
        if self.family == "yolov8":
            return torch.cat([boxes, scores[:, 1:]], 1)
        best, label = scores[:, 1:].max(1, keepdim=True)
        edges = [boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2]
        return torch.cat([*edges, best, label.float()], 1).transpose(1, 2)


def yolo(family, output, threshold, iou):
    if family == "yolov10":
        boxes, scores, labels = output[:, :4], output[:, 4], output[:, 5].long()
    else:
        rows = output if family == "yolov5" else output.T
        boxes = ops.box_convert(rows[:, :4], "cxcywh", "xyxy")
        scores, labels = (rows[:, 5:] * rows[:, 4:5] if family == "yolov5" else rows[:, 4:]).max(1)
    boxes, scores, labels = (part[scores > threshold] for part in (boxes, scores, labels))
    kept = ops.batched_nms(boxes, scores, labels, iou)
    return boxes[kept], scores[kept], labels[kept]


def in_frame(boxes, scores, labels, size, offset=(0, 0)):
    boxes = (boxes - torch.tensor(offset * 2)) * torch.tensor([WIDTH / size[1], HEIGHT / size[0]] * 2)
    boxes = ops.clip_boxes_to_image(boxes, (HEIGHT, WIDTH))
    return [part[ops.box_area(boxes) > 0] for part in (boxes, scores, labels)]


@pytest.mark.parametrize(
    ("family", "iou", "keys", "channels_last"),
    [
        ("yolov5", 0.45, "", False),
        ("yolov8", 0.7, "", True),
        ("yolov8", 0.2, "nms_iou = 0.2", False),
        ("yolov10", 1, "", False),
    ],
)
@torch.no_grad()
@on_both_paths
def test_yolo_in_a_letterbox(lake, frames, family, iou, keys, channels_last):
    network = Grid(family, channels_last)
    card = f'output = "{family}"\nthreshold = 0.4\n{keys}\n{SCALE}\nresize = {{ method = "letterbox" }}'
    lake.run(
        "model",
        "add",
        "m",
        export(lake, network, torch.zeros((1, 64, 64, 3) if channels_last else (1, 3, 64, 64)), card),
    )
    for ours, frame in zip(found(lake), frames, strict=True):
        boxed = functional.pad(functional.interpolate(frame, (45, 64), mode="bilinear"), [0, 0, 9, 10], value=114 / 255)
        output = network(boxed.permute(0, 2, 3, 1) if channels_last else boxed)[0]
        assert_same(ours, *in_frame(*yolo(family, output, 0.4, iou), (45, 64), (0, 9)))
        assert len(ours[0]) > 5


@pytest.mark.parametrize(
    ("keys", "size", "antialias"),
    [
        ('resize = { method = "stretch", size = [32, 48], antialias = true }', (32, 48), True),
        ('resize = { method = "stretch", size = [104, 40] }', (104, 40), False),
        ('resize = { method = "shortest", size = [112, 500] }', (112, 160), False),
        ('resize = { method = "shortest", size = [70, 80], antialias = true }', (56, 80), True),
        ("pad_multiple = 16", (HEIGHT, WIDTH), False),
    ],
)
@torch.no_grad()
@on_both_paths
def test_boxes_are_in_the_frames_own_pixels(lake, frames, keys, size, antialias):
    network, card = Grid("yolov8"), f'output = "yolov8"\n{SCALE}\n{keys}'
    lake.run("model", "add", "m", export(lake, network, torch.zeros(1, 3, 64, 64), card, free=[0, 2, 3]))
    for ours, frame in zip(found(lake), frames, strict=True):
        seen = functional.interpolate(frame, size, mode="bilinear", antialias=antialias)
        seen = functional.pad(seen, [0, 12, 0, 10], "replicate") if "pad" in keys else seen
        assert_same(ours, *in_frame(*yolo("yolov8", network(seen)[0], 0.001, 0.7), size))


class Queries(nn.Module):
    def __init__(self):
        super().__init__()
        self.cells = nn.Conv2d(3, 4 + len(CLASSES), 16, 16)

    def forward(self, image, mask):
        raw = self.cells((image * 8 - 4) * mask[:, None]).flatten(2).transpose(1, 2)
        return raw[..., :4].sigmoid(), raw[..., 4:]


@torch.no_grad()
@on_both_paths
def test_detr_with_sigmoids_and_a_pixel_mask(lake, frames):
    network, mask = Queries(), torch.ones(2, 48, 64, dtype=torch.int64)
    card = f'output = "detr-sigmoid"\nmax_boxes = 10\n{SCALE}\nresize = {{ method = "stretch" }}'
    lake.run(
        "model", "add", "m", export(lake, network, (torch.zeros(2, 3, 48, 64), mask), card, names=["x", "pixel_mask"])
    )
    for ours, frame in zip(found(lake), frames, strict=True):
        (places,), (logits,) = network(functional.interpolate(frame, (48, 64), mode="bilinear"), mask[:1])
        scores, pairs = logits.sigmoid().flatten().topk(10)
        boxes = ops.box_convert(places[pairs // 3], "cxcywh", "xyxy") * torch.tensor([WIDTH, HEIGHT] * 2)
        assert_same(ours, boxes, scores, pairs % 3)


@torch.no_grad()
def test_torchvisions_own_export_embedded_and_on_a_cluster(lake, frames):
    layers = nn.Sequential(nn.Conv2d(3, 8, 8, 8), nn.Tanh())
    layers.out_channels = 8
    anchors = torchvision.models.detection.anchor_utils.AnchorGenerator(((24, 48),), ((0.5, 2),))
    sizes = dict(min_size=120, max_size=200, rpn_post_nms_top_n_test=20, box_detections_per_img=15)
    network = torchvision.models.detection.FasterRCNN(layers, 4, rpn_anchor_generator=anchors, **sizes)
    network.rpn.head.cls_logits.weight *= 1000
    network.roi_heads.box_predictor.cls_score.weight *= 20
    classes, card = ["__background__", *CLASSES], f'output = "torchvision"\n{SCALE}'
    lake.run("model", "add", "m", export(lake, network, ([torch.rand(3, 50, 60)],), card, [1, 2], classes=classes))
    for ours, frame in zip(found(lake), frames, strict=True):
        (theirs,) = network(list(frame))
        assert_same(ours, theirs["boxes"], theirs["scores"], theirs["labels"], classes)
        assert len(ours[0]) == 15

    expected = lake.values("SELECT detect('m', image) FROM frames ORDER BY frame")
    with Cluster(lake) as cluster:
        lake.run("label", "boxes", "detect('m', image)", cluster.option)
        for call in ["boxes", "detect('m', image)"]:
            assert lake.values(f"SELECT {call} FROM frames ORDER BY frame", cluster.option) == expected
        for table in ["detections", "events('boxes', 0)", "hot_spots('boxes', 0.1)", "to_annotate"]:
            query = f"SELECT * FROM {table}"
            assert sorted(lake.rows(query, cluster.option), key=str) == sorted(lake.rows(query), key=str) != []
    lake.run("label", "boxes", "detect('m', image)", env={"FRAMELAKE_CPU_AS_GPUS": "2"})
    assert lake.last_run() == (0, 3, 0)
    lake.run("label", "again", "detect('m', image)", env={"FRAMELAKE_CPU_AS_GPUS": "2"})
    assert lake.values("SELECT again FROM frames ORDER BY frame") == expected


def test_detr_resnet_50_on_real_thermal_images(lake, data):
    from detr import NAME, Detr

    try:
        detr = Detr()
    except OSError:
        missing(NAME)
    names = ["0_60_30_0_06445", "1_60_30_0_00104"]
    lake.run("ingest", *(data / f"thermal-hit-uav/images/{name}.jpg" for name in names))
    lake.run("model", "add", "m", detr.export(lake.folder))
    sure = 0
    for ours, name in zip(found(lake), names, strict=True):
        boxes, classes, scores = detr.detect(torch.from_numpy(lake.pictures("image", name)[0]))
        # The two runtimes round differently, which moves the least certain boxes by up to a pixel.
        assert_same(ours, boxes, scores, torch.arange(len(classes)), classes, pixels=0.1, least_score=0.05)
        sure += int((scores > 0.5).sum())
    assert sure > 0


def constant(lake, values, card='output = "yolov10"'):
    """A graph that gives these values, plus 0 times its input's sum."""
    body = "sum = ReduceSum <keepdims = 0> (x)\nnothing = Mul(sum, zero)\ny = Add(values, nothing)"
    shape = ", ".join("?" * np.ndim(values))
    onnx.save(
        graphs.parse(body, gives=f"float[{shape}]", values=np.float32(values), zero=np.float32(0)),
        lake.folder / "model.onnx",
    )
    return write_card(lake, f"{card}\n{SCALE}")


@on_both_paths
def test_a_frame_with_nothing_found_has_an_empty_list(lake, frames):
    for values in [np.zeros((1, 0, 6)), [[[1, 1, 5, 5, 0.0005, 2]]]]:
        lake.run("model", "add", "m", constant(lake, values))
        lake.run("label", "boxes", "detect('m', image)")
        assert lake.values("SELECT boxes FROM frames") == [[]] * 3
        assert lake.rows("SELECT * FROM events") == []


BOX = [[[1, 1, 5, 5, 0.9, 2]]]


@pytest.mark.parametrize(
    ("values", "card", "cause"),
    [
        (BOX, 'output = "yolov8"', "yolov8 is [N, 7, A]"),
        (BOX, 'output = "detr"', "logits [N, Q, 4]"),
        (BOX, 'output = "logit"', "a detector's `output` is"),
        (BOX, 'output = "torchvision"', 'must begin with "background"'),
        (BOX, 'output = "yolov10"\nmin_area = 3', "`min_area` does not apply to a detector"),
        (BOX, 'output = "yolov10"\nresize = { method = "stretch" }', "[resize] needs `size`"),
        (BOX, 'output = "yolov10"\nresize = { method = "shortest", size = [9, 8] }', "[SHORTER, LONGEST]"),
        (BOX, 'output = "yolov10"\nresize = { method = "stretch", size = [9, 99999] }', "from 1 to 8192"),
        ([[[1, 1, 5, 5, 0.9, 3]]], 'output = "yolov10"', "the class 3, but `classes` has 3 names"),
        ([[[1, 1, 5, 5, 7.5, 1]]], 'output = "yolov10"', "no probability"),
        ([[[1, np.nan, 5, 5, 0.9, 1]]], 'output = "yolov10"', "NaN"),
    ],
)
def test_a_card_that_does_not_fit_its_graph_is_refused(lake, values, card, cause):
    message = lake.refuse("model", "add", "m", constant(lake, values, card))
    assert "model.toml" in message and cause in message


def test_a_model_is_called_by_its_own_function(lake, frames):
    lake.run("model", "add", "m", constant(lake, BOX))
    lake.run("model", "add", "s", BUILTIN_CARD)
    assert "'m' is for detect, and not for segment" in lake.refuse("label", "x", "segment('m', image)")
    assert "'s' is for segment, and not for detect" in lake.refuse("sql", "SELECT detect('s', image) FROM frames")
    assert lake.value("SELECT max(detect('m', image)[1]['score']) FROM frames") == approx(0.9)
