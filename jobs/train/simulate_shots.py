"""Fills a new lake with varied simulated shots, and their true masks as the column truth.

The campaign 'seen' is for training. 'unseen' has light and dust from outside its ranges, and 'dust' has the same with
no fragments. Usage: simulate_shots.py LAKE
"""

import random
import subprocess
import sys
import tempfile
from pathlib import Path

SHOTS = {"seen": 48, "unseen": 12, "dust": 4}


def options(campaign: str, number: int) -> list[str]:
    """Returns the options of `framelake simulate` for one shot, drawn from a seed of its campaign and number."""
    draw = random.Random(f"{campaign}-{number}")
    diameter = 0.5 * 5 ** draw.random()
    values = {
        "seed": draw.getrandbits(32),
        "frames": 24,
        "mean-diameter-mm": diameter,
        "fragments": round(draw.uniform(150, 500) / diameter**1.5) * (campaign != "dust"),
        "speed-m-s": draw.uniform(180, 320),
        "exposure-us": draw.uniform(0.1, 2),
        # The plume flies down and to the right, so that many fragments cross the structure.
        "angle-deg": draw.uniform(-25, 0),
        "spread-deg": draw.uniform(10, 25),
        "front-light": draw.uniform(0.3, 0.45) if number % 2 else 0,
    }
    if campaign == "seen":
        values |= {"light": draw.uniform(1000, 3300), "unevenness": draw.uniform(0, 1.5)}
        values |= {"dust-density": draw.uniform(0.2, 0.6)} if draw.random() < 0.6 else {}
    else:
        light = draw.uniform(600, 900) if number % 4 < 2 else draw.uniform(3500, 3900)
        values |= {"light": light, "unevenness": draw.uniform(1.7, 2.5), "dust-density": draw.uniform(0.65, 0.8)}
    flags = ["--dust"] * ("dust-density" in values) + ["--structure"] * (number % 3 > 0)
    return flags + [f"--{name}={round(value, 3)}" for name, value in values.items()]


def fill(lake: Path) -> None:
    """Simulates and ingests every shot, and imports its true masks and circles."""

    def framelake(*arguments: str | Path) -> None:
        subprocess.run(["framelake", "--lake", lake, *arguments], check=True, stdout=subprocess.DEVNULL)

    for campaign, count in SHOTS.items():
        for number in range(count):
            with tempfile.TemporaryDirectory() as folder:
                video_file = Path(folder, f"{campaign}-{number:02}.cine")
                framelake("simulate", video_file, *options(campaign, number))
                framelake("ingest", video_file, "--campaign", campaign, "--mm-per-px", "0.1")
                framelake("import", "truth", video_file.with_suffix(".masks.csv"))
                framelake("import", "circles", video_file.with_suffix(".circles.csv"), "--format", "circles")


if __name__ == "__main__":
    fill(Path(sys.argv[1]))
