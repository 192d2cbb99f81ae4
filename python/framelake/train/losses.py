"""Segmentation losses, from sums that add over batches. So a validation loss is that of all its pixels together."""

import functools
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from .sections import Loss

# A foreground pixel is part of a speck if the 7x7 pixels around it have at most this many.
SPECK_PIXELS = 14


class Sums(NamedTuple):
    pixels: Tensor
    bce: Tensor
    focal: Tensor
    # Of the probabilities, of the labels, and of their product.
    found: Tensor
    true: Tensor
    shared: Tensor


def _around(values: Tensor, reach: int) -> Tensor:
    """The sum over a square around each pixel. On a CPU, pooling would take longer than a small network does."""
    total = functional.pad(values, [reach] * 4)
    for axis in (2, 3):
        total = functools.reduce(torch.add, (total.narrow(axis, at, values.shape[axis]) for at in range(2 * reach + 1)))
    return total


def _weights(target: Tensor, speck_weight: float) -> Tensor:
    """The background beside a speck weighs as much as the speck, or the model would learn to draw specks too large."""
    if speck_weight == 1:
        return torch.ones_like(target)
    neighbours = _around(target, 3)
    weights = torch.where(_around(target * (neighbours <= SPECK_PIXELS), 2) > 0, speck_weight, 1.0)
    # A lone pixel's exact place is in doubt, and it is better to mark its neighbour too than to miss it.
    return weights * torch.where(target * neighbours == 1, speck_weight, 1.0)


def sums(logits: Tensor, target: Tensor, settings: Loss, exclusive: bool = False) -> Sums:
    """Exclusive classes have the background first. Smoothing applies to the cross entropy."""
    if exclusive:
        entropy = functional.cross_entropy(logits, target, reduction="none", label_smoothing=settings.smoothing)
        probability = logits.softmax(1)
        error, weights = 1 - (target * probability).sum(1), torch.ones_like(target[:, 1:])
        probability, target = probability[:, 1:], target[:, 1:]
    else:
        probability, weights = logits.sigmoid(), _weights(target, settings.speck_weight)
        smooth = target * (1 - settings.smoothing) + settings.smoothing / 2
        entropy = weights * functional.binary_cross_entropy_with_logits(logits, smooth, reduction="none")
        error = target - probability
    weighted = weights * probability
    return Sums(
        pixels=logits.new_tensor(entropy.numel()),
        bce=entropy.sum(),
        focal=(error.abs() ** settings.gamma * entropy).sum(),
        found=weighted.sum(),
        true=(weights * target).sum(),
        shared=(weighted * target).sum(),
    )


def loss(total: Sums, settings: Loss) -> Tensor:
    # One more pixel in each keeps the ratios defined where there is no foreground.
    terms = {
        "bce": total.bce / total.pixels,
        "focal": total.focal / total.pixels,
        "jaccard": 1 - (total.shared + 1) / (total.found + total.true - total.shared + 1),
        "dice": 1 - (2 * total.shared + 1) / (total.found + total.true + 1),
    }
    return torch.stack([terms[term] for term in settings.terms]).sum()
