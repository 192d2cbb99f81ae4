"""Segmentation losses. They are computed from sums that add over batches, so validation pools all its pixels."""

import functools
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from .sections import Loss

# A foreground pixel is in a speck (a tiny object) if at most this many of the 7x7 pixels around it are foreground.
SPECK_PIXELS = 14


class Sums(NamedTuple):
    """The sums over some pixels from which every loss term can be computed."""

    pixels: Tensor
    bce: Tensor
    focal: Tensor
    # These three are the weighted sums of the probabilities, of the labels, and of their product.
    predicted: Tensor
    actual: Tensor
    intersection: Tensor


def _box_sum(values: Tensor, reach: int) -> Tensor:
    """Sums the square of pixels within `reach` of each. On a CPU, pooling would take longer than a small network."""
    total = functional.pad(values, [reach] * 4)
    for axis in (2, 3):
        total = functools.reduce(torch.add, (total.narrow(axis, at, values.shape[axis]) for at in range(2 * reach + 1)))
    return total


def _weights(target: Tensor, speck_weight: float) -> Tensor:
    """Returns each pixel's weight in the loss, which is `speck_weight` on and beside tiny objects.

    The background beside a speck weighs as much as the speck, or the model would learn to draw specks too large.
    """
    if speck_weight == 1:
        return torch.ones_like(target)
    neighbours = _box_sum(target, 3)
    weights = torch.where(_box_sum(target * (neighbours <= SPECK_PIXELS), 2) > 0, speck_weight, 1.0)
    # A lone pixel's exact place is in doubt, and it is better to mark its neighbour too than to miss it.
    return weights * torch.where(target * neighbours == 1, speck_weight, 1.0)


def sums(
    logits: Tensor, target: Tensor, settings: Loss, exclusive: bool = False, trusted: Tensor | None = None
) -> Sums:
    """Returns the sums for a batch. Exclusive classes have the background first. Only cross entropy is smoothed.

    `trusted` is one plane that is 0 for the pixels to ignore.
    """
    if exclusive:
        entropy = functional.cross_entropy(logits, target, reduction="none", label_smoothing=settings.smoothing)
        probability = logits.softmax(1)
        error = 1 - (target * probability).sum(1)
        weights = torch.ones_like(target[:, 1:])
        probability = probability[:, 1:]
        target = target[:, 1:]
    else:
        probability = logits.sigmoid()
        weights = _weights(target, settings.speck_weight)
        smooth = target * (1 - settings.smoothing) + settings.smoothing / 2
        entropy = weights * functional.binary_cross_entropy_with_logits(logits, smooth, reduction="none")
        error = target - probability
    pixels = logits.new_tensor(entropy.numel())
    if trusted is not None:
        entropy = entropy * (trusted[:, 0] if exclusive else trusted)
        weights = weights * trusted
        pixels = (pixels * trusted.mean()).clamp(min=1)
    weighted = weights * probability
    return Sums(
        pixels=pixels,
        bce=entropy.sum(),
        focal=(error.abs() ** settings.gamma * entropy).sum(),
        predicted=weighted.sum(),
        actual=(weights * target).sum(),
        intersection=(weighted * target).sum(),
    )


def loss(total: Sums, settings: Loss) -> Tensor:
    """Adds up the loss terms that the config names."""
    # Adding 1 above and below keeps each ratio defined where there is no foreground.
    terms = {
        "bce": total.bce / total.pixels,
        "focal": total.focal / total.pixels,
        "jaccard": 1 - (total.intersection + 1) / (total.predicted + total.actual - total.intersection + 1),
        "dice": 1 - (2 * total.intersection + 1) / (total.predicted + total.actual + 1),
    }
    return torch.stack([terms[term] for term in settings.terms]).sum()
