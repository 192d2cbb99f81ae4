"""The TOML tables of a training config. The defaults are the papers' recipes, and the manual explains each key."""

from typing import Annotated, Literal

import msgspec
from msgspec import UNSET, Meta, UnsetType

Count = Annotated[int, Meta(ge=1)]
Whole = Annotated[int, Meta(ge=0)]
Positive = Annotated[float, Meta(gt=0)]
Share = Annotated[float, Meta(ge=0, le=1)]
Text = Annotated[str, Meta(min_length=1)]
Side = Annotated[int, Meta(ge=64, multiple_of=32)]
Augmentation = Literal["flips", "light", "blur", "noise", "gamma", "rotation", "cutout", "mixup", "cutmix"]
Term = Literal["focal", "jaccard", "bce", "dice"]
Optimiser = Literal["adam", "adamw", "sgd"]
Schedule = Literal["plateau", "constant", "steps", "cosine", "one-cycle"]
Perturbation = Literal[
    "horizontal_flip", "vertical_flip", "rotation_90", "rotation", "contrast", "luminance", "colorwise", "gradation",
    "zoom_in", "sharpen", "blur", "distortion", "noise",
]  # fmt: skip

DEFAULT_VALIDATION = 0.25


class Section(msgspec.Struct, forbid_unknown_fields=True, frozen=True):
    """The base of every table. It is immutable, and refuses unknown keys."""


class Data(Section, frozen=True):
    """`[data]` says which frames and labels to use, and how to split them."""

    labels: Text
    videos: Text = "true"
    frames: Text = "true"
    split_by: Text = "video"
    validation: Annotated[float, Meta(gt=0, lt=1)] | Text = DEFAULT_VALIDATION
    budget: Count | dict[str, Count] | UnsetType = UNSET
    folds: Annotated[int, Meta(ge=2)] | UnsetType = UNSET
    # The run holds out this fold, counted from 1. If it is unset, each fold gets a run, and they become an ensemble.
    fold: Count | UnsetType = UNSET

    def __post_init__(self) -> None:
        if self.fold and self.fold > (self.folds or 0):
            raise ValueError("`fold` must be one of `folds`")
        if self.folds and self.validation != DEFAULT_VALIDATION:
            raise ValueError("each of `folds` is held out in turn, so `validation` does not apply")


class Network(Section, frozen=True):
    """`[network]` of a segmenter."""

    architecture: Literal["unet", "linknet", "segformer", "2.5d", "3d", "compact"] = "unet"
    encoder: Text = "efficientnet_b0.ra_in1k"
    pretrained: bool = True
    weights: str = ""
    classes: tuple[Text, ...] = ()
    exclusive: bool = False
    group: Count = 4

    def outputs(self) -> int:
        """Returns the number of output channels. Exclusive classes have one more, for the background."""
        return max(len(self.classes), 1) + self.exclusive


class Stack(Section, frozen=True):
    """`[stack]` gives a segmenter several frames as input: a window in time, or the slices of a volume."""

    before: Whole | UnsetType = UNSET
    after: Whole | UnsetType = UNSET
    slices: tuple[Whole, Whole] | UnsetType = UNSET

    def __post_init__(self) -> None:
        given = [key for key in self.__struct_fields__ if getattr(self, key) is not UNSET]
        if given not in (["before", "after"], ["slices"]) or not 1 <= len(self.offsets()) <= 256:
            raise ValueError("it takes `before` and `after`, or `slices = [FIRST, LAST]`, for up to 256 frames")

    def offsets(self) -> range:
        """Returns the stack's frames relative to the one that has the mask, which in a volume is frame 0."""
        first, last = self.slices or (-(self.before or 0), self.after or 0)
        return range(first, last + 1)


class Crops(Section, frozen=True):
    """`[crops]` sets the size, number and augmentation of a segmenter's training crops."""

    # msgspec 0.23 corrupts its memory over a union of a constrained integer and a tuple.
    size: int | tuple[int, int] = 256
    per_frame: Count = 4
    on_foreground: Share = 0.5
    augment: tuple[Augmentation, ...] = ("flips", "light", "blur", "noise")
    rotation_deg: Annotated[float, Meta(ge=0, le=180)] = 10

    def __post_init__(self) -> None:
        if any(side < 64 or side % 32 for side in (self.size if isinstance(self.size, tuple) else [self.size])):
            raise ValueError("`size` must be a multiple of 32, from 64")


