"""`Lake`, whose methods are the program's commands with arrays and tables in place of files."""

import csv
import datetime
import json
import os
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from . import arrays
from .display import Picture, Viewer
from .errors import InputError, NotFoundError, QueryError
from .masks import Numbers
from .program import Argument, Program, options
from .video import Video

# Linux allows an argument 128 KiB.
MAX_PARAMETER_BYTES = 120_000


@dataclass(frozen=True)
class Model:
    """A version of a model in the lake. Its `card` has the keys that say how it is run."""

    name: str
    version: int
    card: dict[str, Any]


def absolute(location: Argument) -> str:
    """Makes a lake's path absolute, and leaves a URL as it is."""
    return str(location) if "://" in str(location) else os.path.abspath(os.path.expanduser(location))


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _path(path: Any) -> str:
    return str(os.path.expanduser(path))


def _plain(value: Any) -> Any:
    """Returns a value of NumPy or pandas as Python's own: a missing one as None, and a date as a sheet's text."""
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]").item()
    if isinstance(value, np.floating):
        # The shortest digits of a float32 are what its user typed.
        value = float(str(value))
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, Iterable) and not isinstance(value, str | bytes):
        return [_plain(item) for item in value]
    # NaN and NaT differ from themselves, and pandas' NA gives no truth value at all.
    if not isinstance(is_itself := value == value, bool | np.bool_) or not is_itself:
        return None
    if isinstance(value, datetime.date):
        return str(value)
    return value.item() if isinstance(value, np.generic) else value


def _write_csv(path: Path, rows: Iterable[Iterable[Any]]) -> Path:
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


def _cell(value: Any) -> str:
    """Spells a setting. pandas makes floats of shot numbers that may be missing, so whole floats lose their point."""
    plain = _plain(value)
    return "" if plain is None else str(plain).removesuffix(".0") if isinstance(plain, float) else str(plain)


def _write_sheet(table: Any, path: Path) -> Path:
    """Writes a DataFrame, an Arrow table or a dict of columns as a sheet. An index that has a name is a column."""
    if any(getattr(getattr(table, "index", None), "names", [])):
        table = table.reset_index()
    names = list(table if isinstance(table, Mapping) else getattr(table, "column_names", table.columns))
    columns = (map(_cell, _values(table[name])) for name in names)
    return _write_csv(path, [names, *zip(*columns, strict=True)])


def _values(column: Any) -> Iterable[Any]:
    """Returns a column's values, of which floats keep their own precision."""
    values: Iterable[Any] = np.asarray(column) if hasattr(column, "__array__") else column
    return values


def _toml(value: Any) -> str:
    """Spells a value of a card in TOML."""
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + " }"
    return json.dumps(_plain(value), ensure_ascii=False)


