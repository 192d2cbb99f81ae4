"""Converts mask cells to and from arrays.

A mask has parts, each with an optional class and instance. A part's `counts` are run lengths in row order, which
alternate between background and foreground and begin with background.
"""

from typing import Any, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Numbers = Literal["class", "instance"]

COUNTS = pa.list_(pa.int32())
PART = pa.struct([("class", pa.int32()), ("instance", pa.int32()), ("counts", COUNTS)])
MASK = pa.struct([("width", pa.int32()), ("height", pa.int32()), ("parts", pa.list_(PART))])


class Mask:
    """A mask cell's runs of foreground. The cell is an Arrow scalar, or a dict as pandas and Polars give it."""

    def __init__(self, cell: Any) -> None:
        if isinstance(cell, pa.Scalar):
            self.shape = cell["height"].as_py(), cell["width"].as_py()
            self._fields = {name: cell["parts"].values.field(name) for name in ["class", "instance", "counts"]}
        else:
            self.shape = int(cell["height"]), int(cell["width"])
            # pandas makes floats of whole numbers that may be NULL.
            types = {"class": pa.float64(), "instance": pa.float64(), "counts": COUNTS}
            self._fields = {
                name: pa.array([part[name] for part in cell["parts"]], kind, from_pandas=True)
                for name, kind in types.items()
            }
        self._size: int = self.shape[0] * self.shape[1]
        counts = self._fields["counts"]
        lengths = counts.flatten().to_numpy().astype(np.int64)
        runs_per_part = counts.value_lengths().to_numpy()
        self.parts = len(runs_per_part)
        owners = np.repeat(np.arange(self.parts), runs_per_part)
        positions = np.arange(len(lengths)) - (runs_per_part.cumsum() - runs_per_part)[owners]
        is_foreground = (positions & 1).astype(bool) & (lengths > 0)
        self._owners = owners[is_foreground]
        self._lengths = lengths[is_foreground]
        self._starts = lengths.cumsum()[is_foreground] - self._lengths - self._owners * self._size

    def _paint(self, values: NDArray[Any]) -> NDArray[Any]:
        """Gives each part's pixels its value, unless that is 0. Where parts overlap, the later wins."""
        shown = np.flatnonzero(values[self._owners])
        starts = self._starts[shown]
        lengths = self._lengths[shown]
        values = values[self._owners[shown]]
        order = np.argsort(starts, kind="stable")
        edges = np.stack([starts, starts + lengths], axis=1)[order]
        spans = np.diff(edges.ravel(), prepend=0, append=self._size)
        if spans.min() >= 0:
            fills = np.zeros(len(spans), values.dtype)
            fills[1::2] = values[order]
            return np.repeat(fills, spans).reshape(self.shape)
        pixels = np.zeros(self._size, values.dtype)
        offsets = np.repeat(starts - (lengths.cumsum() - lengths), lengths)
        pixels[offsets + np.arange(len(offsets))] = np.repeat(values, lengths)
        return pixels.reshape(self.shape)

    def _numbers(self, numbers: Numbers) -> NDArray[np.int32]:
        own: NDArray[np.int32] = self._fields[numbers].fill_null(0).to_numpy().astype(np.int32)
        return own

    def foreground(self, class_number: int | None = None) -> NDArray[np.bool_]:
        """Returns the pixels of all parts, or of those of one class."""
        return self._paint(
            np.ones(self.parts, bool) if class_number is None else self._numbers("class") == class_number
        )

    def part_numbers(self) -> NDArray[np.int32]:
        """Returns the position of each pixel's part, counted from 1."""
        return self._paint(np.arange(1, self.parts + 1, dtype=np.int32))

    def array(self, numbers: Numbers | None = None) -> NDArray[Any]:
        """Returns booleans, or each pixel's class or instance with 0 for the background."""
        if numbers is None:
            return self.foreground()
        if numbers not in ("class", "instance"):
            raise ValueError(f"numbers is 'class' or 'instance', and not {numbers!r}")
        if self._fields[numbers].is_null().to_numpy(zero_copy_only=False)[self._owners].any():
            raise ValueError(f"the mask has pixels with no {numbers}")
        return self._paint(self._numbers(numbers))


def encode(pixels: NDArray[Any], numbers: Numbers | None = None) -> Any:
    """Returns an Arrow array of one mask. With `numbers`, each value but 0 is a part with that class or instance."""
    height, width = pixels.shape
    flat = pixels.ravel() if numbers else pixels.ravel() != 0
    edges = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1, [flat.size]])
    values = flat[edges[:-1]]
    runs = np.flatnonzero(values)
    runs = runs[np.argsort(values[runs], kind="stable")]
    found, first_runs = np.unique(values[runs], return_index=True)
    if len(found):
        # Each part's edges are 0, those of its runs, and the frame's end. Its counts are their differences.
        bounds = np.append(2 * first_runs, 2 * len(runs))
        inner = np.stack([edges[runs], edges[runs + 1]], axis=1).ravel()
        counts = np.insert(inner, bounds[1:], flat.size) - np.insert(inner, bounds[:-1], 0)
        offsets = bounds + np.arange(len(bounds))
    else:
        counts = np.array([flat.size])
        offsets = np.array([0, 1])
    fields = [
        pa.array(found, pa.int32()) if name == numbers and len(found) else pa.nulls(len(offsets) - 1, pa.int32())
        for name in ["class", "instance"]
    ]
    fields.append(pa.ListArray.from_arrays(offsets.astype(np.int32), counts.astype(np.int32)))
    parts = pa.ListArray.from_arrays([0, len(offsets) - 1], pa.StructArray.from_arrays(fields, fields=list(PART)))
    sizes = [pa.array([size], pa.int32()) for size in (width, height)]
    return pa.StructArray.from_arrays([*sizes, parts], fields=list(MASK))
