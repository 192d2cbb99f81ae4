"""The segmentation task, which marks each pixel as foreground or background, or with its classes.

A card is the TOML file that tells framelake how to run the exported ONNX graph. A stack is several frames that a model
takes as one input.
"""

import itertools
import tempfile
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..errors import Error
from ..masks import Mask
from ..onnx_export import write_onnx
from . import UserError, losses
from .compact import Compact
from .config import SegmentConfig
from .crops import Cropper
from .export import CHECKED_FRAMES, run_card, run_stack_card, scaling_keys, tta_keys, write_card
from .lake import Lake, identifier
from .networks import Segmenter, Segmenter2d, Segmenter3d, Segmenter25d
from .samples import Samples, by_class
from .sections import Network
from .split import Video, by_role, labelled_frames

# PyTorch and ONNX Runtime round differently, so they may disagree where a probability is this near the threshold.
TOLERANCE = 0.0025
# A frame with a longer side than this is run in tiles.
MAX_UNTILED_SIDE = 2048
TILE = 1024
# This many pixels are ignored at each edge of a tile that has a neighbour.
MARGIN = 64

# A step lists a batch's crops, each as a frame's index and a seed.
Step = list[tuple[int, int]]


def make_network(settings: Network, channels: int) -> Segmenter:
    """Builds the architecture that the config names, for inputs with this many channels."""
    if settings.architecture == "compact":
        return Compact(channels)
    kinds: dict[str, type[Segmenter2d | Segmenter25d | Segmenter3d]] = {"2.5d": Segmenter25d, "3d": Segmenter3d}
    return kinds.get(settings.architecture, Segmenter2d)(settings, channels, settings.outputs())


