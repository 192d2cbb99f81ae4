"""The detection task, which finds objects as boxes with classes. With a teacher, it also uses unlabelled frames.

The teacher is a moving average of the network, which makes pseudo-labels. A view is an augmented crop of a frame. A
card is the TOML file that tells framelake how to run the exported ONNX graph.
"""

import logging
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet
import torch
from torch import Tensor, nn
from torch.nn import functional

from ..errors import Error
from ..onnx_export import EXPORTED_SIZE, trace_detector
from . import UserError, classes
from .config import DetectConfig
from .export import CHECKED_FRAMES, run_card, scaling_keys, write_card
from .frames import Frames
from .lake import Lake, identifier, sql_literal
from .rcnn import DEFAULT_MAX_BOXES, Boxes, FasterRcnn
from .split import Video, by_role, labelled_frames, unlabelled_frames
from .teacher import SoftTeacher, Unlabelled
from .views import ViewSampler, boxes_in_view

# The check of an exported model compares this many of each frame's best boxes.
CHECKED_BOXES = 10
# Rounding may change which of two overlapping boxes survives NMS, so only this share of the boxes must match.
MIN_AGREEMENT = 0.9
EDGE_TOLERANCE_PX = 0.1
SCORE_TOLERANCE = 0.002

# A step has the indices of a batch's labelled frames, those of its unlabelled frames, and the seed of its views.
Step = tuple[list[int], list[int], int]

log = logging.getLogger(__name__)


class Batch(NamedTuple):
    """One step's labelled views with their boxes, and its unlabelled views if the run has a teacher."""

    images: Tensor
    targets: list[Boxes]
    unlabelled: Unlabelled | None


def _edges(box: dict[str, Any]) -> list[float]:
    """Returns the left, top, right and bottom of a box in the lake's form."""
    return [box["box_x"], box["box_y"], box["box_x"] + box["box_width"], box["box_y"] + box["box_height"]]


