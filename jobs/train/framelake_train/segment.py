"""The task of marking each pixel as foreground or not."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import DataLoader

from . import Refusal, losses
from .config import SegmentConfig
from .crops import Cropper
from .export import CHECKED_FRAMES, scaling_keys, try_card, write_onnx
from .frames import Frames, dense
from .lake import Lake, identifier
from .networks import ARCHITECTURES
from .split import Video, labelled_frames

# The two runtimes round differently, so they may disagree on a pixel whose logit is this near 0.
ROUNDING = 0.01


def _load(config: SegmentConfig, lake: Lake, videos: list[Video], folder: Path) -> Frames:
    labels = identifier(config.data.labels)
    try:
        lake.check("data.labels", f"mask_area({labels})", "frames")
    except Refusal as error:
        raise Refusal(
            f"data.labels: '{config.data.labels}' is not a column of masks. Circles become masks by `framelake label` "
            "with mask_from_circles"
        ) from error
    # The union joins a mask's instances.
    picked = labelled_frames(lake, config.data, videos)
    frames = Frames(lake, f"mask_union({labels}, {labels})", picked, config.scale, folder)
    for index, (video, frame) in enumerate(frames.places):
        if tuple(frames.label(index)[side].as_py() for side in ["height", "width"]) != frames.sizes[index]:
            raise Refusal(f"the mask of '{video}', frame {frame}, is not the size of its image")
    return frames


class Segmentation:
    metric = "dice"

    def __init__(self, config: SegmentConfig, lake: Lake, videos: list[Video], folder: Path) -> None:
        self.config, self.lake = config, lake
        self.frames = _load(config, lake, videos, folder)
        self.indices = self.frames.by_role(videos)
        self.scaling = scaling_keys(
            config.scale, set() if config.network.architecture == "compact" else self.frames.bit_depths
        )
        for role, indices in self.indices.items():
            if not any(dense(self.frames.label(index)).any() for index in indices):
                raise Refusal(f"every mask of the {role} videos is empty: pick more videos, or try another seed")

        self.network = ARCHITECTURES[config.network.architecture](config.network, self.frames.channels)
        self.companion = nn.Module()
        self.cropper: Cropper | None = None

    def fingerprint(self) -> str:
        return self.frames.fingerprint()

    def batches(self, random: np.random.Generator, processes: int) -> Iterable[list[Tensor]]:
        self.cropper = self.cropper or Cropper(self.frames, self.config.crops, max(processes, 1))
        order = random.permutation(np.repeat(self.indices["training"], self.config.crops.per_frame))
        items = list(zip(order.tolist(), random.integers(2**63, size=len(order)).tolist(), strict=True))
        # Only a fork shares the file of frames, which has no name.
        context = "fork" if processes else None
        batch = self.config.train.batch
        return DataLoader(self.cropper, batch, sampler=items, num_workers=processes, multiprocessing_context=context)

    def loss(self, batch: list[Tensor], device: torch.device) -> Tensor:
        images, masks = (part.to(device, memory_format=torch.channels_last) for part in batch)
        return losses.loss(losses.sums(self.network(images), masks, self.config.loss), self.config.loss)

    def logits(self, index: int, device: torch.device) -> Tensor:
        """Of a whole frame, padded as the card says."""
        image = torch.from_numpy(self.frames.image(index))[None].to(device)
        (height, width), multiple = image.shape[2:], self.network.multiple
        logits: Tensor = self.network(functional.pad(image, [0, -width % multiple, 0, -height % multiple], "replicate"))
        return logits[..., :height, :width]

    def validate(self, device: torch.device) -> tuple[float, float]:
        total, shared, marked = torch.zeros(len(losses.Sums._fields), dtype=torch.float64), 0, 0
        for index in self.indices["validation"]:
            logits = self.logits(index, device)
            truth = torch.from_numpy(dense(self.frames.label(index)))[None, None].to(device)
            total += torch.stack(losses.sums(logits, truth.float(), self.config.loss)).cpu()
            found = logits > 0
            shared += int((truth & found).sum())
            marked += int(truth.sum() + found.sum())
        return float(losses.loss(losses.Sums(*total), self.config.loss)), 2 * shared / marked

    def export(self, card: Path) -> None:
        graph = card.with_suffix(".onnx")
        write_onnx(self.network, self.frames.channels, graph)
        keys: dict[str, Any] = {"task": "segment", "onnx": graph.name, "output": "logit", "threshold": 0.5}
        card.write_bytes(msgspec.toml.encode(keys | {"pad_multiple": self.network.multiple} | self.scaling))
        self.check(card)

    def check(self, card: Path) -> None:
        by_area = sorted(self.indices["validation"], key=lambda index: -dense(self.frames.label(index)).sum())
        indices = {self.frames.places[index]: index for index in by_area[:CHECKED_FRAMES]}
        for (video, frame), mask in try_card(self.lake, card, "segment", indices).items():
            logits = self.logits(indices[video, frame], torch.device("cpu"))[0, 0].numpy()
            if differing := np.sum((dense(mask) != (logits > 0)) & (abs(logits) > ROUNDING)):
                raise Refusal(f"{card}: framelake and PyTorch differ in {differing} pixels of '{video}', frame {frame}")
