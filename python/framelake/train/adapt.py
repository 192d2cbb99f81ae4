"""The fine-tuning task, which adapts the built-in model's network to a few frames, or distils a model into it.

A card is the TOML file that tells framelake how to run the exported ONNX graph. A core is the inner part of an object,
by which a card with `instances` splits touching objects.
"""

import copy
import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..onnx_export import write_onnx
from . import UserError, annotations, warps
from .adaptable import Adaptable
from .annotations import CORE, HELD, OBJECT, Annotation
from .config import COUNTS, FinetuneConfig
from .export import write_card
from .lake import Lake
from .split import Video

# A crop has one of these sides: the first that is this many times the diameter of all but the largest objects.
SIDES = (128, 192, 256)
SIDE_PER_DIAMETER = 1.5
# Each epoch is validated on up to this many pixels, with this margin around each held-out area.
VALIDATION_PIXELS = 3 << 20
CONTEXT = 64
# The model's objects are dropped below this share of the area that all but a twentieth of the labelled ones have.
MIN_AREA_SHARE = 0.75
# A labelled object with less than this share of the median area is a slip of the brush, and does not lower that limit.
STRAY_SHARE = 0.04

# A step has the indices of its crops' frames, and their seed.
Step = tuple[list[int], int]


def _loss(logits: Tensor, targets: Tensor, weights: Tensor) -> Tensor:
    """Returns the cross entropy and the Dice loss of the weighted pixels, each as the mean over both outputs."""
    entropy = functional.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    found = weights * logits.sigmoid()
    shared = (found * targets).sum((0, 2, 3))
    dice = (2 * shared + 1) / ((found + weights * targets).sum((0, 2, 3)) + 1)
    return (weights * entropy).sum() / (2 * weights.sum() + 1) + 1 - dice.mean()


class Adaptation:
    """The `task.Task` of `framelake finetune`."""

    metric = "dice"

    def __init__(self, config: FinetuneConfig, lake: Lake, videos: list[Video], folder: Path) -> None:
        self.config = config
        self.lake = lake
        self.videos = videos
        self.annotations = annotations.load(lake, config, videos, folder)
        self.areas = np.concatenate([annotation.areas for annotation in self.annotations])
        if not len(self.areas):
            raise UserError(f"the labels in '{config.data.labels}' have too few objects to learn from: mark some more")
        diameter = 2 * np.sqrt(np.quantile(self.areas, 0.95) / np.pi)
        self.side = next((side for side in SIDES if side >= SIDE_PER_DIAMETER * diameter), SIDES[-1])
        self.splits = not config.distils or any(annotation.has_touching_objects for annotation in self.annotations)
        self.network = Adaptable(len(self.annotations[0].counts))
        self.network.load_graph(config.network.model, lake.graph(config.network.model))
        self.companion = nn.Module()
        self.validation = self._held_out_areas()

    def _held_out_areas(self) -> list[tuple[Annotation, tuple[slice, slice]]]:
        """Returns the rows and columns around what frames hold out, for an even sample of those frames."""
        areas = []
        for annotation in self.annotations:
            rows, columns = (np.flatnonzero(annotation.plane(HELD).any(axis)) for axis in (1, 0))
            if len(rows):
                spans = [slice(max(own[0] - CONTEXT, 0), own[-1] + CONTEXT) for own in (rows, columns)]
                areas.append((annotation, (spans[0], spans[1])))
        pixels = sum(annotation.flags[area].size for annotation, area in areas)
        stride = pixels // VALIDATION_PIXELS + 1
        return areas[min(stride, len(areas)) // 2 :: stride]

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for annotation in self.annotations:
            for plane in annotation.counts:
                digest.update(plane.tobytes())
            digest.update(annotation.flags.tobytes())
        return digest.hexdigest()

    def plan(self, random: np.random.Generator) -> list[Step]:
        train = self.config.train
        # A small checked area is seen more often than its share of the pixels, since a user chose it.
        chances = np.sqrt([annotation.learned_pixels for annotation in self.annotations])
        frames = random.choice(len(chances), (train.steps, train.batch), p=chances / chances.sum())
        return list(zip(frames.tolist(), random.integers(2**63, size=train.steps).tolist(), strict=True))

    def __getitem__(self, step: Step) -> warps.Batch:
        frames, seed = step
        strength = warps.DISTILLING if self.config.distils else warps.FEW_LABELS
        chosen = [self.annotations[index] for index in frames]
        return warps.make_batch(chosen, self.side, strength, np.random.default_rng(seed))

    def loss(self, batch: warps.Batch, device: torch.device) -> Tensor:
        inputs, targets, weights = (tensor.to(device) for tensor in batch)
        return _loss(self.network(inputs), targets, weights)

    def logits(self, annotation: Annotation, area: tuple[slice, slice], device: torch.device) -> Tensor:
        """Returns the logits of these rows and columns of a frame, which are padded as the card says."""
        counts = torch.from_numpy(np.stack([plane[area] for plane in annotation.counts], dtype=np.float32))[None]
        height, width = counts.shape[2:]
        padding = [0, -width % self.network.multiple, 0, -height % self.network.multiple]
        logits: Tensor = self.network(functional.pad(counts.to(device) / 65535, padding, "replicate"))
        return logits[..., :height, :width].cpu()

    def validate(self, device: torch.device) -> tuple[float, float]:
        """Returns the loss and the Dice score, each over all held-out pixels together."""
        logits = [torch.empty(2, 0)]
        targets = [torch.empty(2, 0, dtype=torch.bool)]
        for annotation, area in self.validation:
            held = torch.from_numpy(annotation.plane(HELD)[area])
            logits.append(self.logits(annotation, area, device)[0][:, held])
            targets.append(torch.from_numpy(np.stack([annotation.plane(bit)[area] for bit in (OBJECT, CORE)]))[:, held])
        scores = torch.cat(logits, 1)[None, :, None]
        truth = torch.cat(targets, 1)[None, :, None]
        found = scores[:, 0] > 0
        dice = (2 * int((found & truth[:, 0]).sum()) + 1) / (int(found.sum() + truth[:, 0].sum()) + 1)
        return float(_loss(scores, truth.float(), torch.ones_like(scores[:, :1]))), dice

    def min_area(self) -> int:
        """Returns the fewest pixels of an object that the card keeps. A distilled model keeps all, as it was taught."""
        areas = self.areas[self.areas >= STRAY_SHARE * np.median(self.areas)]
        return 0 if self.config.distils else int(MIN_AREA_SHARE * np.quantile(areas, 0.05))

    def export(self, card: Path) -> None:
        graph = card.with_suffix(".onnx")
        network = copy.deepcopy(self.network)
        if not self.splits:
            network.drop_cores()
        write_onnx(network, network.channels, graph)
        keys: dict[str, Any] = {"task": "segment", "onnx": graph.name, "output": "logit", "threshold": 0.5}
        keys |= {"background": network.channels == 2, "instances": self.splits}
        min_area = self.min_area()
        keys |= {"min_area": [min_area, min_area // 4] if self.splits else min_area} if min_area > 1 else {}
        write_card(card, keys | {"pad_multiple": network.multiple, "scale": COUNTS})
