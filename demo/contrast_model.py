"""Writes the demo's model: a small local-contrast graph with no trained weights.

It marks pixels that are much darker than the light around them, so it suits backlit objects of up to
about 50 pixels. Usage: contrast_model.py FOLDER
"""

import sys
from pathlib import Path

import onnx
import onnx.parser

# The light is estimated at a quarter of the resolution by a closing, which removes small dark objects
# but follows the edges of large ones. ONNX has no minimum filter, so that is the maximum of the negative.
# A speck under two pixels wide casts only part of a shadow, so its darkest pixel needs less contrast
# if it has a neighbour in full light.
GRAPH = """
<ir_version: 8, opset_import: ["" : 13]>
contrast (float[N, 1, H, W] image) => (float[N, 1, H, W] logit)
<float[4] four = {1, 1, 4, 4}, float noise_floor = {0.00006}, float darker_than = {0.6}, float slope = {20},
 float speck_darker_than = {0.85}>
{
    lifted = Add(image, noise_floor)
    dark = Neg(lifted)
    coarse_dark = MaxPool <kernel_shape = [4, 4], strides = [4, 4]> (dark)
    coarse = Neg(coarse_dark)
    spread = MaxPool <kernel_shape = [15, 15], pads = [7, 7, 7, 7]> (coarse)
    spread_dark = Neg(spread)
    closed_dark = MaxPool <kernel_shape = [15, 15], pads = [7, 7, 7, 7]> (spread_dark)
    light_dark = Resize <mode = "nearest"> (closed_dark, , four)
    share = Div(dark, light_dark)
    margin = Sub(darker_than, share)
    darkest = MaxPool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (dark)
    brightest = MaxPool <kernel_shape = [3, 3], pads = [1, 1, 1, 1]> (lifted)
    is_darkest = Equal(dark, darkest)
    light = Neg(light_dark)
    is_in_light = Greater(brightest, light)
    is_speck = And(is_darkest, is_in_light)
    speck_margin = Sub(speck_darker_than, share)
    best_margin = Where(is_speck, speck_margin, margin)
    logit = Mul(best_margin, slope)
}
"""

# The graph compares ratios, so one range serves every bit depth.
CARD = """\
task = "segment"
onnx = "contrast.onnx"
output = "logit"
threshold = 0.5

[scale]
method = "range"
low = 0
high = 65535
"""


def write(folder: Path) -> Path:
    """Writes the graph and its card into `folder`, and returns the card's path."""
    folder.mkdir(parents=True, exist_ok=True)
    model = onnx.parser.parse_model(GRAPH)
    onnx.checker.check_model(model)
    onnx.save(model, folder / "contrast.onnx")
    card = folder / "contrast.toml"
    card.write_text(CARD)
    return card


if __name__ == "__main__":
    write(Path(sys.argv[1]))
