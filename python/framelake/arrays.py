"""Turns a user's frames and masks into the Arrow streams that the program reads."""

import itertools
import json
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from . import masks
from .errors import InputError

MASK_SCHEMA = pa.schema([("video", pa.string()), ("frame", pa.int64()), ("mask", masks.MASK)])
COLOURS = (1, 3)


def _plain(given: Any, what: str) -> NDArray[Any]:
    if np.ma.is_masked(given):
        raise InputError(f"{what} has masked values: fill them first")
    return np.asarray(given)


def _frame(given: Any, number: int) -> NDArray[Any]:
    """Returns a frame by row, column and channel."""
    frame = _plain(given, f"frame {number}")
    if frame.ndim == 3 and frame.shape[0] == 1 and frame.shape[2] not in COLOURS:
        frame = frame[0]
    if frame.ndim == 2:
        return frame[..., None]
    if frame.ndim != 3 or frame.shape[2] not in COLOURS:
        raise InputError(f"frame {number} has the shape {frame.shape}, but must be rows, columns, and for RGB then 3")
    return frame


def _seconds(times: ArrayLike) -> NDArray[np.float64]:
    given = _plain(times, "times")
    if given.dtype.kind in "Mm" and given.size:
        given = (given - given.flat[0] if given.dtype.kind == "M" else given) / np.timedelta64(1, "s")
    if given.ndim != 1 or not given.size or given.dtype.kind not in "iuf":
        raise InputError("times must have a number of seconds for each frame, or a NumPy date with no time zone")
    return given.astype(np.float64)


def peek(source: Iterable[Any]) -> tuple[Any, Iterator[Any]]:
    """Returns the first of some paths or frames, or None, and then all of them. An array may be a single frame."""
    shape = tuple(getattr(source, "shape", ()))
    is_one_frame = len(shape) == 2 or (len(shape) == 3 and shape[2] in COLOURS)
    items = iter([source] if is_one_frame else source)
    first = next(items, None)
    return first, itertools.chain([first], items)


def frame_stream(frames: Iterator[Any], times: ArrayLike | None, bit_depth: int | None) -> tuple[Any, Iterator[Any]]:
    """Returns the schema and the batches of a video. Frames are read one at a time."""
    each = map(_frame, frames, itertools.count())
    first = next(each)
    seconds = None if times is None else _seconds(times)
    layout = dict(zip(["height", "width", "channels"], first.shape, strict=True))
    described = layout | {"sample_type": first.dtype.str, "bit_depth": bit_depth, "has_times": times is not None}
    fields = [("samples", pa.large_binary()), ("times", pa.float64())]
    schema = pa.schema(fields, {"frames": json.dumps(described, default=int)})
    if first.dtype.kind not in "biuf":
        raise InputError(f"the frames have the type {first.dtype}, but must be numbers")

    def batches() -> Iterator[Any]:
        if seconds is not None:
            yield pa.record_batch([pa.nulls(len(seconds), pa.large_binary()), seconds], schema)
        for number, frame in enumerate(itertools.chain([first], each)):
            if (frame.shape, frame.dtype) != (first.shape, first.dtype):
                raise InputError(
                    f"frame {number} is {frame.shape} of {frame.dtype}, but the first is {first.shape} of {first.dtype}"
                )
            buffers = [None, pa.py_buffer(np.array([0, frame.nbytes])), pa.py_buffer(np.ascontiguousarray(frame))]
            samples = pa.Array.from_buffers(pa.large_binary(), 1, buffers)
            yield pa.record_batch([samples, pa.nulls(1, pa.float64())], schema)

    return schema, batches()


def _mask(given: Any, frame: int, numbers: masks.Numbers | None) -> NDArray[Any]:
    """Checks that a mask's values mean what `numbers` says."""
    what = f"the mask for frame {frame}"
    pixels = _plain(given, what)
    if pixels.ndim != 2 or not pixels.size:
        raise InputError(f"{what} has the shape {pixels.shape}, but must be rows and columns")
    if pixels.dtype == bool:
        return pixels.view(np.uint8)
    if pixels.dtype.kind not in "iuf" or (pixels.dtype.kind == "f" and (pixels != np.round(pixels)).any()):
        raise InputError(f"{what} has values that are no whole numbers: compare it with a threshold first")
    highest = pixels.max()
    if pixels.min() < 0 or highest >= 2**31:
        raise InputError(f"{what} has values below 0, or of 2**31 or more")
    if numbers is None and (highest not in (0, 1, 255) or ((pixels != 0) & (pixels != highest)).any()):
        raise InputError(f"{what} has numbered pixels: say numbers='instance' or numbers='class'")
    return pixels.astype(np.int32, copy=False)


def mask_stream(
    video: str, given: Mapping[int, Any] | Iterable[Any], numbers: masks.Numbers | None, length: int
) -> Iterator[Any]:
    """Returns a batch for each mask. Masks that are not keyed by frame must be one for each of the video's frames."""
    if numbers not in (None, "class", "instance"):
        raise ValueError(f"numbers is 'class' or 'instance', and not {numbers!r}")
    is_one_mask = len(getattr(given, "shape", ())) == 2
    # A pandas Series is no Mapping, but its index holds the frames' numbers too.
    keyed = getattr(given, "items", None)
    count = 0
    for frame, pixels in keyed() if keyed else enumerate([given] if is_one_mask else given):
        count += 1
        yield pa.record_batch([[video], [frame], masks.encode(_mask(pixels, frame, numbers), numbers)], MASK_SCHEMA)
    if not count or (count != length and not keyed):
        raise InputError(f"'{video}' has {length} frames, but there are {count} masks: give a dict of frame and mask")
