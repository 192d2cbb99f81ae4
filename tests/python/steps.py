"""What a card means, in NumPy, with Python onnxruntime for the graphs and OpenCV or Pillow for resizing."""

import csv
import itertools

import cv2
import graphs
import msgspec
import numpy as np
import onnx
import onnxruntime
from PIL import Image
from scipy.special import expit, softmax
from skimage.morphology import remove_small_objects

RANGE = dict(method="range", low=0, high=4095)


def network(folder, name, channels=1, classes=1, shrink=1, size="H, W", seed=0, external=False):
    """Two layers, which see 5x5 pixels. They have no symmetry, so a wrong turn or padding changes the result."""
    random = np.random.default_rng(seed)
    first, last = (random.normal(size=(*shape, 3, 3)).astype(np.float32) for shape in [(6, channels), (classes, 6)])
    first, last = (kernel - kernel.mean((1, 2, 3), keepdims=True) for kernel in (first, last))
    body = f"""
        a = Conv <pads = [1, 1, 1, 1]> (x, first) b = Tanh(a) c = Conv <pads = [1, 1, 1, 1]> (b, last)
        y = AveragePool <kernel_shape = [{shrink}, {shrink}], strides = [{shrink}, {shrink}]> (c)"""
    shapes = f"float[N, {channels}, {size}]", f"float[N, {classes}, A, B]"
    model = graphs.parse(body, *shapes, first=first, last=last / 3)
    (folder / name).parent.mkdir(exist_ok=True)
    onnx.save(model, folder / name, save_as_external_data=external, location="weights", size_threshold=0)
    return name


def write(folder, keys, name="card.toml"):
    card = dict(task="segment", output="logit", scale=RANGE) | keys
    (folder / name).write_bytes(msgspec.toml.encode(card))
    return card


def scaled(frame, scale):
    frame = frame.astype(float)
    if scale["method"] == "zscore":
        return (frame - frame.mean()) / frame.std()
    low, high = (frame.min(), frame.max()) if scale["method"] == "minmax" else (scale["low"], scale["high"])
    return ((frame - low) / (high - low) - scale.get("mean", 0)) / scale.get("std", 1)


def resized(planes, size, antialias=False):
    def one(plane):
        if antialias:
            return np.array(Image.fromarray(plane).resize(size[::-1], Image.BILINEAR))
        return cv2.resize(plane, size[::-1], interpolation=cv2.INTER_LINEAR)

    return np.array([one(np.ascontiguousarray(plane, np.float32)) for plane in planes])


def turns(card):
    """Each as the axes to flip, and then the quarter turns."""
    if card.get("flips") and card.get("rotations"):
        return list(itertools.product([(), (2,)], range(4)))
    if card.get("flips"):
        return [(axes, 0) for axes in [(), (1,), (2,), (1, 2)]]
    return [((), quarters) for quarters in range(4 if card.get("rotations") else 1)]


def of_tile(session, card, tile):
    results = []
    for axes, quarters in turns(card):
        seen = np.rot90(np.flip(tile, axes), quarters, (1, 2))
        scores = session.run(None, {"x": np.ascontiguousarray(seen[None], np.float32)})[0][0]
        if card["task"] == "segment":
            scores = np.flip(np.rot90(resized(scores, seen.shape[1:]), -quarters, (1, 2)), axes)
        if card["output"] == "logit":
            competes = card.get("exclusive") or card["task"] == "classify"
            scores = softmax(scores.astype(float), 0) if competes else expit(scores.astype(float))
        results.append(scores)
    return np.mean(results, 0)


def windows(tiles, axis, length):
    size, stride = min(tiles["size"][axis], length), tiles["stride"][axis]
    ignore = tiles.get("ignore", (tiles["size"][axis] - stride) // 2)
    for start in sorted({min(start, length - size) for start in range(0, length, stride)}):
        ramp = np.arange(1.0, size + 1)
        weights = np.minimum(ramp, ramp[::-1]) if tiles.get("blend") == "linear" else np.ones(size)
        weights[: ignore * (start > 0)] = 0
        weights[size - ignore * (start + size < length) :] = 0
        yield slice(start, start + size), weights


def of_member(folder, card, frames):
    session = onnxruntime.InferenceSession(folder / card["onnx"], providers=["CPUExecutionProvider"])
    _, channels, *fixed = (side if isinstance(side, int) else 0 for side in session.get_inputs()[0].shape)
    if "stack" in card:
        image = np.array([scaled(frame, card["scale"]) for frame in frames])
    else:
        image = scaled(np.broadcast_to(np.atleast_3d(frames), (*frames.shape[:2], channels)), card["scale"])
        image = image.transpose(2, 0, 1)
    frame_size, resize = image.shape[1:], card.get("resize", {})
    canvas = size = tuple(resize.get("size", fixed)) if resize else frame_size
    if resize.get("method") == "letterbox":
        size = tuple(round(side * min(np.divide(canvas, frame_size))) for side in frame_size)
    inside = np.s_[:, *(slice((whole - own) // 2, (whole + own) // 2) for whole, own in zip(canvas, size, strict=True))]
    shown = np.full((channels, *canvas), 114 / 255)
    shown[inside] = resized(image, size, resize.get("antialias"))

    multiple = card.get("pad_multiple", 1)
    lacking = [(0, max(-side % multiple, least - side)) for side, least in zip(canvas, fixed, strict=True)]
    shown = np.pad(shown, [(0, 0), *lacking], card.get("pad", "edge").replace("zero", "constant"))
    if card["task"] == "classify":
        return of_tile(session, card, shown)
    tiles = card.get("tiles", dict(size=shown.shape[1:], stride=shown.shape[1:]))
    total, counts = np.zeros((len(card.get("classes", "1")), *shown.shape[1:])), np.zeros(shown.shape[1:])
    for (rows, down), (columns, across) in itertools.product(*(windows(tiles, i, shown.shape[i + 1]) for i in (0, 1))):
        total[:, rows, columns] += np.outer(down, across) * of_tile(session, card, shown[:, rows, columns])
        counts[rows, columns] += np.outer(down, across)
    return resized((total / counts)[inside], frame_size, resize.get("antialias"))


def chances(folder, card, frames):
    """`frames` is one frame, or those of a stack."""
    members = card.get("members", [{}])
    each = [of_member(folder, card | member, frames) for member in members]
    return np.average(each, 0, [member.get("weight", 1) for member in members])


def masks(card, planes):
    """One for each class but the background."""
    first = int(card.get("classes", [""])[0] == "background")
    results = []
    for kind, plane in enumerate(planes[first:]):
        level, area = (
            value[kind] if isinstance(value, list) else value
            for value in [card.get("threshold", 0 if card.get("exclusive") else 0.5), card.get("min_area", 1)]
        )
        mask = plane > (np.percentile(plane, level["percentile"]) if isinstance(level, dict) else level)
        if card.get("exclusive"):
            mask &= planes.argmax(0) == first + kind
        results.append(remove_small_objects(mask, max_size=max(area - 1, 0), connectivity=2))
    return np.array(results)


def stored(lake, column, video, kinds=1):
    """A column's masks by frame, with a plane for each class."""
    lake.run("export", column, "masks.csv", "--format=rle-csv")
    found = {}
    for row in csv.DictReader((lake.folder / "masks.csv").read_text().splitlines()):
        if row["video"] == video:
            planes = found.setdefault(int(row["frame"]), np.zeros((kinds, int(row["height"]), int(row["width"])), bool))
            for start, length in np.array(row["rle"].split(), int).reshape(-1, 2):
                planes[int(row["class"] or 1) - 1].flat[start : start + length] = True
    return found
