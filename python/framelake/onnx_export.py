"""Exports PyTorch networks as ONNX graphs, and checks that framelake gets the same outputs from them."""

import copy
import logging
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import nn

from .errors import InputError
from .program import Program

EXPORTED_SIZE = (256, 320)
# A graph for frames of any size is checked on another size than it was exported with.
CHECKED_SIZE = (192, 384)
# An output may differ by this share of its largest value.
TOLERANCE = 1e-3
DETECTOR_OUTPUTS = ["boxes", "labels", "scores"]


def write_onnx(network: nn.Module, channels: int, path: Path, size: tuple[int, int] | None = None) -> None:
    """Exports a segmenter or a classifier for any batch size. Without a `size`, it takes any height and width too."""
    free = {0: torch.export.Dim.AUTO} if size else dict.fromkeys([0, 2, 3], torch.export.Dim.DYNAMIC)
    # The exporter's warnings concern its own workings. The exported model is checked by running it.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network,
            (torch.zeros(2, channels, *(size or EXPORTED_SIZE)),),
            input_names=["image"],
            output_names=["logit"],
            dynamic_shapes=(free,),
            # The oldest ONNX Runtime that framelake loads supports this opset.
            opset_version=20,
            verbose=False,
        )
    assert program is not None
    # The metadata names this machine's files, so with it equal weights would give unequal models.
    ClearMetadataAndDocStringPass()(program.model)
    program.save(path, external_data=False)


def trace_detector(network: nn.Module, example: torch.Tensor, path: Path, has_masks: bool = False) -> None:
    """Exports a detector for one frame at a time, with the tracing exporter that torchvision's parts need."""
    axes = {name: {0: "found"} for name in DETECTOR_OUTPUTS}
    if has_masks:
        axes["masks"] = {0: "found", 2: "height", 3: "width"}
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network,
            (example,),
            path,
            input_names=["image"],
            output_names=list(axes),
            dynamic_axes={"image": {2: "height", 3: "width"}} | axes,
            opset_version=17,
            dynamo=False,
        )


def _tensors(output: Any) -> Iterator[torch.Tensor]:
    """Returns the tensors of a nested output, in the order in which a graph has them."""
    if isinstance(output, torch.Tensor):
        yield output
    elif output is not None:
        for item in output.values() if isinstance(output, Mapping) else output:
            yield from _tensors(item)


def _run_graph(program: Program, path: Path, image: torch.Tensor) -> list[torch.Tensor]:
    given = pa.record_batch({"shape": [list(image.shape)], "values": [image.numpy().ravel()]})
    with program.start("arrays", "infer", path, failure=InputError) as command:
        with command.pipes():
            pa.ipc.new_stream(command.stdin, given.schema).write_batch(given)
            command.stdin.close()
        outputs = command.receive().read_all()
    pairs = zip(outputs["shape"].to_pylist(), outputs["values"], strict=True)
    return [torch.from_numpy(np.array(values.values).reshape(shape)) for shape, values in pairs]


def _differs(found: torch.Tensor, wanted: torch.Tensor) -> bool:
    if found.shape != wanted.shape or not wanted.numel():
        return found.numel() + wanted.numel() > 0
    if not wanted.is_floating_point():
        # Rounding may tip an argmax or a threshold in a few pixels.
        return bool((found != wanted).float().mean() > TOLERANCE)
    return not (found - wanted).abs().max() <= TOLERANCE * wanted.abs().max()


def export_checked(program: Program, module: nn.Module, path: Path, input_shape: tuple[int, int, int] | None) -> None:
    """Exports a copy of a user's module in evaluation mode, and compares the two on random pixels.

    `input_shape` is the channels, height and width of a module that takes no other.
    """
    network = copy.deepcopy(module).cpu().float().eval()
    convolutions = (layer.in_channels for layer in network.modules() if isinstance(layer, nn.Conv2d))
    channels = input_shape[0] if input_shape else next(convolutions, 1)
    size = input_shape[1:] if input_shape else None
    random = torch.Generator().manual_seed(0)
    image = torch.rand(1, channels, *(size or CHECKED_SIZE), generator=random)
    try:
        with torch.no_grad():
            output = network(image)
        if isinstance(output, list) and isinstance(output[0], Mapping) and "boxes" in output[0]:
            example = torch.rand(1, channels, *(size or EXPORTED_SIZE), generator=random)
            trace_detector(network, example, path, "masks" in output[0])
        else:
            write_onnx(network, channels, path, size)
    except RuntimeError as error:
        advice = "" if input_shape else ". If it takes frames of one size, give input_shape=(channels, height, width)"
        raise InputError(f"the module could not be exported{advice}: {error}") from error
    wanted = list(_tensors(output))
    found = _run_graph(program, path, image)
    if len(found) != len(wanted) or any(map(_differs, found, wanted)):
        raise InputError("the exported graph gives other outputs than the module does, so it was not added")
