"""The augmentations that a classifier's `perturb` can name. Their ranges take 0 for black and 1 for white."""

import math
from collections.abc import Collection

import numpy as np
import torch
from torch import Tensor
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional

from .sections import Perturbation

# Zooming in leaves at least this share of each side.
MIN_ZOOM_SHARE = 5 / 6
# Distortion moves each corner by up to this share of the image's size.
DISTORTION = 0.1


def _geometry(image: Tensor, kinds: Collection[Perturbation], random: np.random.Generator) -> Tensor:
    """Applies those of `kinds` that move pixels: flips, rotations, zoom and perspective distortion."""
    size = list(image.shape[1:])
    fill = image.mean((1, 2)).tolist()
    if "horizontal_flip" in kinds:
        image = image.flip(2)
    if "vertical_flip" in kinds:
        image = image.flip(1)
    if "rotation_90" in kinds:
        image = image.rot90(1, (1, 2))
    if "rotation" in kinds:
        image = functional.rotate(image, random.uniform(0, 45), InterpolationMode.BILINEAR, fill=fill)
    if "zoom_in" in kinds:
        share = random.uniform(MIN_ZOOM_SHARE, 1)
        image = functional.resize(functional.center_crop(image, [round(share * side) for side in size]), size)
    if "distortion" in kinds:
        corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * size[::-1]
        moved = corners + DISTORTION * random.uniform(-1, 1, (4, 2)) * size[::-1]
        image = functional.perspective(image, corners.tolist(), moved.round().tolist(), fill=fill)
    return image


def _photometry(image: Tensor, kinds: Collection[Perturbation], colorwise: bool, random: np.random.Generator) -> Tensor:
    """Applies those of `kinds` that change values. With `colorwise`, contrast and luminance vary by channel."""

    def uniform(low: float, high: float, shape: tuple[int, ...]) -> Tensor:
        return torch.from_numpy(random.uniform(low, high, shape)).float()

    each = (len(image) if colorwise else 1, 1, 1)
    if "contrast" in kinds:
        image = image * uniform(0, 2, each)
    if "luminance" in kinds:
        image = image + uniform(-1, 1, each)
    if "gradation" in kinds:
        down, across = (torch.linspace(-1, 1, side) for side in image.shape[1:])
        angle = random.uniform(0, math.tau)
        image = image * (1 + random.uniform(0, 0.5) * (math.sin(angle) * down[:, None] + math.cos(angle) * across))
    if "sharpen" in kinds:
        image = image + random.uniform(0, 2) * (image - functional.gaussian_blur(image, [3, 3]))
    if "blur" in kinds:
        image = functional.gaussian_blur(image, [13, 13], [random.uniform(1e-3, 2)])
    if "noise" in kinds:
        image = image * uniform(0, 2, (1, *image.shape[1:]))
    return image


def perturb(image: Tensor, allowed: tuple[Perturbation, ...], random: np.random.Generator) -> Tensor:
    """Applies each of the `allowed` augmentations with probability 0.5, and clips at black and white."""
    kinds = [kind for kind in allowed if random.random() < 0.5]
    changed = _photometry(_geometry(image, kinds, random), kinds, "colorwise" in allowed, random)
    return changed.clamp(min(float(image.min()), 0), max(float(image.max()), 1))
