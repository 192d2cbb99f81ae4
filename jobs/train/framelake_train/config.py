"""A run's parameters. The defaults are the pellet paper's recipe, and `docs/training.md` explains each key."""

from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, field

from . import Refusal

Count = Annotated[int, Meta(ge=1)]
Positive = Annotated[float, Meta(gt=0)]
Share = Annotated[float, Meta(ge=0, le=1)]
Text = Annotated[str, Meta(min_length=1)]
Augmentation = Literal["flips", "light", "blur", "noise"]
Term = Literal["focal", "jaccard", "bce", "dice"]

# A scale that keeps the ratios of counts, at any bit depth.
COUNTS = {"method": "range", "low": 0, "high": 65535}


class Section(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    pass


class Data(Section, frozen=True):
    labels: Text
    videos: Text = "true"
    frames: Text = "true"
    split_by: Text = "video"
    validation: Annotated[float, Meta(gt=0, lt=1)] = 0.25


class Network(Section, frozen=True):
    architecture: Literal["unet", "compact"] = "unet"
    encoder: Text = "efficientnet_b0.ra_in1k"
    pretrained: bool = True
    weights: str = ""


class Crops(Section, frozen=True):
    size: Annotated[int, Meta(ge=64, multiple_of=32)] = 256
    per_frame: Count = 4
    on_foreground: Share = 0.5
    augment: tuple[Augmentation, ...] = ("flips", "light", "blur", "noise")


class Loss(Section, frozen=True):
    terms: Annotated[tuple[Term, ...], Meta(min_length=1)] = ("focal", "jaccard")
    gamma: Annotated[float, Meta(ge=1)] = 2.0
    speck_weight: Positive = 1.0


class Train(Section, frozen=True):
    batch: Count = 8
    learning_rate: Positive = 1e-3
    epochs: Count = 50
    least_gain: Annotated[float, Meta(ge=0)] = 1e-4
    reduce_after: Count = 5
    reduce_by: Annotated[float, Meta(gt=0, le=1)] = 0.2
    least_learning_rate: Positive = 1e-7
    stop_after: Count = 10
    freeze_norms: bool = False
    precision: Literal["auto", "float32", "mixed"] = "auto"


class Config(Section, frozen=True):
    name: Text
    data: Data
    description: str = ""
    task: Literal["segment"] = "segment"
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    # framelake checks and applies it.
    scale: dict[str, Any] = field(default_factory=dict)
    network: Network = Network()
    crops: Crops = Crops()
    loss: Loss = Loss()
    train: Train = Train()

    def __post_init__(self) -> None:
        if self.name.startswith("builtin/"):
            raise ValueError("`name` cannot begin with builtin/")
        if self.network.architecture == "compact":
            if self.scale not in ({}, COUNTS):
                raise ValueError("the compact network takes ratios of raw counts: leave out [scale]")
            self.scale.update(COUNTS)
        self.scale.setdefault("method", "minmax")

    def settings(self) -> dict[str, str]:
        """Every value that applies, as text, by its dotted name."""
        flat: dict[str, Any] = {}
        for key, value in msgspec.to_builtins(self).items():
            flat |= {f"{key}.{name}": item for name, item in value.items()} if isinstance(value, dict) else {key: value}
        if self.network.architecture != "unet":
            del flat["network.encoder"], flat["network.pretrained"]
        return {
            key: value if isinstance(value, str) else msgspec.json.encode(value).decode() for key, value in flat.items()
        }


def read(path: Path) -> Config:
    try:
        return msgspec.toml.decode(path.read_text(encoding="utf-8-sig"), type=Config)
    except (msgspec.MsgspecError, UnicodeDecodeError) as error:
        raise Refusal(f"{path}: {error}. docs/training.md lists the keys and their values") from error
