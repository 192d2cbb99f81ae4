"""The training loop of all tasks. A run resumes after its last finished epoch, and ends as if it had not stopped."""

import copy
import io
import logging
import math
import os
import time
from collections.abc import Iterable
from typing import Any, cast

import msgspec
import numpy as np
import torch
from torch.optim.swa_utils import AveragedModel
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from . import UserError, schedule
from .run import CHECKPOINT, HISTORY, Epoch, RunFolder
from .sections import ClassifyTrain, Optimisation
from .task import Task

MAX_LOADING_PROCESSES = 8

log = logging.getLogger(__name__)


def batches(task: Task[Any, Any], steps: list[Any], processes: int) -> Iterable[Any]:
    """Loads a batch for each of `steps`, which are the task's descriptions of the samples of each optimiser step.

    The batches come in order, from so many worker processes, or from this one if `processes` is 0.
    """
    # Workers must be forked, since the temporary file that holds the training frames has no name to open it by.
    options: dict[str, Any] = {"num_workers": processes, "multiprocessing_context": "fork" if processes else None}
    return DataLoader(cast(Dataset[Any], task), None, sampler=steps, collate_fn=lambda batch: batch, **options)


def loading_processes(device: torch.device) -> int:
    """Returns the number of data-loading workers. Training on the CPU has none, since it needs the cores."""
    return min(MAX_LOADING_PROCESSES, len(os.sched_getaffinity(0)) - 1) if device.type == "cuda" else 0


