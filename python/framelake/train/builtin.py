"""Trains the built-in model on crops from the simulator, and exports it. `make builtin-model` runs this.

Usage: python -m framelake.train.builtin SIMULATOR FOLDER [--epochs N]. SIMULATOR is the example `crops` of the analysis
crate. An interrupted training resumes from FOLDER, which gets `model.onnx` and `model.toml` in the end.
"""

import argparse
import logging
import subprocess
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from ..onnx_export import write_onnx
from .config import COUNTS
from .export import write_card
from .loop import Loop
from .run import CARD, WEIGHTS, RunFolder
from .sections import Optimisation
from .silhouette import Silhouette

SIDE = 192
BATCH = 8
EPOCHS = 72
# Each epoch simulates this many new crops, and trains on each in this many of its eight flips and rotations.
CROPS_PER_EPOCH = 2048
ORIENTATIONS = 4
VALIDATION_CROPS = 256
# The simulator gives a plain pixel this loss weight.
BASE_WEIGHT = 8
CROP = np.dtype([("counts", np.uint16, (2, SIDE, SIDE)), ("labels", np.uint8, (2, SIDE, SIDE))])


class Step(NamedTuple):
    """One batch: some of the crops that are simulated from `first_seed` on, in one of eight orientations."""

    first_seed: int
    crops: NDArray[np.int64]
    orientation: int


class Batch(NamedTuple):
    # These are the frames and their backgrounds, scaled as the card scales them.
    inputs: Tensor
    masks: Tensor
    weights: Tensor


def to_batch(crops: NDArray[Any], orientation: int = 0) -> Batch:
    """Makes tensors of crops. The orientation's three bits flip the rows, flip the columns and transpose."""

    def oriented(planes: NDArray[Any]) -> Tensor:
        planes = np.flip(planes, tuple(axis for axis in (2, 3) if orientation >> (axis - 2) & 1))
        return torch.from_numpy((planes.swapaxes(2, 3) if orientation & 4 else planes).astype(np.float32, order="C"))

    masks, weights = oriented(crops["labels"]).chunk(2, 1)
    return Batch(oriented(crops["counts"]) / 65535, masks, weights / BASE_WEIGHT)


class SimulatedCrops:
    """The `task.Task` of the built-in model, which never sees a crop in two epochs."""

    metric = "dice"

    def __init__(self, simulator: Path) -> None:
        self.simulator = simulator
        self.network = Silhouette()
        self.companion = nn.Module()
        self.validation = self._simulate(0, VALIDATION_CROPS)
        self.epoch_crops: dict[int, NDArray[Any]] = {}

    def _simulate(self, first_seed: int, count: int) -> NDArray[Any]:
        command = [str(argument) for argument in (self.simulator, SIDE, first_seed, count)]
        return np.frombuffer(subprocess.check_output(command), CROP)

    def plan(self, random: np.random.Generator) -> list[Step]:
        first_seed = int(random.integers(VALIDATION_CROPS, 2**62))
        orientations = random.permutation(8)[:ORIENTATIONS].tolist()
        return [
            Step(first_seed, crops, orientation)
            for orientation in orientations
            for crops in random.permutation(CROPS_PER_EPOCH).reshape(-1, BATCH)
        ]

    def __getitem__(self, step: Step) -> Batch:
        if step.first_seed not in self.epoch_crops:
            self.epoch_crops = {step.first_seed: self._simulate(step.first_seed, CROPS_PER_EPOCH)}
        return to_batch(self.epoch_crops[step.first_seed][step.crops], step.orientation)

    def loss(self, batch: Batch, device: torch.device) -> Tensor:
        logits = self.network(batch.inputs.to(device))
        return functional.binary_cross_entropy_with_logits(logits, batch.masks.to(device), batch.weights.to(device))

    def validate(self, device: torch.device) -> tuple[float, float]:
        losses = []
        shared = 0
        marked = 0
        for crops in self.validation.reshape(-1, BATCH):
            inputs, masks, weights = to_batch(crops)
            logits = self.network(inputs.to(device)).cpu()
            losses.append(float(functional.binary_cross_entropy_with_logits(logits, masks, weights)))
            shared += int((masks * (logits > 0)).sum())
            marked += int(masks.sum() + (logits > 0).sum())
        return float(np.mean(losses)), 2 * shared / marked

    def export(self, card: Path) -> None:
        graph = card.with_suffix(".onnx")
        write_onnx(self.network, 2, graph)
        keys = {"task": "segment", "onnx": graph.name, "output": "logit", "threshold": 0.5, "background": True}
        write_card(card, keys | {"pad_multiple": self.network.multiple, "scale": COUNTS})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("simulator", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--epochs", type=int, default=EPOCHS)
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger(__package__).setLevel(logging.INFO)
    arguments.folder.mkdir(parents=True, exist_ok=True)
    settings = Optimisation(
        batch=BATCH,
        epochs=arguments.epochs,
        optimiser="adamw",
        learning_rate=0.004,
        weight_decay=0.02,
        schedule="cosine",
        warm_up=200,
        clip=1,
        # Eight crops under as many conditions give noisy statistics, which would keep edges from settling.
        freeze_norms_from=arguments.epochs // 2,
        precision="mixed",
    )
    torch.manual_seed(0)
    task = SimulatedCrops(arguments.simulator)
    device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    Loop(task, settings, 0, RunFolder(arguments.folder), device).fit()
    torch.save(task.network.state_dict(), arguments.folder / WEIGHTS)
    with torch.no_grad():
        task.export(arguments.folder / CARD)


if __name__ == "__main__":
    main()
