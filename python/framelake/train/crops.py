"""Takes random crops of frames and their masks for training a segmenter, and augments them."""

import functools
import math

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from .samples import ALL, Pixels, Samples
from .sections import Crops

# Decoded frames are cached up to this size, since a small network runs on a crop faster than its frame decodes.
CACHE_BYTES = 2 << 30
# A cutout patch has up to this share of each side of the crop.
CUTOUT = 0.25


class Cropper:
    """Makes batches of crops. A frame's index and a seed fix a crop, so it is the same in any process and order."""

    def __init__(self, samples: Samples, settings: Crops, processes: int) -> None:
        self.samples = samples
        self.settings = settings
        self.size = np.broadcast_to(settings.size, 2)
        held = 0 if samples.stacks and not samples.config.resize else 4 * samples.channels
        frame_bytes = max(map(math.prod, samples.sizes)) * (held + len(samples.config.network.classes) + 1)
        self.decoded = functools.lru_cache(CACHE_BYTES // processes // frame_bytes)(self._decode)

    def _decode(self, index: int) -> tuple[Pixels, NDArray[np.bool_], NDArray[np.intp]]:
        """Returns a frame's pixels, masks and the flat indices to crop around, mirrored out to at least a crop's size.

        If any frame is partly checked, the last plane of each frame's masks has its trusted pixels.
        """
        pixels = self.samples.pixels(index)
        masks = self.samples.masks(index)
        anchors = masks[int(self.samples.config.network.exclusive) :].any(0)
        if self.samples.is_partial:
            trusted = self.samples.trusted(index)
            masks = np.concatenate([masks, trusted])
            anchors = anchors if trusted.all() else trusted[0]
        padding = [
            (0, 0),
            *((0, max(wanted - size, 0)) for wanted, size in zip(self.size, masks.shape[1:], strict=True)),
        ]
        if not any(after for _, after in padding):
            return pixels, masks, np.flatnonzero(anchors)
        image = np.pad(pixels(ALL, ALL), padding, "symmetric")
        masks = np.pad(masks, padding, "symmetric")
        anchors = np.pad(anchors, padding[1:], "symmetric")
        return lambda rows, columns: image[:, rows, columns], masks, np.flatnonzero(anchors)

    def crop(self, index: int, seed: int) -> tuple[Tensor, Tensor]:
        """Returns one augmented crop of a frame, and its masks."""
        pixels, masks, foreground = self.decoded(index)
        random = np.random.default_rng(seed)
        # A crop that would overhang is moved back in, so edges are seen no less often than the middle.
        if len(foreground) and random.random() < self.settings.on_foreground:
            within = np.array(np.unravel_index(random.choice(foreground), masks.shape[1:]))
        else:
            within = random.integers(masks.shape[1:])
        top, left = np.clip(within - random.integers(self.size), 0, masks.shape[1:] - self.size)
        rows = slice(top, top + self.size[0])
        columns = slice(left, left + self.size[1])
        crop = torch.tensor(pixels(rows, columns))
        target = torch.tensor(masks[:, rows, columns])
        return augment(crop, target.float(), self.settings, random)

    def batch(self, crops: list[tuple[int, int]]) -> tuple[Tensor, Tensor]:
        """Stacks the crops that these indices and seeds give, and applies mixup or cutmix to them."""
        pairs = [self.crop(index, seed) for index, seed in crops]
        images = torch.stack([image for image, _ in pairs])
        masks = torch.stack([mask for _, mask in pairs])
        return mix(images, masks, self.settings, np.random.default_rng([seed for _, seed in crops]))


def _patch(size: torch.Size, share: float, random: np.random.Generator) -> tuple[slice, ...]:
    """Returns the rows and columns of a random rectangle that has `share` of each side of `size`."""
    lengths = [round(share * side) for side in size]
    starts = [random.integers(side - length + 1) for side, length in zip(size, lengths, strict=True)]
    return tuple(slice(start, start + length) for start, length in zip(starts, lengths, strict=True))


def _rotated(planes: Tensor, degrees: float) -> Tensor:
    """Rotates planes about their centre. The corners are filled by mirroring, since black could pass for objects."""
    cos = math.cos(math.radians(degrees))
    sin = math.sin(math.radians(degrees))
    aspect = planes.shape[1] / planes.shape[2]
    matrix = torch.tensor([[[cos, -sin * aspect, 0], [sin / aspect, cos, 0]]])
    grid = functional.affine_grid(matrix, [1, *planes.shape], align_corners=False)
    return functional.grid_sample(planes[None], grid, padding_mode="reflection", align_corners=False)[0]


def augment(image: Tensor, mask: Tensor, settings: Crops, random: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Applies the config's augmentations to one crop. They are relative to its own values, so they suit any scale."""
    kinds = settings.augment
    if "flips" in kinds:
        axes = [axis for axis in (1, 2) if random.random() < 0.5]
        if random.random() < 0.5 and image.shape[1] == image.shape[2]:
            image = image.mT
            mask = mask.mT
        image = image.flip(axes)
        mask = mask.flip(axes)
    if "light" in kinds:
        gain, contrast = np.exp(random.uniform([-0.4, -0.5], [0.4, 0.15]))
        image = gain * (image.mean() + contrast * (image - image.mean()))
    if "blur" in kinds and random.random() < 0.25:
        blurred = functional.avg_pool2d(image, 3, stride=1, padding=1, count_include_pad=False)
        image = image.lerp(blurred, random.uniform(0, 0.7))
    if "noise" in kinds and random.random() < 0.5:
        noise = torch.from_numpy(random.standard_normal(image.shape, np.float32))
        image = image + random.uniform(0, 0.02) * image.abs().max() * noise
    if "gamma" in kinds and random.random() < 0.5:
        low = image.min()
        width = (image.max() - image.min()).clamp(min=1e-12)
        image = low + width * ((image - low) / width) ** math.exp(random.uniform(-0.4, 0.4))
    if "rotation" in kinds and random.random() < 0.5:
        degrees = settings.rotation_deg * random.uniform(-1, 1)
        image = _rotated(image, degrees)
        mask = _rotated(mask, degrees)
    if "cutout" in kinds and random.random() < 0.5:
        image = image.clone()
        image[:, *_patch(image.shape[1:], random.uniform(0, CUTOUT), random)] = image.mean((1, 2), keepdim=True)
    return image, mask


def mix(images: Tensor, masks: Tensor, settings: Crops, random: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Applies mixup or cutmix to half of the batches: each crop and its mask are mixed with their neighbour's."""
    kinds = [kind for kind in settings.augment if kind in ("mixup", "cutmix")]
    if not kinds or random.random() < 0.5:
        return images, masks
    if random.choice(kinds) == "mixup":
        share = random.beta(0.4, 0.4)
        return images.lerp(images.roll(1, 0), share), masks.lerp(masks.roll(1, 0), share)
    rows, columns = _patch(images.shape[2:], math.sqrt(random.random()), random)
    for both in (images, masks):
        both[..., rows, columns] = both.roll(1, 0)[..., rows, columns]
    return images, masks