class Segmentation:
    """The `task.Task` for segmenters. It trains on random crops, and validates on whole frames."""

    metric = "dice"

    def __init__(
        self, config: SegmentConfig, lake: Lake, videos: list[Video], folder: Path, processes: int = 0
    ) -> None:
        self.config = config
        self.lake = lake
        try:
            lake.check("data.labels", f"mask_area({identifier(config.data.labels)})", "frames")
        except Error as error:
            raise UserError(
                f"data.labels: '{config.data.labels}' is not a column of masks. Circles become masks by `framelake "
                "label` with mask_from_circles"
            ) from error
        self.samples = Samples(config, lake, labelled_frames(lake, config.data, videos), folder)
        self.indices = by_role(self.samples.frame_ids, videos)
        depths = set() if config.network.architecture == "compact" else self.samples.frames.bit_depths
        self.scaling = scaling_keys(config.scale, depths)
        for role, indices in self.indices.items():
            if not any(self._area(index) for index in indices):
                raise UserError(f"every mask of the {role} videos is empty: pick more videos, or try another seed")
        self.is_tiled = max(map(max, self.samples.sizes)) > MAX_UNTILED_SIDE
        self.network = make_network(config.network, self.samples.channels)
        self.companion = nn.Module()
        self.cropper = Cropper(self.samples, config.crops, max(processes, 1))

    def _area(self, index: int) -> int:
        return int(Mask(self.samples.frames.label(index)).foreground().sum())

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
        """`masks` has a plane for each of the logits', and may have a last one of trusted pixels."""
        outputs = logits.shape[1]
        trusted = masks[:, outputs:] if masks.shape[1] > outputs else None
        return losses.sums(logits, masks[:, :outputs], self.config.loss, self.config.network.exclusive, trusted)

    def loss(self, batch: tuple[Tensor, Tensor], device: torch.device) -> Tensor:
        images = batch[0].to(device, memory_format=torch.channels_last)
        masks = batch[1].to(device, memory_format=torch.channels_last)
        return losses.loss(self._sums(self.network.logits(images), masks), self.config.loss)

    def logits(self, index: int, device: torch.device) -> Tensor:
        """Returns the logits of a whole frame, padded and tiled as the card says."""
        pixels = self.samples.pixels(index)
        height, width = self.samples.sizes[index]
        multiple = self.network.multiple
        padded = height + -height % multiple, width + -width % multiple
        total = torch.zeros(1, self.config.network.outputs(), *padded, device=device)
        counts = torch.zeros(padded, device=device)
        for (rows, down), (columns, across) in itertools.product(*(_tiles(side, self.is_tiled) for side in padded)):
            image = torch.from_numpy(pixels(rows, columns))[None].to(device)
            padding = [0, len(across) - image.shape[3], 0, len(down) - image.shape[2]]
            logits = self.network.logits(functional.pad(image, padding, "replicate"))
            weights = down.outer(across).to(device)
            total[..., rows, columns] += weights * logits
            counts[rows, columns] += weights
        return (total / counts)[..., :height, :width]

    def _probabilities(self, logits: Tensor) -> Tensor:
        return logits.softmax(1) if self.config.network.exclusive else logits.sigmoid()

    def _margins(self, probabilities: Tensor) -> Tensor:
        """Returns each foreground class's lead over 0.5, or over its best rival if classes are exclusive."""
        if not self.config.network.exclusive:
            return probabilities - 0.5
        best, second = probabilities.topk(2, 1).values.split(1, 1)  # type: ignore[no-untyped-call]
        return torch.where(probabilities == best, best - second, probabilities - best)[:, 1:]

    def validate(self, device: torch.device) -> tuple[float, float]:
        """Returns the loss and the Dice score, each over all validation pixels together."""
        total = torch.zeros(len(losses.Sums._fields), dtype=torch.float64)
        intersection = 0
        marked = 0
        for index in self.indices["validation"]:
            logits = self.logits(index, device)
            truth = torch.from_numpy(self.samples.masks(index))[None].to(device)
            trusted = torch.from_numpy(self.samples.trusted(index))[None].to(device)
            masks = torch.cat([truth, trusted], 1) if self.samples.is_partial else truth
            total += torch.stack(self._sums(logits, masks.float())).cpu()
            found = trusted & (self._margins(self._probabilities(logits)) > 0)
            truth = trusted & truth[:, int(self.config.network.exclusive) :]
            intersection += int((truth & found).sum())
            marked += int(truth.sum() + found.sum())
        return float(losses.loss(losses.Sums(*total), self.config.loss)), 2 * intersection / max(marked, 1)

    def export(self, card: Path) -> None:
        graph = card.with_suffix(".onnx")
        config = self.config
        network = self.config.network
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
        write_card(card, keys | tta_keys(config.card))

    def check(self, card: Path) -> None:
        """Checks that framelake gives PyTorch's masks with the card, in the fullest validation frames."""
        by_area = sorted(self.indices["validation"], key=lambda index: -self._area(index))
        indices = {self.samples.frame_ids[index]: index for index in by_area[:CHECKED_FRAMES]}
        if self.samples.stacks:
            with tempfile.TemporaryDirectory(dir=card.parent) as scratch:
                frame_id = self.samples.frame_ids[by_area[0]]
                found = {
                    frame_id: run_stack_card(
                        self.lake, card, frame_id, self.samples.stacks.members[by_area[0]], Path(scratch)
                    )
                }
        else:
            found = run_card(self.lake, card, "segment", indices)
        for (video, frame), mask in found.items():
            theirs = by_class(mask, self.config.network.classes)
            probabilities = self._probabilities(self.logits(indices[video, frame], torch.device("cpu")))
            if self.config.resize:
                probabilities = functional.interpolate(probabilities, theirs.shape[1:], mode="bilinear", antialias=True)
            margins = self._margins(probabilities)[0].numpy()
            differs = (theirs != (margins > 0)) & (abs(margins) > TOLERANCE)
            # Where the last tiles overlap, framelake takes the mean of probabilities, and validation that of logits.
            if differs.sum() > (differs.size // 10_000 if self.is_tiled else 0):
                raise UserError(
                    f"{card}: framelake and PyTorch differ in {differs.sum()} pixels of '{video}', frame {frame}"
                )


def _tiles(length: int, is_tiled: bool) -> list[tuple[slice, Tensor]]:
    """Returns the tiles along one axis, each as its slice and its weights, which are 0 in a margin and else 1."""
    size = min(TILE, length) if is_tiled else length
    tiles = []
    for start in [*range(0, length - size, TILE - 2 * MARGIN), length - size]:
        weights = torch.zeros(size)
        weights[MARGIN * (start > 0) : size - MARGIN * (start + size < length)] = 1
        tiles.append((slice(start, start + size), weights))
    return tiles
