"""A training run's numbered folder, which holds all that is needed to resume or repeat it.

A card is the TOML file that describes the trained model. With cross-validation, each fold is a run, and their models
form an ensemble.
"""

import fcntl
import os
import re
from importlib import metadata
from pathlib import Path

import msgspec

from . import UserError, config
from .split import Video

# These are the files in a run's folder.
CONFIG = "config.toml"
ORIGIN = "origin.json"
HISTORY = "history.json"
CHECKPOINT = "checkpoint.pt"
WEIGHTS = "best.pt"
CARD = "model.toml"
# Only the last fold of an ensemble has this card.
ENSEMBLE = "ensemble.toml"
RECORD = "training.json"
# A fine-tuning keeps its scores on the held-out labels here.
SCORES = "scores.json"
# This file is written last, and says what became of the model.
FINISHED = "finished.txt"

CODE = Path(__file__).parents[1]
# A run keeps a copy of the package's source in code/, under this top-level name. The copy runs beside any installed
# version of `framelake`, so the package's modules must import each other by relative imports.
CODE_COPY = "framelake_train"
COPY_MAIN = b"from .train.cli import main\n\nmain()\n"


class Origin(msgspec.Struct, frozen=True):
    """The content of origin.json: everything that decides a run's result, other than its config and its code."""

    id: str
    started_at: str
    lake: str
    lake_version: int
    data_hash: str
    first_weights_hash: str
    device: str
    # Sums are split among threads, so their number changes the rounding.
    threads: int
    packages: dict[str, str]
    videos: list[Video]
    # If this run is a repeat, this is the folder of the original.
    repeats: str | None = None


class Epoch(msgspec.Struct, frozen=True):
    """One validation's entry in history.json."""

    # This counts the epochs done so far. It is fractional where a classifier is validated within an epoch.
    epoch: float
    learning_rate: float
    training_loss: float
    validation_loss: float
    score: float
    seconds: float


class RunFolder:
    """A folder for a training's checkpoint and history, whose files are written atomically."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def write(self, name: str, content: bytes) -> None:
        _write(self.folder / name, content)

    def write_json(self, name: str, value: object) -> None:
        self.write(name, _json(value))


class Run(RunFolder):
    """An existing run's folder, with its config and origin read."""

    def __init__(self, folder: Path) -> None:
        if not (folder / ORIGIN).exists():
            raise UserError(f"{folder} is not a run's folder: it has no {ORIGIN}")
        super().__init__(folder)
        self.config = config.read(folder / CONFIG)
        try:
            self.origin = msgspec.json.decode((folder / ORIGIN).read_bytes(), type=Origin)
        except msgspec.MsgspecError as error:
            raise UserError(f"{folder / ORIGIN}: {error}") from error

    @classmethod
    def create(cls, parent: Path, settings: config.Config, origin: Origin) -> "Run":
        """Makes the next numbered folder in `parent`, copies the code into it, and locks it for this process."""
        while True:
            folder = parent / f"{max(map(int, (path.name for path in numbered(parent))), default=0) + 1:04}"
            try:
                folder.mkdir()
                break
            except FileExistsError:
                continue
        for name, source in _this_code().items():
            copy = folder / "code" / CODE_COPY / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(source)
        installed = sorted({f"{package.name}=={package.version}\n" for package in metadata.distributions()})
        (folder / "packages.txt").write_text("".join(installed))
        (folder / CONFIG).write_bytes(msgspec.toml.encode(settings))
        # The lock comes before the origin, without which no other process takes the folder for an interrupted run.
        _lock(folder)
        _write(folder / ORIGIN, _json(origin))
        return cls(folder)

    def close(self, outcome: str) -> None:
        """Marks the run as finished, with a line that says what became of its model."""
        self.write(FINISHED, f"{outcome}\n".encode())
        (self.folder / CHECKPOINT).unlink(missing_ok=True)

    def is_finished(self) -> bool:
        return (self.folder / FINISHED).exists()

    def is_registered(self) -> bool:
        """Tells whether the run has finished and added its model to the lake."""
        return self.is_finished() and (self.folder / FINISHED).read_text().startswith("added the model ")

    def has_this_code(self) -> bool:
        """Tells whether the run's copy of the code equals the code that is running."""
        return _has_this_code(self.folder)

    def claim(self) -> bool:
        """Locks the run for this process. Returns False if another process is training it, or it has finished."""
        return not self.is_finished() and _lock(self.folder) and not self.is_finished()


def numbered(parent: Path) -> list[Path]:
    """Lists the run folders in `parent`, oldest first."""
    return sorted((path for path in parent.iterdir() if path.name.isdecimal()), key=lambda path: int(path.name))


def runs_with_this_code(parent: Path) -> list[Run]:
    """Lists the runs in `parent` whose copy of the code equals the running code, newest first."""
    return [Run(path) for path in reversed(numbered(parent)) if (path / ORIGIN).exists() and _has_this_code(path)]


def newest(parent: Path, name: str) -> Run:
    """Returns the last run that registered a model of this name. For an ensemble, that is its last fold."""
    outcome = re.compile(rf"added the model {re.escape(name)}(?P<fold>-fold-\d+)?, version ")
    for path in reversed(numbered(parent) if parent.exists() else []):
        added = (path / FINISHED).exists() and outcome.match((path / FINISHED).read_text())
        if added and (not added["fold"] or (path / ENSEMBLE).exists()):
            return Run(path)
    raise UserError(
        f"no run in {parent} has added a model '{name}': train it first, or give its runs' folder in --runs"
    )


def fold_name(name: str, fold: int) -> str:
    """Returns the model name of one fold of the ensemble `name`."""
    return f"{name.removesuffix(f'-fold-{fold}')}-fold-{fold}"


def _lock(folder: Path) -> bool:
    """Tries to lock a run's folder for as long as this process lives, and tells whether it could."""
    try:
        fcntl.flock(os.open(folder / "lock", os.O_RDWR | os.O_CREAT, 0o666), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _sources(package: Path) -> dict[Path, bytes]:
    return {file.relative_to(package): file.read_bytes() for file in package.rglob("*.py")}


def _this_code() -> dict[Path, bytes]:
    """Returns the files of a run's copy of the running code."""
    return _sources(CODE) | {Path("__main__.py"): COPY_MAIN}


def _has_this_code(run: Path) -> bool:
    return _sources(run / "code" / CODE_COPY) == _this_code()


def _json(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value)) + b"\n"


def _write(path: Path, content: bytes) -> None:
    """Writes a file atomically, so that it appears whole or not at all."""
    staged = path.with_name(f".{path.name}")
    with open(staged, "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    staged.replace(path)
