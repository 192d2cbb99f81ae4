"""The training loop. It goes on from a run's last finished epoch, to the same end as if it had never stopped."""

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

from . import Refusal, schedule
from .run import CHECKPOINT, HISTORY, Epoch, Run
from .sections import ClassifyTrain
from .task import Task

MOST_LOADING_PROCESSES = 8

log = logging.getLogger(__name__)


def batches(task: Task[Any, Any], steps: list[Any], processes: int) -> Iterable[Any]:
    # Only a fork shares the file of frames, which has no name.
    options: dict[str, Any] = {"num_workers": processes, "multiprocessing_context": "fork" if processes else None}
    return DataLoader(cast(Dataset[Any], task), None, sampler=steps, collate_fn=lambda batch: batch, **options)


def loading_processes(device: torch.device) -> int:
    return min(MOST_LOADING_PROCESSES, len(os.sched_getaffinity(0)) - 1) if device.type == "cuda" else 0


class Loop:
    """A round is the training between two validations: an epoch, or for a classifier an eighth of one."""

    def __init__(self, task: Task[Any, Any], run: Run, device: torch.device) -> None:
        self.task, self.run, self.device, self.settings = task, run, device, run.config.train
        self.network = task.network.to(device)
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
        self.length = len(task.plan(np.random.default_rng(0)))
        self.rounds = min(schedule.EIGHTHS, self.length) if isinstance(self.settings, ClassifyTrain) else 1
        self.history: list[Epoch] = []
        self.best: dict[str, Any] = {}

    def fit(self) -> Epoch:
        """Leaves the best weights in the network, on the CPU, and gives their round."""
        self._load()
        verdict = self._verdict()
        while not verdict.is_over:
            epoch, weights = self._round(len(self.history), verdict.learning_rate)
            if not math.isfinite(epoch.training_loss + epoch.validation_loss):
                cause = f"the loss is not finite in epoch {epoch.epoch:g}, so train.learning_rate may be too high"
                if not self.history:
                    raise Refusal(cause)
                log.warning(f"warning: {cause}. The run ends here, with its best epoch")
                break
            self.history.append(epoch)
            verdict = self._verdict()
            is_best = verdict.best == len(self.history)
            if is_best:
                self.best = weights
            if len(self.history) % self.rounds == 0:
                self._save()
            log.info(
                f"epoch {epoch.epoch:g}: rate {epoch.learning_rate:.2g}, loss {epoch.training_loss:.4f}, validation "
                f"loss {epoch.validation_loss:.4f}, {self.task.metric} {epoch.score:.4f}, {epoch.seconds:.0f} s"
                + (", the best so far" if is_best else "")
            )
        self.run.write_json(HISTORY, self.history)
        self.network.load_state_dict(self.best)
        for weights_of_layer in self.network.to("cpu").eval().parameters():
            weights_of_layer.data = weights_of_layer.data.to(memory_format=torch.contiguous_format, copy=True)
        return self.history[verdict.best - 1]

    def _verdict(self) -> schedule.Verdict:
        return schedule.judge([epoch.validation_loss for epoch in self.history], self.settings, self.rounds)

    def _round(self, number: int, full_rate: float) -> tuple[Epoch, dict[str, Any]]:
        """`number` counts from 0. It also gives the weights that were validated."""
        started, (epoch, part) = time.monotonic(), divmod(number, self.rounds)
        random = np.random.default_rng([self.run.config.seed, epoch + 1])
        torch.manual_seed(int(random.integers(2**63)) + part)
        first, end = (self.length * share // self.rounds for share in (part, part + 1))
        loss, rate = self._train(self.task.plan(random)[first:end], epoch * self.length + first, full_rate)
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
        return Epoch(
            (number + 1) / self.rounds, rate, loss, validation_loss, score, time.monotonic() - started
        ), weights

    def _train(self, steps: list[Any], done: int, full_rate: float) -> tuple[float, float]:
        """The mean loss, and the last learning rate."""
        settings, losses, rate = self.settings, [], full_rate
        self.network.train()
        for layer in self.network.modules():
            if settings.freeze_norms and isinstance(layer, torch.nn.BatchNorm2d | torch.nn.BatchNorm3d):
                layer.eval()
        made = batches(self.task, steps, loading_processes(self.device))
        for step, batch in enumerate(tqdm(made, f"epoch {done // self.length + 1}", leave=False, disable=None)):
            together = min(settings.accumulate, len(steps) - step + step % settings.accumulate)
            with torch.autocast(self.device.type, enabled=self.is_mixed):
                loss = self.task.loss(batch, self.device)
            torch.autograd.backward(self.scaler.scale(loss / together))
            losses.append(loss.detach())
            if step % settings.accumulate + 1 == together:
                rate = full_rate * schedule.share_of_rate(settings, done + step, settings.epochs * self.length)
                self._update(rate)
        # A batch that overflows in float16 is a step that the scaler has skipped.
        return float(torch.stack(losses).nan_to_num(math.nan, math.nan).nanmean()), rate

    def _update(self, learning_rate: float) -> None:
        self.optimiser.param_groups[0]["lr"] = learning_rate
        if self.settings.clip:
            self.scaler.unscale_(self.optimiser)
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), self.settings.clip)
        self.scaler.step(self.optimiser)
        self.scaler.update()
        self.optimiser.zero_grad()

    def _parts(self) -> dict[str, Any]:
        return {
            "network": self.network,
            "companion": self.companion,
            "average": self.average or torch.nn.Module(),
            "optimiser": self.optimiser,
            "scaler": self.scaler,
        }

    def _save(self) -> None:
        """One file holds it all, so that a kill cannot leave parts of two epochs."""
        state = {name: part.state_dict() for name, part in self._parts().items()}
        torch.save(state | {"best": self.best, "history": msgspec.to_builtins(self.history)}, buffer := io.BytesIO())
        self.run.write(CHECKPOINT, buffer.getvalue())
        self.run.write_json(HISTORY, self.history)

    def _load(self) -> None:
        if not (self.run.folder / CHECKPOINT).exists():
            return
        state = torch.load(self.run.folder / CHECKPOINT, "cpu")
        for name, part in self._parts().items():
            # A scaler that was off has no state, and nor have most companions.
            if state[name]:
                part.load_state_dict(state[name])
        self.best, self.history = state["best"], msgspec.convert(state["history"], list[Epoch])
        log.info(f"resuming after epoch {self.history[-1].epoch:g}")
