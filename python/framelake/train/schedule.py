"""How weights are updated, and when to keep a model, to lower the learning rate and to stop.

All follows from the step's number and the validation losses so far.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from torch import Tensor, optim

from .sections import ClassifyTrain, Optimising, SegmentTrain

# A classifier is validated this often in an epoch.
EIGHTHS = 8
# PyTorch's one cycle: the share of the run in which the rate rises, and its first and last share of the peak.
RISE, FIRST, LAST = 0.3, 1 / 25, 1 / 25e4


@dataclass(frozen=True)
class Verdict:
    # Of the validations, from 1, or 0 before the first.
    best: int
    # For what comes next.
    learning_rate: float
    is_over: bool


def judge(losses: list[float], settings: Optimising, rounds: int = 1) -> Verdict:
    """There are `rounds` losses for each epoch."""
    rate, is_over = settings.learning_rate, len(losses) >= settings.epochs * rounds
    if isinstance(settings, SegmentTrain) and settings.schedule == "plateau":
        return _on_plateaus(losses, settings)
    # An average is complete only at the end. A detector's few labels are too noisy to choose by.
    if settings.average_from or not isinstance(settings, SegmentTrain | ClassifyTrain):
        return Verdict(len(losses), rate, is_over)
    best = _lowest(losses, 0)
    if isinstance(settings, ClassifyTrain):
        # The patience counts from the best of all, even if that is too early to be kept.
        least, patience = settings.min_epochs * rounds, settings.patience * rounds
        is_over |= patience > 0 and len(losses) >= max(least, best + patience)
        best = _lowest(losses, least) or best
    return Verdict(best, rate, is_over)


def _lowest(losses: list[float], after: int) -> int:
    return min(range(after + 1, len(losses) + 1), key=lambda number: losses[number - 1], default=0)


def _on_plateaus(losses: list[float], settings: SegmentTrain) -> Verdict:
    best, best_epoch, rate = math.inf, 0, settings.learning_rate
    for epoch, loss in enumerate(losses, 1):
        if loss < best - settings.least_gain:
            best, best_epoch = loss, epoch
        elif (epoch - best_epoch) % settings.reduce_after == 0:
            rate = min(rate, max(rate * settings.reduce_by, settings.least_learning_rate))
    return Verdict(best_epoch, rate, len(losses) >= min(settings.epochs, best_epoch + settings.stop_after))


def _eased(start: float, end: float, share: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * share)) / 2


def share_of_rate(settings: Optimising, done: int, total: int) -> float:
    """After `done` of all the run's batches."""
    share, peak = 1.0, RISE * total - 1
    if settings.schedule == "steps":
        share = 0.1 ** sum(done >= round(drop * total) for drop in settings.drops)
    elif settings.schedule == "cosine":
        share = _eased(1, 0, done / total)
    elif settings.schedule == "one-cycle":
        share = _eased(FIRST, 1, done / peak) if done < peak else _eased(1, LAST, (done - peak) / (total - 1 - peak))
    return share * min(1, (done + 1) / (settings.warm_up + 1))


def optimiser(weights: Iterable[Tensor], settings: Optimising) -> optim.Optimizer:
    betas, decay = (settings.momentum, 0.999), settings.weight_decay
    if settings.optimiser == "sgd":
        return optim.SGD(weights, momentum=settings.momentum, weight_decay=decay)
    if settings.optimiser == "adamw":
        return optim.AdamW(weights, betas=betas, weight_decay=decay, fused=True)
    return optim.Adam(weights, betas=betas, weight_decay=decay)
