"""The segmentation networks, and what all networks need for pretrained encoders.

Each segmenter gives a logit for each class, in each pixel or in each square of 4 by 4 pixels.

A stack is several frames as one input, and its slices are those frames.
"""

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

from . import UserError
from .sections import Classifier, Detector, Network

VIDEO_ENCODERS = ["r3d_18", "r2plus1d_18", "mc3_18"]
# The decoder after a 2.5D or 3D encoder has only this many channels, since the encoder does most of the work.
DECODER_CHANNELS = 64
# These are ImageNet's mean and standard deviation, averaged over its three channels.
IMAGENET_MEAN = 0.449
IMAGENET_STD = 0.226


@contextlib.contextmanager
def explain_load_errors(what: str) -> Iterator[None]:
    """Turns a library's failure to build the network `what` into an error for the user.

    The network may be unknown, impossible to download, or made for one fixed input size.
    """
    # timm would remark that the classifier's weights go unused.
    logging.getLogger("timm").setLevel(logging.ERROR)
    try:
        with torch.no_grad():
            yield
    except (RuntimeError, OSError, ValueError, KeyError, AssertionError) as error:
        raise UserError(f"cannot use {what}: {error}") from error


class Segmenter(nn.Module):
    """The base of all segmentation networks. A subclass supplies `features`, and a `head` that makes logits."""

    # An input's height and width must be multiples of this.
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
        """Returns logits at the image's resolution. A coarser output is upsampled as framelake upsamples it."""
        logits: Tensor = self(image)
        if logits.shape[2:] != image.shape[2:]:
            logits = functional.interpolate(logits, image.shape[2:], mode="bilinear")
        return logits


def needs_pretrained(settings: Network | Detector | Classifier) -> bool:
    """Tells whether to download pretrained weights. An earlier run's weights would only overwrite them."""
    return settings.pretrained and not settings.weights


def _encoder(settings: Network) -> tuple[str, str | bool | None]:
    """Returns the encoder's name and weights as segmentation_models_pytorch takes them. `mit_*` is not from timm."""
    if settings.encoder.startswith("mit_"):
        return settings.encoder, "imagenet" if needs_pretrained(settings) else None
    return f"tu-{settings.encoder}", needs_pretrained(settings) or None


class Segmenter2d(Segmenter):
    """A U-Net, LinkNet or SegFormer, which takes the slices of a stack as channels."""

    def __init__(self, settings: Network, channels: int, outputs: int) -> None:
        super().__init__()
        with explain_load_errors(f"the encoder '{settings.encoder}'"):
            model = smp.create_model(settings.architecture, *_encoder(settings), channels, outputs)
            model.eval()(torch.zeros(1, channels, 64, 96))
        self.encoder = model.encoder
        self.decoder = model.decoder
        self.head = model.segmentation_head
        if settings.architecture == "segformer":
            self.head = model.segmentation_head[0]

    def features(self, image: Tensor) -> Tensor:
        features: Tensor = self.decoder(self.encoder(image))
        return features


class Segmenter25d(Segmenter):
    """A 2.5D network. One encoder takes each group of slices, and the decoder gets each feature's maximum."""

    def __init__(self, settings: Network, channels: int, outputs: int) -> None:
        super().__init__()
        self.group = min(settings.group, channels)
        self.starts = [*range(0, channels - self.group, self.group), channels - self.group]
        name, weights = _encoder(settings)
        with explain_load_errors(f"the encoder '{settings.encoder}'"):
            self.encoder = smp.encoders.get_encoder(name, self.group, weights=weights)
            self.encoder.eval()(torch.zeros(1, self.group, 64, 96))
        self.decoder = SegformerDecoder(self.encoder.out_channels, segmentation_channels=DECODER_CHANNELS)
        self.head = nn.Conv2d(DECODER_CHANNELS, outputs, 3, padding=1)

    def features(self, image: Tensor) -> Tensor:
        levels = self.encoder(torch.cat([image[:, start : start + self.group] for start in self.starts]))
        features: Tensor = self.decoder(
            [level.unflatten(0, (len(self.starts), image.shape[0])).amax(0) for level in levels]
        )
        return features


class Segmenter3d(Segmenter):
    """A 3D network. A video encoder runs through the slices, and the decoder gets each feature's mean over them."""

    def __init__(self, settings: Network, channels: int, outputs: int) -> None:
        super().__init__()
        if settings.encoder not in VIDEO_ENCODERS:
            raise UserError(f"the architecture 3d needs network.encoder to be one of: {', '.join(VIDEO_ENCODERS)}")
        with explain_load_errors(f"the encoder '{settings.encoder}'"):
            model = torchvision.models.get_model(
                settings.encoder, weights="DEFAULT" if needs_pretrained(settings) else None
            )
        self.stem = model.stem
        self.stages = nn.ModuleList([model.layer1, model.layer2, model.layer3, model.layer4])
        self.decoder = SegformerDecoder([channels, 64, 128, 256, 512], segmentation_channels=DECODER_CHANNELS)
        self.head = nn.Conv2d(DECODER_CHANNELS, outputs, 3, padding=1)

    def features(self, image: Tensor) -> Tensor:
        volume = self.stem(image[:, None].expand(-1, 3, -1, -1, -1))
        levels = [image]
        for stage in self.stages:
            volume = stage(volume)
            levels.append(volume.mean(2))
        features: Tensor = self.decoder(levels)
        return features
