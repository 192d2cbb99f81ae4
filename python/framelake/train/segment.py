"""The task of marking each pixel as foreground or not, or with its classes."""

import itertools
import tempfile
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from . import Refusal, losses
from .compact import Compact
from .config import SegmentConfig
from .crops import Cropper
from .export import CHECKED_FRAMES, scaling_keys, step_keys, try_card, try_stack, write_card, write_onnx
from .lake import Lake, identifier
from .networks import Flat, Grouped, Segmenter, Solid
from .samples import Samples, by_class, dense
from .sections import Network
from .split import Video, by_role, labelled_frames

# The two runtimes round differently, so they may disagree on a pixel whose probability is this near the limit.
ROUNDING = 0.0025
# Frames with a longer side than the first are run in tiles of the second, with this margin that does not count.
LARGEST_WHOLE, TILE, MARGIN = 2048, 1024, 64

# Each crop's frame and seed.
Step = list[tuple[int, int]]


def make_network(settings: Network, channels: int) -> Segmenter:
    if settings.architecture == "compact":
        return Compact(channels)
    kinds: dict[str, type[Flat | Grouped | Solid]] = {"2.5d": Grouped, "3d": Solid}
    return kinds.get(settings.architecture, Flat)(settings, channels, settings.outputs())


class Segmentation:
    metric = "dice"

    def __init__(
        self, config: SegmentConfig, lake: Lake, videos: list[Video], folder: Path, processes: int = 0
    ) -> None:
        self.config, self.lake = config, lake
        try:
            lake.check("data.labels", f"mask_area({identifier(config.data.labels)})", "frames")
        except Refusal as error:
            raise Refusal(
                f"data.labels: '{config.data.labels}' is not a column of masks. Circles become masks by `framelake "
                "label` with mask_from_circles"
            ) from error
        self.samples = Samples(config, lake, labelled_frames(lake, config.data, videos), folder)
        self.indices = by_role(self.samples.places, videos)
        depths = set() if config.network.architecture == "compact" else self.samples.frames.bit_depths
        self.scaling = scaling_keys(config.scale, depths)
        for role, indices in self.indices.items():
            if not any(self._area(index) for index in indices):
                raise Refusal(f"every mask of the {role} videos is empty: pick more videos, or try another seed")
        self.is_tiled = max(map(max, self.samples.sizes)) > LARGEST_WHOLE
        self.network, self.companion = make_network(config.network, self.samples.channels), nn.Module()
        self.cropper = Cropper(self.samples, config.crops, max(processes, 1))

    def _area(self, index: int) -> int:
        return int(dense(self.samples.frames.label(index)).sum())

    def fingerprint(self) -> str:
        return self.samples.fingerprint()

    def plan(self, random: np.random.Generator) -> list[Step]:
        order = random.permutation(np.repeat(self.indices["training"], self.config.crops.per_frame))
        crops = list(zip(order.tolist(), random.integers(2**63, size=len(order)).tolist(), strict=True))
        return [
            crops[first : first + self.config.train.batch] for first in range(0, len(crops), self.config.train.batch)
        ]

    def __getitem__(self, step: Step) -> tuple[Tensor, Tensor]:
        return self.cropper.batch(step)

    def _sums(self, logits: Tensor, masks: Tensor) -> losses.Sums:
        return losses.sums(logits, masks, self.config.loss, self.config.network.exclusive)

    def loss(self, batch: tuple[Tensor, Tensor], device: torch.device) -> Tensor:
        images, masks = (part.to(device, memory_format=torch.channels_last) for part in batch)
        return losses.loss(self._sums(self.network.logits(images), masks), self.config.loss)

    def logits(self, index: int, device: torch.device) -> Tensor:
        """Of a whole frame, padded and tiled as the card says."""
        pixels, (height, width), multiple = self.samples.pixels(index), self.samples.sizes[index], self.network.multiple
        padded = height + -height % multiple, width + -width % multiple
        total = torch.zeros(1, self.config.network.outputs(), *padded, device=device)
        counts = torch.zeros(padded, device=device)
        for (rows, down), (columns, across) in itertools.product(*(_tiles(side, self.is_tiled) for side in padded)):
            image = torch.from_numpy(pixels(rows, columns))[None].to(device)
            lacking = [0, len(across) - image.shape[3], 0, len(down) - image.shape[2]]
            logits = self.network.logits(functional.pad(image, lacking, "replicate"))
            weights = down.outer(across).to(device)
            total[..., rows, columns] += weights * logits
            counts[rows, columns] += weights
        return (total / counts)[..., :height, :width]

    def _chances(self, logits: Tensor) -> Tensor:
        return logits.softmax(1) if self.config.network.exclusive else logits.sigmoid()

    def _leads(self, chances: Tensor) -> Tensor:
        """For each class but the background, how far it is above what it must beat."""
        if not self.config.network.exclusive:
            return chances - 0.5
        best, second = chances.topk(2, 1).values.split(1, 1)  # type: ignore[no-untyped-call]
        return torch.where(chances == best, best - second, chances - best)[:, 1:]

    def validate(self, device: torch.device) -> tuple[float, float]:
        total, shared, marked = torch.zeros(len(losses.Sums._fields), dtype=torch.float64), 0, 0
        for index in self.indices["validation"]:
            logits, truth = self.logits(index, device), torch.from_numpy(self.samples.masks(index))[None].to(device)
            total += torch.stack(self._sums(logits, truth.float())).cpu()
            found, truth = self._leads(self._chances(logits)) > 0, truth[:, int(self.config.network.exclusive) :]
            shared += int((truth & found).sum())
            marked += int(truth.sum() + found.sum())
        return float(losses.loss(losses.Sums(*total), self.config.loss)), 2 * shared / max(marked, 1)

    def export(self, card: Path) -> None:
        graph, config, network = card.with_suffix(".onnx"), self.config, self.config.network
        write_onnx(self.network, self.samples.channels, graph)
        keys: dict[str, Any] = {"task": "segment", "onnx": graph.name, "output": "logit"}
        keys |= {"exclusive": True} if network.exclusive else {"threshold": 0.5}
        keys |= {"classes": ["background"] * network.exclusive + list(network.classes)} if network.classes else {}
        keys |= {"pad_multiple": self.network.multiple} | self.scaling
        keys |= {"resize": {"method": "stretch", "size": config.resize, "antialias": True}} if config.resize else {}
        keys |= {"stack": msgspec.to_builtins(config.stack)} if config.stack else {}
        keys |= {"tiles": {"size": [TILE] * 2, "stride": [TILE - 2 * MARGIN] * 2}} if self.is_tiled else {}
        write_card(card, keys)
        self.check(card)
        write_card(card, keys | step_keys(config.card))

    def check(self, card: Path) -> None:
        by_area = sorted(self.indices["validation"], key=lambda index: -self._area(index))
        indices = {self.samples.places[index]: index for index in by_area[:CHECKED_FRAMES]}
        if self.samples.stacks:
            with tempfile.TemporaryDirectory(dir=card.parent) as scratch:
                place = self.samples.places[by_area[0]]
                found = {
                    place: try_stack(self.lake, card, place, self.samples.stacks.members[by_area[0]], Path(scratch))
                }
        else:
            found = try_card(self.lake, card, "segment", indices)
        for (video, frame), mask in found.items():
            theirs = by_class(mask, self.config.network.classes)
            chances = self._chances(self.logits(indices[video, frame], torch.device("cpu")))
            if self.config.resize:
                chances = functional.interpolate(chances, theirs.shape[1:], mode="bilinear", antialias=True)
            leads = self._leads(chances)[0].numpy()
            differs = (theirs != (leads > 0)) & (abs(leads) > ROUNDING)
            # Where the last tiles overlap, framelake takes the mean of probabilities, and validation that of logits.
            if differs.sum() > (differs.size // 10_000 if self.is_tiled else 0):
                raise Refusal(
                    f"{card}: framelake and PyTorch differ in {differs.sum()} pixels of '{video}', frame {frame}"
                )


def _tiles(length: int, is_tiled: bool) -> list[tuple[slice, Tensor]]:
    """Along one axis, each with a 1 for every pixel that counts."""
    size, tiles = min(TILE, length) if is_tiled else length, []
    for start in [*range(0, length - size, TILE - 2 * MARGIN), length - size]:
        weights = torch.zeros(size)
        weights[MARGIN * (start > 0) : size - MARGIN * (start + size < length)] = 1
        tiles.append((slice(start, start + size), weights))
    return tiles