class Lake:
    """A lake in a folder or at `s3://bucket/prefix`. The first ingest makes it.

    The arguments are the program's global options, with the same defaults from the environment. `at` fixes a version,
    which can then only be read.
    """

    def __init__(
        self,
        path: Argument | None = None,
        *,
        cluster: str | None = None,
        at: int | None = None,
        device: Literal["auto", "cpu", "cuda"] | None = None,
        progress: bool = True,
    ) -> None:
        self.path = absolute(path or os.environ.get("FRAMELAKE_LAKE") or "lake")
        given = options(lake=self.path, cluster=cluster, at=at, device=device)
        self._program = Program(tuple(given), shows_progress=progress)

    def __repr__(self) -> str:
        return f"Lake({self.path!r})"

    def run(self, *arguments: Argument) -> str:
        """Runs any command, as in `run("report", "report.html")`, and returns what it printed."""
        return self._program.run(*arguments)[0]

    def ingest(
        self,
        source: Argument | Iterable[Any],
        name: str | None = None,
        *,
        fps: float | None = None,
        mm_per_px: float | None = None,
        times: ArrayLike | None = None,
        bit_depth: int | None = None,
        **more: object,
    ) -> list[str]:
        """Stores videos, and returns their names.

        `source` is a path or a list of paths; or the frames of the video `name`, as an array with time first or as any
        iterable. Such frames may have their `times` in seconds, and a `bit_depth` below that of their type. Other
        keywords are options of `framelake ingest`, such as `campaign`, `sheet` or `step`.
        """
        given = options(fps=fps, mm_per_px=mm_per_px, **more)
        first, items = arrays.peek([source] if isinstance(source, str | os.PathLike) else source)
        if _is_path(first):
            if name is not None or times is not None or bit_depth is not None:
                raise TypeError("name, times and bit_depth go with frames in memory: a file has its own")
            results = self._program.run("ingest", *given, "--", *map(_path, items), failure=InputError)[1]
            return [result["video"] for result in results]
        if first is None:
            raise InputError("there is nothing to ingest")
        if name is None:
            raise TypeError("frames in memory need a name")
        schema, batches = arrays.frame_stream(items, times, bit_depth)
        with self._program.start("arrays", "ingest", *given, "--", name, failure=InputError) as command:
            command.send(schema, batches)
            command.finish()
            return [result["video"] for result in command.results]

    def set(self, sheet: Any = None, /, *, video: str | None = None, where: str | None = None, **values: Any) -> None:
        """Sets videos' scales and other shot data.

        `sheet` is a DataFrame of pandas or Polars, a dict of columns, or a file. Without one, the `values` are set on
        one `video` or `where` a condition holds, and None clears a value.
        """
        settings = [f"{key}={_cell(value)}" for key, value in values.items()]
        with tempfile.TemporaryDirectory() as folder:
            if sheet is not None and not _is_path(sheet):
                sheet = _write_sheet(sheet, Path(folder, "table.csv"))
            chosen = options(sheet=sheet and _path(sheet), video=video, where=where)
            self._program.run("set", *chosen, "--", *settings, failure=InputError)

    def add_model(
        self,
        name: str,
        model: Any,
        *,
        truth: str | None = None,
        where: str | None = None,
        input_shape: tuple[int, int, int] | None = None,
        **keys: Any,
    ) -> Model:
        """Adds a card, an .onnx file or a PyTorch module as the next version of the model `name`.

        Other keywords are keys of its card, such as `scale={"method": "minmax"}`. Without a card or a scale, the true
        masks in the column `truth` choose the scale. A module that takes one size only needs its `input_shape`.
        """
        lines = [f"--with={key} = {_toml(value)}" for key, value in keys.items()]
        with tempfile.TemporaryDirectory() as folder:
            path = Path(_path(model)) if _is_path(model) else Path(folder, "model.onnx")
            if isinstance(model, Mapping) or path.suffix in (".pt", ".pth", ".ckpt", ".safetensors"):
                raise InputError("these are weights with no network: load them into their module, and pass that")
            if not _is_path(model):
                from .onnx_export import export_checked

                export_checked(Program(), model, path, input_shape)
            command = ["model", "add", *options(truth=truth, where=where), *lines, "--", name]
            (added,) = self._program.run(*command, path, failure=InputError)[1]
        return Model(name, added["version"], json.loads(added["card"]))

    def label(self, column: str, expression: str, *, where: str | None = None) -> dict[str, Any]:
        """Computes a column from SQL over `frames`, for the videos `where` a condition holds. Returns the run."""
        (run,) = self._program.run("label", *options(where=where), "--", column, expression, failure=QueryError)[1]
        return run

    def import_masks(
        self,
        column: str,
        video: str,
        masks: Mapping[int, Any] | Iterable[Any],
        *,
        numbers: Numbers | None = None,
        correct: bool = False,
    ) -> int:
        """Stores a video's masks in a column, or with `correct` as its corrections. Returns how many there were.

        `masks` has one for each frame, or is a dict by frame number. They are booleans, unless `numbers` says that
        their values are those of classes or instances.
        """
        lengths = self.sql("SELECT frames FROM videos WHERE video = $video", video=video)["frames"].to_pylist()
        if not lengths:
            raise NotFoundError(f"the lake has no video '{video}'")
        arguments = ["arrays", "import", *options(correct=correct), "--", column]
        with self._program.start(*arguments, failure=InputError) as command:
            command.send(arrays.MASK_SCHEMA, arrays.mask_stream(video, masks, numbers, lengths[0]))
            command.finish()
            return int(command.results[0]["frames"])

    def batches(self, query: str, /, **parameters: Any) -> Any:
        """Runs a query as `sql` does, and returns a `pyarrow.RecordBatchReader`, which holds a batch at a time."""
        values = json.dumps(_plain(parameters), allow_nan=False) if parameters else None
        if values and len(values) > MAX_PARAMETER_BYTES:
            raise QueryError(f"the parameters take over {MAX_PARAMETER_BYTES} bytes: join a Parquet file instead")
        command = self._program.start("sql", "--format=arrow-stream", *options(parameters=values), failure=QueryError)
        try:
            command.say(query)
            return command.receive()
        except BaseException:
            command.stop()
            raise

    def sql(self, query: str, /, **parameters: Any) -> Any:
        """Runs a query, and returns its rows as a `pyarrow.Table`. Each `$name` in it stands for that keyword."""
        return self.batches(query, **parameters).read_all()

    def video(
        self,
        name: str,
        column: str = "image",
        *,
        numbers: Numbers | None = None,
        missing: Literal["raise", "empty"] = "raise",
    ) -> Video:
        """Returns a video's frames, or its masks in a column, as they are at this moment.

        Masks are booleans, or with `numbers` each pixel's class or instance. `missing` says what a frame with no mask
        gives.
        """
        return Video(self._program, name, column, numbers, missing)

    def picture(self, video: str, frame: int, column: str = "mask") -> Picture:
        """Returns a frame with a column's masks or boxes drawn on it, which a notebook shows."""
        with tempfile.TemporaryDirectory() as folder:
            listed = _write_csv(Path(folder, "frames.csv"), [("video", "frame"), (video, frame)])
            out = Path(folder, "out")
            self._program.run("export", "--format=overlay", "--flat", f"--frames={listed}", "--", column, out)
            for picture in out.glob("*.png"):
                return Picture(picture.read_bytes())
        raise NotFoundError(f"frame {frame} of '{video}' has no value in '{column}'")

    def view(self, *, port: int | None = None, open_browser: bool = True) -> Viewer:
        """Starts the viewer in the background."""
        return Viewer(self._program.start("view", *options(port=port, no_open=not open_browser)))
