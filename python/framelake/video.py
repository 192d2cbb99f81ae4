"""A video's frames, or its masks in one column, as a lazy sequence of NumPy arrays."""

import collections
import copy
import json
import operator
import os
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal, Self, SupportsIndex, overload

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from . import masks
from .errors import NotFoundError
from .program import Program

# While frames are read in order, the program is asked for this many more.
READ_AHEAD = 4


class Frame(np.ndarray[Any, Any]):
    """An array with the number of its frame in `frame_no`, from which trackpy takes it."""

    frame_no: int | None

    def __array_finalize__(self, source: Any) -> None:
        self.frame_no = getattr(source, "frame_no", None)

    def __array_wrap__(self, result: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return result[()] if result.ndim == 0 else _numbered(result, self.frame_no)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return _numbered, (np.asarray(self), self.frame_no)


def _numbered(pixels: NDArray[Any], number: int | None) -> Frame:
    frame = pixels.view(Frame)
    frame.frame_no = number
    return frame


class _Server:
    """A running `framelake` that answers the numbers of frames with their cells."""

    def __init__(self, program: Program, video: str, column: str) -> None:
        self.command = program.start("arrays", "frames", "--", video, column)
        with self.command.pipes():
            self._reader = pa.ipc.open_stream(self.command.stdout)
        self.video = json.loads(self._reader.schema.metadata[b"video"])
        self._asked: collections.deque[int] = collections.deque()

    def _answer(self) -> Any:
        self._asked.popleft()
        return self._reader.read_next_batch()[0][0]

    def cell(self, frame: int, following: Sequence[int]) -> Any:
        """Returns a frame's cell, and asks for those that are expected next."""
        with self.command.pipes():
            while self._asked and self._asked[0] != frame:
                self._answer()
            unasked = [frame, *following][len(self._asked) :]
            self._asked.extend(unasked)
            self.command.stdin.write("".join(f"{number}\n" for number in unasked).encode())
            self.command.stdin.flush()
            return self._answer()


class _Source:
    """One column of one video at one version of the lake. Each process that reads it has a server of its own."""

    def __init__(self, program: Program, video: str, column: str) -> None:
        self.name = video
        self.column = column
        server = _Server(program, video, column)
        self.video = server.video
        unpinned = [option for option in program.options if not option.startswith("--at=")]
        self._program = replace(program, options=(*unpinned, f"--at={self.video['version']}"))
        # A forked process keeps its parent's entries, and never uses them.
        self._servers = {os.getpid(): server}
        self._locks: dict[int, threading.Lock] = {}

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_servers": {}, "_locks": {}}

    def cell(self, frame: int, following: Sequence[int]) -> Any:
        process = os.getpid()
        with self._locks.setdefault(process, threading.Lock()):
            # A server that is interrupted within an answer is dropped, which stops it.
            server = self._servers.pop(process, None) or _Server(self._program, self.name, self.column)
            cell = server.cell(frame, following)
            self._servers[process] = server
            return cell

    def close(self) -> None:
        if server := self._servers.pop(os.getpid(), None):
            server.command.stop()


class Video:
    """Frames that are read when they are asked for. `Lake.video` makes one.

    A number gives a frame. A slice or a list of numbers gives another `Video`, and `numpy.asarray` reads it whole. With
    further indices, as in `video[:10, 100:200]`, the result is an array.
    """

    def __init__(
        self,
        program: Program,
        name: str,
        column: str,
        numbers: masks.Numbers | None,
        missing: Literal["raise", "empty"],
    ) -> None:
        if column == "image" and numbers:
            raise TypeError(f"an image has no {numbers}")
        self._source = _Source(program, name, column)
        self._numbers = numbers
        self._missing = missing
        video = self._source.video
        self.name = name
        self.column = column
        self.version: int = video["version"]
        self.frame_numbers: Sequence[int] = range(video["frames"])
        has_colours = column == "image" and video["channels"] > 1
        self.frame_shape: tuple[int, ...] = (video["height"], video["width"], video["channels"])[: 2 + has_colours]
        self.dtype = np.dtype(video["sample_type"] if column == "image" else "int32" if numbers else "bool")
        self._next_position = -1

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self.frame_shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return int(np.prod(self.shape))

    def __len__(self) -> int:
        return len(self.frame_numbers)

    def __repr__(self) -> str:
        return f"<Video {self.name!r}, column {self.column!r}: {self.shape} of {self.dtype}>"

    def __iter__(self) -> Iterator[Frame]:
        return map(self._frame, range(len(self)))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a video cannot become an array without being read")
        return self._stack(()).astype(dtype or self.dtype, copy=False)

    @overload
    def __getitem__(self, key: SupportsIndex) -> Frame: ...
    @overload
    def __getitem__(self, key: slice | list[int]) -> Self: ...
    @overload
    def __getitem__(self, key: tuple[Any, ...]) -> NDArray[Any]: ...

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, tuple):
            return self._part(key)
        if not isinstance(key, slice) and np.ndim(key) == 0:
            return self._frame(range(len(self))[operator.index(key)])
        chosen = copy.copy(self)
        if isinstance(key, slice):
            chosen.frame_numbers = self.frame_numbers[key]
        else:
            chosen.frame_numbers = np.asarray(self.frame_numbers)[key].tolist()
        return chosen

    def _part(self, key: tuple[Any, ...]) -> Any:
        """Indexes the frames by the first item of `key`, and each of them by the rest."""
        first, *within = (slice(None), *key) if key[0] is Ellipsis else key
        if sum(np.ndim(index) > 0 for index in key) > 1 or first is None:
            raise IndexError("a video takes one list at most, and no new first axis: index numpy.asarray(video)")
        chosen = self[first]
        return chosen._stack(tuple(within)) if isinstance(chosen, Video) else chosen[tuple(within)]

    def _stack(self, within: tuple[Any, ...]) -> NDArray[Any]:
        stack = np.empty((len(self), *np.broadcast_to(0, self.frame_shape)[within].shape), self.dtype)
        for position, frame in enumerate(self):
            stack[position] = frame[within]
        return stack

    def _frame(self, position: int) -> Frame:
        number = self.frame_numbers[position]
        ahead = READ_AHEAD if position == self._next_position else 0
        self._next_position = position + 1
        cell = self._source.cell(number, self.frame_numbers[position + 1 : position + 1 + ahead])
        if self.column == "image":
            pixels = np.frombuffer(cell.as_buffer(), self.dtype).reshape(self.frame_shape).copy()
        elif cell.is_valid:
            pixels = masks.Mask(cell).array(self._numbers)
        elif self._missing == "empty":
            pixels = np.zeros(self.frame_shape, self.dtype)
        else:
            raise NotFoundError(
                f"frame {number} of '{self.name}' has no mask in '{self.column}'. missing='empty' gives it an empty one"
            )
        return _numbered(pixels, number)

    def close(self) -> None:
        """Ends the process that reads the frames, which also ends when the video is dropped. Reading starts another."""
        self._source.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
