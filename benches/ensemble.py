"""Held-out Dice on the real nuclei in FRAMELAKE_TEST_DATA: two networks, their ensemble, flips, and tuning.

Usage: ensemble.py FOLDER
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
from framelake.train import run
from studio import Studio

CONFIG = Path(__file__).resolve().parents[1] / "jobs/train/nuclei.toml"
NETWORKS = {
    "U-Net-ResNet18": {"architecture": "unet", "encoder": "resnet18.a1_in1k"},
    "LinkNet": {"architecture": "linknet", "encoder": "efficientnet_b0.ra_in1k"},
}


def measure(studio: Studio) -> None:
    data, keys = (
        Path(os.environ["FRAMELAKE_TEST_DATA"], "nuclei-dsb2018").resolve(),
        msgspec.toml.decode(CONFIG.read_bytes()),
    )
    studio.run("ingest", data / "images", "--stills")
    studio.run("import", "truth", data / "labels")

    def train(name: str) -> Path:
        config = studio.folder / f"{name}.toml"
        schedule = {"batch": 4, "epochs": 24, "optimiser": "adamw", "schedule": "one-cycle", "learning_rate": 2e-3}
        config.write_bytes(msgspec.toml.encode(keys | {"name": name, "network": NETWORKS[name], "train": schedule}))
        studio.train(config, name, threads=1)
        return run.newest(studio.folder / "runs", name).folder

    with ThreadPoolExecutor() as pool:
        folders = list(pool.map(train, NETWORKS))
    card = msgspec.toml.decode((folders[0] / run.CARD).read_bytes())
    graph = card.pop("onnx")
    card["members"] = [{"onnx": str(folder / graph)} for folder in folders]
    for name, steps in [("ensemble", {}), ("with flips", {"flips": True})]:
        (studio.folder / "card.toml").write_bytes(msgspec.toml.encode(card | steps))
        studio.run("model", "add", name, "card.toml")
    validation = "video IN (SELECT video FROM training_videos WHERE role = 'validation')"
    print(studio.run("tune", "card.toml", "--where", validation, "--output", "tuned.toml"))
    studio.run("model", "add", "tuned", "tuned.toml")

    held_out = f"NOT ({keys['data']['videos']})"
    print(f"{'Dice':<18}{'pooled':>8}{'mean':>8}")
    for name in [*NETWORKS, "ensemble", "with flips", "tuned"]:
        (row,) = studio.rows(
            f"""WITH found AS (SELECT truth, segment('{name}', image) AS mask FROM frames WHERE {held_out})
            SELECT pixel_scores(truth, mask)['dice'] AS pooled, avg(mask_dice(truth, mask)) AS mean FROM found"""
        )
        print(f"{name:<18}{row['pooled']:>8.4f}{row['mean']:>8.4f}")


if __name__ == "__main__":
    measure(Studio(Path(sys.argv[1])))
