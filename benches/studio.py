"""A folder with a lake and training runs, for the benchmarks that train. Both programs must be on the PATH."""

import json
import os
import subprocess
import time
from pathlib import Path
from typing import Any

# The most seconds that a run waits for the model that it starts from.
PATIENCE = 3600


class Studio:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder.resolve()

    def run(self, *arguments: str | Path) -> str:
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
        return any(row["name"] == model for row in self.rows("SELECT name FROM models"))

    def train(self, config: Path, model: str, threads: int, after: str = "") -> None:
        """Unless the lake has the model already. Another thread may still be training the model `after`."""
        deadline = time.monotonic() + PATIENCE
        while after and not self.has(after) and time.monotonic() < deadline:
            time.sleep(5)
        if not self.has(model):
            environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
            subprocess.run(["framelake-train", config, "--device=cpu"], cwd=self.folder, env=environment, check=True)
