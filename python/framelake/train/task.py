"""What a kind of model supplies to the one training loop."""

from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

Step = TypeVar("Step")
Batch = TypeVar("Batch")


class Task(Protocol[Step, Batch]):
    # What `validate` scores by.
    metric: str

    @property
    def network(self) -> nn.Module: ...

    @property
    def companion(self) -> nn.Module:
        """What else a checkpoint must hold, which the optimiser leaves alone."""

    def fingerprint(self) -> str:
        """Of all the data."""

    def plan(self, random: np.random.Generator) -> list[Step]:
        """One epoch's batches, as the frames and seeds that they are made from. Each epoch has as many."""

    def __getitem__(self, step: Step) -> Batch:
        """The same in any process and order."""

    def loss(self, batch: Batch, device: torch.device) -> Tensor: ...

    def validate(self, device: torch.device) -> tuple[float, float]:
        """The loss and the score."""

    def export(self, card: Path) -> None:
        """Writes the card and its graph, and checks that framelake gets the network's results with them."""
