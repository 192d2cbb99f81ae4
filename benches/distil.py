"""Distils a U-Net-B0 with `framelake finetune`, and compares the two models on simulated shots that neither has seen.

The U-Net is trained here, briefly, on other simulated shots, unless FOLDER has it already. Usage: distil.py FOLDER
"""

import os
import random
import sys
from pathlib import Path
from typing import Any

from timing import at_least, at_most
from workspace import Workspace

# Each campaign has this many shots.
SHOTS = {"teacher": 8, "student": 8, "test": 4}
TEACHER = """
name = "unet"
data = { labels = "truth", videos = "campaign = 'teacher'", frames = "frame % 4 = 1" }
crops = { size = 128, per_frame = 12 }
train = { epochs = 8, schedule = "cosine", learning_rate = 0.002, precision = "mixed" }
"""
FIGURES = ["fragments", "d50_mm", "volume_d50_mm", "volume_mm3", "mean_speed_m_s"]


def fill(workspace: Workspace) -> None:
    for campaign, count in SHOTS.items():
        for number in range(count):
            name = f"{campaign}-{number}"
            draw = random.Random(name)
            options = {
                "seed": draw.getrandbits(32),
                "mean-diameter-mm": round(draw.uniform(0.6, 1.0), 2),
                "light": round(draw.uniform(1500, 3000)),
            }
            plume = ["--width=640", "--height=304", "--frames=32", "--fragments=120", "--speed-m-s=150"]
            workspace.run("simulate", f"{name}.cine", *plume, *(f"--{key}={value}" for key, value in options.items()))
            workspace.run("ingest", f"{name}.cine", f"--campaign={campaign}", "--mm-per-px=0.1")
            workspace.run("import", "truth", f"{name}.masks.csv")
    workspace.run("set", "--where=true", "accept_shot=yes")


def label_test_shots(workspace: Workspace, model: str) -> tuple[float, list[dict[str, Any]]]:
    """Returns a model's frames a second in `label`, and the test shots' figures."""
    version = workspace.rows("SELECT max(version) AS version FROM runs")[0]["version"]
    column = f"{model}{version}"
    workspace.run("label", column, f"segment('{model}', image)", "--where=campaign = 'test'")
    (run,) = workspace.rows("SELECT frames_computed / seconds AS rate FROM runs ORDER BY version DESC LIMIT 1")
    shots = workspace.rows(
        f"SELECT {', '.join(FIGURES)} FROM shots('{column}') WHERE video LIKE 'test%' ORDER BY video"
    )
    return run["rate"], shots


def measure(workspace: Workspace) -> bool:
    if not (workspace.folder / "lake").exists():
        fill(workspace)
    (workspace.folder / "unet.toml").write_text(TEACHER)
    workspace.train(workspace.folder / "unet.toml", "unet", threads=len(os.sched_getaffinity(0)))
    workspace.run("label", "taught", "segment('unet', image)", "--where=campaign = 'student'")
    print(workspace.run("finetune", "fast", "--labels=taught"), end="")
    slow_rate, theirs = label_test_shots(workspace, "unet")
    rate, ours = label_test_shots(workspace, "fast")
    results = [at_least("speed / the teacher's", rate / slow_rate, 10, f"{rate:.0f} and {slow_rate:.1f} frames/s")]
    for figure in FIGURES:
        errors = [100 * (own[figure] / other[figure] - 1) for own, other in zip(ours, theirs, strict=True)]
        detail = ", ".join(f"{error:+.1f}" for error in errors)
        results.append(at_most(f"{figure}: greatest difference, %", max(map(abs, errors)), 3, detail))
    return all(results)


if __name__ == "__main__":
    sys.exit(0 if measure(Workspace(Path(sys.argv[1]))) else 1)
