"""Runs the `framelake` program, which is the only way in which Python reads or changes a lake.

Arrays and rows travel as Arrow streams on stdin and stdout. Each line on stderr is an event in JSON: a log, an error,
progress or a result.
"""

import contextlib
import fcntl
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import threading
import warnings
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import IO, Any, Self

import pyarrow as pa

from .errors import ConflictError, DeviceError, Error, NotFoundError, StoreError

Argument = str | os.PathLike[str]

ERROR_KINDS: dict[str, type[Error]] = {
    "store": StoreError,
    "device": DeviceError,
    "no video": NotFoundError,
    "conflict": ConflictError,
}
# A frame then crosses a pipe in one or two writes. Linux allows any user this size.
PIPE_BYTES = 1 << 20
PROGRESS_DELAY_SECONDS = 1
# A program that has not ended this long after SIGTERM is killed.
GRACE_SECONDS = 5


def options(**values: object) -> list[str]:
    """Spells keywords as options. None and False give no option, and True a flag."""
    given = {name.replace("_", "-"): value for name, value in values.items() if value is not None}
    return [
        f"--{name}" if value is True else f"--{name}={value}" for name, value in given.items() if value is not False
    ]


def _find() -> str:
    # `framelake finetune` names itself in the variable. A notebook's own environment need not be on the PATH.
    installed = shutil.which("framelake", path=sysconfig.get_path("scripts"))
    program = os.environ.get("FRAMELAKE_PROGRAM") or installed or shutil.which("framelake")
    if program is None:
        raise Error(
            "the program framelake is not on the PATH: install its wheel, or add target/release after `make release`"
        )
    return program


def _warn(message: str) -> None:
    """Issues a warning at the first caller outside this package."""
    frame = sys._getframe()
    level = 1
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
        level += 1
    warnings.warn(message, stacklevel=level)


class _Events(threading.Thread):
    """Reads a command's events as they come, and shows its progress."""

    def __init__(self, stream: IO[bytes], shows_progress: bool) -> None:
        super().__init__(daemon=True)
        self.stream = stream
        self.shows_progress = shows_progress
        self.bars: dict[str, Any] = {}
        self.results: list[dict[str, Any]] = []
        self.warnings: list[str] = []
        self.errors: list[dict[str, Any]] = []
        # These lines are no events. The parser of arguments and ONNX Runtime write such.
        self.other_lines: list[str] = []

    def run(self) -> None:
        with self.stream:
            for line in self.stream:
                try:
                    event = json.loads(line)
                except ValueError:
                    event = None
                match event:
                    case {"progress": progress}:
                        self._show(**progress)
                    case {"result": result}:
                        self.results.append(result)
                    case {"level": "ERROR"}:
                        self.errors.append(event)
                    case {"level": "WARN", "message": message}:
                        self.warnings.append(message)
                    case None:
                        self.other_lines.append(line.decode(errors="replace"))
        for bar in self.bars.values():
            bar.close()

    def _show(self, task: str, unit: str, done: int, total: int | None, is_last: bool) -> None:
        if not self.shows_progress:
            return
        if task not in self.bars and not is_last:
            from tqdm import tqdm

            self.bars[task] = tqdm(desc=task, unit=f" {unit}", delay=PROGRESS_DELAY_SECONDS, leave=False)
        if (bar := self.bars.get(task)) is not None:
            bar.total = total or None
            bar.update(done - bar.n)
            if is_last:
                self.bars.pop(task).close()


