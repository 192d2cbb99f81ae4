"""Makes a fine-tuning's batches: randomly rotated, scaled and relit crops of its few frames, with their targets."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .annotations import CORE, LEARNED, OBJECT, Annotation

# This share of the crops is only flipped and turned by right angles, since resampling also smooths the noise.
EXACT = 0.3
# This share of the crops is placed on an object.
ON_OBJECT = 0.6
# This share of the crops has no background, so that the model also works on stills.
WITHOUT_BACKGROUND = 0.25


class Strength(NamedTuple):
    """How far crops are augmented. Each figure is the greatest natural logarithm of a factor."""

    zoom: float
    stretch: float
    gamma: float
    # The greatest noise is this share of the crop's standard deviation.
    noise: float
    exact: float


# A few labelled frames need strong augmentation. A teacher's many masks need none, and its sizes must be kept.
FEW_LABELS = Strength(zoom=0.35, stretch=0.2, gamma=0.35, noise=0.15, exact=EXACT)
DISTILLING = Strength(zoom=0, stretch=0, gamma=0, noise=0, exact=1)


class Batch(NamedTuple):
    # The counts are scaled as the card scales them.
    inputs: Tensor
    # The two channels are the objects and their cores.
    targets: Tensor
    # A pixel that is not trusted, or is held out, has the weight 0.
    weights: Tensor


def _window(annotation: Annotation, centre: tuple[int, int], side: int) -> Tensor:
    """Returns a square of counts, objects, cores and weights. Beyond the frame, its edge is repeated with no weight."""
    height, width = annotation.flags.shape
    top = centre[0] - side // 2
    left = centre[1] - side // 2
    area = slice(max(top, 0), top + side), slice(max(left, 0), left + side)
    flags = annotation.flags[area]
    planes = [counts[area] for counts in annotation.counts] + [(flags & bit) > 0 for bit in (OBJECT, CORE, LEARNED)]
    window = torch.from_numpy(np.stack(planes, dtype=np.float32))
    padding = [max(-left, 0), max(left + side - width, 0), max(-top, 0), max(top + side - height, 0)]
    if not any(padding):
        return window
    return torch.cat([functional.pad(window[:-1], padding, "replicate"), functional.pad(window[-1:], padding)])


def _crop(annotation: Annotation, side: int, strength: Strength, random: np.random.Generator) -> Tensor:
    anywhere, on_objects = annotation.anchors
    anchors = on_objects if len(on_objects) and random.random() < ON_OBJECT else anywhere
    size = np.array(annotation.flags.shape)
    place = np.array(np.unravel_index(random.choice(anchors), annotation.flags.shape)) + random.integers(
        -side // 3, side // 3, 2
    )
    # Most of a crop stays within the frame.
    margin = np.minimum(3 * side // 8, size // 2)
    y, x = np.clip(place, margin, size - margin).tolist()
    if random.random() < strength.exact:
        window = _window(annotation, (y, x), side).flip([axis for axis in (1, 2) if random.random() < 0.5])
        return window.mT if random.random() < 0.5 else window
    angle = random.uniform(0, 2 * math.pi)
    stretch = strength.stretch * random.uniform(-0.5, 0.5)
    scales = np.exp(strength.zoom * random.uniform(-1, 1) + np.array([stretch, -stretch])) * [random.choice([-1, 1]), 1]
    matrix = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]]) * scales
    reach = 2 * math.ceil(side * abs(matrix).sum(1).max() / 2) + 2
    theta = functional.pad(torch.from_numpy(matrix * side / reach).float(), [0, 1])
    grid = functional.affine_grid(theta[None], [1, 1, side, side], align_corners=False)
    return functional.grid_sample(_window(annotation, (y, x), reach)[None], grid, align_corners=False)[0]


def _relit(counts: Tensor, strength: Strength, random: np.random.Generator) -> Tensor:
    """Changes a crop's gamma, noise and background. Its gain does not matter to the network."""
    has_background = len(counts) == 2
    if strength.gamma:
        level = counts[0].mean().clamp(min=1)
        counts = level * (counts / level) ** math.exp(strength.gamma * random.uniform(-1, 1))
    frame = counts[:1] if has_background else counts
    if strength.noise and random.random() < 0.5:
        noise = torch.from_numpy(random.standard_normal(frame.shape, np.float32))
        frame += strength.noise * random.random() * frame.std() * noise
    if has_background and strength.noise and random.random() < WITHOUT_BACKGROUND:
        counts[1] = 0
    return counts


def make_batch(annotations: list[Annotation], side: int, strength: Strength, random: np.random.Generator) -> Batch:
    """Makes one crop of each of these frames."""
    crops = [_crop(annotation, side, strength, random) for annotation in annotations]
    inputs = torch.stack([_relit(crop[:-3], strength, random) for crop in crops])
    labels = torch.stack([crop[-3:] for crop in crops])
    return Batch(inputs / 65535, labels[:, :2], labels[:, 2:])
