"""The network of the built-in model, which marks objects' sharp silhouettes from a frame and its video's background."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from .compact import conv_block, upsample
from .networks import Segmenter


class Silhouette(Segmenter):
    """A small U-Net at half resolution. Its two channels are the frame and the background, which is 0 for a still.

    It sees only ratios of counts, so the gain and the bit depth do not matter. Layers have multiples of 16 channels, as
    ONNX Runtime's vectors do.
    """

    multiple = 16
    # Two counts are added to each pixel, so that black on black has no contrast.
    FLOOR = 2 / 65535
    # This is added to each pixel's ratio to the local light, which bounds the logarithm from below.
    DARKEST = 0.03

    def __init__(self) -> None:
        super().__init__()
        self.stem = conv_block(4, 16, size=6, stride=2)
        self.down = nn.ModuleList(
            [
                conv_block(16, 32, stride=2),
                nn.Sequential(conv_block(32, 48, stride=2), conv_block(48, 48)),
                conv_block(48, 64, stride=2),
            ]
        )
        self.context = nn.Sequential(conv_block(64, 64, dilation=2), conv_block(64, 64, dilation=3))
        self.lateral = nn.ModuleList(nn.Conv2d(wide, narrow, 1) for wide, narrow in [(64, 48), (48, 32), (32, 16)])
        self.up = nn.ModuleList(conv_block(width, width) for width in [48, 32, 16])
        self.head = nn.Sequential(nn.Conv2d(16, 4, 1), nn.PixelShuffle(2))
        # The bias starts low, since most pixels are background.
        nn.init.constant_(self.head.get_parameter("0.bias"), -3)

    def contrasts(self, counts: Tensor) -> Tensor:
        """Returns four channels of ratios between the frame, the background and the local light."""
        counts = counts.relu() + self.FLOOR
        # ONNX Runtime pools slowly, and every fourth row is enough for the mean of 112x112 pixels.
        means = functional.avg_pool2d(counts[:, :, 1::4], (4, 16))
        means = functional.avg_pool2d(means, 7, 1, 3, count_include_pad=False)
        # Objects darken a backlit frame, and brighten one that is lit from the front.
        light = functional.interpolate(means.amax(1, keepdim=True), scale_factor=16, mode="bilinear")
        ratios = counts / light + self.DARKEST
        frame, background = ratios.chunk(2, 1)
        linear = torch.cat([frame, frame / background], 1).clamp(max=3) - 1
        return torch.cat([ratios.log(), linear], 1)

    def features(self, image: Tensor) -> Tensor:
        levels: list[Tensor] = [self.stem(self.contrasts(image))]
        for layer in self.down:
            levels.append(layer(levels[-1]))
        bottom = levels.pop()
        features: Tensor = bottom + self.context(bottom)
        for lateral, layer in zip(self.lateral, self.up, strict=True):
            features = layer(levels.pop() + upsample(lateral(features)))
        return features