class Loss(Section, frozen=True):
    """`[loss]` lists the terms of a segmenter's loss."""

    terms: Annotated[tuple[Term, ...], Meta(min_length=1)] = ("focal", "jaccard")
    gamma: Annotated[float, Meta(ge=1)] = 2.0
    speck_weight: Positive = 1.0
    smoothing: Annotated[float, Meta(ge=0, lt=1)] = 0


class TestTimeAugmentation(Section, frozen=True):
    """`[card]` sets test-time augmentation, which is copied to the card and does not affect training."""

    flips: bool = False
    rotations: bool = False


class Optimisation(Section, frozen=True):
    """The keys of `[train]` that all tasks have."""

    batch: Whole = 8
    learning_rate: Annotated[float, Meta(ge=0)] = 1e-3
    epochs: Whole = 50
    optimiser: Optimiser = "adam"
    momentum: Annotated[float, Meta(ge=0, lt=1)] = 0.9
    weight_decay: Annotated[float, Meta(ge=0)] = 0
    clip: Annotated[float, Meta(ge=0)] = 0
    accumulate: Count = 1
    schedule: Schedule = "constant"
    warm_up: Whole = 0
    drops: tuple[Share, ...] = (1 / 2, 2 / 3)
    average_from: Whole = 0
    freeze_norms: bool = False
    freeze_norms_from: Whole = 0
    precision: Literal["auto", "float32", "mixed"] = "auto"


class SegmentTrain(Optimisation, frozen=True):
    """`[train]` of a segmenter, which adds the keys of the plateau schedule."""

    schedule: Schedule = "plateau"
    least_gain: Annotated[float, Meta(ge=0)] = 1e-4
    reduce_after: Count = 5
    reduce_by: Annotated[float, Meta(gt=0, le=1)] = 0.2
    least_learning_rate: Positive = 1e-7
    stop_after: Count = 10


class DetectTrain(Optimisation, frozen=True):
    """`[train]` of a detector, whose epoch is a fixed number of `steps`."""

    # Where one of the next three is 0, `config.DetectConfig` fills in the default for the stage of training.
    batch: Whole = 0
    learning_rate: Annotated[float, Meta(ge=0)] = 0
    epochs: Whole = 0
    optimiser: Optimiser = "sgd"
    weight_decay: Annotated[float, Meta(ge=0)] = 1e-4
    clip: Annotated[float, Meta(ge=0)] = 35
    schedule: Schedule = "steps"
    warm_up: Whole = 500
    freeze_norms: bool = True
    steps: Count = 1000


class ClassifyTrain(Optimisation, frozen=True):
    """`[train]` of a classifier, which adds the keys of early stopping."""

    batch: Whole = 16
    epochs: Whole = 30
    optimiser: Optimiser = "adamw"
    weight_decay: Annotated[float, Meta(ge=0)] = 0.01
    schedule: Schedule = "cosine"
    min_epochs: Whole = 10
    patience: Whole = 5


class FinetuneTrain(Optimisation, frozen=True):
    """`[train]` of a fine-tuning, whose epoch is a fixed number of `steps`."""

    epochs: Whole = 20
    steps: Count = 100
    optimiser: Optimiser = "adamw"
    learning_rate: Annotated[float, Meta(ge=0)] = 2e-3
    weight_decay: Annotated[float, Meta(ge=0)] = 0.02
    clip: Annotated[float, Meta(ge=0)] = 1
    schedule: Schedule = "cosine"
    warm_up: Whole = 30


class Start(Section, frozen=True):
    """`[network]` of a fine-tuning names the lake's model that it starts from."""

    model: Text = "builtin/fragments"


class Detector(Section, frozen=True):
    """`[network]` of a detector."""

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
    """`[views]` sets how a detector's frames are cropped and augmented."""

    crop: Side | UnsetType = UNSET
    on_object: Share = 0.75
    zoom: Annotated[float, Meta(ge=1, le=4)] = 1.25
    light: Annotated[float, Meta(ge=0, lt=1)] = 0.2
    shear_deg: Annotated[float, Meta(ge=0, le=45)] = 10


class Teacher(Section, frozen=True):
    """`[teacher]` switches on semi-supervised training of a detector with SoftTeacher."""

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


class Classifier(Section, frozen=True):
    """`[network]` of a classifier."""

    size: Literal["small", "normal", "large", "extra-large"] = "normal"
    pretrained: bool = True
    weights: str = ""
    classes: tuple[Text, ...] = ()
