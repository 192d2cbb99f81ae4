"""A lake as training reads and changes it: on the CPU, with no cluster, and mostly at one version."""

import json
import logging
import mmap
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from ..errors import Error
from ..program import Program
from . import UserError

log = logging.getLogger(__name__)


def sql_literal(value: str) -> str:
    """Quotes a string as a SQL literal."""
    return "'" + value.replace("'", "''") + "'"


def identifier(name: str) -> str:
    """Quotes a column's name for SQL."""
    return '"' + name.replace('"', '""') + '"'


def bracketed(expression: str) -> str:
    """Puts a user's SQL expression in brackets, on lines of their own since it may end in a comment."""
    return f"(\n{expression}\n)"


def _log_warning(message: str) -> None:
    log.warning("warning: %s", message)


def framelake(*arguments: str | Path, **streams: Any) -> str:
    """Runs the program with this environment's ONNX Runtime. Returns its stdout, and logs its warnings."""
    environment = {"FRAMELAKE_CLUSTER": "", "FRAMELAKE_DEVICE": "cpu", "VIRTUAL_ENV": sys.prefix}
    return Program(environment=environment, warn=_log_warning).run(*arguments, **streams)[0]


@dataclass(frozen=True)
class Lake:
    """A lake's location, and the version of it that commands see."""

    location: str
    # With None, each command sees the newest version.
    version: int | None = None

    def run(self, *arguments: str | Path, **streams: Any) -> str:
        pin = [] if self.version is None else [f"--at={self.version}"]
        return framelake(f"--lake={self.location}", *pin, *arguments, **streams)

    def pinned(self) -> "Lake":
        """Returns this lake fixed at its newest version, unless it has a version already."""
        if self.version is not None:
            return self
        return replace(self, version=json.loads(self.run("history", "--limit=1", "--format=json"))[0]["version"])

    def rows(self, query: str) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = json.loads(self.run("sql", "--format=json", stdin=query))
        return rows

    def table(self, query: str, folder: Path | None = None) -> Any:
        """Runs a query, and returns an Arrow table that is memory-mapped from a file in `folder`.

        The file has no name, so a killed process cannot leave it behind.
        """
        with tempfile.TemporaryFile(dir=folder) as file:
            self.run("sql", "--format=arrow", stdin=query, stdout=file)
            return pa.ipc.open_file(pa.py_buffer(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))).read_all()

    def graph(self, model: str) -> bytes:
        """Returns the ONNX graph of a model."""
        with tempfile.TemporaryFile() as file:
            self.run("model", "graph", "--", model, stdout=file)
            file.seek(0)
            return file.read()

    def check(self, key: str, expression: str, table: str) -> None:
        """Plans a config's expression by itself, so that an error in it can name its `key`."""
        try:
            self.run("sql", stdin=f"SELECT {expression} FROM {table} LIMIT 0")
        except Error as error:
            raise UserError(f"{key}, on the table {table}: {error}") from error

    def save(self, query: str, file: Path) -> None:
        """Writes the result of a query to a file, in the format that the file's suffix names."""
        self.run("sql", f"--output={file}", stdin=query)
