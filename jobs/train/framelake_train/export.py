"""A network as one ONNX file that takes any size, and its trial in framelake."""

import logging
import tempfile
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import nn

from . import Refusal
from .lake import Lake, text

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


def try_card(lake: Lake, card: Path, function: str, places: Iterable[tuple[str, int]]) -> dict[tuple[str, int], Any]:
    """What framelake gives for some frames, from their stored pixels. An empty lake holds the model meanwhile."""
    picked = " OR ".join(f"video = {text(video)} AND frame = {frame}" for video, frame in places)
    with tempfile.TemporaryDirectory() as scratch:
        trial, images = Lake(f"{scratch}/lake"), Path(scratch, "images.parquet")
        lake.save(f"SELECT video, frame, image FROM frames WHERE {picked}", images)
        trial.run("model", "add", "trial", card.absolute())
        found = trial.table(f"SELECT video, frame, {function}('trial', image) FROM {text(str(images))}")
    return {(video.as_py(), frame.as_py()): cell for video, frame, cell in zip(*found.columns, strict=True)}
