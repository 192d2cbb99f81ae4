"""Augments a detector's frames: random affine views, with their boxes moved to match.

Counts stand for temperatures, so nothing here equalises, solarises or mixes channels: a hotter pixel stays hotter.

A count is a raw pixel value. A weak view is a lightly augmented crop, and a strong view augments a weak one further.
"""

import math
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional
from torchvision.ops import box_area, clip_boxes_to_image

from .rcnn import Boxes
from .sections import Views

# A 3x3 matrix maps one image's coordinates to another's. Both count from the top left corner.
Matrix = NDArray[np.floating[Any]]

# A box with less than this share in the view is left out.
MIN_VISIBLE = 0.4
# A strong view is shifted by up to this share of its size.
MAX_SHIFT = 0.1
# An erased patch has up to this share of each side of the view.
MAX_PATCH = 0.2
MAX_PATCHES = 5


def _shift(x: float, y: float) -> Matrix:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], float)


def transform_boxes(boxes: Tensor, matrix: Matrix) -> Tensor:
    """Transforms each box's corners by `matrix`, and returns the upright box around them."""
    ours = torch.from_numpy(matrix).to(boxes)
    # This avoids a matrix product, which mixed precision would round.
    corners = (boxes[:, [0, 1, 2, 1, 0, 3, 2, 3]].reshape(-1, 4, 1, 2) * ours[:2, :2]).sum(3) + ours[:2, 2]
    return torch.cat([corners.amin(1), corners.amax(1)], 1)


def boxes_in_view(objects: Boxes, matrix: Matrix, size: tuple[int, int]) -> Boxes:
    """Moves objects into a view of this size, clips their boxes, and drops those that are mostly outside."""
    whole = transform_boxes(objects["boxes"], matrix)
    clipped = clip_boxes_to_image(whole, size)
    kept = (box_area(clipped) > MIN_VISIBLE * box_area(whole)) & ((clipped[:, 2:] - clipped[:, :2]).amin(1) >= 0.5)
    return {"boxes": clipped[kept], "labels": objects["labels"][kept]}


class ViewSampler:
    """Draws the random transforms and photometric changes of one batch's views."""

    def __init__(self, settings: Views, size: tuple[int, int], random: np.random.Generator) -> None:
        """`size` is the height and width of every view."""
        self.settings = settings
        self.size = size
        self.random = random

    def _zoom_and_flip(self) -> Matrix:
        zoom = self.settings.zoom ** self.random.uniform(-1, 1)
        return np.diag([zoom * self.random.choice([-1, 1]), zoom, 1])

    def weak(self, frame: Tensor, boxes: Tensor) -> Matrix:
        """Returns a matrix that zooms, mirrors and crops a frame, most often around one of its boxes."""
        matrix = self._zoom_and_flip()
        extent = np.array(frame.shape[:0:-1])
        view = np.array(self.size[::-1])
        point = self.random.uniform(0, extent)
        if len(boxes) and self.random.random() < self.settings.on_object:
            point = boxes[self.random.integers(len(boxes))].reshape(2, 2).mean(0).numpy()
        scales = matrix.diagonal()[:2]
        # At these two shifts, an edge of the frame meets an edge of the view.
        ends = -np.minimum(scales * extent, 0), view - np.maximum(scales * extent, 0)
        shift = np.clip(self.random.uniform(0.1, 0.9, 2) * view - scales * point, np.minimum(*ends), np.maximum(*ends))
        return _shift(*shift) @ matrix

    def strong(self) -> Matrix:
        """Returns a matrix that zooms and mirrors a weak view again, and shifts or shears it along one axis."""
        height, width = self.size
        axis = self.random.integers(2)
        change = np.eye(3)
        if self.random.random() < 0.5:
            change[axis, 2] = self.random.uniform(-MAX_SHIFT, MAX_SHIFT) * (width, height)[axis]
        else:
            change[axis, 1 - axis] = math.tan(math.radians(self.settings.shear_deg) * self.random.uniform(-1, 1))
        return _shift(width / 2, height / 2) @ change @ self._zoom_and_flip() @ _shift(-width / 2, -height / 2)

    def warp(self, frame: Tensor, matrix: Matrix) -> Tensor:
        """Resamples a frame into a view. What lies outside the frame gets its median, which is the cool background."""
        height, width = self.size
        fill = frame[:, ::4, ::4].median()
        from_unit = np.diag([width / 2, height / 2, 1]) @ _shift(1, 1)
        to_unit = _shift(-1, -1) @ np.diag([2 / frame.shape[2], 2 / frame.shape[1], 1])
        inverse = torch.from_numpy(to_unit @ np.linalg.inv(matrix) @ from_unit)[None, :2].float()
        grid = functional.affine_grid(inverse, [1, 1, height, width], align_corners=False)
        return functional.grid_sample((frame - fill)[None], grid, align_corners=False)[0] + fill

    def jitter_light(self, view: Tensor) -> Tensor:
        """Changes the contrast, the brightness or the sharpness, or nothing."""
        kind = self.random.integers(4)
        change = self.settings.light * self.random.uniform(-1, 1)
        if kind == 0:
            return view + change * (view - view.mean())
        if kind == 1:
            return view * (1 + change)
        if kind == 2:
            return view + 4 * change * (view - functional.avg_pool2d(view, 3, 1, 1, count_include_pad=False))
        return view

    def erase(self, view: Tensor) -> Tensor:
        """Fills a few random rectangles of a view with its median."""
        fill = view[:, ::4, ::4].median()
        view = view.clone()
        for _ in range(self.random.integers(1, MAX_PATCHES + 1)):
            height, width = (self.random.uniform(0, MAX_PATCH, 2) * self.size).astype(int)
            top, left = self.random.integers(np.subtract(self.size, (height, width)))
            view[:, top : top + height, left : left + width] = fill
        return view
