"""The classification task, which gives each whole frame one class.

A card is the TOML file that tells framelake how to run the exported ONNX graph.
"""

import functools
import logging
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..onnx_export import write_onnx
from . import UserError, classes
from .config import ClassifyConfig
from .crops import CACHE_BYTES
from .export import CHECKED_FRAMES, run_card, scaling_keys, tta_keys, write_card
from .frames import Frames
from .lake import Lake, identifier
from .networks import IMAGENET_MEAN, IMAGENET_STD, explain_load_errors, needs_pretrained
from .perturb import perturb
from .samples import resized
from .sections import Classifier
from .split import Video, by_role, labelled_frames

# These are the timm models for the values of `network.size`.
SIZES = {
    "small": "mobilenetv3_small_100.lamb_in1k",
    "normal": "resnet18.a1_in1k",
    "large": "resnet34.a1_in1k",
    "extra-large": "resnet50.a1_in1k",
}
# PyTorch and ONNX Runtime may differ by this much in a probability.
TOLERANCE = 1e-3

# A step lists a batch's images, each as a frame's index and the seed of its perturbations.
Step = list[tuple[int, int]]

log = logging.getLogger(__name__)


class Network(nn.Module):
    """A timm classifier that normalises its input as for ImageNet, and gives one logit for each class."""

    def __init__(self, settings: Classifier, channels: int, outputs: int) -> None:
        super().__init__()
        name = SIZES[settings.size]
        with explain_load_errors(f"the {settings.size} network, {name}"):
            self.layers = timm.create_model(name, needs_pretrained(settings), in_chans=channels, num_classes=outputs)

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.layers((images - IMAGENET_MEAN) / IMAGENET_STD)
        return logits


def scores(truth: Tensor, found: Tensor) -> tuple[float, float]:
    """Returns the macro precision and macro F1 over the classes that are true or predicted, as `class_scores` does."""
    present = torch.cat([truth, found]).unique()[:, None]  # type: ignore[no-untyped-call]
    true_positives = ((truth == present) & (found == present)).sum(1).double()
    actual = (truth == present).sum(1)
    predicted = (found == present).sum(1)
    precision = true_positives / predicted.clamp(min=1)
    f1 = 2 * true_positives / (actual + predicted)
    return float(precision.mean()), float(f1.mean())


class Classification:
    """The `task.Task` for classifiers. It holds the labelled frames, their classes and the network."""

    metric = "f1"

    def __init__(
        self, config: ClassifyConfig, lake: Lake, videos: list[Video], folder: Path, processes: int = 0
    ) -> None:
        self.config = config
        self.lake = lake
        labels = identifier(config.data.labels)
        (row,) = lake.rows(f"SELECT arrow_typeof({labels}) AS type FROM frames LIMIT 1")
        if not row["type"].startswith(("Utf8", "LargeUtf8", "Int", "Boolean")):
            raise UserError(f"data.labels: '{config.data.labels}' must hold each frame's class as text")
        picked = labelled_frames(lake, config.data, videos)
        self.frames = Frames(lake, f"CAST({labels} AS VARCHAR)", picked, config.scale, folder)
        self.indices = by_role(self.frames.frame_ids, videos)
        self.scaling = scaling_keys(config.scale, self.frames.bit_depths)
        names = [self.frames.label(index).as_py() for index in range(len(self.frames.frame_ids))]
        self.classes = classes.resolve(config.network, set(names))
        if len(self.classes) < 2:
            raise UserError(f"every label is '{names[0]}', and a classifier needs at least two classes")
        if unknown := sorted(set(config.class_weights) - set(self.classes)):
            raise UserError(f"class_weights names '{unknown[0]}', but the classes are: {', '.join(self.classes)}")
        if untrained := sorted(set(names) - {names[index] for index in self.indices["training"]}):
            raise UserError(f"only validation videos have the class '{untrained[0]}': pick more, or try another seed")
        if unscored := sorted(set(names) - {names[index] for index in self.indices["validation"]}):
            log.warning(
                f"warning: no validation frame has the class '{unscored[0]}', so a model that never finds it can "
                "score 1 and be kept: raise data.validation, or try another seed"
            )
        self.targets = torch.tensor([self.classes.index(name) for name in names])
        self.repeats = [config.class_weights.get(names[index], 1) for index in self.indices["training"]]
        self.network = Network(config.network, self.frames.channels, len(self.classes))
        self.companion = nn.Module()
        image_bytes = 4 * self.frames.channels * config.resize[0] * config.resize[1]
        self.image = functools.lru_cache(CACHE_BYTES // max(processes, 1) // image_bytes)(self._image)

    def _image(self, index: int) -> Tensor:
        return torch.from_numpy(resized(self.frames.image(index), self.config.resize))

    def fingerprint(self) -> str:
        return self.frames.fingerprint()

    def plan(self, random: np.random.Generator) -> list[Step]:
        """Shuffles the training frames into batches of nearly equal size.

        A last batch of a single image would have no statistics for batch normalisation.
        """
        order = random.permutation(np.repeat(self.indices["training"], self.repeats))
        images = np.stack([order, random.integers(2**63, size=len(order))], 1)
        count = max(round(len(order) / self.config.train.batch), 1)
        return [[(index, seed) for index, seed in batch.tolist()] for batch in np.array_split(images, count)]

    def __getitem__(self, step: Step) -> tuple[Tensor, Tensor]:
        images = [perturb(self.image(index), self.config.perturb, np.random.default_rng(seed)) for index, seed in step]
        return torch.stack(images), self.targets[[index for index, _ in step]]

    def loss(self, batch: tuple[Tensor, Tensor], device: torch.device) -> Tensor:
        logits = self.network(batch[0].to(device, memory_format=torch.channels_last))
        return functional.cross_entropy(logits.float(), batch[1].to(device))

    def probabilities(self, indices: list[int], device: torch.device) -> Tensor:
        """Returns the class probabilities of these frames, with one row for each."""
        batches = torch.tensor(indices).split(self.config.train.batch)  # type: ignore[no-untyped-call]
        images = (torch.stack([self.image(index) for index in batch.tolist()]) for batch in batches)
        return torch.cat([self.network(batch.to(device)) for batch in images]).softmax(1).cpu()

    def validate(self, device: torch.device) -> tuple[float, float]:
        """Returns 1 minus the macro precision as the loss, and the macro F1 as the score."""
        indices = self.indices["validation"]
        precision, f1 = scores(self.targets[indices], self.probabilities(indices, device).argmax(1))
        return 1 - precision, f1

    def export(self, card: Path) -> None:
        """Writes the graph and its card, and checks framelake's probabilities against PyTorch's."""
        graph = card.with_suffix(".onnx")
        indices = self.indices["validation"][:CHECKED_FRAMES]
        write_onnx(self.network, self.frames.channels, graph)
        keys: dict[str, Any] = {"task": "classify", "onnx": graph.name, "output": "logit", "classes": self.classes}
        keys |= self.scaling | {"resize": {"method": "stretch", "size": self.config.resize, "antialias": True}}
        write_card(card, keys)
        found = run_card(self.lake, card, "classify", [self.frames.frame_ids[index] for index in indices])
        for index, ours in zip(indices, self.probabilities(indices, torch.device("cpu")), strict=True):
            video, frame = self.frames.frame_ids[index]
            theirs = dict(found[self.frames.frame_ids[index]]["scores"].as_py())
            if (ours - torch.tensor([theirs[name] for name in self.classes])).abs().max() > TOLERANCE:
                raise UserError(f"{card}: framelake and PyTorch give other scores for '{video}', frame {frame}")
        write_card(card, keys | tta_keys(self.config.card))
