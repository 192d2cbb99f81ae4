"""Exports facebook/detr-resnet-50 with a card, and runs it with Hugging Face's own code as an oracle."""

import warnings
from pathlib import Path
from typing import Any

import msgspec
import torch
from torch import Tensor, nn
from transformers import DetrForObjectDetection, DetrImageProcessor

NAME = "facebook/detr-resnet-50"


class Detr(nn.Module):
    """The pretrained DETR, with plain tensors as its outputs so that it can be exported."""

    def __init__(self) -> None:
        super().__init__()
        self.network: Any = DetrForObjectDetection.from_pretrained(NAME)
        self.processor: Any = DetrImageProcessor.from_pretrained(NAME)
        names: Any = self.network.config.id2label or {}
        self.classes = [names[number] for number in sorted(names)]
        self.eval()

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        output = self.network(image)
        return output.logits, output.pred_boxes

    def export(self, folder: Path) -> Path:
        """Writes the ONNX graph and its card to `folder`, and returns the card."""
        with warnings.catch_warnings(action="ignore"):
            example = (torch.zeros(1, 3, 96, 128),)
            free = {"image": [2, 3]}
            torch.onnx.export(
                self,
                example,
                folder / "detr.onnx",
                input_names=["image"],
                dynamic_axes=free,
                opset_version=17,
                dynamo=False,
            )
        scale = {
            "method": "range",
            "low": 0,
            "high": 255,
            "mean": self.processor.image_mean,
            "std": self.processor.image_std,
        }
        resize = {"method": "shortest", "size": [800, 1333], "antialias": True}
        card = {"task": "detect", "onnx": "detr.onnx", "output": "detr", "classes": self.classes}
        (folder / "detr.toml").write_bytes(msgspec.toml.encode(card | {"scale": scale, "resize": resize}))
        return folder / "detr.toml"

    @torch.no_grad()
    def detect(self, grey: Tensor) -> tuple[Tensor, list[str], Tensor]:
        """Returns the boxes, classes and scores that Hugging Face's processor gives for a grey image.

        The processor gets floats, so that it does not round the resized image to bytes.
        """
        pixels = self.processor(grey.float().expand(3, -1, -1), return_tensors="pt").pixel_values
        (found,) = self.processor.post_process_object_detection(self.network(pixels), 0.001, [grey.shape])
        return found["boxes"], [self.classes[label] for label in found["labels"]], found["scores"]
