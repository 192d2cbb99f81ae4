"""SoftTeacher, for semi-supervised detection.

The teacher, a moving average of the student, labels a weakly augmented view of a frame. The student learns those
pseudo-labels on a strongly augmented view.
"""

import copy
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models.detection.roi_heads import fastrcnn_loss

from .rcnn import Boxes, FasterRcnn, FeatureBatch
from .sections import Teacher
from .views import Matrix, boxes_in_view, transform_boxes


class Unlabelled(NamedTuple):
    """The weak and the strong views of a batch of unlabelled frames."""

    weak: Tensor
    strong: Tensor
    # Each matrix maps a frame's weak view to its strong view.
    matrices: list[Matrix]


def _picked(found: Boxes, kept: Tensor) -> Boxes:
    return {key: values[kept] for key, values in found.items()}


def _sides(boxes: Tensor) -> Tensor:
    """Returns the width or height that goes with each of a box's four coordinates."""
    return (boxes[..., 2:] - boxes[..., :2]).clamp(min=1).tile(2)


class SoftTeacher(nn.Module):
    """The teacher's copy of the network, and the loss on unlabelled frames. `steps` counts its updates."""

    steps: Tensor

    def __init__(self, student: FasterRcnn, settings: Teacher) -> None:
        super().__init__()
        self.settings = settings
        self.network = copy.deepcopy(student).requires_grad_(False).eval()
        self.network.roi_heads.score_thresh = settings.least_score
        self.register_buffer("steps", torch.tensor(0))

    @torch.no_grad()
    def update_ema(self, student: FasterRcnn) -> None:
        """Moves the teacher towards the student. Until the momentum reaches `ema`, it is their plain mean."""
        if self.steps == 0:
            self.network.load_state_dict(student.state_dict())
        momentum = min(self.settings.ema, 1 - 1 / (int(self.steps) + 1))
        for ours, theirs in zip(self.network.parameters(), student.parameters(), strict=True):
            ours.lerp_(theirs, 1 - momentum)
        self.steps += 1

    def box_uncertainty(self, features: FeatureBatch, found: list[Boxes]) -> list[Tensor]:
        """Returns, for each box, the spread of its jittered copies after refinement, over its size."""
        times = self.settings.jitters
        counts = [len(own["boxes"]) for own in found]
        if not sum(counts):
            return [own["scores"] for own in found]
        boxes = torch.cat([own["boxes"] for own in found])
        labels = torch.cat([own["labels"] for own in found])
        copies = boxes.repeat_interleave(times, 0)
        copies = copies + self.settings.jitter * _sides(copies) * torch.randn_like(copies)
        regions = list(torch.split(copies, [times * count for count in counts]))
        by_class = self.network.roi_heads.box_coder.decode(self.network.predict_regions(features, regions)[1], regions)
        refined = by_class[torch.arange(len(copies)), labels.repeat_interleave(times)].reshape(-1, times, 4)
        return list((refined.std(1) / _sides(refined.mean(1))).mean(1).split(counts))

    def loss(self, student: FasterRcnn, batch: Unlabelled) -> Tensor:
        """Returns the student's loss on pseudo-labels.

        Boxes with a high score train the proposals and the classes, and boxes with a low uncertainty train the
        regression.
        """
        size = (batch.strong.shape[2], batch.strong.shape[3])
        heads = student.roi_heads
        with torch.no_grad():
            weak = self.network.extract_features(batch.weak)
            found = self.network.detect(weak)
            confident = []
            stable = []
            for own, spread, matrix in zip(found, self.box_uncertainty(weak, found), batch.matrices, strict=True):
                confident.append(boxes_in_view(_picked(own, own["scores"] > self.settings.sure_score), matrix, size))
                stable.append(boxes_in_view(_picked(own, spread < self.settings.steady), matrix, size))
        strong = student.extract_features(batch.strong)
        proposals, losses = student.rpn(*strong, confident)

        regions, _, labels, _ = heads.select_training_samples(proposals, confident)
        with torch.no_grad():
            back = [
                transform_boxes(own, np.linalg.inv(matrix)) for own, matrix in zip(regions, batch.matrices, strict=True)
            ]
            background = self.network.predict_regions(weak, back)[0].softmax(1)[:, 0]
        losses["classes"] = weighted_cross_entropy(
            student.predict_regions(strong, regions)[0], torch.cat(labels), background
        )

        regions, _, labels, deltas = heads.select_training_samples(proposals, stable)
        # Background regions have no box to regress to, so they are not run. They still count in the mean.
        sampled = sum(map(len, labels))
        kept = [own > 0 for own in labels]
        regions = [own[rows] for own, rows in zip(regions, kept, strict=True)]
        labels = [own[rows] for own, rows in zip(labels, kept, strict=True)]
        deltas = [own[rows] for own, rows in zip(deltas, kept, strict=True)]
        if objects := sum(map(len, labels)):
            losses["regression"] = (
                fastrcnn_loss(*student.predict_regions(strong, regions), labels, deltas)[1] * objects / sampled
            )
        return self.settings.weight * torch.stack([loss.float() for loss in losses.values()]).sum()


def weighted_cross_entropy(logits: Tensor, labels: Tensor, background: Tensor) -> Tensor:
    """Returns the cross entropy, with each background region weighted by the teacher's background score.

    A region that matches no confident box may still hold an object.
    """
    weights = torch.where(labels > 0, 1, background)
    return (weights * functional.cross_entropy(logits, labels, reduction="none")).sum() / weights.sum().clamp(min=1)
