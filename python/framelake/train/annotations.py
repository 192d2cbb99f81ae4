"""The frames that a fine-tuning learns from, each with its targets and the part of it that is held out.

A frame's trusted area is what a user has checked, or all of it. A core is the inner part of an object, which touches no
other, and by which a card with `instances` splits touching objects.
"""

import hashlib
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import images
from ..masks import Mask
from . import UserError
from .config import FinetuneConfig
from .lake import Lake, identifier, sql_literal
from .split import Role, Video, allocate_budget, exact_frames

# No more than these are loaded, which bounds the time and the memory.
MAX_PIXELS = 96 << 20
MAX_VIDEOS = 32
MAX_HELD_OUT_VIDEOS = 4
# This share of each frame's trusted objects is held out, as a strip along one edge.
HELD_OUT = 0.15
# A core is its object less this share of the object's greatest depth, but at most this many pixels.
CORE_EROSION = 0.35
MAX_CORE_EROSION = 4
# Each frame keeps up to this many pixels of either kind around which to crop.
MAX_ANCHORS = 4096

# These are the bits of `Annotation.flags`.
OBJECT = 1
CORE = 2
LEARNED = 4
HELD = 8


@dataclass
class Annotation:
    video: str
    frame: int
    # The counts are by channel, row and column. A grey frame has its video's background as a second channel.
    counts: list[NDArray[np.uint16]]
    flags: NDArray[np.uint8]
    # These are the areas of the objects that are learned from.
    areas: NDArray[np.intp]
    # These are flat indices of learned pixels: any, and those of objects, with each object alike often.
    anchors: tuple[NDArray[np.intp], NDArray[np.intp]]
    learned_pixels: int
    has_touching_objects: bool

    def plane(self, bit: int) -> NDArray[np.bool_]:
        return (self.flags & bit) > 0


def _table(config: FinetuneConfig) -> str:
    return f"frames({sql_literal(config.data.labels)})"


def _key(seed: int, video: str) -> bytes:
    """Returns a video's pseudo-random sort key, which stays the same as labels are added."""
    return hashlib.sha256(f"{seed} {video}".encode()).digest()


