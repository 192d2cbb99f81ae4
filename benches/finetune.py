"""Runs `framelake finetune` with its defaults on a few real images of each set in FRAMELAKE_TEST_DATA, and scores it.

Usage: finetune.py FOLDER [SET...]
"""

import csv
import itertools
import math
import os
import shutil
import statistics
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image
from timing import at_least, at_most, under
from workspace import Workspace

DATA = Path(os.environ["FRAMELAKE_TEST_DATA"]).resolve()
F1_TARGETS = {"boiling-highspeed": 0.80, "carbides-sem": 0.65, "gravel-grains": 0.55}
BEADS = "beads-flume"
BEAD_MM_PER_PX = 0.2056
# The beads' diameters in mm, by their category in the published tracks.
BEAD_MM = {"0": 6.0, "1": 4.0}
# These frames get labels, each in a third of its width.
BEAD_AREAS = {4: "160,0,420,320", 15: "700,0,420,320"}
ROLLING_OR_JUMPING = {"1", "2"}


def finetune(workspace: Workspace, name: str, labels: str) -> bool:
    """Adds the model `tuned`, labels the column `mask` with it, and tells whether it took less than its 3 minutes."""
    started = time.monotonic()
    print(workspace.run("finetune", "tuned", "--labels", labels), end="")
    seconds = time.monotonic() - started
    workspace.run("label", "mask", "segment('tuned', image)")
    return under(f"{name}: seconds", seconds, 180)


def import_labels(workspace: Workspace, column: str, images: list[Path]) -> None:
    (workspace.folder / column).mkdir()
    for image in images:
        shutil.copy(image.parent.with_name("labels") / image.name, workspace.folder / column)
    workspace.run("import", column, column)


def score_images(workspace: Workspace, name: str) -> bool:
    """Learns from five frames of the boiling video or three of a set's stills, and scores the object F1 on others."""
    if name == "boiling-highspeed":
        images = sorted((DATA / name / "images").glob("a_*.png"))
        (workspace.folder / "a").mkdir()
        for image in images:
            shutil.copy(image, workspace.folder / "a")
        workspace.run("ingest", "a")
        few = images[0:17:4]
        rest = images[30:]
    else:
        images = sorted((DATA / name / "images").glob("*.png"))
        workspace.run("ingest", *images)
        few = [images[0], images[len(images) // 2], images[-1]]
        rest = [image for image in images if image not in few]
    import_labels(workspace, "few", few)
    import_labels(workspace, "rest", rest)
    is_quick = finetune(workspace, name, "few")
    (row,) = workspace.rows("SELECT object_scores(rest, mask)['f1'] AS f1 FROM frames")
    return at_least(f"{name}: object F1", row["f1"], F1_TARGETS[name], f"{row['f1']:.3f}") and is_quick


def discs(beads: list[dict[str, str]], shape: tuple[int, ...]) -> Image.Image:
    """Draws a label image with a disc at each published centre. Where discs overlap, the relatively nearer wins."""
    rows, columns = np.indices(shape)
    labels = np.zeros(shape, np.uint16)
    nearest = np.ones(shape)
    for number, bead in enumerate(beads, 1):
        # The published coordinates count from 1.
        distance = np.hypot(columns + 1 - float(bead["x"]), rows + 1 - float(bead["y"]))
        relative = distance / (BEAD_MM[bead["category"]] / 2 / BEAD_MM_PER_PX)
        labels[relative < nearest] = number
        nearest = np.minimum(nearest, relative)
    return Image.fromarray(labels)


def score_beads(workspace: Workspace) -> bool:
    """Corrects parts of two frames, and compares the fragments with the beads that move in most of their frames."""
    files = sorted((DATA / BEADS / "frames").iterdir())
    beads = list(csv.DictReader((DATA / BEADS / "tracks.csv").read_text().splitlines()))
    workspace.run("ingest", files[0].parent, "--fps=130", f"--mm-per-px={BEAD_MM_PER_PX}")
    workspace.run("label", "mask", "segment('builtin/fragments', image)")
    for frame, area in BEAD_AREAS.items():
        path = workspace.folder / f"{files[frame].stem}.png"
        discs([bead for bead in beads if int(bead["frame"]) == frame], Image.open(files[frame]).size[::-1]).save(path)
        workspace.run("correct", "mask", path, "--instances", f"--within={area}")
    is_quick = finetune(workspace, BEADS, "mask")

    moving = []
    displaced = 0
    for _, track in itertools.groupby(sorted(beads, key=lambda bead: bead["track_id"]), lambda bead: bead["track_id"]):
        steps = list(track)
        ends = [(float(step["x"]), float(step["y"])) for step in (steps[0], steps[-1])]
        displaced += math.dist(*ends) * BEAD_MM_PER_PX > BEAD_MM[steps[0]["category"]] / 4
        if 2 * sum(step["motion_state"] in ROLLING_OR_JUMPING for step in steps) > len(steps):
            moving.append(BEAD_MM[steps[0]["category"]])
    found = [row["diameter_mm"] for row in workspace.rows("SELECT diameter_mm FROM tracks WHERE status = 'fragment'")]
    print(*workspace.rows("SELECT quality, problems FROM shots"))
    print(f"{displaced} published centres move by over a quarter of their beads' diameters")
    sizes = [statistics.fmean(own or [0]) for own in (found, moving)]
    count_error = abs(100 * (len(found) / len(moving) - 1))
    size_error = abs(100 * (sizes[0] / sizes[1] - 1))
    return all(
        [
            is_quick,
            at_most("beads: error of the count, %", count_error, 10, f"{len(found)} for {len(moving)}"),
            at_most("beads: error of the mean size, %", size_error, 5, f"{sizes[0]:.2f} mm for {sizes[1]:.2f}"),
        ]
    )


if __name__ == "__main__":
    results = []
    for wanted in sys.argv[2:] or [*F1_TARGETS, BEADS]:
        shutil.rmtree(Path(sys.argv[1], wanted), ignore_errors=True)
        own = Workspace(Path(sys.argv[1], wanted))
        results.append(score_beads(own) if wanted == BEADS else score_images(own, wanted))
    sys.exit(0 if all(results) else 1)
