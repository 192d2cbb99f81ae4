"""When to keep a model, to lower the learning rate and to stop. All follow from the validation losses so far."""

import math
from dataclasses import dataclass

from .config import Train


@dataclass(frozen=True)
class Verdict:
    # From 1, or 0 before the first.
    best_epoch: int
    # For the next epoch.
    learning_rate: float
    is_over: bool


def judge(losses: list[float], settings: Train) -> Verdict:
    best, best_epoch, rate = math.inf, 0, settings.learning_rate
    for epoch, loss in enumerate(losses, 1):
        if loss < best - settings.least_gain:
            best, best_epoch = loss, epoch
        elif (epoch - best_epoch) % settings.reduce_after == 0:
            rate = min(rate, max(rate * settings.reduce_by, settings.least_learning_rate))
    return Verdict(best_epoch, rate, len(losses) >= min(settings.epochs, best_epoch + settings.stop_after))
