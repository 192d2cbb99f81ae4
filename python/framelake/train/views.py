"""Random views of frames with boxes.

Counts stand for temperatures, so nothing here equalises, solarises or mixes channels: a hotter pixel stays hotter.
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

# From one image's coordinates to another's, which both count from the top left corner.
Matrix = NDArray[np.floating[Any]]

# A box with less than this share in the view is left out.
LEAST_VISIBLE = 0.4
# The strong view's shift, and the side of an erased patch, as shares of the view's.
SHIFT, PATCH = 0.1, 0.2
MOST_PATCHES = 5


def _shift(x: float, y: float) -> Matrix:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], float)


def moved(boxes: Tensor, matrix: Matrix) -> Tensor:
    """The boxes around their moved corners."""
    ours = torch.from_numpy(matrix).to(boxes)
    # Not a product of matrices, which mixed precision would round.
    corners = (boxes[:, [0, 1, 2, 1, 0, 3, 2, 3]].reshape(-1, 4, 1, 2) * ours[:2, :2]).sum(3) + ours[:2, 2]
    return torch.cat([corners.amin(1), corners.amax(1)], 1)


def in_view(objects: Boxes, matrix: Matrix, size: tuple[int, int]) -> Boxes:
    whole = moved(objects["boxes"], matrix)
    seen = clip_boxes_to_image(whole, size)
    kept = (box_area(seen) > LEAST_VISIBLE * box_area(whole)) & ((seen[:, 2:] - seen[:, :2]).amin(1) >= 0.5)
    return {"boxes": seen[kept], "labels": objects["labels"][kept]}


class Viewer:
    def __init__(self, settings: Views, size: tuple[int, int], random: np.random.Generator) -> None:
        """`size` is the height and width of every view."""
        self.settings, self.size, self.random = settings, size, random

    def _zoom_and_flip(self) -> Matrix:
        zoom = self.settings.zoom ** self.random.uniform(-1, 1)
        return np.diag([zoom * self.random.choice([-1, 1]), zoom, 1])

    def weak(self, frame: Tensor, boxes: Tensor) -> Matrix:
        """Resizes and mirrors, and crops what is then too large, mostly around one of the boxes."""
        matrix, extent, view = self._zoom_and_flip(), np.array(frame.shape[:0:-1]), np.array(self.size[::-1])
        point = self.random.uniform(0, extent)
        if len(boxes) and self.random.random() < self.settings.on_object:
            point = boxes[self.random.integers(len(boxes))].reshape(2, 2).mean(0).numpy()
        scales = matrix.diagonal()[:2]
        # The shifts at which the frame touches the view's two ends.
        ends = -np.minimum(scales * extent, 0), view - np.maximum(scales * extent, 0)
        shift = np.clip(self.random.uniform(0.1, 0.9, 2) * view - scales * point, np.minimum(*ends), np.maximum(*ends))
        return _shift(*shift) @ matrix

    def strong(self) -> Matrix:
        """From a weak view: resizes and mirrors anew, and shifts or shears along one axis."""
        (height, width), axis, change = self.size, self.random.integers(2), np.eye(3)
        if self.random.random() < 0.5:
            change[axis, 2] = self.random.uniform(-SHIFT, SHIFT) * (width, height)[axis]
        else:
            change[axis, 1 - axis] = math.tan(math.radians(self.settings.shear_deg) * self.random.uniform(-1, 1))
        return _shift(width / 2, height / 2) @ change @ self._zoom_and_flip() @ _shift(-width / 2, -height / 2)

    def draw(self, frame: Tensor, matrix: Matrix) -> Tensor:
        """What lies outside the frame gets its median, which is the cool wall."""
        (height, width), fill = self.size, frame[:, ::4, ::4].median()
        from_unit = np.diag([width / 2, height / 2, 1]) @ _shift(1, 1)
        to_unit = _shift(-1, -1) @ np.diag([2 / frame.shape[2], 2 / frame.shape[1], 1])
        inverse = torch.from_numpy(to_unit @ np.linalg.inv(matrix) @ from_unit)[None, :2].float()
        grid = functional.affine_grid(inverse, [1, 1, height, width], align_corners=False)
        return functional.grid_sample((frame - fill)[None], grid, align_corners=False)[0] + fill

    def relight(self, view: Tensor) -> Tensor:
        """Changes the contrast, the brightness or the sharpness, or nothing."""
        kind, change = self.random.integers(4), self.settings.light * self.random.uniform(-1, 1)
        if kind == 0:
            return view + change * (view - view.mean())
        if kind == 1:
            return view * (1 + change)
        if kind == 2:
            return view + 4 * change * (view - functional.avg_pool2d(view, 3, 1, 1, count_include_pad=False))
        return view

    def erase(self, view: Tensor) -> Tensor:
        fill, view = view[:, ::4, ::4].median(), view.clone()
        for _ in range(self.random.integers(1, MOST_PATCHES + 1)):
            height, width = (self.random.uniform(0, PATCH, 2) * self.size).astype(int)
            top, left = self.random.integers(np.subtract(self.size, (height, width)))
            view[:, top : top + height, left : left + width] = fill
        return view
