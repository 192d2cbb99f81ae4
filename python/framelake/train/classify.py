"""The task of giving each whole frame one class."""

import functools
import logging
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from torch import Tensor, nn
from torch.nn import functional

from . import Refusal, classes
from .config import ClassifyConfig
from .crops import KEPT_BYTES
from .export import CHECKED_FRAMES, scaling_keys, step_keys, try_card, write_card, write_onnx
from .frames import Frames
from .lake import Lake, identifier
from .networks import DEVIATION, MEAN, downloads, fetching
from .perturb import perturb
from .samples import resized
from .sections import Classifier
from .split import Video, by_role, labelled_frames

SIZES = {
    "small": "mobilenetv3_small_100.lamb_in1k",
    "normal": "resnet18.a1_in1k",
    "large": "resnet34.a1_in1k",
    "extra-large": "resnet50.a1_in1k",
}
# The two runtimes may differ by this much in a probability.
ROUNDING = 1e-3

# Each image's frame and seed.
Step = list[tuple[int, int]]

log = logging.getLogger(__name__)


class Network(nn.Module):
    def __init__(self, settings: Classifier, channels: int, outputs: int) -> None:
        super().__init__()
        name = SIZES[settings.size]
        with fetching(f"the {settings.size} network, {name}"):
            self.layers = timm.create_model(name, downloads(settings), in_chans=channels, num_classes=outputs)

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.layers((images - MEAN) / DEVIATION)
        return logits


def scores(truth: Tensor, found: Tensor) -> tuple[float, float]:
    """The means of precision and of F1, over the classes that are true or found anywhere, as in `class_scores`."""
    present = torch.cat([truth, found]).unique()[:, None]  # type: ignore[no-untyped-call]
    right, truly, guessed = (
        ((own == present) & (other == present)).sum(1)
        for own, other in [(truth, found), (truth, truth), (found, found)]
    )
    return float((right.double() / guessed.clamp(min=1)).mean()), float((2 * right.double() / (truly + guessed)).mean())


class Classification:
    metric = "f1"

    def __init__(
        self, config: ClassifyConfig, lake: Lake, videos: list[Video], folder: Path, processes: int = 0
    ) -> None:
        self.config, self.lake, labels = config, lake, identifier(config.data.labels)
        (row,) = lake.rows(f"SELECT arrow_typeof({labels}) AS type FROM frames LIMIT 1")
        if not row["type"].startswith(("Utf8", "LargeUtf8", "Int", "Boolean")):
            raise Refusal(f"data.labels: '{config.data.labels}' must hold each frame's class as text")
        picked = labelled_frames(lake, config.data, videos)
        self.frames = Frames(lake, f"CAST({labels} AS VARCHAR)", picked, config.scale, folder)
        self.indices = by_role(self.frames.places, videos)
        self.scaling = scaling_keys(config.scale, self.frames.bit_depths)
        names = [self.frames.label(index).as_py() for index in range(len(self.frames.places))]
        self.classes = classes.settle(config.network, set(names))
        if len(self.classes) < 2:
            raise Refusal(f"every label is '{names[0]}', and a classifier needs at least two classes")
        if unknown := sorted(set(config.class_weights) - set(self.classes)):
            raise Refusal(f"class_weights names '{unknown[0]}', but the classes are: {', '.join(self.classes)}")
        if untaught := sorted(set(names) - {names[index] for index in self.indices["training"]}):
            raise Refusal(f"only validation videos have the class '{untaught[0]}': pick more, or try another seed")
        if unscored := sorted(set(names) - {names[index] for index in self.indices["validation"]}):
            log.warning(
                f"warning: no validation frame has the class '{unscored[0]}', so a model that never finds it can "
                "score 1 and be kept: raise data.validation, or try another seed"
            )
        self.targets = torch.tensor([self.classes.index(name) for name in names])
        self.repeats = [config.class_weights.get(names[index], 1) for index in self.indices["training"]]
        self.network, self.companion = Network(config.network, self.frames.channels, len(self.classes)), nn.Module()
        image_bytes = 4 * self.frames.channels * config.resize[0] * config.resize[1]
        self.image = functools.lru_cache(KEPT_BYTES // max(processes, 1) // image_bytes)(self._image)

    def _image(self, index: int) -> Tensor:
        return torch.from_numpy(resized(self.frames.image(index), self.config.resize))

    def fingerprint(self) -> str:
        return self.frames.fingerprint()

    def plan(self, random: np.random.Generator) -> list[Step]:
        """The batches are of nearly one size, since a last one of a single image has no statistics."""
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

    def chances(self, indices: list[int], device: torch.device) -> Tensor:
        batches = torch.tensor(indices).split(self.config.train.batch)  # type: ignore[no-untyped-call]
        images = (torch.stack([self.image(index) for index in batch.tolist()]) for batch in batches)
        return torch.cat([self.network(batch.to(device)) for batch in images]).softmax(1).cpu()

    def validate(self, device: torch.device) -> tuple[float, float]:
        """The loss is what the mean precision lacks of 1."""
        indices = self.indices["validation"]
        precision, f1 = scores(self.targets[indices], self.chances(indices, device).argmax(1))
        return 1 - precision, f1

    def export(self, card: Path) -> None:
        graph, indices = card.with_suffix(".onnx"), self.indices["validation"][:CHECKED_FRAMES]
        write_onnx(self.network, self.frames.channels, graph)
        keys: dict[str, Any] = {"task": "classify", "onnx": graph.name, "output": "logit", "classes": self.classes}
        keys |= self.scaling | {"resize": {"method": "stretch", "size": self.config.resize, "antialias": True}}
        write_card(card, keys)
        found = try_card(self.lake, card, "classify", [self.frames.places[index] for index in indices])
        for index, ours in zip(indices, self.chances(indices, torch.device("cpu")), strict=True):
            (video, frame), theirs = self.frames.places[index], dict(found[self.frames.places[index]]["scores"].as_py())
            if (ours - torch.tensor([theirs[name] for name in self.classes])).abs().max() > ROUNDING:
                raise Refusal(f"{card}: framelake and PyTorch give other scores for '{video}', frame {frame}")
        write_card(card, keys | step_keys(self.config.card))
