"""Compares a stack model with a one-slice model on simulated X-ray volumes, and measures its memory.

Every slice is noise of one mean, spread and grain, with or without ink. Where there is ink, neighbouring slices share
part of their noise.

Usage: volumes.py FOLDER
"""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import msgspec
import numpy as np
import tifffile
import timing
from framelake.train import run
from numpy.typing import NDArray
from workspace import Workspace

SLICES = 65
INKED = range(26, 38)
# Under ink, the inked slices have this share of their noise's variance in common.
SHARED = 0.6
# Each model gets the slices from the first of its two numbers to the second.
SLICE_RANGES = {"stack": [20, 43], "one slice": [32, 32]}
VOLUMES = 6
SIDE = 512
FULL = (6000, 8000)


def letters(size: tuple[int, int], random: np.random.Generator) -> NDArray[np.uint8]:
    """Returns a mask of random letters, which is where a volume has ink."""
    ink = np.zeros(size, np.uint8)
    for top in range(110, size[0], 130):
        text = "".join(random.choice(list("ABEHKMNOPTXYZ"), size[1] // 70))
        cv2.putText(ink, text, (int(random.integers(-40, 0)), top), cv2.FONT_HERSHEY_SIMPLEX, 4, 255, 16)
    return np.where(ink > 127, 255, 0).astype(np.uint8)


def slices(ink: NDArray[np.uint8], count: int, random: np.random.Generator) -> Iterator[NDArray[np.uint16]]:
    """Yields a volume's slices. Noise is mixed before it is blurred, so no single slice shows a letter's edge."""
    common = random.standard_normal(ink.shape, np.float32)
    for number in range(count):
        own = random.standard_normal(ink.shape, np.float32)
        if number in INKED:
            own = np.where(ink > 0, SHARED**0.5 * common + (1 - SHARED) ** 0.5 * own, own)
        yield (30000 + 12000 * cv2.GaussianBlur(own, (0, 0), 1)).clip(0, 65535).astype(np.uint16)


def add_volume(workspace: Workspace, name: str, size: tuple[int, int], count: int, seed: int) -> None:
    """Simulates a volume, and adds it and its true mask to the lake, unless it is there already."""
    if workspace.folder.joinpath("lake").exists() and workspace.rows(f"SELECT 1 FROM videos WHERE video = '{name}'"):
        return
    random = np.random.default_rng(seed)
    folder = workspace.folder / name
    ink = letters(size, random)
    folder.mkdir(exist_ok=True)
    for number, plane in enumerate(slices(ink, count, random)):
        tifffile.imwrite(folder / f"{number:02}.tif", plane)
    workspace.run("ingest", name)
    for file in folder.iterdir():
        file.unlink()
    cv2.imwrite(str(folder / "000000.png"), ink)
    (workspace.folder / "masks").mkdir(exist_ok=True)
    folder.rename(workspace.folder / "masks" / name)
    workspace.run("import", "truth", "masks")


def train(workspace: Workspace, name: str) -> None:
    """Trains the model `name` on its slices of the seen volumes."""
    keys: dict[str, Any] = {
        "name": name,
        "data": {"labels": "truth", "videos": "video LIKE 'seen%'"},
        "stack": {"slices": SLICE_RANGES[name]},
        "scale": {"method": "zscore"},
        "network": {"architecture": "2.5d", "encoder": "resnet18.a1_in1k", "group": 12},
        "crops": {"size": 96, "per_frame": 100, "augment": ["flips"], "on_foreground": 0},
        "loss": {"terms": ["bce", "dice"]},
        "train": {"optimiser": "adamw", "schedule": "one-cycle", "epochs": 6, "learning_rate": 2e-3},
    }
    (workspace.folder / f"{name}.toml").write_bytes(msgspec.toml.encode(keys))
    workspace.train(workspace.folder / f"{name}.toml", name, threads=1)


def compare(workspace: Workspace) -> bool:
    """Tells whether the stack model beats the one-slice model on unseen volumes."""
    for seed in range(VOLUMES + 2):
        add_volume(workspace, f"{'seen' if seed < VOLUMES else 'unseen'}-{seed}", (SIDE, SIDE), SLICES, seed)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: train(workspace, name), SLICE_RANGES))
    query = "SELECT pixel_scores(truth, {}, 0.5)['f_beta'] AS f FROM frames WHERE video LIKE 'unseen%' AND frame = 0"

    def score(call: str) -> float:
        return float(workspace.rows(query.format(call))[0]["f"])

    stack = score("segment('stack', video, frame)")
    one = score("segment('one slice', video, frame)")
    everything = score("threshold(image, 'above', -1)")
    detail = f"{stack:.3f} and {one:.3f}; marking every pixel gives {everything:.3f}"
    return timing.report("F0.5 of the stack, less one slice's", stack - one, "above 0", stack > one, detail)


def full_size(workspace: Workspace) -> bool:
    """Tells whether the stack model labels a volume of full size in tiles within 4 GiB."""
    add_volume(workspace, "full", FULL, SLICE_RANGES["stack"][1] + 1, 99)
    folder = run.newest(workspace.folder / "runs", "stack").folder
    keys = msgspec.toml.decode((folder / run.CARD).read_bytes()) | {"tiles": {"size": [512, 512], "stride": [448, 448]}}
    (folder / "tiled.toml").write_bytes(msgspec.toml.encode(keys))
    workspace.run("model", "add", "tiled", folder / "tiled.toml")
    column = f"ink{len(workspace.rows('SELECT version FROM runs'))}"
    command = ["label", column, "segment('tiled', video, frame)", "--where", "video = 'full'"]
    done = timing.run("framelake", "--device=cpu", f"--lake={workspace.folder / 'lake'}", *command)
    (row,) = workspace.rows(f"SELECT pixel_scores(truth, {column}, 0.5)['f_beta'] AS f FROM frames")
    detail = f"in {done.seconds:.0f} s, with an F0.5 of {row['f']:.3f}"
    return timing.at_most("GiB for 24 slices of 8000x6000", done.peak_bytes / 2**30, 4, detail)


if __name__ == "__main__":
    workspace = Workspace(Path(sys.argv[1]))
    sys.exit(0 if all([compare(workspace), full_size(workspace)]) else 1)
