"""Measures what a teacher gains on campaign B, at equal steps and equal labelled images, over three seeds.

All runs start from one fine-tuned detector of campaigns.py. A run that is interrupted resumes.

Usage: teacher.py FOLDER [SEED...]
"""

import statistics
import sys
from pathlib import Path
from typing import Any

import campaigns
import msgspec
from timing import at_least
from workspace import Workspace

STAGES = campaigns.CHAINS[0] | campaigns.CHAINS[1]


def score(workspace: Workspace, name: str, config: dict[str, Any]) -> float:
    """Trains a config, prints its mAP on both campaigns' test videos, and returns that on B."""
    config["train"]["precision"] = "mixed"
    path = workspace.folder / f"{name}.toml"
    path.write_bytes(msgspec.toml.encode(config))
    workspace.train(path, name, threads=1)
    workspace.run("label", name, f"detect('{name}', image)", "--where", campaigns.TEST)
    a, b = workspace.rows(
        f"""SELECT coco_eval(truth, "{name}")['ap'] AS ap FROM frames JOIN videos USING (video)
        WHERE {campaigns.TEST} GROUP BY campaign ORDER BY campaign"""
    )
    print(f"{name:<24}mAP on A {a['ap']:.3f}, on B {b['ap']:.3f}", flush=True)
    return float(b["ap"])


def gain(workspace: Workspace, seed: int) -> float:
    """Returns the points that a teacher gains. Each step has 4 labelled frames, and with a teacher 4 unlabelled too."""
    alone = campaigns.config(f"no teacher {seed}", STAGES["method 2, no teacher"], seed)
    taught = campaigns.config(f"teacher {seed}", STAGES["method 2"], seed)
    taught["train"]["batch"] = 8
    taught["teacher"] |= {"share": 0.5, "weight": 1}
    without = score(workspace, alone["name"], alone)
    return 100 * (score(workspace, taught["name"], taught) - without)


if __name__ == "__main__":
    own = Workspace(Path(sys.argv[1]))
    campaigns.fill(own)
    for stage in ["trained on A", "fine-tuned"]:
        score(own, stage, campaigns.config(stage, STAGES[stage], 0))
    gains = [gain(own, int(seed)) for seed in sys.argv[2:] or "012"]
    detail = ", ".join(f"{points:+.1f}" for points in gains)
    sys.exit(0 if at_least("the teacher's mean gain, points on B", statistics.fmean(gains), 2, detail) else 1)