class Loop:
    """Trains a task's network, and keeps the checkpoint and the history in the run's folder.

    A round is the training between two validations: an epoch, or for a classifier an eighth of one.
    """

    def __init__(
        self, task: Task[Any, Any], settings: Optimisation, seed: int, run: RunFolder, device: torch.device
    ) -> None:
        self.task = task
        self.settings = settings
        self.seed = seed
        self.run = run
        self.device = device
        self.network = task.network.to(device)
        # The companion is a module that training needs but does not export, such as a detector's teacher.
        self.companion = task.companion.to(device)
        for weights in [*self.network.parameters(), *self.companion.parameters()]:
            if weights.dim() == 4:
                weights.data = weights.data.to(memory_format=torch.channels_last)
        self.average = AveragedModel(self.network, use_buffers=True) if self.settings.average_from else None
        self.optimiser = schedule.optimiser(self.network.parameters(), self.settings)
        on_gpu = device.type == "cuda"
        self.is_mixed = self.settings.precision == "mixed" or (self.settings.precision == "auto" and on_gpu)
        # A GPU's half precision is float16, whose gradients need scaling. A CPU's is bfloat16.
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.is_mixed and on_gpu)
        self.steps_per_epoch = len(task.plan(np.random.default_rng(0)))
        self.rounds = (
            min(schedule.CLASSIFIER_ROUNDS, self.steps_per_epoch) if isinstance(self.settings, ClassifyTrain) else 1
        )
        self.history: list[Epoch] = []
        self.best: dict[str, Any] = {}

    def fit(self) -> Epoch:
        """Trains to the end. Leaves the best weights in the network, on the CPU, and returns their round's record."""
        self._load()
        decision = self._consult_schedule()
        while not decision.is_over:
            epoch, weights = self._round(len(self.history), decision.learning_rate)
            if not math.isfinite(epoch.training_loss + epoch.validation_loss):
                cause = f"the loss is not finite in epoch {epoch.epoch:g}, so train.learning_rate may be too high"
                if not self.history:
                    raise UserError(cause)
                log.warning(f"warning: {cause}. The run ends here, with its best epoch")
                break
            self.history.append(epoch)
            decision = self._consult_schedule()
            is_best = decision.best == len(self.history)
            if is_best:
                self.best = weights
            if len(self.history) % self.rounds == 0:
                self._save()
            log.info(
                f"epoch {epoch.epoch:g}: rate {epoch.learning_rate:.2g}, loss {epoch.training_loss:.4f}, validation "
                f"loss {epoch.validation_loss:.4f}, {self.task.metric} {epoch.score:.4f}, {epoch.seconds:.0f} s"
                + (", the best so far" if is_best else ""),
                extra={"progress": [len(self.history), self.settings.epochs * self.rounds]},
            )
        self.run.write_json(HISTORY, self.history)
        self.network.load_state_dict(self.best)
        for weights_of_layer in self.network.to("cpu").eval().parameters():
            weights_of_layer.data = weights_of_layer.data.to(memory_format=torch.contiguous_format, copy=True)
        return self.history[decision.best - 1]

    def time_a_round(self) -> tuple[float, float]:
        """Trains one round, and returns the seconds that its steps took, and those of its validation."""
        started = time.monotonic()
        self._train(self.task.plan(np.random.default_rng(0)), 0, self.settings.learning_rate)
        trained = time.monotonic()
        with torch.no_grad():
            self.task.validate(self.device)
        return trained - started, time.monotonic() - trained

    def _consult_schedule(self) -> schedule.Decision:
        """Works out from the validation losses so far the next learning rate, the best round and whether to stop."""
        return schedule.decide([epoch.validation_loss for epoch in self.history], self.settings, self.rounds)

    def _round(self, number: int, full_rate: float) -> tuple[Epoch, dict[str, Any]]:
        """Trains and validates round `number`, from 0. Returns its record and the weights that were validated."""
        started = time.monotonic()
        epoch, part = divmod(number, self.rounds)
        random = np.random.default_rng([self.seed, epoch + 1])
        torch.manual_seed(int(random.integers(2**63)) + part)
        first = self.steps_per_epoch * part // self.rounds
        end = self.steps_per_epoch * (part + 1) // self.rounds
        loss, rate = self._train(self.task.plan(random)[first:end], epoch * self.steps_per_epoch + first, full_rate)
        own = weights = copy.deepcopy(self.network.state_dict())
        if self.average and epoch + 1 >= self.settings.average_from:
            self.average.update_parameters(self.network)
            weights = copy.deepcopy(self.average.module.state_dict())
            self.network.load_state_dict(weights)
        self.network.eval()
        with torch.no_grad():
            validation_loss, score = self.task.validate(self.device)
        if weights is not own:
            self.network.load_state_dict(own)
        seconds = time.monotonic() - started
        return Epoch((number + 1) / self.rounds, rate, loss, validation_loss, score, seconds), weights

    def _train(self, steps: list[Any], done: int, full_rate: float) -> tuple[float, float]:
        """Trains on `steps`, which follow `done` earlier ones. Returns the mean loss and the last learning rate."""
        settings = self.settings
        losses = []
        rate = full_rate
        self.network.train()
        epoch = done // self.steps_per_epoch + 1
        is_frozen = settings.freeze_norms or 0 < settings.freeze_norms_from <= epoch
        for layer in self.network.modules():
            if is_frozen and isinstance(layer, torch.nn.BatchNorm2d | torch.nn.BatchNorm3d):
                layer.eval()
        loader = batches(self.task, steps, loading_processes(self.device))
        for step, batch in enumerate(tqdm(loader, f"epoch {epoch}", leave=False, disable=None)):
            accumulated = min(settings.accumulate, len(steps) - step + step % settings.accumulate)
            with torch.autocast(self.device.type, enabled=self.is_mixed):
                loss = self.task.loss(batch, self.device)
            torch.autograd.backward(self.scaler.scale(loss / accumulated))
            losses.append(loss.detach())
            if step % settings.accumulate + 1 == accumulated:
                rate = full_rate * schedule.rate_factor(settings, done + step, settings.epochs * self.steps_per_epoch)
                self._update(rate)
        # The mean leaves out batches that overflowed in float16, whose steps the scaler has skipped.
        return float(torch.stack(losses).nan_to_num(math.nan, math.nan).nanmean()), rate

    def _update(self, learning_rate: float) -> None:
        """Takes one optimiser step with the accumulated gradients."""
        self.optimiser.param_groups[0]["lr"] = learning_rate
        if self.settings.clip:
            self.scaler.unscale_(self.optimiser)
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), self.settings.clip)
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.optimiser.zero_grad()

    def _parts(self) -> dict[str, Any]:
        """Returns everything that has state, by its key in a checkpoint."""
        return {
            "network": self.network,
            "companion": self.companion,
            "average": self.average or torch.nn.Module(),
            "optimiser": self.optimiser,
            "scaler": self.scaler,
        }

    def _save(self) -> None:
        """Writes the checkpoint as one file, so that a kill cannot leave parts of two epochs."""
        state = {name: part.state_dict() for name, part in self._parts().items()}
        buffer = io.BytesIO()
        torch.save(state | {"best": self.best, "history": msgspec.to_builtins(self.history)}, buffer)
        self.run.write(CHECKPOINT, buffer.getvalue())
        self.run.write_json(HISTORY, self.history)

    def _load(self) -> None:
        """Restores the checkpoint, if the run has one."""
        if not (self.run.folder / CHECKPOINT).exists():
            return
        state = torch.load(self.run.folder / CHECKPOINT, "cpu")
        for name, part in self._parts().items():
            # A scaler that was off has no state, and nor have most companions.
            if state[name]:
                part.load_state_dict(state[name])
        self.best = state["best"]
        self.history = msgspec.convert(state["history"], list[Epoch])
        log.info(f"resuming after epoch {self.history[-1].epoch:g}")
