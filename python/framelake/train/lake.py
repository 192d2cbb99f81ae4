"""The `framelake` program, on one lake."""

import json
import mmap
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from . import Refusal


def text(value: str) -> str:
    """A SQL literal."""
    return "'" + value.replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def enclosed(expression: str) -> str:
    """A user's SQL, which may end in a comment."""
    return f"(\n{expression}\n)"


def framelake(*arguments: str | Path, stdin: str = "", stdout: IO[bytes] | int = subprocess.PIPE) -> str:
    # The wheel puts it in this environment, which need not have been activated.
    program = shutil.which("framelake") or shutil.which("framelake", path=sysconfig.get_path("scripts"))
    if program is None:
        raise Refusal(
            "the program framelake is not on the PATH: install its wheel, or add target/release after `make release`"
        )
    environment = os.environ | {"FRAMELAKE_CLUSTER": "", "FRAMELAKE_DEVICE": "cpu", "FRAMELAKE_LOG_FORMAT": "text"}
    # It finds ONNX Runtime in the environment that this names.
    environment["VIRTUAL_ENV"] = sys.prefix
    command = [program, *arguments]
    done = subprocess.run(
        command, input=stdin, stdout=stdout, stderr=subprocess.PIPE, encoding="utf-8", env=environment
    )
    if done.returncode != 0:
        raise Refusal(done.stderr.strip().removeprefix("error: ") or f"framelake ended with status {done.returncode}")
    sys.stderr.writelines(line for line in done.stderr.splitlines(keepends=True) if line.startswith(" WARN"))
    return done.stdout


@dataclass(frozen=True)
class Lake:
    location: str
    # None follows the newest.
    version: int | None = None

    def run(self, *arguments: str | Path, **streams: Any) -> str:
        pin = [] if self.version is None else [f"--at={self.version}"]
        return framelake(f"--lake={self.location}", *pin, *arguments, **streams)

    def pinned(self) -> "Lake":
        if self.version is not None:
            return self
        return replace(self, version=json.loads(self.run("history", "--limit=1", "--format=json"))[0]["version"])

    def rows(self, query: str) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = json.loads(self.run("sql", "--format=json", stdin=query))
        return rows

    def table(self, query: str, folder: Path | None = None) -> Any:
        """It is mapped from a file in `folder` that has no name, so no kill can leave it behind."""
        with tempfile.TemporaryFile(dir=folder) as file:
            self.run("sql", "--format=arrow", stdin=query, stdout=file)
            return pa.ipc.open_file(pa.py_buffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))).read_all()

    def check(self, key: str, expression: str, table: str) -> None:
        """Plans an expression from a config by itself, so that an error can name its key."""
        try:
            self.run("sql", stdin=f"SELECT {expression} FROM {table} LIMIT 0")
        except Refusal as error:
            raise Refusal(f"{key}, on the table {table}: {error}") from error

    def save(self, query: str, file: Path) -> None:
        self.run("sql", f"--output={file}", stdin=query)
