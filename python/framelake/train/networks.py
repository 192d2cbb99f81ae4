"""The segmentation networks. Each gives a logit for each class in each pixel, or in each square of 4 by 4."""

import contextlib
import logging
from collections.abc import Iterator
from typing import ClassVar

import segmentation_models_pytorch as smp
import torch
import torchvision
from segmentation_models_pytorch.decoders.segformer.decoder import SegformerDecoder
from torch import Tensor, nn
from torch.nn import functional

from . import Refusal
from .sections import Classifier, Detector, Network

VIDEO_ENCODERS = ["r3d_18", "r2plus1d_18", "mc3_18"]
# The width of the decoder after a 2.5D or 3D encoder. The work is the encoder's.
LIGHT = 64
# ImageNet's, over its three channels.
MEAN, DEVIATION = 0.449, 0.226


@contextlib.contextmanager
def fetching(what: str) -> Iterator[None]:
    """Around making a library's network, which may be unknown, not downloadable, or of one fixed size."""
    # timm would remark that the classifier's weights go unused.
    logging.getLogger("timm").setLevel(logging.ERROR)
    try:
        with torch.no_grad():
            yield
    except (RuntimeError, OSError, ValueError, KeyError, AssertionError) as error:
        raise Refusal(f"cannot use {what}: {error}") from error


class Segmenter(nn.Module):
    # The height and width must be multiples of this.
    multiple: ClassVar[int] = 32
    head: nn.Module

    def features(self, image: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, image: Tensor) -> Tensor:
        features = self.features(image)
        # With a last layer in half precision, the paper's models did not converge.
        with torch.autocast(image.device.type, enabled=False):
            logits: Tensor = self.head(features.float())
        return logits

    def logits(self, image: Tensor) -> Tensor:
        """For each pixel. A coarse output is enlarged as framelake enlarges it."""
        logits: Tensor = self(image)
        if logits.shape[2:] != image.shape[2:]:
            logits = functional.interpolate(logits, image.shape[2:], mode="bilinear")
        return logits


def downloads(settings: Network | Detector | Classifier) -> bool:
    """Whether to fetch pretrained weights. Those of an earlier run would overwrite them."""
    return settings.pretrained and not settings.weights


def _encoder(settings: Network) -> tuple[str, str | bool | None]:
    """Its name and its weights, as the library wants them. SegFormer's own encoders are not in timm."""
    if settings.encoder.startswith("mit_"):
        return settings.encoder, "imagenet" if downloads(settings) else None
    return f"tu-{settings.encoder}", downloads(settings) or None


class Flat(Segmenter):
    """U-Net, LinkNet or SegFormer. The slices of a stack are its channels."""

    def __init__(self, settings: Network, channels: int, outputs: int) -> None:
        super().__init__()
        with fetching(f"the encoder '{settings.encoder}'"):
            whole = smp.create_model(settings.architecture, *_encoder(settings), channels, outputs)
            whole.eval()(torch.zeros(1, channels, 64, 96))
        self.encoder, self.decoder, self.head = whole.encoder, whole.decoder, whole.segmentation_head
        if settings.architecture == "segformer":
            self.head = whole.segmentation_head[0]

    def features(self, image: Tensor) -> Tensor:
        features: Tensor = self.decoder(self.encoder(image))
        return features


class Grouped(Segmenter):
    """2.5D: one encoder sees each few slices as channels, and the decoder gets the strongest of each feature."""

    def __init__(self, settings: Network, channels: int, outputs: int) -> None:
        super().__init__()
        self.group = min(settings.group, channels)
        self.starts = [*range(0, channels - self.group, self.group), channels - self.group]
        name, weights = _encoder(settings)
        with fetching(f"the encoder '{settings.encoder}'"):
            self.encoder = smp.encoders.get_encoder(name, self.group, weights=weights)
            self.encoder.eval()(torch.zeros(1, self.group, 64, 96))
        self.decoder = SegformerDecoder(self.encoder.out_channels, segmentation_channels=LIGHT)
        self.head = nn.Conv2d(LIGHT, outputs, 3, padding=1)

    def features(self, image: Tensor) -> Tensor:
        levels = self.encoder(torch.cat([image[:, start : start + self.group] for start in self.starts]))
        features: Tensor = self.decoder(
            [level.unflatten(0, (len(self.starts), image.shape[0])).amax(0) for level in levels]
        )
        return features


class Solid(Segmenter):
    """3D: a video network runs through the slices, and the decoder gets the mean of each feature over them."""

    def __init__(self, settings: Network, channels: int, outputs: int) -> None:
        super().__init__()
        if settings.encoder not in VIDEO_ENCODERS:
            raise Refusal(f"the architecture 3d needs network.encoder to be one of: {', '.join(VIDEO_ENCODERS)}")
        with fetching(f"the encoder '{settings.encoder}'"):
            whole = torchvision.models.get_model(settings.encoder, weights="DEFAULT" if downloads(settings) else None)
        self.stem, self.stages = whole.stem, nn.ModuleList([whole.layer1, whole.layer2, whole.layer3, whole.layer4])
        self.decoder = SegformerDecoder([channels, 64, 128, 256, 512], segmentation_channels=LIGHT)
        self.head = nn.Conv2d(LIGHT, outputs, 3, padding=1)

    def features(self, image: Tensor) -> Tensor:
        solid, levels = self.stem(image[:, None].expand(-1, 3, -1, -1, -1)), [image]
        for stage in self.stages:
            solid = stage(solid)
            levels.append(solid.mean(2))
        features: Tensor = self.decoder(levels)
        return features
