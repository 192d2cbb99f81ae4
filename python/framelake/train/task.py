"""The interface between a kind of model and the training loop.

A card is the TOML file that tells framelake how to run an exported ONNX graph.
"""

from pathlib import Path
from typing import Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

Step = TypeVar("Step")
Batch = TypeVar("Batch")


class Task(Protocol[Step, Batch]):
    """A kind of model with its data. A `Step` describes one batch, and indexing the task with it makes the `Batch`."""

    # This names the score that `validate` returns.
    metric: str

    @property
    def network(self) -> nn.Module:
        """The network that is optimised and exported."""

    @property
    def companion(self) -> nn.Module:
        """Further state that a checkpoint must hold and the optimiser leaves alone, such as a teacher."""

    def plan(self, random: np.random.Generator) -> list[Step]:
        """Returns one epoch's steps, which name frames and seeds. Every epoch has the same number of steps."""

    def __getitem__(self, step: Step) -> Batch:
        """Makes a step's batch, which is the same in any process and order."""

    def loss(self, batch: Batch, device: torch.device) -> Tensor:
        """Runs the network on a batch, and returns the training loss."""

    def validate(self, device: torch.device) -> tuple[float, float]:
        """Returns the validation loss, by which the schedule goes, and the score."""

    def export(self, card: Path) -> None:
        """Writes the card and its graph, and checks that framelake gets the network's results with them."""
