"""Writes an exported network's card, and runs it in framelake.

A card is the TOML file that tells framelake how to run the ONNX file. A stack is several frames that a model takes as
one input.
"""

import csv
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec

from . import UserError
from .lake import Lake, sql_literal
from .sections import TestTimeAugmentation
from .split import exact_frames

# An exported model is compared with PyTorch on up to this many validation frames.
CHECKED_FRAMES = 4


def scaling_keys(scale: dict[str, Any], bit_depths: set[int]) -> dict[str, Any]:
    """Returns a card's keys for scaling. A fixed range also ties the card to the frames' bit depth."""
    if scale["method"] != "range" or not bit_depths:
        return {"scale": scale}
    if len(bit_depths) > 1:
        raise UserError(f"one range cannot scale videos of {sorted(bit_depths)} bits: pick one depth")
    return {"bit_depth": min(bit_depths), "scale": scale}


def tta_keys(steps: TestTimeAugmentation) -> dict[str, Any]:
    """Returns a card's keys for the kinds of test-time augmentation that are switched on."""
    return {key: value for key, value in msgspec.structs.asdict(steps).items() if value}


def write_card(card: Path, keys: dict[str, Any]) -> None:
    card.write_bytes(msgspec.toml.encode(keys))


def run_card(lake: Lake, card: Path, function: str, frame_ids: Iterable[tuple[str, int]]) -> dict[tuple[str, int], Any]:
    """Returns what the SQL `function` gives with this card for each of some frames, by video and frame.

    The model is added to a temporary lake, so the user's lake does not change.
    """
    with tempfile.TemporaryDirectory() as scratch:
        trial = Lake(f"{scratch}/lake")
        images = Path(scratch, "images.parquet")
        lake.save(f"SELECT video, frame, image FROM frames WHERE {exact_frames(frame_ids)}", images)
        trial.run("model", "add", "trial", card.absolute())
        found = trial.table(f"SELECT video, frame, {function}('trial', image) FROM {sql_literal(str(images))}")
    return {(video.as_py(), frame.as_py()): cell for video, frame, cell in zip(*found.columns, strict=True)}


def run_stack_card(
    lake: Lake, card: Path, frame_id: tuple[str, int], members: list[tuple[str, int]], scratch: Path
) -> Any:
    """Returns the mask that a card with a stack gives for one frame, whose stack has the frames `members`.

    A stack is read from the lake that has the model, so the frames are copied to a temporary lake in `scratch`.
    """
    video, frame = frame_id
    trial = Lake(str(scratch / "lake"))
    first = min(frame, members[0][1])
    last = max(frame, members[-1][1])
    with open(scratch / "frames.csv", "w", newline="") as file:
        csv.writer(file).writerows([("video", "frame"), *((video, number) for number in range(first, last + 1))])
    lake.run("export", "image", scratch / "film", "--format=png", "--flat", "--frames", scratch / "frames.csv")
    trial.run("ingest", scratch / "film")
    # A PNG has 8 or 16 bits, whatever the camera had.
    keys = {key: value for key, value in msgspec.toml.decode(card.read_bytes()).items() if key != "bit_depth"}
    write_card(scratch / "trial.toml", keys | {"onnx": str(card.with_suffix(".onnx").absolute())})
    trial.run("model", "add", "trial", scratch / "trial.toml")
    return trial.table(f"SELECT segment('trial', video, frame) FROM frames WHERE frame = {frame - first}")[0][0]
