"""The built-in model's network as a fine-tuning trains it, with its first weights read from an ONNX graph.

A core is the inner part of an object, by which a card with `instances` splits touching objects.
"""

import onnx
import torch
from torch import Tensor, nn

from . import UserError
from .silhouette import Silhouette

# Each output channel takes this many of the head's, one for each pixel of a 2x2 block.
BLOCK = 4
# The frame and its background give this many ratios, and colours give three more.
GREY_RATIOS = 4


class Adaptable(Silhouette):
    """`Silhouette` with its batch normalisation folded in, as a graph has it, and a second output for cores.

    Its input is a frame and its background, or else three colours.
    """

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.channels = channels
        for block in self.modules():
            if isinstance(block, nn.Sequential) and isinstance(block[0], nn.Conv2d) and block[0].bias is None:
                block[0].bias = nn.Parameter(torch.zeros(block[0].out_channels))
                block[1] = nn.Identity()
        stem = self.stem.get_submodule("0")
        assert isinstance(stem, nn.Conv2d)
        stem.weight = nn.Parameter(torch.zeros(stem.out_channels, GREY_RATIOS + 3 * (channels == 3), *stem.kernel_size))
        self.head = nn.Sequential(nn.Conv2d(16, 2 * BLOCK, 1), nn.PixelShuffle(2))

    def contrasts(self, counts: Tensor) -> Tensor:
        if self.channels == 2:
            return super().contrasts(counts)
        colours = counts.relu() + self.FLOOR
        grey = colours.mean(1, keepdim=True)
        return torch.cat([super().contrasts(torch.cat([grey, 0 * grey], 1)), (colours / grey + self.DARKEST).log()], 1)

    def convolutions(self) -> list[nn.Conv2d]:
        """Lists the convolutions in the order in which they run."""
        decoder = [layer for pair in zip(self.lateral, self.up, strict=True) for layer in pair]
        blocks = [self.stem, self.down, self.context, *decoder, self.head]
        return [layer for block in blocks for layer in block.modules() if isinstance(layer, nn.Conv2d)]

    @torch.no_grad()
    def load_graph(self, name: str, graph: bytes) -> None:
        """Takes the weights of the model `name`. Cores start as its objects, and colours with no effect."""
        model = onnx.load_from_string(graph)
        stored = {tensor.name: tensor for tensor in model.graph.initializer}
        nodes = [node for node in model.graph.node if node.op_type == "Conv"]
        layers = self.convolutions()
        shapes = [
            tuple(stored[node.input[1]].dims) for node in nodes if len(node.input) == 3 and node.input[1] in stored
        ]
        if len(nodes) != len(layers) or shapes[1:-1] != [layer.weight.shape for layer in layers[1:-1]]:
            raise UserError(
                f"finetune starts from the built-in model or one that it made, and '{name}' is another network. To "
                f"keep what '{name}' knows, label a column with it, distil that with finetune, and start from that"
            )
        for layer, node in zip(layers, nodes, strict=True):
            weight, bias = (torch.tensor(onnx.numpy_helper.to_array(stored[key])) for key in node.input[1:])
            copies = layer.out_channels // len(weight)
            shared = min(weight.shape[1], layer.weight.shape[1])
            assert layer.bias is not None
            layer.weight[:, :shared] = weight[:, :shared].repeat(copies, 1, 1, 1)
            layer.bias[:] = bias.repeat(copies)

    def drop_cores(self) -> None:
        """Leaves the objects as the only output."""
        last = self.convolutions()[-1]
        assert last.bias is not None
        last.weight = nn.Parameter(last.weight[:BLOCK].clone())
        last.bias = nn.Parameter(last.bias[:BLOCK].clone())
