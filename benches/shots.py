"""Holds the built-in model's figures and the verdicts to the truth, on realistic shots under random conditions.

Usage: shots.py FRAMELAKE [FIRST_SEED COUNT]
"""

import json
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from timing import at_least, at_most, run

# A shot is right if all of these relative errors are within their limits, and wrong if one is beyond twice its limit.
LIMITS = {"count": 0.07, "median": 0.07, "volume median": 0.1, "sphere volume": 0.1, "speed": 0.02}
# The limits are doubled for a shot of fewer fragments than this.
FEW_FRAGMENTS = 120
# The count and the median are of the fragments from this diameter up, which is 4 pixels.
MIN_DIAMETER_MM = 0.4
OUTCOMES = ["right", "near", "wrong"]


def options(seed: int) -> list[str]:
    """Draws the options of `framelake simulate` for one shot. Most shots are hard in at least one way."""
    draw = random.Random(seed)

    def log_uniform(low: float, high: float, probability: float = 1) -> float:
        return float(low * (high / low) ** draw.random()) if draw.random() < probability else 0

    diameter = log_uniform(0.45, 1.6)
    speed = log_uniform(110, 260)
    blur_px = log_uniform(2, 16, 0.35) or 0.7
    values = {
        "seed": seed,
        "width": 1024,
        "height": 448,
        "frames": draw.choice([36, 44, 52]),
        "fragments": int(log_uniform(120, 900) / diameter**1.3),
        "mean-diameter-mm": diameter,
        "speed-m-s": speed,
        "speed-spread": draw.uniform(0.12, 0.3),
        "spread-deg": draw.uniform(5, 12),
        "exposure-us": 100 * blur_px / speed,
        "light": log_uniform(600, 3500),
        "front-light": log_uniform(0.05, 0.3, 0.3),
        "defocus-px": log_uniform(0.3, 3.5, 0.6),
    }
    dust = log_uniform(0.1, 0.9, 0.25)
    flags = ["--dust", f"--dust-density={dust}"] if dust else []
    flags += ["--structure"] * (draw.random() < 0.15) + ["--intact-pellet"] * (seed % 8 == 3)
    flags += ["--break-up=0.3"] * (seed % 8 == 6) + ["--drops=1"] * (seed % 12 == 5)
    return ["--realistic", *flags, *(f"--{name}={value}" for name, value in values.items())]


def figures(fragments: list[dict[str, float]]) -> NDArray[np.float64]:
    """Returns the figures that `LIMITS` names, in its order."""
    sizes = np.array([fragment["diameter_mm"] for fragment in fragments])
    clear = sizes[sizes >= MIN_DIAMETER_MM]
    if not len(clear):
        return np.zeros(len(LIMITS))
    volume_median = np.quantile(sizes, 0.5, weights=sizes**3, method="inverted_cdf")
    speed = np.mean([fragment["speed_m_s"] for fragment in fragments])
    return np.array([len(clear), np.median(clear), volume_median, (sizes**3).sum(), speed])


def measure(binary: str, seed: int, folder: Path) -> dict[str, Any]:
    """Returns one shot's row of `shots`, with its outcome and its true median and volume."""

    def framelake(*arguments: str | Path) -> str:
        return run(binary, "--lake", folder / "lake", *arguments, env={"FRAMELAKE_LOG": "error"}).output

    def rows(query: str) -> list[dict[str, Any]]:
        return list(json.loads(framelake("sql", "--format=json", query)))

    framelake("simulate", folder / "shot.cine", *options(seed))
    framelake("ingest", folder / "shot.cine", "--mm-per-px=0.1")
    framelake("label", "mask", "segment('builtin/fragments', image)")
    # A bad shot is accepted, to show what its figures would have been.
    framelake("set", "--video=shot", "accept_shot=yes")
    truth = rows(f"SELECT * FROM '{folder}/shot.fragments.csv' WHERE frames_in_view >= 3")
    errors = figures(rows("SELECT * FROM fragments")) / figures(truth) - 1
    worst = max(abs(errors) / list(LIMITS.values())) / (2 if len(truth) < FEW_FRAGMENTS else 1)
    (shot,) = rows("SELECT * FROM shots")
    outcome = OUTCOMES[int(worst > 1) + int(worst > 2)]
    print(f"{seed:4} {outcome:5} {shot['quality']:8}", *(f"{error:+5.0%}" for error in errors), shot["problems"] or "")
    return shot | {
        "outcome": outcome,
        "true_d50_mm": np.median([fragment["diameter_mm"] for fragment in truth]),
        "true_volume_mm3": sum(fragment["volume_mm3"] for fragment in truth),
    }


def main(binary: str, first_seed: str = "4000", count: str = "60") -> bool:
    print("seed, outcome, verdict, the errors of", ", ".join(LIMITS), "and the problems")
    shots = []
    for seed in range(int(first_seed), int(first_seed) + int(count)):
        with tempfile.TemporaryDirectory() as folder:
            shots.append(measure(binary, seed, Path(folder)))
    counts = Counter((shot["quality"], shot["outcome"]) for shot in shots)
    print(f"\n{'':10}", *(f"{outcome:>6}" for outcome in OUTCOMES))
    for quality in ["good", "doubtful", "bad"]:
        print(f"{quality:10}", *(f"{counts[quality, outcome]:6}" for outcome in OUTCOMES))
    good = [shot for shot in shots if shot["quality"] == "good"]
    right = [shot for shot in shots if shot["outcome"] == "right"]
    covered = np.mean([shot["d50_low_mm"] <= shot["true_d50_mm"] <= shot["d50_high_mm"] for shot in good])
    volume_errors = [shot["volume_mm3"] / shot["true_volume_mm3"] - 1 for shot in good]
    print(f"\nthe volume of good shots is off by {np.mean(volume_errors):+.1%} ± {np.std(volume_errors):.1%}")
    results = [
        at_most("wrong shots that are called good", counts["good", "wrong"], 0),
        at_most("share of right shots that are doubted", 1 - counts["good", "right"] / len(right), 0.25),
        at_least("good shots' medians in their interval", float(covered), 0.85),
    ]
    return all(results)


if __name__ == "__main__":
    sys.exit(0 if main(*sys.argv[1:]) else 1)
