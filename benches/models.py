"""Scores and times the trained U-Net, the built-in model and thresholds, on shots that neither model has seen.

Usage: models.py FRAMELAKE LAKE, on the lake that `make bench-models` fills and trains on.
"""

import json
import sys
from typing import Any

from timing import Run, at_least, at_most, report, run, under

UNSEEN = "video LIKE 'unseen%'"
MODELS = {"unet": "segment('unet', image)", "builtin": "segment('builtin/fragments', image)"}
# The U-Net takes minutes, so it runs once, between two runs of the small model.
ORDER = ["builtin", "unet", "builtin"]


def measure(binary: str, lake: str) -> bool:
    """Prints each figure beside its target, and tells whether all are met."""

    def framelake(*arguments: str) -> Run:
        return run(binary, "--lake", lake, "--device", "cpu", *arguments)

    def row(query: str) -> dict[str, Any]:
        (only,) = json.loads(framelake("sql", "--format=json", query).output)
        return dict(only)

    def label(column: str, expression: str) -> float:
        """Labels the unseen shots afresh, and returns the seconds."""
        # An existing column is removed, since its values would be reused.
        if column in row("SELECT * FROM frames LIMIT 1"):
            framelake("remove", "column", column)
        return framelake("label", column, expression, "--where=campaign IN ('unseen', 'dust')").seconds

    def best(expressions: list[str]) -> str:
        """Returns the expression with the best IoU. It is chosen on the shots that score it, which favours it."""
        scores = ", ".join(f"pixel_scores(truth, {one})['iou'] AS \"{i}\"" for i, one in enumerate(expressions))
        ious = row(f"SELECT {scores} FROM frames WHERE {UNSEEN} AND frame % 4 = 1")
        return expressions[int(max(ious, key=ious.__getitem__))]

    seconds: dict[str, list[float]] = {name: [] for name in MODELS}
    for name in ORDER:
        seconds[name].append(label(name, MODELS[name]))
    thresholds = {
        "fixed": best([f"threshold(image, 'below', {round(64 * 1.15**step)})" for step in range(25)]),
        "relative": best([f"threshold(image, 'below', {step / 20}, background)" for step in range(4, 19)]),
    }
    for name, expression in thresholds.items():
        label(name, expression)

    iou = {}
    in_dust = {}
    print(f"\n{'masks':<10}{'IoU':>7}{'largest false region':>24}{'in dust alone':>16}")
    for name, expression in (MODELS | thresholds).items():
        iou[name] = row(f"SELECT pixel_scores(truth, {name})['iou'] AS iou FROM frames WHERE {UNSEEN}")["iou"]
        false = f"SELECT video, unnest(mask_regions(mask_difference({name}, truth))) AS region FROM frames"
        largest = f"SELECT coalesce(max(region['area']), 0) AS area FROM ({false}) WHERE "
        unseen = row(largest + UNSEEN)["area"]
        in_dust[name] = row(largest + "video LIKE 'dust%'")["area"]
        print(f"{name:<10}{iou[name]:>7.3f}{unseen:>21} px{in_dust[name]:>13} px   {expression}")

    minutes = row("SELECT seconds / 60 AS m FROM trainings WHERE model = 'unet' ORDER BY version DESC LIMIT 1")["m"]
    fragment = row(f"SELECT max(area) AS area FROM regions('truth') WHERE {UNSEEN}")["area"]
    frames = row("SELECT count(unet) AS n FROM frames")["n"]
    slow = seconds["unet"][0]
    quick = max(seconds["builtin"])
    lead = iou["unet"] - max(iou[name] for name in thresholds)
    gap = iou["unet"] - iou["builtin"]
    dust = max(in_dust[name] for name in MODELS) / fragment
    rates = f"{frames / quick:.1f} and {frames / slow:.2f} frames/s"
    print()
    results = [
        at_most("the U-Net's minutes of training", minutes, 60),
        at_least("the U-Net's IoU", iou["unet"], 0.85),
        report("its lead over any threshold", lead, "above 0", lead > 0, ""),
        under("dust's region / largest fragment", dust, 1, f"that fragment has {fragment} px"),
        at_most("its lead over the small model", gap, 0.02),
        at_least("the small model's speed over it", slow / quick, 7.5, rates),
    ]
    return all(results)


if __name__ == "__main__":
    sys.exit(0 if measure(sys.argv[1], sys.argv[2]) else 1)