def _stop(process: subprocess.Popen[bytes], owner: int) -> None:
    """Ends a process, unless this is a forked copy of its `owner`."""
    if os.getpid() != owner:
        return
    process.terminate()
    try:
        process.wait(GRACE_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()
    for pipe in filter(None, [process.stdin, process.stdout]):
        with contextlib.suppress(BrokenPipeError):
            pipe.close()


class Command:
    """A running command. It is stopped when its `with` block ends, by Ctrl-C too, or when it is dropped."""

    def __init__(self, program: "Program", process: subprocess.Popen[bytes], failure: type[Error]) -> None:
        assert process.stdin and process.stderr
        self.stdin = process.stdin
        self._process = process
        self._warn = program.warn
        self._failure = failure
        self._events = _Events(process.stderr, program.shows_progress)
        self._events.start()
        self.stop = weakref.finalize(self, _stop, process, os.getpid())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
        self._events.join()

    @property
    def stdout(self) -> IO[bytes]:
        assert self._process.stdout
        return self._process.stdout

    @property
    def results(self) -> list[dict[str, Any]]:
        return self._events.results

    @contextlib.contextmanager
    def pipes(self) -> Iterator[None]:
        """Surrounds a use of stdin or stdout. If that breaks off, the program's own error is raised."""
        try:
            yield
        except (OSError, pa.ArrowInvalid, StopIteration):
            self.finish()
            raise Error("framelake has ended early") from None

    def say(self, text: str) -> None:
        """Gives the program this text as all of its input."""
        with self.pipes():
            self.stdin.write(text.encode())
            self.stdin.close()

    def send(self, schema: Any, batches: Iterable[Any]) -> None:
        """Gives the program a stream, and then the empty batch without which it stores nothing."""
        with self.pipes():
            writer = pa.ipc.new_stream(self.stdin, schema)
        for batch in batches:
            with self.pipes():
                writer.write_batch(batch)
        with self.pipes():
            writer.write_batch(pa.RecordBatch.from_pylist([], schema))
            self.stdin.close()

    def receive(self) -> Any:
        """Returns a `pyarrow.RecordBatchReader` of stdout, which ends by finishing this command."""
        with self.pipes():
            reader = pa.ipc.open_stream(self.stdout)

        def batches() -> Iterator[Any]:
            with self:
                with self.pipes():
                    yield from reader
                self.finish()

        return pa.RecordBatchReader.from_batches(reader.schema, batches())

    def finish(self) -> str:
        """Waits for the end, passes the warnings on, and raises any failure. Returns the text on stdout."""
        with contextlib.suppress(BrokenPipeError):
            self.stdin.close()
        printed = self.stdout.read() if self._process.stdout else b""
        status = self._process.wait()
        self._events.join()
        while self._events.warnings:
            self._warn(self._events.warnings.pop(0))
        if status == 0:
            return printed.decode()
        errors = self._events.errors
        kinds = (ERROR_KINDS[error["kind"]] for error in errors if error.get("kind") in ERROR_KINDS)
        message = "\n".join(error["message"] for error in errors) or "".join(self._events.other_lines)
        message = message.strip().removeprefix("error: ") or f"framelake ended with status {status}"
        raise next(kinds, self._failure)(message) from None


@dataclass(frozen=True)
class Program:
    """The program with its global options."""

    options: tuple[str, ...] = ()
    # These variables replace the process's own.
    environment: Mapping[str, str] = field(default_factory=dict)
    shows_progress: bool = False
    warn: Callable[[str], None] = _warn

    def start(
        self, *arguments: Argument, failure: type[Error] = Error, stdout: IO[bytes] | int = subprocess.PIPE
    ) -> Command:
        """Starts a command. `failure` is the type of its errors that have no more specific one."""
        # The program looks for ONNX Runtime in the environment that VIRTUAL_ENV names.
        defaults = {"VIRTUAL_ENV": sys.prefix, "FRAMELAKE_PYTHON": sys.executable}
        process = subprocess.Popen(
            [_find(), "--events", "--log-format=json", *self.options, *arguments],
            stdin=subprocess.PIPE,
            stdout=stdout,
            stderr=subprocess.PIPE,
            env={**defaults, **os.environ, **self.environment},
            # Ctrl-C then stops only the command that Python is waiting for, and no viewer or open video.
            start_new_session=True,
        )
        for pipe in filter(None, [process.stdin, process.stdout]):
            # A user's pipes together have a limit, past which the usual size has to do.
            with contextlib.suppress(PermissionError):
                fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, PIPE_BYTES)
        return Command(self, process, failure)

    def run(self, *arguments: Argument, stdin: str = "", **start: Any) -> tuple[str, list[dict[str, Any]]]:
        """Runs a command to its end. Returns what it printed, and its results."""
        with self.start(*arguments, **start) as command:
            command.say(stdin)
            return command.finish(), command.results
