"""Scores detectors on the real thermal images in FRAMELAKE_TEST_DATA, and compares their boxes with PyTorch's.

Usage: thermal.py FOLDER
"""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import torch
from detr import Detr
from framelake.train import config, run
from framelake.train.detect import boxes_match
from framelake.train.rcnn import FasterRcnn
from PIL import Image
from timing import at_least
from workspace import Workspace

CONFIG = Path(__file__).resolve().parents[1] / "jobs/train/hit-uav.toml"
# Every box with at least this score must be in both results.
COMPARED_SCORE = 0.05

# An oracle takes a grey image of bytes, and returns its boxes' edges, classes and scores.
Oracle = Callable[[torch.Tensor], tuple[torch.Tensor, list[str], torch.Tensor]]


def trained(folder: Path) -> Oracle:
    """Returns an oracle that runs the newest trained Faster R-CNN in PyTorch."""
    done = run.newest(folder / "runs", "hit-uav")
    assert isinstance(done.config, config.DetectConfig)
    classes = msgspec.toml.decode((done.folder / run.CARD).read_bytes())["classes"]
    network = FasterRcnn(done.config.network, 1, len(classes) - 1).eval()
    network.load_state_dict(torch.load(done.folder / run.WEIGHTS))

    def oracle(image: torch.Tensor) -> tuple[torch.Tensor, list[str], torch.Tensor]:
        edges, labels, scores = network(image[None, None] / 255)
        return edges, [classes[label] for label in labels], scores

    return oracle


@torch.no_grad()
def agrees(workspace: Workspace, model: str, oracle: Oracle, held_out: str) -> bool:
    """Tells whether framelake and the oracle find the same boxes in the videos that meet the condition `held_out`."""
    workspace.run("label", model, f"detect('{model}', image)", "--where", held_out)
    # JPEG decoders differ by a count, so PyTorch gets the stored pixels.
    workspace.run("export", "image", "stored", "--format=png", "--where", held_out)
    matched = []
    for row in workspace.rows(f'SELECT video, "{model}" AS ours FROM frames WHERE {held_out}'):
        edges, classes, scores = oracle(
            torch.tensor(np.array(Image.open(workspace.folder / f"stored/{row['video']}/000000.png")))
        )
        theirs: list[dict[str, Any]] = [
            {"class": name, "score": score, "box_x": x, "box_y": y, "box_width": right - x, "box_height": bottom - y}
            for (x, y, right, bottom), name, score in zip(edges.tolist(), classes, scores.tolist(), strict=True)
        ]
        for one, other in [(row["ours"], theirs), (theirs, row["ours"])]:
            matched += [any(boxes_match(box, twin) for twin in other) for box in one if box["score"] >= COMPARED_SCORE]
    detail = f"{sum(matched)} of {len(matched)}, counted from both sides"
    return at_least(f"{model}: share of boxes as in PyTorch", sum(matched) / len(matched), 1, detail)


def measure(workspace: Workspace) -> bool:
    """Trains a Faster R-CNN and exports DETR, and tells whether both meet their targets."""
    data = Path(os.environ["FRAMELAKE_TEST_DATA"], "thermal-hit-uav").resolve()
    held_out = f"NOT ({config.read(CONFIG).data.videos})"
    workspace.run("ingest", data / "images", "--stills")
    workspace.run("import", "truth", data / "annotations_coco.json")
    workspace.train(CONFIG, "hit-uav", threads=1)
    results = [agrees(workspace, "hit-uav", trained(workspace.folder), held_out)]
    (row,) = workspace.rows("""SELECT coco_eval(truth, "hit-uav") AS scores FROM frames""")
    scores = row["scores"]
    detail = f"{scores['ap50']:.3f}, and AP {scores['ap']:.3f}, on {scores['frames']}"
    results.append(at_least("hit-uav: AP50 on held-out images", scores["ap50"], 0.2, detail))
    detr = Detr()
    workspace.run("model", "add", "detr", detr.export(workspace.folder))
    return all([*results, agrees(workspace, "detr", detr.detect, held_out)])


if __name__ == "__main__":
    sys.exit(0 if measure(Workspace(Path(sys.argv[1]))) else 1)
