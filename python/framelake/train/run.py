"""A run's numbered folder, which holds all that is needed to resume or repeat it."""

import fcntl
import os
import re
import shutil
from importlib import metadata
from pathlib import Path

import msgspec

from . import Refusal, config
from .split import Video

CONFIG = "config.toml"
ORIGIN = "origin.json"
HISTORY = "history.json"
CHECKPOINT = "checkpoint.pt"
WEIGHTS = "best.pt"
CARD = "model.toml"
# In the last fold's folder.
ENSEMBLE = "ensemble.toml"
RECORD = "training.json"
# Written last, with what became of the model.
FINISHED = "finished.txt"

CODE = Path(__file__).parent
# A run keeps a copy of this subpackage in code/, under this top-level name. The copy runs beside any installed version
# of `framelake`, so the modules here must import only each other, and by relative imports.
CODE_COPY = "framelake_train"


class Origin(msgspec.Struct, frozen=True):
    """All but the config and the code that decides the result."""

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
    # The folder of the run that this one repeats.
    repeats: str | None = None


class Epoch(msgspec.Struct, frozen=True):
    # How many are done.
    epoch: float
    learning_rate: float
    training_loss: float
    validation_loss: float
    score: float
    seconds: float


class Run:
    def __init__(self, folder: Path) -> None:
        if not (folder / ORIGIN).exists():
            raise Refusal(f"{folder} is not a run's folder: it has no {ORIGIN}")
        self.folder, self.config = folder, config.read(folder / CONFIG)
        try:
            self.origin = msgspec.json.decode((folder / ORIGIN).read_bytes(), type=Origin)
        except msgspec.MsgspecError as error:
            raise Refusal(f"{folder / ORIGIN}: {error}") from error

    @classmethod
    def create(cls, parent: Path, settings: config.Config, origin: Origin) -> "Run":
        while True:
            folder = parent / f"{max(map(int, (path.name for path in numbered(parent))), default=0) + 1:04}"
            try:
                folder.mkdir()
                break
            except FileExistsError:
                continue
        shutil.copytree(CODE, folder / "code" / CODE_COPY, ignore=shutil.ignore_patterns("__pycache__"))
        installed = sorted({f"{package.name}=={package.version}\n" for package in metadata.distributions()})
        (folder / "packages.txt").write_text("".join(installed))
        (folder / CONFIG).write_bytes(msgspec.toml.encode(settings))
        # Until it has its origin, no other process takes it for an interrupted run.
        _lock(folder)
        _write(folder / ORIGIN, _json(origin))
        return cls(folder)

    def write(self, name: str, content: bytes) -> None:
        _write(self.folder / name, content)

    def write_json(self, name: str, value: object) -> None:
        self.write(name, _json(value))

    def is_finished(self) -> bool:
        return (self.folder / FINISHED).exists()

    def is_registered(self) -> bool:
        return self.is_finished() and (self.folder / FINISHED).read_text().startswith("added the model ")

    def has_this_code(self) -> bool:
        return _has_this_code(self.folder)

    def claim(self) -> bool:
        """False if another process is training it, or has just finished."""
        return not self.is_finished() and _lock(self.folder) and not self.is_finished()


def numbered(parent: Path) -> list[Path]:
    return sorted((path for path in parent.iterdir() if path.name.isdecimal()), key=lambda path: int(path.name))


def begun(parent: Path) -> list[Run]:
    """Those that this code began, newest first."""
    return [Run(path) for path in reversed(numbered(parent)) if (path / ORIGIN).exists() and _has_this_code(path)]


def newest(parent: Path, name: str) -> Run:
    """The last run that registered a model of this name. For an ensemble, that is its last fold."""
    fate = re.compile(rf"added the model {re.escape(name)}(?P<fold>-fold-\d+)?, version ")
    for path in reversed(numbered(parent) if parent.exists() else []):
        added = (path / FINISHED).exists() and fate.match((path / FINISHED).read_text())
        if added and (not added["fold"] or (path / ENSEMBLE).exists()):
            return Run(path)
    raise Refusal(f"no run in {parent} has added a model '{name}': train it first, or give its runs' folder in --runs")


def fold_name(name: str, fold: int) -> str:
    return f"{name.removesuffix(f'-fold-{fold}')}-fold-{fold}"


def _lock(folder: Path) -> bool:
    """The lock lasts as long as this process."""
    try:
        fcntl.flock(os.open(folder / "lock", os.O_RDWR | os.O_CREAT, 0o666), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _has_this_code(run: Path) -> bool:
    theirs, ours = (
        {file.name: file.read_bytes() for file in code.glob("*.py")} for code in (run / "code" / CODE_COPY, CODE)
    )
    return theirs == ours


def _json(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value)) + b"\n"


def _write(path: Path, content: bytes) -> None:
    """The file appears whole or not at all."""
    staged = path.with_name(f".{path.name}")
    with open(staged, "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    staged.replace(path)
