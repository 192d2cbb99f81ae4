"""Random square crops of frames and their masks, with augmentation."""

import functools

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional
from torch.utils.data import Dataset

from .config import Augmentation, Crops
from .frames import Frames, dense

# Decoded frames are kept up to this size. A small network takes less time over a crop than its frame does to decode.
KEPT_BYTES = 2 << 30


class Cropper(Dataset[tuple[Tensor, Tensor]]):
    """An item is named by a frame's index and a seed, so it is the same in any process and order."""

    def __init__(self, frames: Frames, settings: Crops, processes: int) -> None:
        self.frames, self.settings = frames, settings
        frame_bytes = max(height * width for height, width in frames.sizes) * (4 * frames.channels + 1)
        self.decoded = functools.lru_cache(KEPT_BYTES // processes // frame_bytes)(self._decode)

    def _decode(self, index: int) -> tuple[NDArray[np.float32], NDArray[np.bool_], NDArray[np.intp]]:
        image, mask = self.frames.image(index), dense(self.frames.label(index))
        lacking = [(0, max(self.settings.size - size, 0)) for size in mask.shape]
        if any(after for _, after in lacking):
            image, mask = np.pad(image, [(0, 0), *lacking], "symmetric"), np.pad(mask, lacking, "symmetric")
        return image, mask, np.flatnonzero(mask)

    def __getitem__(self, item: tuple[int, int]) -> tuple[Tensor, Tensor]:
        (index, seed), size = item, self.settings.size
        (image, mask, foreground), random = self.decoded(index), np.random.default_rng(seed)
        # A crop that would overhang is moved back in, so edges are seen no less often than the middle.
        if len(foreground) and random.random() < self.settings.on_foreground:
            within = np.array(np.unravel_index(random.choice(foreground), mask.shape))
        else:
            within = random.integers(mask.shape)
        top, left = np.clip(within - random.integers(size, size=2), 0, np.array(mask.shape) - size)
        rows, columns = slice(top, top + size), slice(left, left + size)
        crop, target = torch.tensor(image[:, rows, columns]), torch.tensor(mask[None, rows, columns])
        return augment(crop, target.float(), self.settings.augment, random)


def augment(
    image: Tensor, mask: Tensor, kinds: tuple[Augmentation, ...], random: np.random.Generator
) -> tuple[Tensor, Tensor]:
    """Changes are relative to the crop's own values, so they suit any scaling."""
    if "flips" in kinds:
        axes, transposed = [axis for axis in (1, 2) if random.random() < 0.5], random.random() < 0.5
        image, mask = ((both.mT if transposed else both).flip(axes) for both in (image, mask))
    if "light" in kinds:
        gain, contrast = np.exp(random.uniform([-0.4, -0.5], [0.4, 0.15]))
        image = gain * (image.mean() + contrast * (image - image.mean()))
    if "blur" in kinds and random.random() < 0.25:
        blurred = functional.avg_pool2d(image, 3, stride=1, padding=1, count_include_pad=False)
        image = image.lerp(blurred, random.uniform(0, 0.7))
    if "noise" in kinds and random.random() < 0.5:
        noise = torch.from_numpy(random.standard_normal(image.shape, np.float32))
        image = image + random.uniform(0, 0.02) * image.abs().max() * noise
    return image, mask
