"""SoftTeacher: a running average of the student labels a weak view of a frame, and the student learns a strong one."""

import copy
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.detection.roi_heads import fastrcnn_loss

from .rcnn import Boxes, FasterRcnn, Seen
from .sections import Teacher
from .views import Matrix, in_view, moved


class Unlabelled(NamedTuple):
    weak: Tensor
    strong: Tensor
    # For each frame, from its weak view to its strong one.
    matrices: list[Matrix]


def _picked(found: Boxes, kept: Tensor) -> Boxes:
    return {key: values[kept] for key, values in found.items()}


def _sides(boxes: Tensor) -> Tensor:
    """The width or height that goes with each of the four coordinates."""
    return (boxes[..., 2:] - boxes[..., :2]).clamp(min=1).tile(2)


class SoftTeacher(nn.Module):
    steps: Tensor

    def __init__(self, student: FasterRcnn, settings: Teacher) -> None:
        super().__init__()
        self.settings, self.network = settings, copy.deepcopy(student).requires_grad_(False).eval()
        self.network.roi_heads.score_thresh = settings.least_score
        self.register_buffer("steps", torch.tensor(0))

    @torch.no_grad()
    def follow(self, student: FasterRcnn) -> None:
        """Before each step. Until the momentum is full, the teacher is the plain mean of all students so far."""
        if self.steps == 0:
            self.network.load_state_dict(student.state_dict())
        momentum = min(self.settings.ema, 1 - 1 / (int(self.steps) + 1))
        for ours, theirs in zip(self.network.parameters(), student.parameters(), strict=True):
            ours.lerp_(theirs, 1 - momentum)
        self.steps += 1

    def unsteadiness(self, seen: Seen, found: list[Boxes]) -> list[Tensor]:
        """For each box, how far apart its jittered copies stay once the teacher has refined them, over its size."""
        times, counts = self.settings.jitters, [len(own["boxes"]) for own in found]
        if not sum(counts):
            return [own["scores"] for own in found]
        boxes, labels = (torch.cat([own[key] for own in found]) for key in ["boxes", "labels"])
        copies = boxes.repeat_interleave(times, 0)
        copies = copies + self.settings.jitter * _sides(copies) * torch.randn_like(copies)
        regions = list(torch.split(copies, [times * count for count in counts]))
        by_class = self.network.roi_heads.box_coder.decode(self.network.judge(seen, regions)[1], regions)
        refined = by_class[torch.arange(len(copies)), labels.repeat_interleave(times)].reshape(-1, times, 4)
        return list((refined.std(1) / _sides(refined.mean(1))).mean(1).split(counts))

    def loss(self, student: FasterRcnn, batch: Unlabelled) -> Tensor:
        """Sure boxes teach the proposals and the classes, and steady ones teach the places."""
        size, heads = (batch.strong.shape[2], batch.strong.shape[3]), student.roi_heads
        with torch.no_grad():
            weak = self.network.see(batch.weak)
            found = self.network.find(weak)
            sure, steady = [], []
            for own, spread, matrix in zip(found, self.unsteadiness(weak, found), batch.matrices, strict=True):
                sure.append(in_view(_picked(own, own["scores"] > self.settings.sure_score), matrix, size))
                steady.append(in_view(_picked(own, spread < self.settings.steady), matrix, size))
        strong = student.see(batch.strong)
        proposals, losses = student.rpn(*strong, sure)

        regions, _, labels, _ = heads.select_training_samples(proposals, sure)
        with torch.no_grad():
            back = [moved(own, np.linalg.inv(matrix)) for own, matrix in zip(regions, batch.matrices, strict=True)]
            background = self.network.judge(weak, back)[0].softmax(1)[:, 0]
        losses["classes"] = weighted_entropy(student.judge(strong, regions)[0], torch.cat(labels), background)

        regions, _, labels, changes = heads.select_training_samples(proposals, steady)
        # The background has no place to learn, so only the rest is run. It still counts in the mean.
        sampled, kept = sum(map(len, labels)), [own > 0 for own in labels]
        regions, labels, changes = (
            [own[k] for own, k in zip(all, kept, strict=True)] for all in (regions, labels, changes)
        )
        if objects := sum(map(len, labels)):
            losses["places"] = fastrcnn_loss(*student.judge(strong, regions), labels, changes)[1] * objects / sampled
        return self.settings.weight * torch.stack([loss.float() for loss in losses.values()]).sum()


def weighted_entropy(logits: Tensor, labels: Tensor, background: Tensor) -> Tensor:
    """A region that no sure box claims may still hold an object. It counts as far as the teacher believes it empty."""
    weights = torch.where(labels > 0, 1, background)
    return (weights * functional.cross_entropy(logits, labels, reduction="none")).sum() / weights.sum().clamp(min=1)
