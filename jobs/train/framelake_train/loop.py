"""The training loop. It goes on from a run's last finished epoch, to the same end as if it had never stopped."""

import copy
import io
import logging
import math
import os
import time
from typing import Any

import msgspec
import numpy as np
import torch
from tqdm import tqdm

from . import Refusal, schedule
from .config import Steps
from .run import CHECKPOINT, HISTORY, Epoch, Run
from .task import Task

MOST_LOADING_PROCESSES = 8

log = logging.getLogger(__name__)


class Loop:
    def __init__(self, task: Task[Any], run: Run, device: torch.device) -> None:
        self.task, self.run, self.device, self.settings = task, run, device, run.config.train
        self.network = task.network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.companion = task.companion.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.optimiser = schedule.optimiser(self.network.parameters(), self.settings)
        on_gpu = device.type == "cuda"
        self.is_mixed = self.settings.precision == "mixed" or (self.settings.precision == "auto" and on_gpu)
        # A GPU's half precision is float16, whose gradients need scaling. A CPU's is bfloat16.
        self.scaler = torch.amp.GradScaler(device.type, enabled=self.is_mixed and on_gpu)
        self.processes = min(MOST_LOADING_PROCESSES, len(os.sched_getaffinity(0)) - 1) if on_gpu else 0
        self.history: list[Epoch] = []
        self.best: dict[str, Any] = {}

    def fit(self) -> int:
        """Leaves the best weights in the network, on the CPU, and gives their epoch."""
        self._load()
        verdict = self._verdict()
        while not verdict.is_over:
            epoch = self._epoch(len(self.history) + 1, verdict.learning_rate)
            if not math.isfinite(epoch.training_loss + epoch.validation_loss):
                cause = f"the loss is not finite in epoch {epoch.epoch}, so train.learning_rate may be too high"
                if not self.history:
                    raise Refusal(cause)
                log.warning(f"warning: {cause}. The run ends here, with its best epoch")
                break
            self.history.append(epoch)
            verdict = self._verdict()
            is_best = verdict.best_epoch == epoch.epoch
            if is_best:
                self.best = copy.deepcopy(self.network.state_dict())
            self._save()
            log.info(
                f"epoch {epoch.epoch}: rate {epoch.learning_rate:.2g}, loss {epoch.training_loss:.4f}, validation loss "
                f"{epoch.validation_loss:.4f}, {self.task.metric} {epoch.score:.4f}, {epoch.seconds:.0f} s"
                + (", the best so far" if is_best else "")
            )
        self.network.load_state_dict(self.best)
        self.network.to("cpu", memory_format=torch.contiguous_format).eval()
        return verdict.best_epoch

    def _verdict(self) -> schedule.Verdict:
        return schedule.judge([epoch.validation_loss for epoch in self.history], self.settings)

    def _epoch(self, number: int, full_rate: float) -> Epoch:
        started, losses, learning_rate = time.monotonic(), [], full_rate
        random = np.random.default_rng([self.run.config.seed, number])
        torch.manual_seed(int(random.integers(2**63)))
        self.network.train()
        for layer in self.network.modules():
            if self.settings.freeze_norms and isinstance(layer, torch.nn.BatchNorm2d):
                layer.eval()
        batches = tqdm(self.task.batches(random, self.processes), f"epoch {number}", leave=False, disable=None)
        for step, batch in enumerate(batches):
            learning_rate = full_rate * schedule.share_of_rate(self.settings, number, step)
            self.optimiser.param_groups[0]["lr"] = learning_rate
            self.optimiser.zero_grad()
            with torch.autocast(self.device.type, enabled=self.is_mixed):
                loss = self.task.loss(batch, self.device)
            torch.autograd.backward(self.scaler.scale(loss))
            if isinstance(self.settings, Steps):
                self.scaler.unscale_(self.optimiser)
                torch.nn.utils.clip_grad_norm_(self.network.parameters(), self.settings.clip)
            self.scaler.step(self.optimiser)
            self.scaler.update()
            losses.append(loss.detach())
        self.network.eval()
        with torch.no_grad():
            validation_loss, score = self.task.validate(self.device)
        # A batch that overflows in float16 is a step that the scaler has skipped.
        training_loss = float(torch.stack(losses).nan_to_num(math.nan, math.nan).nanmean())
        return Epoch(number, learning_rate, training_loss, validation_loss, score, time.monotonic() - started)

    def _parts(self) -> dict[str, Any]:
        return {
            "network": self.network,
            "companion": self.companion,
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
        log.info(f"resuming after epoch {len(self.history)}")
