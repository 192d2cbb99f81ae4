"""Trains a classifier on the real thermal crops in FRAMELAKE_TEST_DATA, scores it, and compares it with PyTorch.

Usage: classifier.py FOLDER
"""

import os
import sys
from pathlib import Path

import msgspec
import numpy as np
import torch
from framelake.train import config, run
from framelake.train.classify import Network
from PIL import Image
from timing import at_least
from torch.nn import functional
from workspace import Workspace

CONFIG = Path(__file__).resolve().parents[1] / "jobs/train/crops.toml"


@torch.no_grad()
def measure(workspace: Workspace) -> bool:
    """Tells whether the macro F1 meets its target, and every class that framelake gives equals PyTorch's."""
    data = Path(os.environ["FRAMELAKE_TEST_DATA"], "thermal-crops-classes").resolve()
    workspace.run("ingest", data, "--stills")
    workspace.run("label", "truth", "split_part(video, '/', 2)")
    workspace.train(CONFIG, "crops", threads=1)
    workspace.run("label", "found", "classify('crops', image)", "--where", "video LIKE 'test/%'")
    print(
        workspace.run(
            "sql",
            "SELECT truth, found['class'], count(*) FROM frames WHERE found IS NOT NULL GROUP BY 1, 2 ORDER BY 1, 2",
        )
    )
    (row,) = workspace.rows("SELECT class_scores(truth, found['class']) AS scores FROM frames")

    done = run.newest(workspace.folder / "runs", "crops")
    assert isinstance(done.config, config.ClassifyConfig)
    classes = msgspec.toml.decode((done.folder / run.CARD).read_bytes())["classes"]
    network = Network(msgspec.structs.replace(done.config.network, pretrained=False), 1, len(classes)).eval()
    network.load_state_dict(torch.load(done.folder / run.WEIGHTS))
    same = []
    max_difference = 0.0
    for ours in workspace.rows("SELECT video, found FROM frames WHERE found IS NOT NULL"):
        image = torch.tensor(np.array(Image.open(data / f"{ours['video']}.png")))[None, None] / 255
        image = functional.interpolate(image, done.config.resize, mode="bilinear", antialias=True)
        probabilities = network(torch.cat([image.flip(axes) for axes in [[], [2], [3], [2, 3]]])).softmax(1).mean(0)
        same.append(classes[int(probabilities.argmax())] == ours["found"]["class"])
        max_difference = max(max_difference, abs(float(probabilities.max()) - ours["found"]["score"]))
    f1 = at_least("macro F1 on the test images", row["scores"]["f1"], 0.85, f"{row['scores']['f1']:.3f} on {len(same)}")
    return (
        at_least("share of classes as in PyTorch", sum(same) / len(same), 1, f"scores within {max_difference:.1g}")
        and f1
    )


if __name__ == "__main__":
    sys.exit(0 if measure(Workspace(Path(sys.argv[1]))) else 1)
