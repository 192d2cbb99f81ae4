"""A run's parameters. The defaults are the papers' recipes, and the manual explains each key."""

from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, UnsetType, field

from . import Refusal

Count = Annotated[int, Meta(ge=1)]
Positive = Annotated[float, Meta(gt=0)]
Share = Annotated[float, Meta(ge=0, le=1)]
Text = Annotated[str, Meta(min_length=1)]
Augmentation = Literal["flips", "light", "blur", "noise"]
Precision = Literal["auto", "float32", "mixed"]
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
    validation: Annotated[float, Meta(gt=0, lt=1)] | Text = 0.25
    budget: Count | dict[str, Count] | UnsetType = UNSET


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
    precision: Precision = "auto"


class Detector(Section, frozen=True):
    backbone: Text = "resnet50.a1_in1k"
    pretrained: bool = True
    weights: str = ""
    classes: tuple[Text, ...] = ()
    anchors: Annotated[tuple[Count, ...], Meta(min_length=1, max_length=5)] = (16, 32, 64, 128, 256)
    ratios: Annotated[tuple[Positive, ...], Meta(min_length=1)] = (0.25, 0.5, 1, 2)
    channels: Count = 256
    hidden: Count = 1024
    proposals: Count = 1000
    regions: Annotated[int, Meta(ge=4)] = 512


class Views(Section, frozen=True):
    crop: Annotated[int, Meta(ge=64, multiple_of=32)] | UnsetType = UNSET
    on_object: Share = 0.75
    zoom: Annotated[float, Meta(ge=1, le=4)] = 1.25
    light: Annotated[float, Meta(ge=0, lt=1)] = 0.2
    shear_deg: Annotated[float, Meta(ge=0, le=45)] = 10


class Steps(Section, frozen=True):
    optimiser: Literal["sgd", "adamw"] = "sgd"
    # These three follow from the stage, unless they are given.
    batch: Annotated[int, Meta(ge=0)] = 0
    learning_rate: Annotated[float, Meta(ge=0)] = 0
    epochs: Annotated[int, Meta(ge=0)] = 0
    steps: Count = 1000
    warm_up: Annotated[int, Meta(ge=0)] = 500
    drops: tuple[Share, ...] = (1 / 2, 2 / 3)
    momentum: Annotated[float, Meta(ge=0, lt=1)] = 0.9
    weight_decay: Annotated[float, Meta(ge=0)] = 1e-4
    clip: Positive = 35
    freeze_norms: bool = True
    precision: Precision = "auto"


class Teacher(Section, frozen=True):
    videos: Text
    budget: Count = 5000
    share: Annotated[float, Meta(gt=0, lt=1)] = 0.8
    weight: Positive = 4
    ema: Share = 0.999
    least_score: Share = 0.5
    sure_score: Share = 0.9
    jitters: Annotated[int, Meta(ge=2)] = 10
    jitter: Positive = 0.06
    steady: Positive = 0.02


class Common(Section, frozen=True):
    name: Text
    data: Data
    description: str = ""
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    # framelake checks and applies it.
    scale: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.name.startswith("builtin/"):
            raise ValueError("`name` cannot begin with builtin/")
        self.scale.setdefault("method", "minmax")

    def settings(self) -> dict[str, str]:
        """Every value that applies, as text, by its dotted name."""
        flat: dict[str, Any] = {}
        for key, value in msgspec.to_builtins(self).items():
            flat |= {f"{key}.{name}": item for name, item in value.items()} if isinstance(value, dict) else {key: value}
        if flat.get("network.architecture") == "compact":
            del flat["network.encoder"], flat["network.pretrained"]
        return {
            key: value if isinstance(value, str) else msgspec.json.encode(value).decode() for key, value in flat.items()
        }


class SegmentConfig(Common, frozen=True, tag_field="task", tag="segment"):
    network: Network = Network()
    crops: Crops = Crops()
    loss: Loss = Loss()
    train: Train = Train()

    def __post_init__(self) -> None:
        if self.network.architecture == "compact":
            if self.scale not in ({}, COUNTS):
                raise ValueError("the compact network takes ratios of raw counts: leave out [scale]")
            self.scale.update(COUNTS)
        super().__post_init__()


class DetectConfig(Common, frozen=True, tag_field="task", tag="detect"):
    network: Detector = Detector()
    views: Views = Views()
    train: Steps = Steps()
    teacher: Teacher | UnsetType = UNSET

    def __post_init__(self) -> None:
        super().__post_init__()
        batch, rate, epochs = (20, 5e-4, 80) if self.teacher else (16, 5e-3, 10 if self.network.weights else 80)
        given = self.train
        usual = {"batch": given.batch or batch, "learning_rate": given.learning_rate or rate}
        train = msgspec.structs.replace(given, epochs=given.epochs or epochs, **usual)
        msgspec.structs.force_setattr(self, "train", train)
        if len(set(self.network.classes)) < len(self.network.classes):
            raise ValueError("network.classes names a class twice")
        if self.teacher and not self.network.weights:
            raise ValueError("[teacher] needs network.weights: the model of a burn-in, or a fine-tuned one")
        if self.teacher and (not train.freeze_norms or train.batch < 2):
            raise ValueError("[teacher] needs train.freeze_norms, and a train.batch of at least 2")


Config = SegmentConfig | DetectConfig


def read(path: Path) -> Config:
    try:
        keys = {"task": "segment"} | msgspec.toml.decode(path.read_text(encoding="utf-8-sig"))
        config: Config = msgspec.convert(keys, Config)
    except (msgspec.MsgspecError, UnicodeDecodeError) as error:
        raise Refusal(
            f"{path}: {error}. docs/training.md and docs/adapting.md list the keys and their values"
        ) from error
    return config
