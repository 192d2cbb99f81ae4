"""The plain script for each of framelake's jobs, with a thread for each core, on frames that are already in memory.

These are floors and not equals: they start no process, check nothing, and mostly store nothing.
"""

import csv
import hashlib
import itertools
import json
import os
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import feature_cards as cards
import numpy as np
import onnxruntime
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray
from scipy.spatial import KDTree

Array = NDArray[Any]
# One Parquet file takes this many frames.
FRAMES_PER_FILE = 32


def on_all_cores(work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(work, items))


def ingest(read: Callable[[int], Array], count: int, folder: Path) -> None:
    """Stores frames as zstd Parquet, and syncs the files."""

    def store(first: int) -> None:
        frames = [read(number).tobytes() for number in range(first, min(first + FRAMES_PER_FILE, count))]
        with open(folder / f"{first}.parquet", "wb") as file:
            table = pa.table({"pixels": frames})
            pq.write_table(table, file, compression="zstd", use_dictionary=False, write_statistics=False)
            file.flush()
            os.fsync(file.fileno())

    on_all_cores(store, range(0, count, FRAMES_PER_FILE))


def runs_of(mask: Array) -> Array:
    """Returns the offsets at which a mask's runs start and end."""
    return np.flatnonzero(np.diff(mask.ravel(), prepend=False, append=False))


def mask_of(runs: Array) -> Array:
    lengths = np.diff(runs, prepend=0, append=cards.HEIGHT * cards.WIDTH)
    return np.repeat((np.arange(len(lengths)) % 2).astype(np.uint8), lengths).reshape(cards.HEIGHT, cards.WIDTH)


def label(name: str, graph: Path, frames: Array) -> list[Any]:
    """Does what the card of this name in `feature_cards` says, for each frame."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])

    def infer(image: Array) -> Any:
        return session.run(None, {"x": np.ascontiguousarray(image.reshape(1, -1, *image.shape[-2:]))})[0][0]

    def one(number: int) -> Any:
        window = np.clip([number - 1, number, number + 1], 0, len(frames) - 1)
        counts = frames[window] if name == "stack" else frames[number]
        low, high = np.percentile(counts, [0, 99]) if name == "percentile" else (0, 4095)
        image = (counts - np.float32(low)) / np.float32(high - low) if low else counts / np.float32(high)
        if name == "classifier":
            return infer(cv2.resize(image, cards.CLASSIFIER_SIZE, interpolation=cv2.INTER_AREA))
        if name == "detector":
            found = infer(image).T
            boxes = np.column_stack([found[:, :2] - found[:, 2:4] / 2, found[:, 2:]])[found[:, 4] > 0.5]
            return boxes[list(cv2.dnn.NMSBoxes(boxes[:, :4].tolist(), boxes[:, 4].tolist(), 0.5, 0.3))]
        if name == "flips":
            flips: list[tuple[int, ...]] = [(), (0,), (1,), (0, 1)]
            scores = sum(np.flip(1 / (1 + np.exp(-infer(np.flip(image, axes))[0])), axes) for axes in flips) - 2
        elif name == "tiles":
            scores = tiled(infer, image)
        elif name == "resize":
            scores = cv2.resize(infer(cv2.resize(image, cards.RESIZED[::-1]))[0], image.shape[::-1])
        else:
            scores = infer(image)
        return runs_of(np.greater(scores, 0))

    return on_all_cores(one, range(len(frames)))


def tiled(infer: Callable[[Array], Array], image: Array) -> Array:
    """Runs a model on overlapping tiles, and cuts the overlap off each."""
    size = cards.TILE
    margin = (size - cards.STRIDE) // 2
    scores = np.empty_like(image)
    tops, lefts = ([*range(0, side - size, cards.STRIDE), side - size] for side in image.shape)
    for y, x in itertools.product(tops, lefts):
        top = margin * (y > 0)
        left = margin * (x > 0)
        scores[y + top : y + size, x + left : x + size] = infer(image[y : y + size, x : x + size])[0, top:, left:]
    return scores


def regions(masks: Sequence[Array]) -> list[Array]:
    """Returns the centroid and the area of each region of each run-length mask."""

    def measure(runs: Array) -> Array:
        _, _, statistics, centroids = cv2.connectedComponentsWithStats(mask_of(runs))
        return np.column_stack([centroids, statistics[:, cv2.CC_STAT_AREA]])[1:]

    return on_all_cores(measure, masks)


def link(places: Sequence[Array]) -> list[Array]:
    """Links each point to its nearest neighbour in the frame before."""
    pairs = [pair for pair in itertools.pairwise(places) if all(map(len, pair))]
    return [KDTree(before[:, :2]).query(after[:, :2])[1] for before, after in pairs]


def events(boxes: Sequence[Array], frames: Array) -> None:
    """Takes the peak and the mean of each box, and links the boxes."""

    def measure(number: int) -> list[tuple[float, float]]:
        corners = boxes[number][:, :4].clip(0).astype(int)
        spots = [frames[number, y : y + height, x : x + width] for x, y, width, height in corners]
        return [(spot.max(), spot.mean()) for spot in spots]

    on_all_cores(measure, range(len(frames)))
    link(boxes)


def export_runs(masks: Sequence[Array], file: Path) -> None:
    with open(file, "w") as table:
        for frame, runs in enumerate(masks):
            pairs = np.column_stack([runs[::2], runs[1::2] - runs[::2]])
            table.write(f"{frame},{' '.join(map(str, pairs.ravel().tolist()))}\n")


def import_runs(file: Path, out: Path) -> None:
    with open(file) as table:
        runs = [np.array(row["rle"].split(), np.uint32) for row in csv.DictReader(table)]
    pq.write_table(pa.table({"runs": runs}), out, compression="zstd")


def report(frames: Array, masks: Sequence[Array], count: int, file: Path) -> None:
    """Writes some frames as JPEG, with their masks and regions."""
    picture = on_all_cores(lambda frame: cv2.imencode(".jpg", (frame >> 4).astype(np.uint8))[1], frames[:count])
    marks = [array.tolist() for array in [*masks[:count], *regions(masks[:count])]]
    file.write_bytes(b"".join(picture) + json.dumps(marks).encode())


def verify(files: Iterable[Path]) -> None:
    on_all_cores(lambda file: hashlib.sha256(file.read_bytes()).digest(), files)
