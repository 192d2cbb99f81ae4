"""Takes a config, or an earlier run's folder, through training and export to a model in the lake.

A run is one training, with a numbered folder of its own. With cross-validation, each fold gets a run, and their models
form an ensemble. To register a model is to add it to the lake with its card, the TOML file that describes it.
"""

import hashlib
import io
import logging
import platform
import shlex
import uuid
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path

import msgspec
import torch
from msgspec.structs import replace

from . import UserError, annotations, comparison, warm_start
from .adapt import Adaptation
from .classify import Classification
from .config import ClassifyConfig, Config, DetectConfig, FinetuneConfig
from .detect import Detection
from .export import write_card
from .lake import Lake, framelake, sql_literal
from .loop import Loop, loading_processes
from .run import (
    CARD,
    CODE_COPY,
    ENSEMBLE,
    RECORD,
    SCORES,
    WEIGHTS,
    Origin,
    Run,
    fold_name,
    runs_with_this_code,
)
from .segment import Segmentation
from .split import Video, split, unlabelled

# The versions of these packages can change a result. A run's packages.txt lists all the others too.
PACKAGES = ["numpy", "onnxscript", "segmentation-models-pytorch", "timm", "torch", "torchvision"]

log = logging.getLogger(__name__)


def _task(
    config: Config, lake: Lake, videos: list[Video], folder: Path, processes: int
) -> Adaptation | Detection | Classification | Segmentation:
    if isinstance(config, FinetuneConfig):
        return Adaptation(config, lake, videos, folder)
    if isinstance(config, DetectConfig):
        return Detection(config, lake, videos, folder)
    if isinstance(config, ClassifyConfig):
        return Classification(config, lake, videos, folder, processes)
    return Segmentation(config, lake, videos, folder, processes)


class Training:
    """A task with its data loaded and its first weights set. `origin` is what a new run of it would record."""

    def __init__(self, config: Config, lake: Lake, videos: list[Video], parent: Path, device: torch.device) -> None:
        assert lake.version is not None
        if not isinstance(config, FinetuneConfig):
            warm_start.check_file(config)
        parent.mkdir(parents=True, exist_ok=True)
        self.config = config
        self.lake = lake
        self.parent = parent
        self.device = device
        torch.manual_seed(config.seed)
        self.task = _task(config, lake, videos, parent, loading_processes(device))
        if not isinstance(config, FinetuneConfig) and config.network.weights:
            warm_start.load(self.task.network, config.network.weights)
        weights = hashlib.sha256()
        for tensor in self.task.network.state_dict().values():
            weights.update(tensor.numpy().tobytes())
        versions = {"python": platform.python_version(), "framelake": framelake("--version").split()[-1]}
        self.origin = Origin(
            id=str(uuid.uuid4()),
            started_at=datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z"),
            lake=lake.location,
            lake_version=lake.version,
            data_hash=self.task.fingerprint(),
            first_weights_hash=weights.hexdigest(),
            device=device.type,
            threads=torch.get_num_threads(),
            packages=versions | {name: metadata.version(name) for name in PACKAGES},
            videos=videos,
        )

    def configure(self, config: FinetuneConfig) -> None:
        """Replaces a fine-tuning's config by one that differs only in `[train]`."""
        assert isinstance(self.task, Adaptation)
        self.config = self.task.config = config

    def open_run(self, origin: Origin) -> Run:
        """Claims an interrupted run with the same config and origin, or else creates a new run.

        A matching fold that has been registered already is returned as it is.
        """
        same = ["lake", "data_hash", "first_weights_hash", "videos", "repeats"]
        for run in runs_with_this_code(self.parent):
            is_alike = all(getattr(run.origin, key) == getattr(origin, key) for key in same)
            is_finished_fold = bool(self.config.data.fold) and not origin.repeats and run.is_registered()
            if is_alike and run.config == self.config and (is_finished_fold or run.claim()):
                return run
        return Run.create(self.parent, self.config, origin)

    def finish(self, run: Run) -> str:
        """Trains the run to its end, exports and registers its model, and returns the summary."""
        original = run.origin
        current = self.origin
        for role in ["training", "validation", "unlabelled"]:
            if frames := [video.frames for video in original.videos if video.role == role]:
                log.info(f"{role}: {sum(frames)} frames of {len(frames)} videos")
        log.info(f"{run.folder}: from version {original.lake_version} of the lake, on {self.device}")
        torch.set_num_threads(original.threads)
        loop = Loop(self.task, run.config.train, run.config.seed, run, self.device)
        best = loop.fit()
        weights = io.BytesIO()
        torch.save(self.task.network.state_dict(), weights)
        run.write(WEIGHTS, weights.getvalue())
        with torch.no_grad():
            self.task.export(run.folder / CARD)
        record = {key: getattr(original, key) for key in ["id", "started_at", "lake_version", "packages", "videos"]}
        record |= {
            "run": run.folder.resolve().name,
            "device": current.device,
            "parameters": sum(weights.numel() for weights in self.task.network.parameters()),
            "metric": self.task.metric,
            "best_epoch": best.epoch,
            "settings": run.config.settings(),
            "epochs": loop.history,
        }
        run.write_json(RECORD, record)

        if original.repeats:
            outcome = _compare(run, Path(original.repeats))
        elif isinstance(self.task, Adaptation):
            return _conclude_finetuning(self.task, run)
        elif best.score > 0:
            outcome = _register(run, Lake(self.lake.location))
        else:
            outcome = "the model finds nothing, and is not registered"
        run.close(outcome)
        summary = f"{run.folder}: validation {self.task.metric} {best.score:.4f} in epoch {best.epoch:g}\n{outcome}"
        if best.score == 0:
            raise UserError(summary)
        return summary


