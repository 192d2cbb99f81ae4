"""What a kind of model supplies to the one training loop."""

from collections.abc import Iterable
from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

Batch = TypeVar("Batch")


class Task(Protocol[Batch]):
    # What `validate` scores by.
    metric: str

    @property
    def network(self) -> nn.Module: ...

    @property
    def companion(self) -> nn.Module:
        """What else a checkpoint must hold, which the optimiser leaves alone."""

    def fingerprint(self) -> str:
        """Of all the data."""

    def batches(self, random: np.random.Generator, processes: int) -> Iterable[Batch]:
        """One epoch's. They depend on `random` alone, and not on how many processes make them."""

    def loss(self, batch: Batch, device: torch.device) -> Tensor: ...

    def validate(self, device: torch.device) -> tuple[float, float]:
        """The loss and the score."""

    def export(self, card: Path) -> None:
        """Writes the card and its graph, and checks that framelake gets the network's results with them."""
