"""Reads a lake from Python: a query's result as an Arrow table, and an image or a mask as a NumPy array."""

import os
import shutil
import subprocess
import sysconfig
import tempfile
import warnings
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from .train import images

__all__ = ["Error", "array", "sql"]


class Error(Exception):
    """The `framelake` program failed. The message is what it printed."""


def sql(
    query: str, lake: str | os.PathLike[str] | None = None, cluster: str | None = None, at: int | None = None
) -> Any:
    """Runs one query and returns its rows as a `pyarrow.Table`. The options are those of `framelake sql`."""
    # A notebook's kernel need not have its own environment on the PATH.
    program = shutil.which("framelake", path=sysconfig.get_path("scripts")) or "framelake"
    given = {"lake": lake, "cluster": cluster, "at": at}
    options = [f"--{name}={value}" for name, value in given.items() if value is not None]
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "result.arrow")
        command = [program, "sql", f"--output={result}", *options]
        # The loop below recognises warnings by the prefix that they have in the text format.
        environment = os.environ | {"FRAMELAKE_LOG_FORMAT": "text"}
        done = subprocess.run(command, input=query, capture_output=True, encoding="utf-8", env=environment)
        if done.returncode != 0:
            raise Error(done.stderr.strip())
        for line in done.stderr.splitlines():
            if line.lstrip().startswith("WARN"):
                warnings.warn(line.lstrip().removeprefix("WARN").strip(), stacklevel=2)
        with pa.OSFile(str(result)) as file:
            return pa.ipc.open_file(file).read_all()


def array(cell: Any, numbers: Literal["class", "instance"] | None = None) -> NDArray[Any]:
    """Converts an image cell to its stored counts, or a mask cell to booleans.

    The cell may come from Arrow, pandas or Polars. With `numbers`, a mask gives each pixel's class or instance, and 0
    for the background. Where parts of a mask overlap, the later part wins.
    """
    cell = cell.as_py() if isinstance(cell, pa.Scalar) else cell
    if not isinstance(cell, dict) or not ("parts" in cell or "encoding" in cell):
        raise TypeError("this is no image or mask. A frame with no label has None")
    if numbers and "parts" not in cell:
        raise TypeError(f"an image has no {numbers}")
    return _mask(cell, numbers) if "parts" in cell else _image(cell)


def _image(cell: dict[str, Any]) -> NDArray[Any]:
    """Decodes an image cell. A grey one has no axis of channels."""
    pixels = images.decode(cell)
    return pixels[..., 0] if pixels.shape[2] == 1 else pixels


def _mask(cell: dict[str, Any], numbers: str | None) -> NDArray[Any]:
    """Decodes a mask cell, whose parts are run lengths in row order that begin with a run of background."""
    pixels = np.zeros((int(cell["height"]), int(cell["width"])), np.int32 if numbers else bool)
    for part in cell["parts"]:
        inside = np.repeat(np.arange(len(part["counts"])) % 2 == 1, np.asarray(part["counts"], np.int64))
        if numbers and part[numbers] is None and inside.any():
            raise ValueError(f"the mask has pixels with no {numbers}")
        pixels[inside.reshape(pixels.shape)] = (part[numbers] or 0) if numbers else True
    return pixels
