"""A segmenter's data set: for each labelled frame its input, which may be a stack or resized, and its masks.

A stack is several frames as one input: a window in time, or the slices of a volume. A card is the TOML file that tells
framelake how to run a model.
"""

import hashlib
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from ..masks import Mask
from . import UserError
from .config import SegmentConfig
from .frames import Frames
from .lake import Lake, identifier, sql_literal
from .shared_cache import SharedCounts
from .split import exact_frames

# A reader of an input takes rows and columns, and returns every channel's scaled values there.
Pixels = Callable[[slice, slice], NDArray[np.float32]]
ALL = slice(None)


def by_class(mask: Any, classes: tuple[str, ...]) -> NDArray[np.bool_]:
    """Decodes a mask cell to one plane for each class, or to a single plane if there are no classes."""
    runs = Mask(mask)
    return np.stack([runs.foreground(class_number) for class_number, _ in enumerate(classes, 1)] or [runs.foreground()])


def resized(planes: NDArray[np.float32], size: tuple[int, int]) -> NDArray[np.float32]:
    """Resizes planes as a card's `resize` does with `antialias`."""
    return functional.interpolate(torch.from_numpy(planes)[None], size, mode="bilinear", antialias=True)[0].numpy()


def _partly_checked(
    lake: Lake, labels: str, frame_ids: list[tuple[str, int]], folder: Path
) -> dict[tuple[str, int], Any]:
    """Returns the checked area of each of these frames of which a user has checked only a part."""
    is_part = "mask_area(checked) < checked['width'] * checked['height']"
    table = lake.table(f"SELECT video, frame, checked FROM frames({sql_literal(labels)}) WHERE {is_part}", folder)
    wanted = set(frame_ids)
    areas = (((video.as_py(), frame.as_py()), area) for video, frame, area in zip(*table.columns, strict=True))
    return {frame_id: area for frame_id, area in areas if frame_id in wanted}


class Samples:
    """The inputs and target masks of the frames that meet `condition`, indexed in the order of video and frame."""

    def __init__(self, config: SegmentConfig, lake: Lake, condition: str, folder: Path) -> None:
        labels = identifier(config.data.labels)
        self.config = config
        # A mask's union with itself merges the instances of each class.
        self.frames = Frames(lake, f"mask_union({labels}, {labels})", condition, config.scale, folder)
        self.counts = SharedCounts(self.frames)
        self.frame_ids = self.frames.frame_ids
        self.channels = self.frames.channels
        self.sizes = [config.resize or size for size in self.frames.sizes]
        class_numbers = range(1, len(config.network.classes) + 1)
        for index, (video, frame) in enumerate(self.frame_ids):
            mask = self.frames.label(index)
            if (mask["height"].as_py(), mask["width"].as_py()) != self.frames.sizes[index]:
                raise UserError(f"the mask of '{video}', frame {frame}, is not the size of its image")
            own = [part["class"].as_py() for part in mask["parts"] if len(part["counts"]) > 1]
            if class_numbers and not set(own) <= set(class_numbers):
                raise UserError(
                    f"the mask of '{video}', frame {frame}, has pixels of none of the classes 1 to {class_numbers[-1]}"
                )
        self.stacks = Stacks(config, lake, self.frames, folder) if config.stack else None
        if self.stacks:
            self.channels = len(self.stacks.members[0])
        self._checked = _partly_checked(lake, config.data.labels, self.frame_ids, folder)
        self.is_partial = bool(self._checked)

    def fingerprint(self) -> str:
        areas = "".join(f"{frame_id}{area}" for frame_id, area in sorted(self._checked.items()))
        digest = hashlib.sha256(areas.encode()).hexdigest() if areas else ""
        return self.frames.fingerprint() + (self.stacks.fingerprint if self.stacks else "") + digest

    def trusted(self, index: int) -> NDArray[np.bool_]:
        """Returns the one plane of the pixels to learn from: those that a user has checked, or else all."""
        area = self._checked.get(self.frame_ids[index])
        if area is None:
            return np.ones((1, *self.sizes[index]), bool)
        plane = Mask(area).foreground()[None]
        return resized(plane.astype(np.float32), self.config.resize) > 0.5 if self.config.resize else plane

    def pixels(self, index: int) -> Pixels:
        """Returns a reader of a sample's input. Unless it is resized, it is scaled only where it is read."""
        if self.stacks:
            read = self.stacks.pixels(index)
        else:
            counts = self.counts[index]

            def read(rows: slice, columns: slice) -> NDArray[np.float32]:
                return self.frames.scaled(index, counts[rows, columns])

        if not self.config.resize:
            return read
        image = resized(read(ALL, ALL), self.config.resize)
        return lambda rows, columns: image[:, rows, columns]

    def masks(self, index: int) -> NDArray[np.bool_]:
        """Returns a target plane for each output of the network. Where exclusive classes overlap, the later wins."""
        network = self.config.network
        masks = by_class(self.frames.label(index), network.classes)
        if self.config.resize:
            masks = resized(masks.astype(np.float32), self.config.resize) > 0.5
        if not network.exclusive:
            return masks
        numbers = np.arange(len(masks) + 1, dtype=np.uint8)[:, None, None]
        exclusive: NDArray[np.bool_] = (masks * numbers[1:]).max(0) == numbers
        return exclusive


class Stacks:
    """The frames of each labelled frame's stack, decoded once into a memory-mapped temporary file.

    `members` lists the video and frame of each stack's slices.
    """

    def __init__(self, config: SegmentConfig, lake: Lake, labelled: Frames, folder: Path) -> None:
        assert config.stack
        lengths = {row["video"]: row["frames"] for row in lake.rows("SELECT video, frames FROM videos")}
        for video, frame in labelled.frame_ids:
            if config.stack.slices and (frame > 0 or config.stack.slices[1] >= lengths[video]):
                raise UserError(f"'{video}' must have all of stack.slices, and a mask on frame 0 alone")
        self.members = [
            [(video, min(max(frame + offset, 0), lengths[video] - 1)) for offset in config.stack.offsets()]
            for video, frame in labelled.frame_ids
        ]
        wanted = sorted({frame_id for own in self.members for frame_id in own})
        frames = Frames(lake, "0", exact_frames(wanted), config.scale, folder)
        if frames.channels > 1:
            raise UserError("a stack takes grey frames, and one value of `mean` and `std`")
        self.fingerprint = frames.fingerprint()
        ends = np.cumsum([height * width for height, width in frames.sizes])
        with tempfile.TemporaryFile(dir=folder) as file:
            store = np.memmap(file, np.uint16, "w+", shape=int(ends[-1]))
        self.planes: dict[tuple[str, int], tuple[NDArray[np.uint16], NDArray[np.float32]]] = {}
        for index, (frame_id, plane) in enumerate(zip(frames.frame_ids, np.split(store, ends[:-1]), strict=True)):
            counts = frames.counts(index)
            (table,) = frames.tables(index)
            plane[:] = counts.ravel()
            self.planes[frame_id] = plane.reshape(counts.shape[:2]), table.copy()

    def pixels(self, index: int) -> Pixels:
        """Returns a reader of one stack, which has a channel for each slice."""
        planes = [self.planes[frame_id] for frame_id in self.members[index]]
        return lambda rows, columns: np.stack([table.take(counts[rows, columns]) for counts, table in planes])