class Detection:
    """The `task.Task` for detectors. It holds the frames, their boxes, the network and its teacher, if any."""

    metric = "ap"

    def __init__(self, config: DetectConfig, lake: Lake, videos: list[Video], folder: Path) -> None:
        self.config = config
        self.lake = lake
        labels = identifier(config.data.labels)
        try:
            lake.check("data.labels", f"boxes_above({labels}, 0)", "frames")
        except Error as error:
            raise UserError(f"data.labels: '{config.data.labels}' is not a column of boxes") from error
        labelled = [video for video in videos if video.role != "unlabelled"]
        others = [video for video in videos if video.role == "unlabelled"]
        picked = labelled_frames(lake, config.data, labelled)
        # Labels that a model made include many boxes with low scores, which are left out.
        self.frames = Frames(lake, f"boxes_above({labels}, 0.5)", picked, config.scale, folder)
        self.indices = by_role(self.frames.frame_ids, labelled)
        self.others = Frames(lake, "0", unlabelled_frames(lake, others), config.scale, folder) if others else None
        sets = [self.frames, *filter(None, [self.others])]
        if len({frames.channels for frames in sets}) > 1:
            raise UserError("the labelled and the unlabelled videos differ in their channels")
        self.scaling = scaling_keys(config.scale, {depth for frames in sets for depth in frames.bit_depths})

        cells = (self.frames.label(index).as_py() for index in range(len(self.frames.frame_ids)))
        objects = [[(box["class"], _edges(box)) for box in cell if not box["crowd"]] for cell in cells]
        for role, indices in self.indices.items():
            if not any(objects[index] for index in indices):
                raise UserError(f"the {role} frames have no box: pick more videos, or try another seed")
        self.classes = classes.resolve(config.network, {name for own in objects for name, _ in own})
        self.targets: list[Boxes] = [
            {
                "boxes": torch.tensor([edges for _, edges in own], dtype=torch.float32).reshape(-1, 4),
                "labels": torch.tensor([self.classes.index(name) + 1 for name, _ in own], dtype=torch.int64),
            }
            for own in objects
        ]
        largest_count = max(map(len, objects))
        if largest_count > config.network.proposals:
            log.warning(
                f"warning: a frame has {largest_count} boxes, and not all can be found: raise network.proposals"
            )
        # The limit is doubled, since unlabelled frames may be more crowded and some detections are false.
        self.max_boxes = max(DEFAULT_MAX_BOXES, 2 * largest_count)
        self.network = FasterRcnn(config.network, self.frames.channels, len(self.classes), self.max_boxes)
        self.companion = SoftTeacher(self.network, config.teacher) if config.teacher else nn.Module()
        largest = np.max([size for frames in sets for size in frames.sizes], axis=0)
        height, width = np.minimum(largest + -largest % self.network.multiple, config.views.crop or 2**30).tolist()
        self.size = height, width

    def fingerprint(self) -> str:
        return "".join(frames.fingerprint() for frames in [self.frames, self.others] if frames)

    def plan(self, random: np.random.Generator) -> list[Step]:
        train = self.config.train
        teacher = self.config.teacher
        unlabelled = min(max(round(teacher.share * train.batch), 1), train.batch - 1) if teacher else 0

        def shuffled_batches(indices: Iterable[int], each: int) -> list[list[int]]:
            """Returns `each` of the indices for every step. No index repeats before all have been used."""
            deck = list(indices)
            order = list[int]()
            while len(order) < train.steps * each:
                order += random.permutation(deck).tolist()
            return [order[step * each : (step + 1) * each] for step in range(train.steps)]

        ours = shuffled_batches(self.indices["training"], train.batch - unlabelled)
        others = shuffled_batches(range(len(self.others.frame_ids) if self.others else 0), unlabelled)
        return list(zip(ours, others, random.integers(2**63, size=train.steps).tolist(), strict=True))

    def __getitem__(self, step: Step) -> Batch:
        labelled_indices, unlabelled_indices, seed = step
        sampler = ViewSampler(self.config.views, self.size, np.random.default_rng(seed))
        images = []
        targets = []
        for index in labelled_indices:
            frame = torch.from_numpy(self.frames.image(index))
            objects = self.targets[index]
            matrix = sampler.weak(frame, objects["boxes"])
            images.append(sampler.jitter_light(sampler.warp(frame, matrix)))
            targets.append(boxes_in_view(objects, matrix, self.size))
        if not self.others:
            return Batch(torch.stack(images), targets, None)
        weak = []
        strong = []
        matrices = []
        for index in unlabelled_indices:
            frame = torch.from_numpy(self.others.image(index))
            matrix = sampler.weak(frame, torch.empty(0, 4))
            weak.append(sampler.warp(frame, matrix))
            # The strong view is warped from the weak one, so it shows nothing that the teacher has not seen.
            matrices.append(sampler.strong())
            strong.append(sampler.erase(sampler.jitter_light(sampler.warp(weak[-1], matrices[-1]))))
        return Batch(torch.stack(images), targets, Unlabelled(torch.stack(weak), torch.stack(strong), matrices))

    def loss(self, batch: Batch, device: torch.device) -> Tensor:
        def to_device(images: Tensor) -> Tensor:
            return images.to(device, memory_format=torch.channels_last)

        targets = [{key: values.to(device) for key, values in own.items()} for own in batch.targets]
        loss = self.network.loss(to_device(batch.images), targets)
        if batch.unlabelled and isinstance(self.companion, SoftTeacher):
            weak, strong, matrices = batch.unlabelled
            self.companion.update_ema(self.network)
            loss = loss + self.companion.loss(self.network, Unlabelled(to_device(weak), to_device(strong), matrices))
        return loss

    def boxes(self, index: int, device: torch.device) -> list[dict[str, Any]]:
        """Detects boxes in a whole frame, padded as the card says, and returns them in the lake's form."""
        image = torch.from_numpy(self.frames.image(index))[None].to(device)
        height, width = image.shape[2:]
        multiple = self.network.multiple
        edges, labels, scores = self.network(
            functional.pad(image, [0, -width % multiple, 0, -height % multiple], "replicate")
        )
        edges = edges.minimum(edges.new_tensor([width, height] * 2))
        return [
            {"class": self.classes[label - 1], "score": score, "area": (right - x) * (bottom - y)}
            | {"box_x": x, "box_y": y, "box_width": right - x, "box_height": bottom - y}
            for (x, y, right, bottom), label, score in zip(
                edges.tolist(), labels.tolist(), scores.tolist(), strict=True
            )
            if right > x and bottom > y
        ]

    def validate(self, device: torch.device) -> tuple[float, float]:
        """Returns 1 minus COCO's average precision as the loss, and the average precision as the score."""
        indices = self.indices["validation"]
        kind = self.frames.label(0).type
        cells = {
            "truth": pa.array([self.frames.label(index).as_py() for index in indices], kind),
            "found": pa.array([self.boxes(index, device) for index in indices], kind),
        }
        with tempfile.NamedTemporaryFile(suffix=".parquet") as file:
            pyarrow.parquet.write_table(pa.table(cells), file.name)
            (row,) = self.lake.rows(f"SELECT coco_eval(truth, found)['ap'] AS ap FROM {sql_literal(file.name)}")
        return 1 - row["ap"], row["ap"]

    def export(self, card: Path) -> None:
        graph = card.with_suffix(".onnx")
        trace_detector(self.network, torch.zeros(1, self.frames.channels, *EXPORTED_SIZE), graph)
        keys: dict[str, Any] = {"task": "detect", "onnx": graph.name, "output": "torchvision"}
        keys |= {"classes": ["background", *self.classes]}
        keys |= {"max_boxes": self.max_boxes} if self.max_boxes > DEFAULT_MAX_BOXES else {}
        write_card(card, keys | {"pad_multiple": self.network.multiple} | self.scaling)
        self.check(card)

    def check(self, card: Path) -> None:
        """Checks that framelake finds PyTorch's boxes with the card, in the validation frames that have the most."""
        busiest = sorted(self.indices["validation"], key=lambda index: -len(self.targets[index]["labels"]))
        indices = {self.frames.frame_ids[index]: index for index in busiest[:CHECKED_FRAMES]}
        agreed = []
        for frame_id, cell in run_card(self.lake, card, "detect", indices).items():
            sides = cell.as_py(), self.boxes(indices[frame_id], torch.device("cpu"))
            for ours, theirs in (sides, sides[::-1]):
                agreed += [any(boxes_match(box, other) for other in theirs) for box in ours[:CHECKED_BOXES]]
        if sum(agreed) < MIN_AGREEMENT * len(agreed):
            raise UserError(f"{card}: framelake and PyTorch differ in {agreed.count(False)} of {len(agreed)} boxes")


def boxes_match(a: dict[str, Any], b: dict[str, Any]) -> bool:
    """Tells whether two boxes have the same class, and the same edges and score to within the tolerances."""
    is_near = all(abs(ours - theirs) <= EDGE_TOLERANCE_PX for ours, theirs in zip(_edges(a), _edges(b), strict=True))
    return bool(a["class"] == b["class"] and abs(a["score"] - b["score"]) <= SCORE_TOLERANCE and is_near)
