"""The task of finding objects as boxes with classes, from labelled frames and, with a teacher, unlabelled ones."""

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

from . import Refusal, classes
from .config import DetectConfig
from .export import CHECKED_FRAMES, scaling_keys, trace_detector, try_card, write_card
from .frames import Frames
from .lake import Lake, identifier, text
from .rcnn import USUAL_BOXES, Boxes, FasterRcnn
from .split import Video, by_role, labelled_frames, unlabelled_frames
from .teacher import SoftTeacher, Unlabelled
from .views import Viewer, in_view

# Of each checked frame, the best so many boxes. Rounding may turn a close choice between overlapping ones, so only
# this share of them must be in both results, to within these pixels and this score.
CHECKED_BOXES, AGREEING, PIXELS, SCORE = 10, 0.9, 0.1, 0.002

# The numbers of the labelled and of the unlabelled frames, and a seed.
Step = tuple[list[int], list[int], int]

log = logging.getLogger(__name__)


class Batch(NamedTuple):
    images: Tensor
    targets: list[Boxes]
    unlabelled: Unlabelled | None


def _edges(box: dict[str, Any]) -> list[float]:
    return [box["box_x"], box["box_y"], box["box_x"] + box["box_width"], box["box_y"] + box["box_height"]]


class Detection:
    metric = "ap"

    def __init__(self, config: DetectConfig, lake: Lake, videos: list[Video], folder: Path) -> None:
        self.config, self.lake, labels = config, lake, identifier(config.data.labels)
        try:
            lake.check("data.labels", f"boxes_above({labels}, 0)", "frames")
        except Refusal as error:
            raise Refusal(f"data.labels: '{config.data.labels}' is not a column of boxes") from error
        labelled, others = ([video for video in videos if (video.role == "unlabelled") == side] for side in (0, 1))
        picked = labelled_frames(lake, config.data, labelled)
        # A model's own column has many boxes that it does not believe.
        self.frames = Frames(lake, f"boxes_above({labels}, 0.5)", picked, config.scale, folder)
        self.indices = by_role(self.frames.places, labelled)
        self.others = Frames(lake, "0", unlabelled_frames(lake, others), config.scale, folder) if others else None
        sets = [self.frames, *filter(None, [self.others])]
        if len({frames.channels for frames in sets}) > 1:
            raise Refusal("the labelled and the unlabelled videos differ in their channels")
        self.scaling = scaling_keys(config.scale, {depth for frames in sets for depth in frames.bit_depths})

        cells = (self.frames.label(index).as_py() for index in range(len(self.frames.places)))
        objects = [[(box["class"], _edges(box)) for box in cell if not box["crowd"]] for cell in cells]
        for role, indices in self.indices.items():
            if not any(objects[index] for index in indices):
                raise Refusal(f"the {role} frames have no box: pick more videos, or try another seed")
        self.classes = classes.settle(config.network, {name for own in objects for name, _ in own})
        self.targets: list[Boxes] = [
            {
                "boxes": torch.tensor([edges for _, edges in own], dtype=torch.float32).reshape(-1, 4),
                "labels": torch.tensor([self.classes.index(name) + 1 for name, _ in own], dtype=torch.int64),
            }
            for own in objects
        ]
        crowded = max(map(len, objects))
        if crowded > config.network.proposals:
            log.warning(f"warning: a frame has {crowded} boxes, and not all can be found: raise network.proposals")
        # Unlabelled frames may be more crowded, and some results are wrong.
        self.most_boxes = max(USUAL_BOXES, 2 * crowded)
        self.network = FasterRcnn(config.network, self.frames.channels, len(self.classes), self.most_boxes)
        self.companion = SoftTeacher(self.network, config.teacher) if config.teacher else nn.Module()
        largest = np.max([size for frames in sets for size in frames.sizes], axis=0)
        height, width = np.minimum(largest + -largest % self.network.multiple, config.views.crop or 2**30).tolist()
        self.size = height, width

    def fingerprint(self) -> str:
        return "".join(frames.fingerprint() for frames in [self.frames, self.others] if frames)

    def plan(self, random: np.random.Generator) -> list[Step]:
        train, teacher = self.config.train, self.config.teacher
        unlabelled = min(max(round(teacher.share * train.batch), 1), train.batch - 1) if teacher else 0

        def dealt(indices: Iterable[int], each: int) -> list[list[int]]:
            """No frame comes again before all have come."""
            deck, order = list(indices), list[int]()
            while len(order) < train.steps * each:
                order += random.permutation(deck).tolist()
            return [order[step * each : (step + 1) * each] for step in range(train.steps)]

        ours = dealt(self.indices["training"], train.batch - unlabelled)
        others = dealt(range(len(self.others.places) if self.others else 0), unlabelled)
        return list(zip(ours, others, random.integers(2**63, size=train.steps).tolist(), strict=True))

    def __getitem__(self, step: Step) -> Batch:
        viewer = Viewer(self.config.views, self.size, np.random.default_rng(step[2]))
        images, targets = [], []
        for index in step[0]:
            frame, objects = torch.from_numpy(self.frames.image(index)), self.targets[index]
            matrix = viewer.weak(frame, objects["boxes"])
            images.append(viewer.relight(viewer.draw(frame, matrix)))
            targets.append(in_view(objects, matrix, self.size))
        if not self.others:
            return Batch(torch.stack(images), targets, None)
        weak, strong, matrices = [], [], []
        for index in step[1]:
            frame = torch.from_numpy(self.others.image(index))
            matrix = viewer.weak(frame, torch.empty(0, 4))
            weak.append(viewer.draw(frame, matrix))
            # It is drawn from the weak view, so it shows nothing that the teacher has not seen.
            matrices.append(viewer.strong())
            strong.append(viewer.erase(viewer.relight(viewer.draw(weak[-1], matrices[-1]))))
        return Batch(torch.stack(images), targets, Unlabelled(torch.stack(weak), torch.stack(strong), matrices))

    def loss(self, batch: Batch, device: torch.device) -> Tensor:
        def placed(images: Tensor) -> Tensor:
            return images.to(device, memory_format=torch.channels_last)

        targets = [{key: values.to(device) for key, values in own.items()} for own in batch.targets]
        loss = self.network.loss(placed(batch.images), targets)
        if batch.unlabelled and isinstance(self.companion, SoftTeacher):
            weak, strong, matrices = batch.unlabelled
            self.companion.follow(self.network)
            loss = loss + self.companion.loss(self.network, Unlabelled(placed(weak), placed(strong), matrices))
        return loss

    def boxes(self, index: int, device: torch.device) -> list[dict[str, Any]]:
        """Of a whole frame, padded as the card says, as framelake has them."""
        image = torch.from_numpy(self.frames.image(index))[None].to(device)
        (height, width), multiple = image.shape[2:], self.network.multiple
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
        """The loss is what the average precision lacks of 1."""
        indices, kind = self.indices["validation"], self.frames.label(0).type
        cells = {
            "truth": pa.array([self.frames.label(index).as_py() for index in indices], kind),
            "found": pa.array([self.boxes(index, device) for index in indices], kind),
        }
        with tempfile.NamedTemporaryFile(suffix=".parquet") as file:
            pyarrow.parquet.write_table(pa.table(cells), file.name)
            (row,) = self.lake.rows(f"SELECT coco_eval(truth, found)['ap'] AS ap FROM {text(file.name)}")
        return 1 - row["ap"], row["ap"]

    def export(self, card: Path) -> None:
        graph = card.with_suffix(".onnx")
        trace_detector(self.network, self.frames.channels, graph)
        keys: dict[str, Any] = {"task": "detect", "onnx": graph.name, "output": "torchvision"}
        keys |= {"classes": ["background", *self.classes]}
        keys |= {"max_boxes": self.most_boxes} if self.most_boxes > USUAL_BOXES else {}
        write_card(card, keys | {"pad_multiple": self.network.multiple} | self.scaling)
        self.check(card)

    def check(self, card: Path) -> None:
        busiest = sorted(self.indices["validation"], key=lambda index: -len(self.targets[index]["labels"]))
        indices, agreed = {self.frames.places[index]: index for index in busiest[:CHECKED_FRAMES]}, []
        for place, cell in try_card(self.lake, card, "detect", indices).items():
            sides = cell.as_py(), self.boxes(indices[place], torch.device("cpu"))
            for ours, theirs in (sides, sides[::-1]):
                agreed += [any(is_same(box, other) for other in theirs) for box in ours[:CHECKED_BOXES]]
        if sum(agreed) < AGREEING * len(agreed):
            raise Refusal(f"{card}: framelake and PyTorch differ in {agreed.count(False)} of {len(agreed)} boxes")


def is_same(a: dict[str, Any], b: dict[str, Any]) -> bool:
    is_near = all(abs(ours - theirs) <= PIXELS for ours, theirs in zip(_edges(a), _edges(b), strict=True))
    return bool(a["class"] == b["class"] and abs(a["score"] - b["score"]) <= SCORE and is_near)
