"""Frames, models and masks in a lake, from Python. `Lake` is the way in, and `docs/notebooks.md` the manual."""

import os
from typing import Any

import pyarrow as pa
from numpy.typing import NDArray

from . import images, masks
from .display import Picture, Viewer
from .errors import ConflictError, DeviceError, Error, InputError, NotFoundError, QueryError, StoreError
from .lake import Lake, Model
from .video import Frame, Video

__all__ = [
    "ConflictError",
    "DeviceError",
    "Error",
    "Frame",
    "InputError",
    "Lake",
    "Model",
    "NotFoundError",
    "Picture",
    "QueryError",
    "StoreError",
    "Video",
    "Viewer",
    "array",
    "sql",
]


def sql(
    query: str, lake: str | os.PathLike[str] | None = None, cluster: str | None = None, at: int | None = None
) -> Any:
    """Runs one query and returns its rows as a `pyarrow.Table`. The options are those of `framelake sql`."""
    return Lake(lake, cluster=cluster, at=at).sql(query)


def array(cell: Any, numbers: masks.Numbers | None = None) -> NDArray[Any]:
    """Converts an image cell to its stored counts, or a mask cell to booleans.

    The cell may come from Arrow, pandas or Polars. With `numbers`, a mask gives each pixel's class or instance, and 0
    for the background. Where parts of a mask overlap, the later part wins.
    """
    is_struct = isinstance(cell, dict) or (isinstance(cell, pa.StructScalar) and cell.is_valid)
    fields = set(cell) if is_struct else set()
    if "parts" in fields:
        return masks.Mask(cell).array(numbers)
    if "encoding" not in fields:
        raise TypeError("this is no image or mask. A frame with no label has None")
    if numbers:
        raise TypeError(f"an image has no {numbers}")
    pixels = images.decode(cell if isinstance(cell, dict) else cell.as_py())
    return pixels[..., 0] if pixels.shape[2] == 1 else pixels
