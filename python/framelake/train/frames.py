"""Copies frames and their labels from one version of the lake into a file for random access.

A count is a raw pixel value. Each frame comes with look-up tables from its counts to a model's input values.
"""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import images
from . import UserError
from .lake import Lake, sql_literal


class Frames:
    """The result of one query for frames, still compressed, indexed in the order of video and frame.

    `frame_ids` has each index's video and frame number, `sizes` its height and width, and `shapes` its colours too.
    """

    def __init__(self, lake: Lake, label: str, condition: str, scale: dict[str, Any], folder: Path) -> None:
        """`label` and `condition` are SQL expressions over `frames`. The temporary file goes in `folder`."""
        table = f"scale_table(image, {sql_literal(json.dumps(scale, default=str))})"
        query = f"SELECT video, frame, image, {table} AS scaled, {label} AS label FROM frames WHERE {condition}"
        self._table = lake.table(query, folder)
        if not len(self._table):
            raise UserError("none of the frames picked has a label")
        frame_ids = zip(self._table["video"].to_pylist(), self._table["frame"].to_pylist(), strict=True)
        ordered = sorted((frame_id, row) for row, frame_id in enumerate(frame_ids))
        self.frame_ids: list[tuple[str, int]] = [frame_id for frame_id, _ in ordered]
        self._rows = [row for _, row in ordered]

        cells = [self._cell("image", index) for index in range(len(ordered))]
        self.bit_depths: set[int] = {image["bit_depth"].as_py() for image in cells}
        self.sizes: list[tuple[int, int]] = [(image["height"].as_py(), image["width"].as_py()) for image in cells]
        self.shapes = [(*size, image["channels"].as_py()) for size, image in zip(self.sizes, cells, strict=True)]
        self.channels: int = max(len(self.tables(0)), *(colours for _, _, colours in self.shapes))

    def _cell(self, column: str, index: int) -> Any:
        return self._table[column][self._rows[index]]

    def tables(self, index: int) -> list[NDArray[np.float32]]:
        """Returns a look-up table for each channel, from a count to the scaled value that a model gets."""
        return [table.values.to_numpy() for table in self._cell("scaled", index)["channels"]]

    def label(self, index: int) -> Any:
        return self._cell("label", index)

    def counts(self, index: int) -> NDArray[np.uint16]:
        """Returns a frame's counts minus its tables' first count, by row, column and colour."""
        counts = images.decode(self._cell("image", index).as_py())
        # Signed counts may be further apart than their own type holds, and then wrap back.
        above: NDArray[Any] = (counts - self._cell("scaled", index)["first"].as_py()).view(f"u{counts.itemsize}")
        return above.astype(np.uint16, copy=False)

    def scaled(self, index: int, counts: NDArray[np.uint16]) -> NDArray[np.float32]:
        """Returns a part of a frame's `counts` by channel, row and column, as the values that a model gets."""
        tables = self.tables(index)
        return np.stack([tables[c % len(tables)].take(counts[..., c % counts.shape[2]]) for c in range(self.channels)])

    def image(self, index: int) -> NDArray[np.float32]:
        """Returns a frame by channel, row and column, with exactly the values that framelake gives a model."""
        return self.scaled(index, self.counts(index))

    def fingerprint(self) -> str:
        """Returns a hash that changes if any pixel, label or scaled value does."""
        digest = hashlib.sha256()
        for index, frame_id in enumerate(self.frame_ids):
            digest.update(json.dumps([frame_id, self.label(index).as_py()]).encode())
            digest.update(self._cell("image", index)["data"].as_buffer())
            digest.update(np.concatenate(self.tables(index)).tobytes())
        return digest.hexdigest()
