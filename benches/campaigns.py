"""Repeats the infrared paper's comparison of ways to adapt to a new campaign, with simulated videos.

It also scores events and the shift check. A run that is interrupted resumes.

Usage: campaigns.py FOLDER [SEED]
"""

import csv
import sys
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import msgspec
from timing import at_least, at_most
from workspace import Workspace

# For training and for testing, each campaign has this many videos of this many frames.
VIDEOS = {"train": (8, 330), "test": (10, 50)}
A = "campaign = 'A'"
B = "campaign = 'B'"
TRAINING = "video LIKE '%train%'"
TEST = "video LIKE '%test%'"
NETWORK: dict[str, Any] = {"backbone": "resnet18.a1_in1k", "anchors": [8, 20, 44], "ratios": [0.2, 0.5, 1, 2]}
NETWORK |= {"channels": 64, "hidden": 256, "proposals": 150, "regions": 64}
# A stage has its labelled frames by campaign, the model that it starts from, its number of epochs of 200 steps, and
# whether it has a teacher.
Stage = tuple[dict[str, int], str, int, bool]
BOTH = {"A": 96, "B": 48}
CHAINS: list[dict[str, Stage]] = [
    {
        "trained on A": ({"A": 96}, "", 7, False),
        "fine-tuned": ({"B": 48}, "trained on A", 3, False),
        "method 2": (BOTH, "fine-tuned", 6, True),
        # This is the upper bound for a teacher, since it has the true boxes of all the frames that one would see.
        "method 2, true labels": ({"A": 96, "B": 2578}, "fine-tuned", 6, False),
    },
    {
        "trained on A and B": (BOTH, "", 7, False),
        "method 1": (BOTH, "trained on A and B", 6, True),
        # This takes method 2's steps without its teacher, so that more training is not taken for the teacher's gain.
        "method 2, no teacher": (BOTH, "fine-tuned", 6, False),
    },
]


def fill(workspace: Workspace) -> None:
    """Simulates and ingests the training and test videos of both campaigns, with their true boxes."""
    for number, (campaign, (role, (count, frames))) in enumerate((c, r) for c in "AB" for r in VIDEOS.items()):
        for index in range(count):
            name = f"films/{campaign}-{role}-{index}"
            size = ["--width=160", "--height=128", f"--frames={frames}"]
            workspace.run("simulate", f"{name}.pcr", f"--campaign={campaign}", f"--seed={100 * number + index}", *size)
            workspace.run("ingest", f"{name}.pcr", f"--campaign={campaign}")
            workspace.run("import", "truth", f"{name}.boxes.json")


def config(name: str, stage: Stage, seed: int) -> dict[str, Any]:
    """Returns the training config for one stage."""
    budget, start, epochs, has_teacher = stage
    campaigns = " OR ".join(f"campaign = '{campaign}'" for campaign in budget)
    data = {"labels": "truth", "videos": f"{TRAINING} AND ({campaigns})", "validation": "video LIKE '%-0'"}
    train = {"optimiser": "adamw", "epochs": epochs, "steps": 200, "warm_up": 50, "drops": [0.8]}
    train |= {"batch": 5 if has_teacher else 4, "learning_rate": 2e-4 if start else 5e-4}
    return {
        "task": "detect",
        "name": name,
        "seed": seed,
        "data": data | {"budget": budget},
        "scale": {"method": "range", "low": 2000, "high": 22000},
        "network": NETWORK | {"weights": start},
        "train": train,
    } | ({"teacher": {"videos": f"{TRAINING} AND {B}", "budget": 2256}} if has_teacher else {})


def train(workspace: Workspace, seed: int) -> None:
    """Trains every stage. The chains run side by side, and the stages within one in order."""

    def chain(stages: dict[str, Stage]) -> None:
        for name, stage in stages.items():
            path = workspace.folder / f"{name}.toml"
            path.write_bytes(msgspec.toml.encode(config(name, stage, seed)))
            workspace.train(path, name, after=stage[1], threads=1)

    with ThreadPoolExecutor() as pool:
        list(pool.map(chain, CHAINS))


