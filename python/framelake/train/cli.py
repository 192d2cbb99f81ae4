"""The command `framelake-train`. The result goes to stdout, and progress to stderr.

A run is one training, with a numbered folder of its own. A config with `data.folds` gets a run for each
cross-validation fold, and their models are registered together as one ensemble.
"""

import argparse
import logging
import os
import shutil
import signal
import sys
import tomllib
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from ..errors import Error
from ..lake import absolute
from . import UserError, config
from .lake import Lake
from .run import Run, newest

if TYPE_CHECKING:
    import torch


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser("framelake-train", description="Train a model on a lake, and register it there.")
    add = parser.add_argument
    add("source", metavar="CONFIG.toml|RUN", type=Path, help="a config, or a run's folder to resume or repeat")
    add("--lake", help="a folder, or s3://bucket/prefix (default: a run's own, FRAMELAKE_LAKE or ./lake)")
    add("--at", type=int, metavar="VERSION", help="the lake's version (default: a run's own, or the newest)")
    add("--runs", type=Path, metavar="FOLDER", help="where a new run's folder goes (default: beside RUN, or ./runs)")
    add("--device", choices=["auto", "cpu", "cuda"], default="auto", help="auto is the GPU if PyTorch can use one")
    add(
        "--restore",
        action="store_true",
        help="train nothing, and set CONFIG.toml back to its model's last finished run",
    )
    return parser.parse_args()


def restore(path: Path, runs: Path) -> str:
    """Rewrites the config at `path` with the settings of its model's last finished run, and returns a message.

    Only the model's name is read from the config, since the rest may be what has gone wrong.
    """
    try:
        name = str(tomllib.loads(path.read_text(encoding="utf-8-sig"))["name"])
    except (ValueError, KeyError) as error:
        raise UserError(f"{path}: it must be TOML that has the model's `name`") from error
    run = newest(runs, name)
    before = path.with_name(f"{path.name}.before")
    folder = run.folder
    settings = run.config
    if settings.name != name:
        # An ensemble's config is that of any of its folds, without the fold.
        settings = replace(settings, name=name, data=replace(settings.data, fold=msgspec.UNSET))
    if path.read_bytes() == msgspec.toml.encode(settings):
        return f"{path} has the parameters of {folder} already"
    shutil.copyfile(path, before)
    path.write_bytes(msgspec.toml.encode(settings))
    return f"{path} has the parameters of {folder} again, and what it had is in {before}"


def train(arguments: argparse.Namespace) -> str:
    """Trains a config, resumes or repeats a run, or with `--restore` only resets a config. Returns what to print."""
    if arguments.restore:
        return restore(arguments.source, arguments.runs or Path("runs"))
    source = Run(arguments.source) if arguments.source.is_dir() else config.read(arguments.source)
    # PyTorch takes seconds to import, so a mistyped config is refused before that.
    import torch

    from . import training

    device = choose_device(arguments.device)
    try:
        if isinstance(source, Run):
            version = source.origin.lake_version if arguments.at is None else arguments.at
            lake = Lake(absolute(arguments.lake or source.origin.lake), version)
            return training.resume_or_repeat(source, lake, arguments.runs or source.folder.resolve().parent, device)
        lake = Lake(absolute(arguments.lake or os.environ.get("FRAMELAKE_LAKE") or "lake"), arguments.at)
        return training.start(source, lake, arguments.runs or Path("runs"), device)
    except torch.OutOfMemoryError as error:
        raise UserError(
            f"the {device.type} device is out of memory: lower train.batch, or the size of the crops"
        ) from error


def choose_device(wanted: str) -> "torch.device":
    """Returns the device for `auto`, `cpu` or `cuda`."""
    import torch

    has_gpu = torch.cuda.is_available()
    if wanted == "cuda" and not has_gpu:
        raise UserError("--device cuda: PyTorch finds no GPU that it can use")
    return torch.device("cuda" if has_gpu and wanted != "cpu" else "cpu")


def silence_telemetry() -> None:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


def main() -> None:
    arguments = parse()
    log = logging.getLogger(__package__)
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    silence_telemetry()
    # The first process of a container ignores a signal that it does not handle.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        print(train(arguments))
    except (Error, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        print("interrupted: running this again resumes after the last finished epoch", file=sys.stderr)
        sys.exit(130)
