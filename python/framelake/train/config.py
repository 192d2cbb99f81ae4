"""Reads and validates a training config. Each task has its own type, made of the tables in `sections`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, UnsetType, field

from . import UserError
from .sections import (
    Classifier,
    ClassifyTrain,
    Count,
    Crops,
    Data,
    Detector,
    DetectTrain,
    FinetuneTrain,
    Loss,
    Network,
    Optimisation,
    Perturbation,
    Section,
    SegmentTrain,
    Side,
    Stack,
    Start,
    Teacher,
    TestTimeAugmentation,
    Text,
    Views,
)

# This scale keeps the ratios between counts at any bit depth, as the compact network needs.
COUNTS = {"method": "range", "low": 0, "high": 65535}


def _check(train: Optimisation, classes: tuple[str, ...]) -> None:
    """Makes the checks of `[train]` and `network.classes` that all tasks share."""
    if not (train.batch and train.learning_rate and train.epochs):
        raise ValueError("train.batch, train.learning_rate and train.epochs must be above 0")
    if train.schedule == "plateau" and not isinstance(train, SegmentTrain):
        raise ValueError("the schedule plateau is for segmenters")
    if train.average_from and (train.schedule == "plateau" or train.average_from > train.epochs):
        raise ValueError("train.average_from must be one of the epochs, and needs another schedule than plateau")
    if len(set(classes)) < len(classes):
        raise ValueError("network.classes names a class twice")


class Common(Section, frozen=True):
    """The keys that the configs of all tasks have."""

    name: Text
    data: Data
    description: str = ""
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    # The `framelake` program validates and applies the scale, so it has no type here.
    scale: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.name.startswith("builtin/"):
            raise ValueError("`name` cannot begin with builtin/")
        self.scale.setdefault("method", "minmax")

    def flat(self) -> dict[str, Any]:
        """Returns every value that applies to the run, by its dotted name."""
        flat: dict[str, Any] = {}
        for key, value in msgspec.to_builtins(self).items():
            flat |= {f"{key}.{name}": item for name, item in value.items()} if isinstance(value, dict) else {key: value}
        if flat.get("network.architecture") == "compact":
            del flat["network.encoder"], flat["network.pretrained"]
        return flat

    def settings(self) -> dict[str, str]:
        """Returns the values of `flat` as text, as the `trainings` table shows them."""
        flat = self.flat().items()
        return {key: value if isinstance(value, str) else msgspec.json.encode(value).decode() for key, value in flat}


class SegmentConfig(Common, frozen=True, tag_field="task", tag="segment"):
    """The config of a run with `task = "segment"`, which is the default."""

    resize: tuple[Side, Side] | UnsetType = UNSET
    stack: Stack | UnsetType = UNSET
    network: Network = Network()
    crops: Crops = Crops()
    loss: Loss = Loss()
    train: SegmentTrain = SegmentTrain()
    card: TestTimeAugmentation = TestTimeAugmentation()

    def __post_init__(self) -> None:
        network = self.network
        if network.architecture == "compact":
            if self.scale not in ({}, COUNTS):
                raise ValueError("the compact network takes ratios of raw counts: leave out [scale]")
            if network.classes:
                raise ValueError("the compact network has one class")
            self.scale.update(COUNTS)
        super().__post_init__()
        _check(self.train, network.classes)
        if any(name.strip("_").lower() == "background" for name in network.classes):
            raise ValueError("network.classes leaves out the background")
        if network.exclusive and (not network.classes or self.loss.speck_weight != 1):
            raise ValueError("network.exclusive needs network.classes, and takes no loss.speck_weight")
        if network.architecture in ("2.5d", "3d") and not self.stack:
            raise ValueError(f"the architecture {network.architecture} needs [stack]")


class DetectConfig(Common, frozen=True, tag_field="task", tag="detect"):
    """The config of a detector. Its default batch, rate and epochs depend on whether it has weights or a teacher."""

    network: Detector = Detector()
    views: Views = Views()
    train: DetectTrain = DetectTrain()
    teacher: Teacher | UnsetType = UNSET

    def __post_init__(self) -> None:
        super().__post_init__()
        batch = 20 if self.teacher else 16
        rate = 5e-4 if self.teacher else 5e-3
        epochs = 10 if self.network.weights and not self.teacher else 80
        given = self.train
        defaults = {"batch": given.batch or batch, "learning_rate": given.learning_rate or rate}
        train = msgspec.structs.replace(given, epochs=given.epochs or epochs, **defaults)
        msgspec.structs.force_setattr(self, "train", train)
        _check(train, self.network.classes)
        if self.data.folds:
            raise ValueError("detectors do not form an ensemble, so they have no data.folds")
        if self.teacher and not self.network.weights:
            raise ValueError("[teacher] needs network.weights: the model of a burn-in, or a fine-tuned one")
        if self.teacher and (not train.freeze_norms or train.batch < 2):
            raise ValueError("[teacher] needs train.freeze_norms, and a train.batch of at least 2")


class ClassifyConfig(Common, frozen=True, tag_field="task", tag="classify"):
    """The config of a classifier."""

    resize: tuple[Side, Side] = (224, 224)
    perturb: tuple[Perturbation, ...] = ()
    class_weights: dict[str, Count] = field(default_factory=dict)
    network: Classifier = Classifier()
    train: ClassifyTrain = ClassifyTrain()
    card: TestTimeAugmentation = TestTimeAugmentation()

    def __post_init__(self) -> None:
        super().__post_init__()
        _check(self.train, self.network.classes)
        if not isinstance(self.data.validation, str) and not 0.01 <= self.data.validation <= 0.5:
            raise ValueError("data.validation must be from 0.01 to 0.5")
        if self.train.min_epochs > self.train.epochs:
            raise ValueError(f"train.min_epochs is {self.train.min_epochs}, which is more than train.epochs")
        if "colorwise" in self.perturb and not {"contrast", "luminance"} & set(self.perturb):
            raise ValueError("the perturbation colorwise needs contrast or luminance")
        if "rotation_90" in self.perturb and self.resize[0] != self.resize[1]:
            raise ValueError("the perturbation rotation_90 needs a square `resize`")


class FinetuneConfig(Common, frozen=True, tag_field="task", tag="finetune"):
    """The config that `framelake finetune` writes."""

    # It learns from all labelled frames, from their checked areas alone, or by distillation from a model's masks.
    source: Literal["labelled", "checked", "model"] = "labelled"
    network: Start = Start()
    train: FinetuneTrain = FinetuneTrain()

    def __post_init__(self) -> None:
        if self.scale not in ({}, COUNTS) or self.data != Data(self.data.labels):
            raise ValueError("a fine-tuning takes no [scale], and of [data] only `labels`")
        self.scale.update(COUNTS)
        super().__post_init__()
        _check(self.train, ())

    @property
    def distils(self) -> bool:
        return self.source == "model"


# These configs may name an earlier run's weights.
WeightedConfig = SegmentConfig | DetectConfig | ClassifyConfig
Config = WeightedConfig | FinetuneConfig


def read(path: Path) -> Config:
    """Reads a TOML file as the config of the task that it names."""
    try:
        keys = {"task": "segment"} | msgspec.toml.decode(path.read_text(encoding="utf-8-sig"))
        config: Config = msgspec.convert(keys, Config)
    except (msgspec.MsgspecError, UnicodeDecodeError) as error:
        raise UserError(f"{path}: {error}. docs/training.md lists the keys and their values") from error
    return config