def compare(workspace: Workspace) -> bool:
    """Prints each model's scores, and tells whether both methods beat fine-tuning on campaign B."""
    on_b = {}
    print(f"{'':<24}{'mAP on A':>10}{'on B':>8}{'AP50':>8}{'AP75':>8}{'sure AP50':>11}{'minutes':>10}")
    for name in (name for chain in CHAINS for name in chain):
        workspace.run("label", name, f"detect('{name}', image)", "--where", TEST)
        a, b = workspace.rows(
            f"""SELECT coco_eval(truth, "{name}") AS found, coco_eval(truth, boxes_above("{name}", 0.9))['ap50'] AS sure
            FROM frames JOIN videos USING (video) WHERE frames.{TEST} GROUP BY campaign ORDER BY campaign"""
        )
        (run,) = workspace.rows(f"SELECT seconds FROM trainings WHERE model = '{name}'")
        on_b[name] = b["found"]["ap"]
        scores = "".join(f"{b['found'][key]:>8.3f}" for key in ["ap", "ap50", "ap75"])
        print(f"{name:<24}{a['found']['ap']:>10.3f}{scores}{b['sure']:>11.3f}{run['seconds'] / 60:>10.1f}")
    gains = {name: 100 * (on_b[name] - on_b["fine-tuned"]) for name in ["method 1", "method 2"]}
    return all([at_least(f"{name} over fine-tuning, points on B", gain, 3) for name, gain in gains.items()])


def events(workspace: Workspace) -> bool:
    """Tells whether enough true events are recovered whole: as one event that has all their boxes and no other."""
    true = defaultdict(set)
    found = defaultdict(set)
    tables = "hot_spots('truth') JOIN events('truth') USING (video, event)"
    for file in (workspace.folder / "films").glob("*.hot_spots.csv"):
        video = file.name.partition(".")[0]
        for row in csv.DictReader(file.read_text().splitlines()):
            place = video, int(row["frame"]), float(row["box_x"]), float(row["box_y"])
            true[video, row["event"], row["class"] == "UFO"].add(place)
    for spot in workspace.rows(f"SELECT video, event, is_ufo, frame, box_x, box_y FROM {tables}"):
        found[spot["video"], spot["event"], spot["is_ufo"]].add(
            (spot["video"], spot["frame"], spot["box_x"], spot["box_y"])
        )
    marks = {frozenset(spots): key[2] for key, spots in found.items()}
    outcomes = Counter((key[2], marks.get(frozenset(spots))) for key, spots in true.items())
    whole = sum(count for (_, mark), count in outcomes.items() if mark is not None)
    ufos = sum(count for (is_ufo, _), count in outcomes.items() if is_ufo)
    false = sum(marks.values()) - outcomes[True, True]
    print(f"of {ufos} UFOs, {outcomes[True, True]} are whole and marked; {false} other events are marked")
    return at_least("events recovered whole from true boxes", whole / len(true), 0.95, f"{whole} of {len(true)}")


def shift(workspace: Workspace) -> bool:
    """Tells whether the shift check fires on campaign B, and stays quiet on unseen videos of campaign A."""
    workspace.run("label", "trained on A", "detect('trained on A', image)", "--where", f"{A} OR {TEST}")
    rows = workspace.rows("SELECT * FROM shift('trained on A')")
    moved = {
        campaign: [row["statistic"] for row in rows if row["moved"] and row["campaign"] == campaign]
        for campaign in "AB"
    }
    max_distance = max(abs(row["distance"]) for row in rows if row["campaign"] == "A")
    fires = at_least("statistics that have moved on B", len(moved["B"]), 1, ", ".join(moved["B"]))
    return at_most("and on unseen films of A", len(moved["A"]), 0, f"{max_distance:.1f} spreads at most") and fires


if __name__ == "__main__":
    workspace = Workspace(Path(sys.argv[1]))
    fill(workspace)
    train(workspace, int(sys.argv[2]) if len(sys.argv) > 2 else 0)
    sys.exit(0 if all([compare(workspace), events(workspace), shift(workspace)]) else 1)
