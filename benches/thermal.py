"""Detectors on the real thermal images in FRAMELAKE_TEST_DATA: their scores, and their boxes against PyTorch's.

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
from framelake.train.detect import is_same
from framelake.train.rcnn import FasterRcnn
from PIL import Image
from studio import Studio
from timing import at_least

CONFIG = Path(__file__).resolve().parents[1] / "jobs/train/hit-uav.toml"
# Of the boxes that score at least this, all must be in both results.
COMPARED_SCORE = 0.05

# From a grey image of bytes to its edges, classes and scores.
Oracle = Callable[[torch.Tensor], tuple[torch.Tensor, list[str], torch.Tensor]]


def trained(folder: Path) -> Oracle:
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
def agrees(studio: Studio, model: str, oracle: Oracle, held_out: str) -> bool:
    studio.run("label", model, f"detect('{model}', image)", "--where", held_out)
    # JPEG decoders differ by a count, so PyTorch gets the stored pixels.
    studio.run("export", "image", "stored", "--format=png", "--where", held_out)
    matched = []
    for row in studio.rows(f'SELECT video, "{model}" AS ours FROM frames WHERE {held_out}'):
        edges, classes, scores = oracle(
            torch.tensor(np.array(Image.open(studio.folder / f"stored/{row['video']}/000000.png")))
        )
        theirs: list[dict[str, Any]] = [
            {"class": name, "score": score, "box_x": x, "box_y": y, "box_width": right - x, "box_height": bottom - y}
            for (x, y, right, bottom), name, score in zip(edges.tolist(), classes, scores.tolist(), strict=True)
        ]
        for one, other in [(row["ours"], theirs), (theirs, row["ours"])]:
            matched += [any(is_same(box, twin) for twin in other) for box in one if box["score"] >= COMPARED_SCORE]
    detail = f"{sum(matched)} of {len(matched)}, counted from both sides"
    return at_least(f"{model}: share of boxes as in PyTorch", sum(matched) / len(matched), 1, detail)


def measure(studio: Studio) -> bool:
    data, held_out = (
        Path(os.environ["FRAMELAKE_TEST_DATA"], "thermal-hit-uav").resolve(),
        f"NOT ({config.read(CONFIG).data.videos})",
    )
    studio.run("ingest", data / "images", "--stills")
    studio.run("import", "truth", data / "annotations_coco.json")
    studio.train(CONFIG, "hit-uav", threads=1)
    results = [agrees(studio, "hit-uav", trained(studio.folder), held_out)]
    (row,) = studio.rows("""SELECT coco_eval(truth, "hit-uav") AS scores FROM frames""")
    ap, ap50, frames = (row["scores"][key] for key in ["ap", "ap50", "frames"])
    results.append(at_least("hit-uav: AP50 on held-out images", ap50, 0.2, f"{ap50:.3f}, and AP {ap:.3f}, on {frames}"))
    detr = Detr()
    studio.run("model", "add", "detr", detr.export(studio.folder))
    return all([*results, agrees(studio, "detr", detr.find, held_out)])


if __name__ == "__main__":
    sys.exit(0 if measure(Studio(Path(sys.argv[1]))) else 1)