def _conclude_finetuning(task: Adaptation, run: Run) -> str:
    """Scores the new model against the old, registers it unless it would replace a model for no gain, and says so."""
    lake = Lake(task.lake.location)
    scores = comparison.score(task, run.folder / CARD)
    lines = [f"{run.folder}: {comparison.describe_data(task)}", scores.describe(run.config.name)]
    is_taken = bool(lake.rows(f"SELECT name FROM models WHERE name = {sql_literal(run.config.name)}"))
    is_added = scores.is_better() or (not is_taken and scores.finds_anything())
    if is_added:
        outcome = _register(run, lake)
    else:
        reason = "it would replace a model for no gain" if is_taken else "it finds nothing"
        outcome = f"the model is not added, since {reason}. Its card is {run.folder / CARD}"
    run.write_json(SCORES, {"is_better": scores.is_better(), "old": scores.old, "new": scores.new})
    run.close(outcome)
    lines += comparison.compare_with_teacher(task, lake) if is_added and task.config.distils else []
    return "\n".join([*lines, outcome])


def _register(run: Run, lake: Lake) -> str:
    """Adds the run's model to the lake unless it is there already, and returns a line that says so."""
    # The model is there if the process was killed just after adding it, or if the run is a fold that finished before.
    current = "trainings JOIN models ON model = name AND trainings.version = models.version AND is_current"
    if rows := lake.rows(f"SELECT model, models.version FROM {current} WHERE id = {sql_literal(run.origin.id)}"):
        return f"added the model {rows[0]['model']}, version {rows[0]['version']}"
    return lake.run(
        "model", "add", f"--training={run.folder / RECORD}", "--", run.config.name, run.folder / CARD
    ).strip()


def _compare(run: Run, first: Path) -> str:
    """Says whether a repeat gave the model of the `first` run.

    A repeat is not registered, since an old model would then replace the newest.
    """
    ours = (run.folder / CARD).with_suffix(".onnx")
    theirs = (first / CARD).with_suffix(".onnx")
    if not theirs.exists():
        return f"the model is {ours}, and is not registered"
    verdict = "the same, byte for byte, as" if ours.read_bytes() == theirs.read_bytes() else "not the same as"
    return f"the model is {verdict} {theirs}, and is not registered"


def _run(config: Config, known: list[Video], lake: Lake, parent: Path, device: torch.device) -> tuple[Run, str]:
    """Splits the videos and trains one model. `known` has the videos of the runs that made the first weights."""
    if isinstance(config, FinetuneConfig):
        videos = annotations.roles(config, annotations.pick_frames(lake, config))
    else:
        videos = split(lake, config.data, config.seed, known)
    if isinstance(config, DetectConfig) and config.teacher:
        videos += unlabelled(lake, config.data, config.teacher, videos, config.seed)
    training = Training(config, lake, videos, parent, device)
    run = training.open_run(training.origin)
    if run.is_finished():
        return run, f"{run.folder}: finished before\n{_register(run, Lake(lake.location))}"
    return run, training.finish(run)


def start(config: Config, lake: Lake, parent: Path, device: torch.device) -> str:
    """Trains a config, with a run for each fold. An interrupted run with the same config, code and data resumes."""
    if isinstance(config, FinetuneConfig):
        return _run(config, [], lake.pinned(), parent, device)[1]
    config = warm_start.resolve_weights(config, parent)
    if ancestors := warm_start.ancestors(config):
        warm_start.check_compatible(config, ancestors[0])
    known = [video for run in ancestors for video in run.origin.videos]
    lake = lake.pinned()
    if not config.data.folds:
        return _run(config, known, lake, parent, device)[1]
    folds = (
        replace(config, name=fold_name(config.name, fold), data=replace(config.data, fold=fold))
        for fold in ([config.data.fold] if config.data.fold else range(1, config.data.folds + 1))
    )
    runs, summaries = zip(*(_run(fold, known, lake, parent, device) for fold in folds), strict=True)
    if config.data.fold:
        return str(summaries[0])
    keys = msgspec.toml.decode((runs[-1].folder / CARD).read_bytes())
    card = runs[-1].folder / ENSEMBLE
    graph = keys.pop("onnx")
    write_card(card, keys | {"members": [{"onnx": f"../{run.folder.name}/{graph}"} for run in runs]})
    return "\n".join([*summaries, Lake(lake.location).run("model", "add", "--", config.name, card).strip()])


def resume_or_repeat(run: Run, lake: Lake, parent: Path, device: torch.device) -> str:
    """Resumes a run, or if it is finished, repeats it in a new folder. Returns the summary."""
    if not run.has_this_code():
        code = shlex.quote(str(run.folder / "code"))
        folder = shlex.quote(str(run.folder))
        raise UserError(
            f"{run.folder} was trained by other code. To run its own copy, if you trust the folder:\n"
            f"PYTHONPATH={code} python -m {CODE_COPY} {folder}"
        )
    is_repeat = run.is_finished()
    if not is_repeat and not run.claim():
        raise UserError(f"another process is training {run.folder}")
    training = Training(run.config, lake, run.origin.videos, parent, device)
    original = run.origin
    current = training.origin
    if current.data_hash != original.data_hash:
        raise UserError(f"version {lake.version} of {lake.location} has other frames or labels than {run.folder} had")
    before = original.packages | {"device": original.device, "the first weights": original.first_weights_hash}
    for name, value in (
        current.packages | {"device": current.device, "the first weights": current.first_weights_hash}
    ).items():
        if value != before[name]:
            log.warning(f"warning: the model may differ, since {name} changed from {before[name]} to {value}")
    if is_repeat:
        origin = replace(current, threads=original.threads, repeats=str(run.folder.resolve()))
        run = training.open_run(origin)
    return training.finish(run)
