"""Faster R-CNN with a feature pyramid: torchvision's parts on a timm backbone. Frames keep their size."""

from typing import NamedTuple

import timm
import torch
from torch import Tensor, nn
from torchvision.models.detection import faster_rcnn
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.image_list import ImageList
from torchvision.ops import FeaturePyramidNetwork, MultiScaleRoIAlign
from torchvision.ops.feature_pyramid_network import LastLevelMaxPool

from .networks import DEVIATION, MEAN, downloads, fetching
from .sections import Detector

STRIDES = [4, 8, 16, 32]
POOLED = 7
# Lower scores do not count towards the average precision.
LEAST_SCORE = 0.001
# The most results for a frame, unless the labels call for more. It is torchvision's and COCO's limit.
USUAL_BOXES = 100

# `boxes` as left, top, right and bottom; `labels` from 1; and if they are results, `scores`.
Boxes = dict[str, Tensor]


class Seen(NamedTuple):
    """A batch with its pyramid."""

    images: ImageList
    features: dict[str, Tensor]


class FasterRcnn(nn.Module):
    # The height and width must be multiples of this.
    multiple = STRIDES[-1]

    def __init__(self, settings: Detector, channels: int, classes: int, most_boxes: int = USUAL_BOXES) -> None:
        super().__init__()
        strides = STRIDES[: len(settings.anchors)]
        with fetching(f"the backbone '{settings.backbone}'"):
            known = timm.create_model(settings.backbone, features_only=True).feature_info.reduction()  # type: ignore[operator, union-attr]
            self.backbone = timm.create_model(
                settings.backbone,
                pretrained=downloads(settings),
                features_only=True,
                in_chans=channels,
                out_indices=[known.index(stride) for stride in strides],
            )
            depths = [level.shape[1] for level in self.backbone.eval()(torch.zeros(1, channels, 64, 96))]
        coarsest = LastLevelMaxPool() if len(settings.anchors) > len(STRIDES) else None
        self.pyramid = FeaturePyramidNetwork(depths, settings.channels, coarsest)
        self.pyramid.out_channels = settings.channels
        self.levels = [str(stride) for stride in strides]
        parts = faster_rcnn.FasterRCNN(
            self.pyramid,
            rpn_anchor_generator=AnchorGenerator(
                tuple((size,) for size in settings.anchors), (settings.ratios,) * len(settings.anchors)
            ),
            rpn_pre_nms_top_n_train=2 * settings.proposals,
            rpn_post_nms_top_n_train=settings.proposals,
            rpn_pre_nms_top_n_test=settings.proposals,
            rpn_post_nms_top_n_test=settings.proposals,
            box_roi_pool=MultiScaleRoIAlign(self.levels, POOLED, sampling_ratio=2),
            box_head=faster_rcnn.TwoMLPHead(settings.channels * POOLED**2, settings.hidden),
            box_predictor=faster_rcnn.FastRCNNPredictor(settings.hidden, classes + 1),
            box_score_thresh=LEAST_SCORE,
            box_detections_per_img=most_boxes,
            box_batch_size_per_image=settings.regions,
        )
        self.rpn, self.roi_heads = parts.rpn, parts.roi_heads

    def see(self, images: Tensor) -> Seen:
        levels = dict(zip(self.levels, self.backbone((images - MEAN) / DEVIATION), strict=True))
        return Seen(ImageList(images, [(images.shape[2], images.shape[3])] * len(images)), self.pyramid(levels))

    def judge(self, seen: Seen, regions: list[Tensor]) -> tuple[Tensor, Tensor]:
        """For the regions of all images in turn: each class's logit, background first, and its change of the box."""
        heads = self.roi_heads
        pooled = heads.box_roi_pool(seen.features, regions, seen.images.image_sizes)
        logits, changes = heads.box_predictor(heads.box_head(pooled))
        return logits.float(), changes.float()

    def find(self, seen: Seen) -> list[Boxes]:
        """Not while training."""
        found: list[Boxes] = self.roi_heads(seen.features, self.rpn(*seen)[0], seen.images.image_sizes)[0]
        return found

    def loss(self, images: Tensor, targets: list[Boxes]) -> Tensor:
        """Cross entropy and smooth L1, of the proposals and of the heads."""
        seen = self.see(images)
        proposals, losses = self.rpn(*seen, targets)
        losses |= self.roi_heads(seen.features, proposals, seen.images.image_sizes, targets)[1]
        return torch.stack([loss.float() for loss in losses.values()]).sum()

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Of a batch of one."""
        (found,) = self.find(self.see(image))
        return found["boxes"], found["labels"], found["scores"]
