"""Compares a fine-tuned model with the one that it started from, and a distilled one with its teacher.

All masks here are made by framelake from the exported card, which is the TOML file that describes a model.
"""

import tempfile
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.parquet

from .. import masks
from ..errors import Error
from .adapt import Adaptation
from .annotations import HELD
from .export import write_card
from .lake import Lake, identifier, sql_literal
from .split import exact_frames

# The object F1 is on at most this many pixels of held-out frames.
SCORED_PIXELS = 16 << 20
# A new model is better only if it gains this much in object F1, or in pixel IoU without losing in F1.
MIN_GAIN = 0.01
# These values of the card's `min_score` are tried, and one is kept if it gains MIN_GAIN in object F1.
MIN_SCORES = (0.75, 0.9, 0.96)
# A score on fewer objects than this says little.
FEW_OBJECTS = 30
# These are the columns of `shots` by which a distilled model is compared, with their names in the summary.
FIGURES = {"fragments": "count", "median_diameter_px": "median size", "mean_speed_px_frame": "mean speed"}


class Score(msgspec.Struct):
    f1: float
    iou: float
    true_objects: int
    found_objects: int


class Scores(msgspec.Struct):
    """Both models' scores on the held-out labels. The old model has none if it cannot take these frames."""

    old_name: str
    old: Score | None
    new: Score

    def finds_anything(self) -> bool:
        return self.new.found_objects > 0 or self.new.true_objects == 0

    def is_better(self) -> bool:
        if not self.new.true_objects:
            return False
        old = self.old or Score(0, 0, 0, 0)
        return self.new.f1 >= old.f1 + MIN_GAIN or (self.new.f1 >= old.f1 and self.new.iou >= old.iou + MIN_GAIN)

    def describe(self, name: str) -> str:
        objects = self.new.true_objects
        if not objects:
            return f"the held-out labels have no object, so {name} is not known to be better: mark more objects"
        lines = [f"on {objects} held-out objects:"]
        for own, score in [(self.old_name, self.old), (name, self.new)]:
            figures = f"object F1 {score.f1:.3f}, pixel IoU {score.iou:.3f}" if score else "cannot take these frames"
            lines.append(f"  {own}: {figures}")
        verdict = f"{name} is {'better' if self.is_better() else 'NO BETTER'} than {self.old_name}"
        return "\n".join([*lines, verdict + ", on too few objects to be sure" * (objects < FEW_OBJECTS)])


def describe_data(task: Adaptation) -> str:
    """Says what the model has learned from."""
    frames = [annotation for annotation in task.annotations if annotation.learned_pixels]
    sources = {"labelled": "the labels", "checked": "the checked areas", "model": "a model's masks"}
    videos = len({annotation.video for annotation in frames})
    what = f"{sources[task.config.source]} of '{task.config.data.labels}'"
    return f"learned from {what}: {len(task.areas)} objects in {len(frames)} frame(s) of {videos} video(s)"


