"""Going on from the weights of an earlier run, which `network.weights` names."""

import pickle
from pathlib import Path

import torch
from msgspec.structs import replace

from . import Refusal
from .config import Config, SegmentConfig
from .run import ORIGIN, WEIGHTS, Run, newest

# Weights load under other values of these keys, and then mean something else.
FIXED = ("scale.", "network.anchors", "network.ratios", "network.exclusive")


def with_file(config: Config, parent: Path) -> Config:
    """A model's name is turned into the file of its last run in `parent`."""
    name = config.network.weights
    if not name or name.endswith(".pt"):
        return config
    run = newest(parent, name)
    if run.config.name != name:
        raise Refusal(f"network.weights: '{name}' is an ensemble, so name one of its folds, as '{run.config.name}'")
    return replace(config, network=replace(config.network, weights=str(run.folder / WEIGHTS)))


def ancestors(config: Config) -> list[Run]:
    """The run whose weights a config starts from, then that run's own, and so on, while their folders exist."""
    folder = Path(config.network.weights).parent
    if not config.network.weights or not (folder / ORIGIN).exists():
        return []
    run = Run(folder)
    return [run, *(ancestors(run.config) if Path(run.config.network.weights).parent != folder else [])]


def check_file(config: Config) -> None:
    if (file := config.network.weights) and not Path(file).is_file():
        raise Refusal(f"network.weights: there is no file {file}. The path is taken from the working folder")


def check_meaning(config: Config, run: Run) -> None:
    """The weights of `run` must mean under this config what they meant there."""
    ours, theirs = config.flat(), run.config.flat()
    for key in sorted(ours | theirs):
        matters = key.startswith(FIXED) or (key == "network.classes" and isinstance(config, SegmentConfig))
        if matters and ours.get(key) != theirs.get(key):
            had = f"with {key} = {run.config.settings()[key]}" if key in theirs else f"without {key}"
            raise Refusal(f"network.weights: {run.folder} was trained {had}, so this run must be too")


def load(network: torch.nn.Module, file: str) -> None:
    try:
        network.load_state_dict(torch.load(file, "cpu"))
    except (RuntimeError, EOFError, pickle.UnpicklingError) as error:
        raise Refusal(
            f"network.weights: {file} is not the {WEIGHTS} of a run with this network. "
            "Copy [network] from that run's config.toml, and give it frames with as many channels"
        ) from error
