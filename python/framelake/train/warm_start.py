"""Starts a run from the weights of an earlier run, which `network.weights` names.

A run is one training, with a folder of its own.
"""

import pickle
from pathlib import Path

import torch
from msgspec.structs import replace

from . import UserError
from .config import FinetuneConfig, SegmentConfig, WeightedConfig
from .run import ORIGIN, WEIGHTS, Run, newest

# Weights would still load if one of these keys changed, but they would then mean something else.
FIXED_KEYS = ("scale.", "network.anchors", "network.ratios", "network.exclusive")


def resolve_weights(config: WeightedConfig, parent: Path) -> WeightedConfig:
    """Returns the config with a model's name in `network.weights` replaced by its last run's weights in `parent`."""
    name = config.network.weights
    if not name or name.endswith(".pt"):
        return config
    run = newest(parent, name)
    if run.config.name != name:
        raise UserError(f"network.weights: '{name}' is an ensemble, so name one of its folds, as '{run.config.name}'")
    return replace(config, network=replace(config.network, weights=str(run.folder / WEIGHTS)))


def ancestors(config: WeightedConfig) -> list[Run]:
    """Lists the runs that a config's first weights descend from, nearest first, while their folders exist."""
    folder = Path(config.network.weights).parent
    if not config.network.weights or not (folder / ORIGIN).exists():
        return []
    run = Run(folder)
    if isinstance(run.config, FinetuneConfig):
        raise UserError(f"network.weights: {folder} is a run of `framelake finetune`, whose --from continues it")
    return [run, *(ancestors(run.config) if Path(run.config.network.weights).parent != folder else [])]


def check_file(config: WeightedConfig) -> None:
    """Checks that the file in `network.weights` exists, if one is named."""
    if (file := config.network.weights) and not Path(file).is_file():
        raise UserError(f"network.weights: there is no file {file}. The path is taken from the working folder")


def check_compatible(config: WeightedConfig, run: Run) -> None:
    """Checks that the config keeps the settings of `run` on which the meaning of its weights depends."""
    ours = config.flat()
    theirs = run.config.flat()
    for key in sorted(ours | theirs):
        matters = key.startswith(FIXED_KEYS) or (key == "network.classes" and isinstance(config, SegmentConfig))
        if matters and ours.get(key) != theirs.get(key):
            had = f"with {key} = {run.config.settings()[key]}" if key in theirs else f"without {key}"
            raise UserError(f"network.weights: {run.folder} was trained {had}, so this run must be too")


def load(network: torch.nn.Module, file: str) -> None:
    """Loads an earlier run's weights into the network, and explains a file that does not fit."""
    try:
        network.load_state_dict(torch.load(file, "cpu"))
    except (RuntimeError, EOFError, pickle.UnpicklingError) as error:
        raise UserError(
            f"network.weights: {file} is not the {WEIGHTS} of a run with this network. "
            "Copy [network] from that run's config.toml, and give it frames with as many channels"
        ) from error
