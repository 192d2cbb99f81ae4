"""A network as one ONNX file that takes any size, and its trial in framelake."""

import csv
import logging
import tempfile
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import nn

from . import Refusal
from .lake import Lake, text
from .sections import Steps
from .split import exactly

CHECKED_FRAMES = 4


def write_onnx(network: nn.Module, channels: int, path: Path) -> None:
    free = dict.fromkeys([0, 2, 3], torch.export.Dim.DYNAMIC)
    # The exporter's remarks are about its own workings. The result is checked by running it.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network,
            (torch.zeros(2, channels, 256, 320),),
            input_names=["image"],
            output_names=["logit"],
            dynamic_shapes=(free,),
            # The oldest ONNX Runtime that framelake loads has it.
            opset_version=20,
            verbose=False,
        )
    assert program is not None
    # The metadata names this machine's files, so with it equal weights would give unequal models.
    ClearMetadataAndDocStringPass()(program.model)
    program.save(path, external_data=False)


def trace_detector(network: nn.Module, channels: int, path: Path) -> None:
    """It takes one frame. torchvision's proposals and pooling are written for the exporter that traces."""
    outputs = ["boxes", "labels", "scores"]
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network,
            (torch.zeros(1, channels, 256, 320),),
            path,
            input_names=["image"],
            output_names=outputs,
            dynamic_axes={"image": {2: "height", 3: "width"}} | {name: {0: "found"} for name in outputs},
            opset_version=17,
            dynamo=False,
        )


def scaling_keys(scale: dict[str, Any], bit_depths: set[int]) -> dict[str, Any]:
    """Those of a card. A fixed range ties it to the frames' depth."""
    if scale["method"] != "range" or not bit_depths:
        return {"scale": scale}
    if len(bit_depths) > 1:
        raise Refusal(f"one range cannot scale videos of {sorted(bit_depths)} bits: pick one depth")
    return {"bit_depth": min(bit_depths), "scale": scale}


def step_keys(steps: Steps) -> dict[str, Any]:
    return {key: value for key, value in msgspec.structs.asdict(steps).items() if value}


def write_card(card: Path, keys: dict[str, Any]) -> None:
    card.write_bytes(msgspec.toml.encode(keys))


def try_card(lake: Lake, card: Path, function: str, places: Iterable[tuple[str, int]]) -> dict[tuple[str, int], Any]:
    """What framelake gives for some frames, from their stored pixels. An empty lake holds the model meanwhile."""
    with tempfile.TemporaryDirectory() as scratch:
        trial, images = Lake(f"{scratch}/lake"), Path(scratch, "images.parquet")
        lake.save(f"SELECT video, frame, image FROM frames WHERE {exactly(places)}", images)
        trial.run("model", "add", "trial", card.absolute())
        found = trial.table(f"SELECT video, frame, {function}('trial', image) FROM {text(str(images))}")
    return {(video.as_py(), frame.as_py()): cell for video, frame, cell in zip(*found.columns, strict=True)}


def try_stack(lake: Lake, card: Path, place: tuple[str, int], members: list[tuple[str, int]], scratch: Path) -> Any:
    """The mask that framelake gives at one place, in a lake of its own that has just the frames needed."""
    (video, frame), trial = place, Lake(str(scratch / "lake"))
    first, last = min(frame, members[0][1]), max(frame, members[-1][1])
    with open(scratch / "frames.csv", "w", newline="") as file:
        csv.writer(file).writerows([("video", "frame"), *((video, number) for number in range(first, last + 1))])
    lake.run("export", "image", scratch / "film", "--format=png", "--flat", "--frames", scratch / "frames.csv")
    trial.run("ingest", scratch / "film")
    # A PNG has 8 or 16 bits, whatever the camera had.
    keys = {key: value for key, value in msgspec.toml.decode(card.read_bytes()).items() if key != "bit_depth"}
    write_card(scratch / "trial.toml", keys | {"onnx": str(card.with_suffix(".onnx").absolute())})
    trial.run("model", "add", "trial", scratch / "trial.toml")
    return trial.table(f"SELECT segment('trial', video, frame) FROM frames WHERE frame = {frame - first}")[0][0]
