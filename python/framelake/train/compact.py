"""The small segmentation network of the built-in model.

A speck is an object of only a few pixels, and a count is a raw pixel value.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from .networks import Segmenter


def conv_block(inputs: int, outputs: int, size: int = 3, stride: int = 1, dilation: int = 1) -> nn.Module:
    """Makes a convolution that is followed by batch normalisation and a ReLU."""
    padding = dilation * ((size - 1) // 2)
    convolution = nn.Conv2d(inputs, outputs, size, stride, padding, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


def upsample(features: Tensor) -> Tensor:
    upsampled: Tensor = functional.interpolate(features, scale_factor=2)
    return upsampled


class _Detail(nn.Module):
    """Zero-mean 5x5 filters at full resolution, with each 2x2 block of their output stored as four channels.

    The four pixels of each 2x2 block share the filters, so these learn from specks, which a strided layer hardly does.
    Computed as a plain convolution at full resolution, they would be padded to 16 channels.
    """

    # This gain scales the filters up, since the log contrast of a speck is small.
    GAIN = 4

    def __init__(self, channels: int, filters: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(filters, channels, 5, 5) / 5)

    def forward(self, image: Tensor) -> Tensor:
        weight = self.GAIN * (self.weight - self.weight.mean((2, 3), keepdim=True))
        shifted = [functional.pad(weight, [x, 1 - x, y, 1 - y]) for y in (0, 1) for x in (0, 1)]
        return functional.conv2d(image, torch.stack(shifted, 1).flatten(0, 1), stride=2, padding=2)


class _Head(nn.Module):
    """Gives each pixel's logit as a weighted sum of its filters, and shuffles the 2x2 blocks to full resolution."""

    def __init__(self, filters: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.linspace(-1, 1, filters))
        # The bias starts low, since nearly every pixel is background.
        self.bias = nn.Parameter(torch.tensor([-4.0]))

    def forward(self, features: Tensor) -> Tensor:
        weight = (self.weight[None, :, None] * torch.eye(4, device=features.device)[:, None]).reshape(4, -1, 1, 1)
        return functional.pixel_shuffle(functional.conv2d(features, weight, self.bias.repeat(4)), 2)


class Compact(Segmenter):
    """A small U-Net at half resolution, whose result biases a few filters at full resolution.

    It sees the logarithm of each pixel over the mean around it, so the gain and the bit depth do not matter, and an
    edge looks the same in shadow as in full light. Layers have multiples of 16 channels, as ONNX Runtime's vectors do.
    """

    multiple = 16
    # Two counts are added to each pixel, so that black on black has no contrast.
    FLOOR = 2 / 65535
    # This is added to each pixel's ratio to the local mean, which bounds the logarithm from below.
    DARKEST = 0.03
    FILTERS = 8

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.stem = conv_block(channels, 16, size=6, stride=2)
        self.down = nn.ModuleList(
            conv_block(inputs, outputs, stride=2) for inputs, outputs in [(16, 16), (16, 32), (32, 32)]
        )
        self.context = nn.Sequential(conv_block(32, 32, dilation=2), conv_block(32, 32, dilation=4))
        self.up = nn.ModuleList([conv_block(32, 16), conv_block(16, 16), nn.Conv2d(16, 4 * self.FILTERS, 1)])
        self.detail = _Detail(channels, self.FILTERS)
        self.head = _Head(self.FILTERS)

    def features(self, image: Tensor) -> Tensor:
        image = image.relu() + self.FLOOR
        local_mean = functional.avg_pool2d(functional.avg_pool2d(image, 16), 13, 1, 6, count_include_pad=False)
        local_mean = functional.interpolate(local_mean, scale_factor=16, mode="bilinear")
        contrast = (image / local_mean + self.DARKEST).log()
        levels: list[Tensor] = [self.stem(contrast)]
        for layer in self.down:
            levels.append(layer(levels[-1]))
        features = levels.pop()
        features = features + self.context(features)
        for layer in self.up:
            features = layer(levels.pop() + upsample(features))
        return functional.relu(features + self.detail(contrast))
