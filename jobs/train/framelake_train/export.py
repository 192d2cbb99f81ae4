"""A network as one ONNX file that takes any batch and size."""

import logging
import warnings
from pathlib import Path

import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import nn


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
