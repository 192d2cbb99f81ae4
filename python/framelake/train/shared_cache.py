"""A cache of decoded frames that the loading processes share, and that outlasts them from epoch to epoch."""

import math
import mmap

import numpy as np
from numpy.typing import NDArray

from .frames import Frames

# Frames beyond this many bytes are decoded each time.
MAX_BYTES = 4 << 30


class SharedCounts:
    """The counts of the first frames, in memory that forked processes share. A frame is decoded when first asked for.

    No lock is needed, since two processes that decode one frame write the same bytes.
    """

    def __init__(self, frames: Frames) -> None:
        self.frames = frames
        ends = np.cumsum([math.prod(shape) for shape in frames.shapes])
        ends = ends[2 * ends <= MAX_BYTES]
        samples = int(ends.max(initial=0))
        memory = np.frombuffer(mmap.mmap(-1, 2 * (samples + len(frames.shapes))), np.uint16)
        *self.slots, self.is_filled = np.split(memory, ends)

    def __getitem__(self, index: int) -> NDArray[np.uint16]:
        """Returns what `Frames.counts` does."""
        if index >= len(self.slots):
            return self.frames.counts(index)
        slot = self.slots[index].reshape(self.frames.shapes[index])
        if not self.is_filled[index]:
            slot[:] = self.frames.counts(index)
            self.is_filled[index] = 1
        return slot
