"""Labelled frames, copied from one version of the lake into a file that is read at random."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from . import Refusal
from .lake import Lake, text


class Frames:
    """They are numbered in the order of video and frame, however the query gave them."""

    def __init__(self, lake: Lake, label: str, condition: str, scale: dict[str, Any], folder: Path) -> None:
        """`label` and `condition` are SQL over `frames`. The file goes in `folder`."""
        table = f"scale_table(image, {text(json.dumps(scale, default=str))})"
        query = f"SELECT video, frame, image, {table} AS scaled, {label} AS label FROM frames WHERE {condition}"
        self._table = lake.table(query, folder)
        if not len(self._table):
            raise Refusal("none of the frames picked has a label")
        places = zip(self._table["video"].to_pylist(), self._table["frame"].to_pylist(), strict=True)
        ordered = sorted((place, row) for row, place in enumerate(places))
        self.places: list[tuple[str, int]] = [place for place, _ in ordered]
        self._rows = [row for _, row in ordered]

        images = [self._cell("image", index) for index in range(len(ordered))]
        self.bit_depths: set[int] = {image["bit_depth"].as_py() for image in images}
        self.sizes: list[tuple[int, int]] = [(image["height"].as_py(), image["width"].as_py()) for image in images]
        self.channels: int = max(len(self._tables(0)), *(image["channels"].as_py() for image in images))

    def _cell(self, column: str, index: int) -> Any:
        return self._table[column][self._rows[index]]

    def _tables(self, index: int) -> list[NDArray[np.float32]]:
        return [table.values.to_numpy() for table in self._cell("scaled", index)["channels"]]

    def label(self, index: int) -> Any:
        return self._cell("label", index)

    def counts(self, index: int) -> tuple[NDArray[np.uint16], list[NDArray[np.float32]]]:
        """Rows, columns and colours, less the lowest count, and for each channel what those stand for."""
        image = self._cell("image", index)
        height, width, channels, sample = (image[key].as_py() for key in ["height", "width", "channels", "sample_type"])
        shape = np.dtype(sample).itemsize, height, width, channels
        planes = np.frombuffer(pa.decompress(image["data"].as_buffer(), np.prod(shape), "zstd"), np.uint8)
        low, *high = planes.reshape(shape)
        counts = (low | high[0].astype(np.uint16) << 8 if high else low).view(sample)
        # Signed counts may be further apart than their own type holds, and then wrap back.
        above = (counts - self._cell("scaled", index)["first"].as_py()).view(f"u{counts.itemsize}")
        return above.astype(np.uint16, copy=False), self._tables(index)

    def image(self, index: int) -> NDArray[np.float32]:
        """Channels, rows and columns, with the very numbers that framelake gives a model."""
        counts, tables = self.counts(index)
        return np.stack([tables[c % len(tables)].take(counts[..., c % counts.shape[2]]) for c in range(self.channels)])

    def fingerprint(self) -> str:
        """Changes if any pixel, label or scaled value does."""
        digest = hashlib.sha256()
        for index, place in enumerate(self.places):
            digest.update(json.dumps([place, self.label(index).as_py()]).encode())
            digest.update(self._cell("image", index)["data"].as_buffer())
            digest.update(np.concatenate(self._tables(index)).tobytes())
        return digest.hexdigest()
