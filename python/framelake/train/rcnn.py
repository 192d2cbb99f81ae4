"""Faster R-CNN with a feature pyramid, built from torchvision's parts on a timm backbone. It resizes no frame."""

from typing import NamedTuple

import timm
import torch
from torch import Tensor, nn
from torchvision.models.detection import faster_rcnn
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.models.detection.image_list import ImageList
from torchvision.ops import FeaturePyramidNetwork, MultiScaleRoIAlign
from torchvision.ops.feature_pyramid_network import LastLevelMaxPool

from .networks import IMAGENET_MEAN, IMAGENET_STD, explain_load_errors, needs_pretrained
from .sections import Detector

STRIDES = [4, 8, 16, 32]
# RoIAlign pools each region to a square with this side.
ROI_SIZE = 7
# Detections with a lower score are dropped, and so do not count towards the average precision.
MIN_SCORE = 0.001
# A frame gets at most this many detections, as in torchvision and COCO, unless the labels call for more.
DEFAULT_MAX_BOXES = 100

# An image's objects have `boxes` as left, top, right and bottom, and `labels` from 1. Detections also have `scores`.
Boxes = dict[str, Tensor]


class FeatureBatch(NamedTuple):
    """A batch of images with the levels of its feature pyramid."""

    images: ImageList
    features: dict[str, Tensor]


class FasterRcnn(nn.Module):
    """The detector. Its stages are separate methods, so that a teacher and a student can call each alone."""

    # An input's height and width must be multiples of this.
    multiple = STRIDES[-1]

    def __init__(self, settings: Detector, channels: int, classes: int, max_boxes: int = DEFAULT_MAX_BOXES) -> None:
        super().__init__()
        strides = STRIDES[: len(settings.anchors)]
        with explain_load_errors(f"the backbone '{settings.backbone}'"):
            known = timm.create_model(settings.backbone, features_only=True).feature_info.reduction()  # type: ignore[operator, union-attr]
            self.backbone = timm.create_model(
                settings.backbone,
                pretrained=needs_pretrained(settings),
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
            box_roi_pool=MultiScaleRoIAlign(self.levels, ROI_SIZE, sampling_ratio=2),
            box_head=faster_rcnn.TwoMLPHead(settings.channels * ROI_SIZE**2, settings.hidden),
            box_predictor=faster_rcnn.FastRCNNPredictor(settings.hidden, classes + 1),
            box_score_thresh=MIN_SCORE,
            box_detections_per_img=max_boxes,
            box_batch_size_per_image=settings.regions,
        )
        self.rpn = parts.rpn
        self.roi_heads = parts.roi_heads

    def extract_features(self, images: Tensor) -> FeatureBatch:
        """Runs the backbone and the feature pyramid on a batch."""
        levels = dict(zip(self.levels, self.backbone((images - IMAGENET_MEAN) / IMAGENET_STD), strict=True))
        return FeatureBatch(ImageList(images, [(images.shape[2], images.shape[3])] * len(images)), self.pyramid(levels))

    def predict_regions(self, batch: FeatureBatch, regions: list[Tensor]) -> tuple[Tensor, Tensor]:
        """Runs the box head on each image's regions. Returns class logits, background first, and box deltas."""
        heads = self.roi_heads
        pooled = heads.box_roi_pool(batch.features, regions, batch.images.image_sizes)
        logits, deltas = heads.box_predictor(heads.box_head(pooled))
        return logits.float(), deltas.float()

    def detect(self, batch: FeatureBatch) -> list[Boxes]:
        """Returns each image's detections. The network must be in evaluation mode."""
        found: list[Boxes] = self.roi_heads(batch.features, self.rpn(*batch)[0], batch.images.image_sizes)[0]
        return found

    def loss(self, images: Tensor, targets: list[Boxes]) -> Tensor:
        """Returns the sum of the cross entropy and smooth L1 losses of the proposals and of the box head."""
        batch = self.extract_features(images)
        proposals, losses = self.rpn(*batch, targets)
        losses |= self.roi_heads(batch.features, proposals, batch.images.image_sizes, targets)[1]
        return torch.stack([loss.float() for loss in losses.values()]).sum()

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Returns the boxes, labels and scores for a batch of one image, as the exported graph does."""
        (found,) = self.detect(self.extract_features(image))
        return found["boxes"], found["labels"], found["scores"]