def _save_held_out(task: Adaptation, path: Path) -> None:
    """Writes the frames that hold labels out, with their backgrounds, their labels and the held-out areas."""
    frames = [annotation for annotation in task.annotations if annotation.plane(HELD).any()] or task.annotations[:1]
    frames = frames[:: sum(annotation.flags.size for annotation in frames) // SCORED_PIXELS + 1]
    by_id = {(annotation.video, annotation.frame): annotation for annotation in frames}
    videos = ", ".join(sql_literal(video) for video in {video for video, _ in by_id})
    # Every class is one to the new model, so the labels lose theirs.
    truth = f"mask_from_boxes(image, boxes_from_mask({identifier(task.config.data.labels)}, '')) AS truth"
    condition = f"video IN ({videos}) AND {exact_frames(by_id)}"
    table = task.lake.table(
        f"SELECT video, frame, image, background, {truth} FROM frames WHERE {condition}", path.parent
    )
    frame_ids = zip(table["video"].to_pylist(), table["frame"].to_pylist(), strict=True)
    held = pa.concat_arrays([masks.encode(by_id[frame_id].plane(HELD)) for frame_id in frame_ids])
    pyarrow.parquet.write_table(table.append_column("held", held), path, compression="none")


def _score(lake: Lake, model: str, has_background: bool, path: Path) -> Score:
    call = f"segment({sql_literal(model)}, image{', background' * has_background})"
    (row,) = lake.rows(
        f"""SELECT object_scores(mask_within(truth, held), mask_within(found, held)) AS objects,
            pixel_scores(mask_intersection(truth, held), mask_intersection(found, held))['iou'] AS iou
        FROM (SELECT truth, held, {call} AS found FROM {sql_literal(str(path))})"""
    )
    objects = row["objects"]
    return Score(objects.get("f1") or 0, row.get("iou") or 0, objects["true_objects"], objects["found_objects"])


def _tune(task: Adaptation, card: Path, path: Path) -> Score:
    """Gives the card the `min_score` that does best on the held-out labels at `path`, if any. Returns its score."""
    keys = msgspec.toml.decode(card.read_bytes())
    graph = {"onnx": str(card.with_name(keys["onnx"]).absolute())}

    def trial(added: dict[str, float]) -> Score:
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            lake = Lake(f"{folder}/lake")
            write_card(Path(folder, "trial.toml"), keys | added | graph)
            lake.run("model", "add", "trial", Path(folder, "trial.toml"))
            return _score(lake, "trial", task.network.channels == 2, path)

    plain = trial({})
    if task.config.distils or plain.true_objects < FEW_OBJECTS:
        return plain
    with ThreadPoolExecutor() as pool:
        scores = list(pool.map(trial, [{"min_score": value} for value in MIN_SCORES]))
    best, value = max(zip(scores, MIN_SCORES, strict=True), key=lambda pair: pair[0].f1)
    if best.f1 < plain.f1 + MIN_GAIN:
        return plain
    write_card(card, keys | {"min_score": value})
    return best


def score(task: Adaptation, card: Path) -> Scores:
    """Tunes this card on the held-out labels, and scores its model and the one that it started from on them."""
    old_name = task.config.network.model
    is_grey = task.network.channels == 2
    with tempfile.TemporaryDirectory(dir=card.parent) as scratch:
        path = Path(scratch, "held.parquet").absolute()
        _save_held_out(task, path)
        new = _tune(task, card, path)
        is_old_grey = old_name.startswith("builtin/") or _takes_background(task.lake, old_name)
        old = _score(task.lake, old_name, is_old_grey, path) if is_grey or not is_old_grey else None
    return Scores(old_name, old, new)


def _takes_background(lake: Lake, model: str) -> bool:
    (row,) = lake.rows(f"SELECT card FROM models WHERE name = {sql_literal(model)} AND is_current")
    return bool(msgspec.json.decode(row["card"]).get("background"))


def _speed(lake: Lake, column: str) -> dict[str, Any]:
    """Returns the frames a second and the device of the column's largest run that has its latest expression."""
    runs = lake.rows(f"SELECT * FROM runs WHERE column_name = {sql_literal(column)} ORDER BY version")
    alike = [run for run in runs if all(run.get(key) == runs[-1].get(key) for key in ["expression", "model_hash"])]
    largest = max(alike, key=lambda run: run["frames_computed"], default=None)
    if not largest:
        return {}
    return {"rate": largest["frames_computed"] / largest["seconds"], "device": largest.get("device")}


def _shot_figures(lake: Lake, column: str, condition: str) -> dict[str, dict[str, Any]]:
    """Returns each video's figures. They are from `tracks`, so that neither a scale nor a good verdict is needed."""
    rows = lake.rows(
        f"""SELECT video, count(*) AS fragments, median(diameter_px) AS median_diameter_px,
            avg(speed_px_frame) AS mean_speed_px_frame
        FROM tracks({sql_literal(column)}) WHERE status = 'fragment' AND {condition} GROUP BY video"""
    )
    return {row["video"]: row for row in rows}


def _differences(ours: dict[str, Any], theirs: dict[str, Any]) -> str:
    if not theirs:
        return f"the teacher has no fragments, and this model {ours.get('fragments', 0)}"
    known = [(key, name) for key, name in FIGURES.items() if theirs.get(key)]
    shares = (f"{name} {(ours.get(key) or 0) / theirs[key] - 1:+.1%}" for key, name in known)
    return f"{', '.join(shares)}, of {theirs['fragments']} fragments"


def compare_with_teacher(task: Adaptation, lake: Lake) -> list[str]:
    """Labels the held-out videos with the registered model, in a column that goes again, and describes the result."""
    roles = [(video.video, video.role) for video in task.videos]
    held = [video for video, role in roles if role == "validation" and (video, "training") not in roles]
    if not held:
        return ["no shot is compared with the teacher's, which needs a second labelled video to hold out"]
    teacher = task.config.data.labels
    condition = f"video IN ({', '.join(map(sql_literal, held))})"
    before = _speed(lake, teacher)
    column = f"finetune_{uuid.uuid4().hex[:8]}"
    call = f"segment({sql_literal(task.config.name)}, image)"
    try:
        lake.run("label", "--device=auto", f"--where={condition}", column, call)
        try:
            now = _speed(lake, column)
            ours = _shot_figures(lake, column, condition)
        finally:
            lake.run("remove", "column", column)
        theirs = _shot_figures(lake, teacher, condition)
    except Error as error:
        return [f"the held-out shots could not be compared with the teacher's: {error}"]
    lines = [f"held-out shots, against '{teacher}':"]
    lines += [f"  {video}: {_differences(ours.get(video, {}), theirs.get(video, {}))}" for video in held]
    speed = f"label: {now['rate']:.1f} frames/s on {now['device']}"
    if before.get("rate"):
        speed += f", {now['rate'] / before['rate']:.1f} times the teacher's {before['rate']:.1f} on {before['device']}"
    return [*lines, speed]
