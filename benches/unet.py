"""Writes a U-Net-B0 and its card for the benchmarks of speed, which need its arithmetic and not its skill.

It is untrained. Its batch statistics and its last bias are set on a simulated frame, so that its numbers are of the
usual size and 0.4% of the pixels are foreground. Usage: unet.py FRAMELAKE FOLDER
"""

import sys
import tempfile
from pathlib import Path

import cv2
import torch
from archive import CARD, Lake
from framelake.train.export import write_onnx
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
    network = Segmenter2d(Network(pretrained=False), 1, 1)
    with torch.no_grad():
        torch.optim.swa_utils.update_bn([image], network)
        network.get_parameter("head.0.bias").sub_(network.eval()(image).quantile(0.996))
    folder.mkdir(parents=True, exist_ok=True)
    write_onnx(network, 1, folder / "model.onnx")
    (folder / "model.toml").write_text(CARD)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
