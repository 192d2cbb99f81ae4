"""Writes a U-Net-B0 and a compact network for the benchmarks of speed, which need only their arithmetic.

They are untrained. Their batch statistics and last biases are set on a simulated frame, so that their numbers are of
the usual size and 0.4% of the pixels are foreground. Usage: untrained.py FRAMELAKE FOLDER
"""

import sys
import tempfile
from pathlib import Path

import cv2
import torch
from archive import CARD, Lake
from framelake.onnx_export import write_onnx
from framelake.train.compact import Compact
from framelake.train.networks import Segmenter2d
from framelake.train.sections import Network


def frame(binary: str) -> torch.Tensor:
    """Returns one simulated frame as a scaled batch of one."""
    with tempfile.TemporaryDirectory() as folder:
        lake = Lake(binary, Path(folder))
        lake("ingest", lake.simulate(40))
        lake("export", "image", folder, "--format=png")
        return torch.tensor(cv2.imread(f"{folder}/shot/000020.png", cv2.IMREAD_UNCHANGED))[None, None] / 4095


def main(binary: str, folder: Path) -> None:
    torch.manual_seed(0)
    image = frame(binary)
    networks = {"unet": Segmenter2d(Network(pretrained=False), 1, 1), "compact": Compact(1)}
    for name, network in networks.items():
        with torch.no_grad():
            torch.optim.swa_utils.update_bn([image], network)
            *_, last_bias = network.head.parameters()
            last_bias.sub_(network.eval()(image).quantile(0.996))
        (folder / name).mkdir(parents=True, exist_ok=True)
        write_onnx(network, 1, folder / name / "model.onnx")
        (folder / name / "model.toml").write_text(CARD)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
