"""A working folder for the benchmarks that train. `framelake` and `framelake-train` must be on the PATH."""

import json
import os
import subprocess
import time
from pathlib import Path
from typing import Any

# A run waits at most this many seconds for the model that it starts from.
MAX_WAIT_S = 3600


class Workspace:
    """A folder with a lake and training runs, in which both programs are run."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder.resolve()

    def run(self, *arguments: str | Path) -> str:
        """Runs a `framelake` command and returns its stdout. A failure ends the benchmark."""
        done = subprocess.run(
            ["framelake", "--device=cpu", *arguments], cwd=self.folder, capture_output=True, text=True
        )
        if done.returncode != 0:
            raise SystemExit(done.stderr)
        return done.stdout

    def rows(self, query: str) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = json.loads(self.run("sql", "--format=json", query))
        return rows

    def has(self, model: str) -> bool:
        """Tells whether the lake has a model of this name."""
        return any(row["name"] == model for row in self.rows("SELECT name FROM models"))

    def train(self, config: Path, model: str, threads: int, after: str = "") -> None:
        """Trains a config, unless the lake has its model. It first waits for another thread's model `after`."""
        deadline = time.monotonic() + MAX_WAIT_S
        while after and not self.has(after) and time.monotonic() < deadline:
            time.sleep(5)
        if not self.has(model):
            environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
            subprocess.run(["framelake-train", config, "--device=cpu"], cwd=self.folder, env=environment, check=True)
