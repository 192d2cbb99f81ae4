"""Runs the real binary as a user would, with a home folder of its own."""

import json
import os
import subprocess
import time
from pathlib import Path

import numpy as np
import tifffile
from PIL import Image

PROJECT = Path(__file__).parents[2]
BINARY = Path(os.environ.get("FRAMELAKE_BINARY", PROJECT / "target/debug/framelake")).resolve()
BUILTIN = "segment('builtin/fragments', image)"
BUILTIN_CARD = PROJECT / "src/model/builtin/model.toml"


class Lake:
    def __init__(self, folder, **variables):
        self.folder = folder
        self.path = folder / "lake"
        folder.mkdir(exist_ok=True)
        inherited = {name: os.environ[name] for name in ["PATH", "ORT_DYLIB_PATH"] if name in os.environ}
        self.env = {**inherited, "HOME": str(folder / "home"), "CUDA_VISIBLE_DEVICES": "", **variables}

    def start(self, *arguments, env=None, **options):
        command = [BINARY, *map(str, arguments)]
        return subprocess.Popen(command, cwd=self.folder, env=self.env | (env or {}), text=True, **options)

    def attempt(self, *arguments, env=None, stdin=""):
        command = [BINARY, *map(str, arguments)]
        options = dict(cwd=self.folder, env=self.env | (env or {}), input=stdin, timeout=300)
        result = subprocess.run(command, capture_output=True, text=True, **options)
        assert "panicked" not in result.stderr, result.stderr
        return result

    def run(self, *arguments, **options):
        result = self.attempt(*arguments, **options)
        assert result.returncode == 0, result.stderr
        return result

    def refuse(self, *arguments, **options):
        """The message of a command that must fail."""
        result = self.attempt(*arguments, **options)
        assert result.returncode in (1, 2), (result.returncode, result.stdout, result.stderr)
        return result.stderr

    def sql(self, query, *arguments):
        return json.loads(self.run("sql", "--format", "json", query, *arguments).stdout)

    def rows(self, query, *arguments):
        return [tuple(row.values()) for row in self.sql(query, *arguments)]

    def values(self, query, *arguments):
        return [value for (value,) in self.rows(query, *arguments)]

    def value(self, query, *arguments):
        (value,) = self.values(query, *arguments)
        return value

    def ingest_array(self, name, frames, *arguments):
        path = self.folder / f"{name}.tif"
        tifffile.imwrite(path, frames, photometric="rgb" if frames.ndim == 4 else "minisblack")
        return self.run("ingest", path, *arguments)

    def last_run(self):
        """Frames computed, reused and failed."""
        return self.rows("SELECT frames_computed, frames_reused, frames_failed FROM runs ORDER BY version")[-1]

    def version(self):
        return len(list(self.path.glob("manifests/*.json")))

    def pictures(self, column, video, *arguments):
        out = self.folder / f"export-{time.monotonic_ns()}"
        self.run("export", column, out, "--format", "png", *arguments)
        return np.array([np.array(Image.open(file)) for file in sorted((out / video).glob("*.png"))])

    def masks(self, column, video):
        return self.pictures(column, video) == 255


def noise(shape, bits=12, seed=0):
    return np.random.default_rng(seed).integers(0, 2**bits, shape, dtype=np.uint8 if bits <= 8 else np.uint16)


def wait_for(condition, seconds=120):
    """Polls `condition` until its result is true, and returns that. The deadline is only there to end a hung test."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result
