"""How weights are updated, and when to keep a model, to lower the learning rate and to stop.

All follows from the step's number and the validation losses so far.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from torch import Tensor, optim

from .config import Steps, Train


@dataclass(frozen=True)
class Verdict:
    # From 1, or 0 before the first.
    best_epoch: int
    # For the next epoch.
    learning_rate: float
    is_over: bool


def judge(losses: list[float], settings: Train | Steps) -> Verdict:
    if isinstance(settings, Steps):
        # With few labels, validation is too noisy to choose by, so the last epoch is kept.
        return Verdict(len(losses), settings.learning_rate, len(losses) >= settings.epochs)
    best, best_epoch, rate = math.inf, 0, settings.learning_rate
    for epoch, loss in enumerate(losses, 1):
        if loss < best - settings.least_gain:
            best, best_epoch = loss, epoch
        elif (epoch - best_epoch) % settings.reduce_after == 0:
            rate = min(rate, max(rate * settings.reduce_by, settings.least_learning_rate))
    return Verdict(best_epoch, rate, len(losses) >= min(settings.epochs, best_epoch + settings.stop_after))


def share_of_rate(settings: Train | Steps, epoch: int, step: int) -> float:
    """Epochs count from 1, and their steps from 0."""
    if isinstance(settings, Train):
        return 1
    done = (epoch - 1) * settings.steps + step
    drops = sum(done >= round(share * settings.epochs * settings.steps) for share in settings.drops)
    return min(1, (done + 1) / (settings.warm_up + 1)) * 0.1**drops


def optimiser(weights: Iterable[Tensor], settings: Train | Steps) -> optim.Optimizer:
    if isinstance(settings, Train):
        return optim.Adam(weights)
    if settings.optimiser == "adamw":
        return optim.AdamW(weights, betas=(settings.momentum, 0.999), weight_decay=settings.weight_decay, fused=True)
    return optim.SGD(weights, momentum=settings.momentum, weight_decay=settings.weight_decay)
