"""Compares two networks, their ensemble, flips and tuning, by held-out Dice on the nuclei in FRAMELAKE_TEST_DATA.

Usage: ensemble.py FOLDER
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
from framelake.train import run
from workspace import Workspace

CONFIG = Path(__file__).resolve().parents[1] / "jobs/train/nuclei.toml"
NETWORKS = {
    "U-Net-ResNet18": {"architecture": "unet", "encoder": "resnet18.a1_in1k"},
    "LinkNet": {"architecture": "linknet", "encoder": "efficientnet_b0.ra_in1k"},
}


def measure(workspace: Workspace) -> None:
    """Trains both networks, adds each variant to the lake, and prints their scores."""
    data = Path(os.environ["FRAMELAKE_TEST_DATA"], "nuclei-dsb2018").resolve()
    keys = msgspec.toml.decode(CONFIG.read_bytes())
    workspace.run("ingest", data / "images", "--stills")
    workspace.run("import", "truth", data / "labels")

    def train(name: str) -> Path:
        config = workspace.folder / f"{name}.toml"
        schedule = {"batch": 4, "epochs": 24, "optimiser": "adamw", "schedule": "one-cycle", "learning_rate": 2e-3}
        config.write_bytes(msgspec.toml.encode(keys | {"name": name, "network": NETWORKS[name], "train": schedule}))
        workspace.train(config, name, threads=1)
        return run.newest(workspace.folder / "runs", name).folder

    with ThreadPoolExecutor() as pool:
        folders = list(pool.map(train, NETWORKS))
    card = msgspec.toml.decode((folders[0] / run.CARD).read_bytes())
    graph = card.pop("onnx")
    card["members"] = [{"onnx": str(folder / graph)} for folder in folders]
    for name, steps in [("ensemble", {}), ("with flips", {"flips": True})]:
        (workspace.folder / "card.toml").write_bytes(msgspec.toml.encode(card | steps))
        workspace.run("model", "add", name, "card.toml")
    validation = "video IN (SELECT video FROM training_videos WHERE role = 'validation')"
    print(workspace.run("tune", "card.toml", "--where", validation, "--output", "tuned.toml"))
    workspace.run("model", "add", "tuned", "tuned.toml")

    held_out = f"NOT ({keys['data']['videos']})"
    print(f"{'Dice':<18}{'pooled':>8}{'mean':>8}")
    for name in [*NETWORKS, "ensemble", "with flips", "tuned"]:
        (row,) = workspace.rows(
            f"""WITH found AS (SELECT truth, segment('{name}', image) AS mask FROM frames WHERE {held_out})
            SELECT pixel_scores(truth, mask)['dice'] AS pooled, avg(mask_dice(truth, mask)) AS mean FROM found"""
        )
        print(f"{name:<18}{row['pooled']:>8.4f}{row['mean']:>8.4f}")


if __name__ == "__main__":
    measure(Workspace(Path(sys.argv[1])))
