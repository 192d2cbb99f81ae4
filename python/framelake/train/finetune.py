"""The process behind `framelake finetune`, which fits a config to the time allowed, and trains it as any other.

It writes one JSON event for each line to stdout, and ends when its stdin closes.
"""

import argparse
import copy
import json
import logging
import math
import os
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from ..errors import Error
from ..lake import absolute
from .cli import choose_device, silence_telemetry
from .config import FinetuneConfig
from .lake import Lake
from .run import SCORES
from .sections import Data, FinetuneTrain, Start

if TYPE_CHECKING:
    from .training import Training

# So small a network gains nothing from more threads.
MAX_THREADS = 8
# The speed is measured over this many steps, after as many to warm up.
TRIAL_STEPS = 12
# Exporting and scoring are allowed the time of the start-up, which loads as much, and this many seconds more.
CLOSING_SECONDS = 8
# The steps may fill this share of the time that is left, since a machine's speed varies.
SAFETY = 0.9
# The number of steps is a power of this, so that the same command on the same machine mostly gives the same run.
STEP_RATIO = 2**0.25
# No more steps than this are taken for each minute that is allowed, however fast the machine is.
MAX_STEPS_PER_MINUTE = 4000
FEW_STEPS = 200


def emit(kind: str, content: Any) -> None:
    print(json.dumps({kind: content}), file=sys.__stdout__, flush=True)


class EventHandler(logging.Handler):
    """Turns the training's log into events."""

    def emit(self, record: logging.LogRecord) -> None:
        if hasattr(record, "progress"):
            emit("progress", record.progress)
        elif record.levelno > logging.INFO:
            emit("warning", record.getMessage().removeprefix("warning: "))
        else:
            emit("info", record.getMessage())


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("name")
    for option, kind in {"labels": str, "source": str, "lake": str, "device": str, "minutes": float}.items():
        parser.add_argument(f"--{option}", type=kind, required=True)
    parser.add_argument("--from", dest="start", required=True)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--runs", type=Path, required=True)
    return parser.parse_args()


def seconds_per_step(training: "Training", config: FinetuneConfig) -> tuple[float, float]:
    """Times the training loop on a copy of the network. Returns the seconds of a step, and those of a validation."""
    from .loop import Loop
    from .run import RunFolder

    task = copy.copy(training.task)
    task.network = copy.deepcopy(task.network)
    task.config = replace(config, train=replace(config.train, steps=TRIAL_STEPS))
    with tempfile.TemporaryDirectory() as scratch:
        loop = Loop(task, task.config.train, config.seed, RunFolder(Path(scratch)), training.device)
        loop.time_a_round()
        stepping, validating = loop.time_a_round()
    return stepping / TRIAL_STEPS, validating


def steps_that_fit(training: "Training", config: FinetuneConfig, minutes: float, started: float) -> int:
    """Returns the number of steps, over all epochs, with which the command that `started` ends within its minutes."""
    epochs = config.train.epochs
    step, validation = seconds_per_step(training, config)
    start_up = time.monotonic() - started
    left = SAFETY * (60 * minutes - 2 * start_up - CLOSING_SECONDS) - epochs * validation
    each = min(left / step, MAX_STEPS_PER_MINUTE * minutes) / epochs
    total = epochs * round(STEP_RATIO ** math.floor(math.log(max(each, 1), STEP_RATIO)))
    if total < FEW_STEPS:
        emit("warning", f"this machine takes only {total} steps in that time, which teach little: give it more minutes")
    return total


def finetune(arguments: argparse.Namespace, started: float) -> dict[str, Any]:
    """Trains and scores the model, and returns the last event's content."""
    import torch

    from . import annotations
    from .training import Training

    device = choose_device(arguments.device)
    torch.set_num_threads(min(arguments.threads, MAX_THREADS))
    is_mixed = device.type == "cuda" or torch.cpu._is_avx512_bf16_supported()
    train = FinetuneTrain(precision="mixed" if is_mixed else "float32", batch=32 if device.type == "cuda" else 8)
    data = Data(arguments.labels)
    config = FinetuneConfig(arguments.name, data, source=arguments.source, network=Start(arguments.start), train=train)
    lake = Lake(absolute(arguments.lake)).pinned()
    videos = annotations.roles(config, annotations.pick_frames(lake, config))
    training = Training(config, lake, videos, arguments.runs, device)

    total = arguments.steps or steps_that_fit(training, config, arguments.minutes, started)
    training.configure(replace(config, train=replace(train, steps=math.ceil(total / train.epochs))))
    run = training.open_run(training.origin)
    summary = training.finish(run)
    is_better = json.loads((run.folder / SCORES).read_bytes())["is_better"]
    return {"summary": summary, "is_better": is_better, "is_added": run.is_registered()}


def end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def main() -> None:
    started = time.monotonic()
    arguments = parse()
    threading.Thread(target=end_with_parent, daemon=True).start()
    # Whatever a library prints must not pass for an event.
    sys.stdout = sys.stderr
    log = logging.getLogger(__package__)
    log.addHandler(EventHandler())
    log.setLevel(logging.INFO)
    silence_telemetry()
    try:
        emit("finished", finetune(arguments, started))
    except (Error, OSError) as error:
        emit("error", str(error))


if __name__ == "__main__":
    main()
