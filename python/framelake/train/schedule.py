"""The optimiser, the learning-rate schedules, early stopping and the choice of the best weights.

All of these follow from the step's number and the validation losses so far, so a checkpoint needs no state for them.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from torch import Tensor, optim

from .sections import ClassifyTrain, Optimisation, SegmentTrain

# A classifier is validated this often in an epoch.
CLASSIFIER_ROUNDS = 8
# In the one-cycle schedule the rate rises for this share of the run, as in PyTorch's OneCycleLR.
ONE_CYCLE_RISE = 0.3
# The one-cycle schedule starts and ends at these shares of its peak rate.
ONE_CYCLE_START = 1 / 25
ONE_CYCLE_END = 1 / 25e4


@dataclass(frozen=True)
class Decision:
    """What the validation losses so far imply for the run."""

    # The best validation has this number, counted from 1. It is 0 before the first.
    best: int
    # The next round trains at this rate.
    learning_rate: float
    is_over: bool


def decide(losses: list[float], settings: Optimisation, rounds: int = 1) -> Decision:
    """Decides the best validation, the next learning rate and whether to stop. Each epoch has `rounds` losses."""
    rate = settings.learning_rate
    is_over = len(losses) >= settings.epochs * rounds
    if isinstance(settings, SegmentTrain) and settings.schedule == "plateau":
        return _on_plateaus(losses, settings)
    # The last weights are kept if they are a running average, or a detector's, whose few labels make the loss noisy.
    if settings.average_from or not isinstance(settings, SegmentTrain | ClassifyTrain):
        return Decision(len(losses), rate, is_over)
    best = _lowest(losses, 0)
    if isinstance(settings, ClassifyTrain):
        # Patience counts from the lowest loss of all, even if that came too early for its weights to be kept.
        least = settings.min_epochs * rounds
        patience = settings.patience * rounds
        is_over |= patience > 0 and len(losses) >= max(least, best + patience)
        best = _lowest(losses, least) or best
    return Decision(best, rate, is_over)


def _lowest(losses: list[float], after: int) -> int:
    """Returns the number, from 1, of the lowest loss after the first `after`, or 0 if there is none."""
    return min(range(after + 1, len(losses) + 1), key=lambda number: losses[number - 1], default=0)


def _on_plateaus(losses: list[float], settings: SegmentTrain) -> Decision:
    """Decides for the plateau schedule, which lowers the rate and then stops when the loss no longer falls."""
    best = math.inf
    best_epoch = 0
    rate = settings.learning_rate
    for epoch, loss in enumerate(losses, 1):
        if loss < best - settings.least_gain:
            best = loss
            best_epoch = epoch
        elif (epoch - best_epoch) % settings.reduce_after == 0:
            rate = min(rate, max(rate * settings.reduce_by, settings.least_learning_rate))
    return Decision(best_epoch, rate, len(losses) >= min(settings.epochs, best_epoch + settings.stop_after))


def _cosine(start: float, end: float, share: float) -> float:
    """Interpolates from `start` to `end` along half a cosine, as `share` goes from 0 to 1."""
    return end + (start - end) * (1 + math.cos(math.pi * share)) / 2


def rate_factor(settings: Optimisation, done: int, total: int) -> float:
    """Returns the factor on the learning rate, warm-up included, after `done` of the run's `total` batches."""
    share = 1.0
    peak = ONE_CYCLE_RISE * total - 1
    if settings.schedule == "steps":
        share = 0.1 ** sum(done >= round(drop * total) for drop in settings.drops)
    elif settings.schedule == "cosine":
        share = _cosine(1, 0, done / total)
    elif settings.schedule == "one-cycle":
        share = (
            _cosine(ONE_CYCLE_START, 1, done / peak)
            if done < peak
            else _cosine(1, ONE_CYCLE_END, (done - peak) / (total - 1 - peak))
        )
    return share * min(1, (done + 1) / (settings.warm_up + 1))


def optimiser(weights: Iterable[Tensor], settings: Optimisation) -> optim.Optimizer:
    """Makes the optimiser that the config names. The loop sets its learning rate before each step."""
    betas = (settings.momentum, 0.999)
    decay = settings.weight_decay
    if settings.optimiser == "sgd":
        return optim.SGD(weights, momentum=settings.momentum, weight_decay=decay)
    if settings.optimiser == "adamw":
        return optim.AdamW(weights, betas=betas, weight_decay=decay, fused=True)
    return optim.Adam(weights, betas=betas, weight_decay=decay)
