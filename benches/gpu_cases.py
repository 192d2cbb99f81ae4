"""Makes the models of the GPU benchmark, each as a card for framelake and as weights for PyTorch."""

import shutil
from pathlib import Path
from typing import Any

import msgspec
import torch
from archive import BUILTIN
from framelake.onnx_export import EXPORTED_SIZE, trace_detector, write_onnx
from framelake.train import classify
from framelake.train.networks import Segmenter2d
from framelake.train.rcnn import FasterRcnn
from framelake.train.sections import Classifier, Detector, Network
from framelake.train.silhouette import Silhouette
from torch import nn

TILE = 256
STRIDE = 192
CLASSIFIER_SIZE = [224, 224]
SCALE = {"method": "range", "low": 0, "high": 4095}
# Each of these cases adds its keys to the card of the U-Net.
UNET_KEYS: dict[str, dict[str, Any]] = {
    "unet": {},
    "tiles": {"tiles": {"size": [TILE] * 2, "stride": [STRIDE] * 2}},
    "flips": {"flips": True},
    "skip_empty": {"skip_empty": {"contrast": 600}},
}
CASES = ["unet", "builtin", "tiles", "flips", "skip_empty", "classifier", "detector"]
FUNCTIONS = {"classifier": "classify", "detector": "detect"}


def network(case: str) -> nn.Module:
    """Builds a case's PyTorch network, with seeded random weights."""
    torch.manual_seed(0)
    if case == "classifier":
        return classify.Network(Classifier(pretrained=False), 1, 2)
    if case == "detector":
        return FasterRcnn(Detector(pretrained=False), 1, 1)
    return Silhouette() if case == "builtin" else Segmenter2d(Network(pretrained=False), 1, 1)


def write(case: str, unet_run: Path, folder: Path) -> tuple[Path, Path]:
    """Writes a case's card and weights to `folder`, and returns their paths.

    The U-Net comes from the training run `unet_run`, since fp16 agrees only with a trained one. The others are
    untrained.
    """
    card = folder / f"{case}.toml"
    weights = folder / f"{case}.pt"
    if case in UNET_KEYS:
        keys = msgspec.toml.decode((unet_run / "model.toml").read_bytes()) | UNET_KEYS[case]
        card.write_bytes(msgspec.toml.encode(keys | {"onnx": str((unet_run / keys["onnx"]).absolute())}))
        shutil.copy(unet_run / "best.pt", weights)
        return card, weights
    own = network(case).eval()
    torch.save(own.state_dict(), weights)
    if case == "builtin":
        return BUILTIN, weights
    keys = {"task": FUNCTIONS[case], "onnx": f"{case}.onnx", "scale": SCALE}
    if case == "classifier":
        write_onnx(own, 1, folder / keys["onnx"])
        resize = {"method": "stretch", "size": CLASSIFIER_SIZE, "antialias": True}
        keys |= {"output": "logit", "classes": ["clear", "dusty"], "resize": resize}
    else:
        trace_detector(own, torch.zeros(1, 1, *EXPORTED_SIZE), folder / keys["onnx"])
        keys |= {"output": "torchvision", "classes": ["background", "fragment"], "pad_multiple": FasterRcnn.multiple}
    card.write_bytes(msgspec.toml.encode(keys))
    return card, weights
