"""Decodes the lake's two encodings of a frame, which `docs/format.md` specifies."""

import itertools
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

BLOCK = 32


def decode(cell: dict[str, Any]) -> NDArray[Any]:
    """Returns an image cell's counts by row, column and channel."""
    height, width, channels = (int(cell[key]) for key in ["height", "width", "channels"])
    decoder = {"zstd-planes": _planes, "row-deltas": _deltas}[cell["encoding"]]
    return decoder(cell["data"], np.dtype(cell["sample_type"]), height, width * channels).reshape(height, width, -1)


def _planes(data: bytes, kind: np.dtype[Any], height: int, row: int) -> NDArray[Any]:
    """Decodes zstd-compressed byte planes, which have the low byte first."""
    planes = np.frombuffer(pa.decompress(data, kind.itemsize * height * row, "zstd"), np.uint8)
    low, *high = planes.reshape(kind.itemsize, height, row)
    counts: NDArray[Any] = np.left_shift(high[0], 8, dtype=np.uint16) | low if high else low.copy()
    return counts.view(kind)


def _deltas(data: bytes, kind: np.dtype[Any], height: int, row: int) -> NDArray[Any]:
    """Decodes the zigzag codes of the differences between rows, which are stored in blocks of bit planes."""
    widths = np.frombuffer(data, np.uint8, height * -(-row // BLOCK), 1)
    planes = np.frombuffer(data, np.uint32, offset=1 + len(widths))
    starts = widths.cumsum(dtype=np.int64) - widths

    def byte(first_bit: int, blocks: NDArray[np.int64] | slice) -> NDArray[np.uint8]:
        """Returns eight bits of these blocks' codes, from `first_bit` on."""
        # Eight bytes are doubled at once as one number, and none of them carries into the next.
        words = np.zeros(len(starts[blocks]) * BLOCK // 8, np.uint64)
        for bit in reversed(range(first_bit, min(first_bit + 8, widths.max()))):
            plane = planes.take(starts[blocks] + bit, mode="clip") * (widths[blocks] > bit)
            words += words
            words += np.unpackbits(plane.view(np.uint8), bitorder="little").view(np.uint64)
        return words.view(np.uint8).reshape(-1, BLOCK)

    codes = byte(0, slice(None)).astype(np.uint16)
    wide = np.flatnonzero(widths > 8)
    codes[wide] |= np.left_shift(byte(8, wide), 8, dtype=np.uint16)
    deltas = ((codes >> 1) ^ -(codes & 1)).reshape(height, -1) << data[0]
    # NumPy's cumsum is far slower down columns than a loop over rows.
    for above, below in itertools.pairwise(deltas):
        below += above
    counts: NDArray[Any] = deltas[:, :row].astype(kind)
    return counts