def pick_frames(lake: Lake, config: FinetuneConfig) -> dict[str, list[int]]:
    """Returns the numbers of the frames to use, by video. Past the limits, they are spread over videos and time."""
    labels = identifier(config.data.labels)
    videos = sorted(
        lake.rows("SELECT video, width * height AS pixels FROM videos"), key=lambda row: _key(0, row["video"])
    )
    condition = "checked IS NOT NULL" if config.source == "checked" else f"{labels} IS NOT NULL"
    query = (
        f"SELECT video, array_agg(frame ORDER BY frame) AS frames FROM {_table(config)} WHERE {condition} GROUP BY 1"
    )
    found = {row["video"]: row["frames"] for row in lake.rows(query)}
    videos = [row for row in videos if row["video"] in found][: MAX_VIDEOS if config.distils else None]
    if not videos:
        raise UserError(f"the column '{config.data.labels}' has no masks to learn from")
    budget = max(MAX_PIXELS * len(videos) // sum(row["pixels"] for row in videos), 2)
    shares = allocate_budget({row["video"]: len(found[row["video"]]) for row in videos}, budget, config.seed)
    return {
        video: [found[video][(2 * i + 1) * len(found[video]) // (2 * share)] for i in range(share)]
        for video, share in sorted(shares.items())
    }


def roles(config: FinetuneConfig, frames: dict[str, list[int]]) -> list[Video]:
    """Gives each video its role. A distillation holds out whole videos, and otherwise each video has both roles."""
    if not config.distils or len(frames) < 2:
        both: list[Role] = ["training", "validation"]
        return [Video(video, role, len(own)) for video, own in frames.items() for role in both]
    order = sorted(frames, key=lambda video: _key(config.seed, video))
    held = order[: min(max(len(order) // 4, 1), MAX_HELD_OUT_VIDEOS)]
    return [Video(video, "validation" if video in held else "training", len(own)) for video, own in frames.items()]


def _neighbours(labels: NDArray[Any], with_corners: bool) -> list[NDArray[Any]]:
    """Returns the image as shifted towards each neighbour. Objects go on beyond the frame's edge."""
    padded = np.pad(labels, 1, "edge")
    shifts = [(0, 1), (1, 0), (1, 2), (2, 1)] + [(0, 0), (0, 2), (2, 0), (2, 2)] * with_corners
    return [padded[y : y + labels.shape[0], x : x + labels.shape[1]] for y, x in shifts]


def cores(labels: NDArray[np.int32]) -> NDArray[np.bool_]:
    """Erodes each object by a share of its depth. An object too thin for that loses only what touches another."""
    inner = (labels > 0) & np.logical_and.reduce([own == labels for own in _neighbours(labels, True)])
    depth = (labels > 0).astype(np.uint8)
    for step in range(round(MAX_CORE_EROSION / CORE_EROSION)):
        depth += inner
        inner = inner & np.logical_and.reduce(_neighbours(inner, step % 2 == 1))
    deepest = np.zeros(labels.max() + 1, np.uint8)
    np.maximum.at(deepest, labels.ravel(), depth.ravel())
    erosion = np.minimum(np.floor(CORE_EROSION * deepest), MAX_CORE_EROSION)
    core: NDArray[np.bool_] = (depth > erosion[labels]) & ~_touches_another(labels)
    return core


def _touches_another(labels: NDArray[np.int32]) -> NDArray[np.bool_]:
    touches: NDArray[np.bool_] = np.logical_or.reduce(
        [(own != labels) & (own > 0) for own in _neighbours(labels, True)]
    )
    return touches & (labels > 0)


def held_out_strip(labels: NDArray[np.int32], trusted: NDArray[np.bool_], key: bytes) -> NDArray[np.bool_]:
    """Returns the strip of the trusted area with the share HELD_OUT of its objects, at the edge that `key` picks."""
    coordinates = np.indices((labels.shape[0], labels.shape[1]), np.int32, sparse=True)
    position = np.broadcast_to((-1) ** (key[0] % 2) * coordinates[key[1] % 2], labels.shape)
    inside = trusted & (labels > 0)
    areas = np.bincount(labels[inside])
    centres = np.bincount(labels[inside], position[inside])[areas > 0] / areas[areas > 0]
    strip: NDArray[np.bool_] = trusted & (
        position < np.quantile(centres if len(centres) > 1 else position[trusted], HELD_OUT)
    )
    return strip


def _planes(cell: Any) -> list[NDArray[np.uint16]]:
    """Decodes an image cell to its channels, with negative counts clipped as the card's scale clips them."""
    return list(np.moveaxis(images.decode(cell.as_py()).clip(0).astype(np.uint16), 2, 0))


def _annotate(
    row: dict[str, Any], counts: list[NDArray[np.uint16]], own_roles: set[Role], config: FinetuneConfig
) -> Annotation:
    video = row["video"].as_py()
    labels = Mask(row["objects"]).part_numbers()
    if labels.shape != counts[0].shape:
        raise UserError(f"the mask of '{video}', frame {row['frame']}, is not the size of its image")
    is_partial = row["checked"].is_valid and not config.distils
    trusted = Mask(row["checked"]).foreground() if is_partial else np.ones(labels.shape, bool)
    if len(own_roles) > 1 and trusted.any():
        held = held_out_strip(labels, trusted, _key(config.seed, video))
    else:
        held = trusted & ("validation" in own_roles)
    learned = trusted & ~held
    has_touching_objects = bool(_touches_another(labels).any())
    # A model's masks have no cores worth learning unless that model splits objects.
    core = cores(labels) if has_touching_objects or not config.distils else labels > 0
    flags = sum(
        plane * np.uint8(bit) for plane, bit in [(labels > 0, OBJECT), (core, CORE), (learned, LEARNED), (held, HELD)]
    )

    random = np.random.default_rng(0)
    anywhere = np.flatnonzero(learned)
    on_objects = np.flatnonzero(learned & (labels > 0))
    owners = labels.ravel()[on_objects]
    areas = np.bincount(labels.ravel())
    if len(on_objects):
        chances = areas[owners] ** -0.5
        on_objects = random.choice(on_objects, MAX_ANCHORS, p=chances / chances.sum())
    anchors = random.choice(anywhere, MAX_ANCHORS) if len(anywhere) else anywhere, on_objects
    return Annotation(
        video,
        row["frame"].as_py(),
        counts,
        np.asarray(flags, np.uint8),
        areas[np.unique(owners)],
        anchors,
        len(anywhere),
        has_touching_objects,
    )


def load(lake: Lake, config: FinetuneConfig, videos: list[Video], folder: Path) -> list[Annotation]:
    """Reads the frames that `pick_frames` gives, in the order of video and frame."""
    frames = pick_frames(lake, config)
    if roles(config, frames) != videos:
        raise UserError(f"the column '{config.data.labels}' has other frames than the run had")
    own_roles = defaultdict(set)
    for video in videos:
        own_roles[video.video].add(video.role)
    among = f"video IN ({', '.join(map(sql_literal, frames))})"
    is_colour = bool(lake.rows(f"SELECT video FROM videos WHERE {among} AND channels > 1"))
    backgrounds = {}
    if not is_colour:
        found = lake.table(f"SELECT video, background FROM frames WHERE {among} AND frame = 0", folder)
        backgrounds = {
            video.as_py(): _planes(cell) for video, cell in zip(*found.columns, strict=True) if cell.is_valid
        }
    # A box for each region, turned back, makes each object an instance.
    objects = f"mask_from_boxes(image, boxes_from_mask({identifier(config.data.labels)}, ''))"
    picked = exact_frames((video, frame) for video, own in frames.items() for frame in own)
    query = (
        f"SELECT video, frame, image, checked, {objects} AS objects FROM {_table(config)} WHERE {among} AND {picked}"
    )
    table = lake.table(query, folder)
    annotations = []
    for index in range(len(table)):
        row = {name: table[name][index] for name in table.column_names}
        counts = _planes(row["image"])
        if is_colour:
            counts *= 3 // len(counts)
        else:
            counts += backgrounds.get(row["video"].as_py(), [np.zeros_like(counts[0])])
        annotations.append(_annotate(row, counts, own_roles[row["video"].as_py()], config))
    return sorted(annotations, key=lambda annotation: (annotation.video, annotation.frame))
