"""Builds a lake of simulated full-size frames, for the benchmarks of speed."""

import csv
import io
import math
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from timing import Run, run

WIDTH = 1280
HEIGHT = 608
FRAME_BYTES = 2 * WIDTH * HEIGHT
# With the default sizes and speed, this many new fragments a frame cover about 0.4% of the pixels.
FRAGMENTS_PER_FRAME = 1.65
CORES = len(os.sched_getaffinity(0))
BUILTIN = Path(__file__).parents[1] / "src/model/builtin/model.toml"

NEAR_FREE_GRAPH = """
<ir_version: 8, opset_import: ["" : 13]>
darkness (float[N, 1, H, W] image) => (float[N, 1, H, W] logit) <float level = {0.22}>
{
    logit = Sub(level, image)
}
"""

CARD = """\
task = "segment"
onnx = "model.onnx"
output = "logit"
scale = { method = "range", low = 0, high = 4095 }
"""


def near_free_card(folder: Path) -> Path:
    """Writes a model that is one subtraction, so that a label's time is all framelake's. Returns its card."""
    import onnx.parser

    onnx.save(onnx.parser.parse_model(NEAR_FREE_GRAPH), folder / "model.onnx")
    (folder / "model.toml").write_text(CARD)
    return folder / "model.toml"


def size(folder: Path, pattern: str) -> int:
    """Returns the total bytes of the files that match `pattern`."""
    return sum(file.stat().st_size for file in folder.glob(pattern) if file.is_file())


def warm(folder: Path, pattern: str = "**/*") -> None:
    """Reads files into the page cache, from which they may have been dropped while others were timed."""
    with open(os.devnull, "wb") as nowhere:
        for path in filter(Path.is_file, folder.glob(pattern)):
            with open(path, "rb") as file:
                shutil.copyfileobj(file, nowhere, 1 << 20)


class Lake:
    """A lake in the folder `work`, or at `location`. Calling it runs a `framelake` command there, and times that."""

    def __init__(self, binary: str, work: Path, location: str = "", device: str = "cpu") -> None:
        self.work = work
        self.folder = work / "lake"
        self.columns = 0
        self.command = [binary, f"--lake={location or self.folder}", f"--device={device}"]

    def __call__(self, *arguments: str | Path) -> Run:
        return run(*self.command, *arguments)

    def rows(self, query: str) -> list[list[str]]:
        """Runs a query, and returns its rows as text, without the header."""
        return list(csv.reader(io.StringIO(self("sql", "--format=csv", query).output)))[1:]

    def simulate(self, frames: int) -> Path:
        """Writes a simulated shot with this many frames, and returns its path."""
        fragments = round(frames * FRAGMENTS_PER_FRAME)
        self("simulate", self.work / "shot.cine", f"--frames={frames}", f"--fragments={fragments}")
        return self.work / "shot.cine"

    def label(self, model: str, *options: str) -> Run:
        """Segments every frame into a new column, so that nothing is reused."""
        self.columns += 1
        done = self("label", f"mask{self.columns}", f"segment('{model}', image)", *options)
        assert " 0 reused, 0 failed" in done.output, done.output
        return done

    def masks(self) -> list[list[str]]:
        """Returns each frame's number and run-length mask, from the column that `label` made last."""
        return self.rows(f"SELECT frame, mask_to_rle(mask{self.columns}, 'rows') FROM frames ORDER BY video, frame")

    def ingest_copies(self, video_file: Path, frames: int, numbers: range) -> None:
        """Ingests a copy of the video for each of `numbers`, since simulating more would be slow.

        The copies differ in one pixel of each frame, which keeps them from sharing work.
        """
        for number in numbers:
            with open(video_file, "r+b") as file:
                for frame in range(frames):
                    # A cine ends with its frames, each of which has a header of 8 bytes.
                    file.seek(-2 - frame * (FRAME_BYTES + 8), os.SEEK_END)
                    file.write((2000 + number).to_bytes(2, "little"))
            copy = video_file.rename(video_file.with_stem(f"copy{number:03}"))
            self("ingest", copy)
            copy.rename(video_file)
        os.sync()

    def in_parts(self, total: int) -> Iterator[int]:
        """Ingests `total` frames in as many parts as the disk needs, and yields each part's number of frames."""
        frames = min(total, 1000)
        video_file = self.simulate(frames)
        copies = math.ceil(total / frames)
        # A stored frame takes under 60% of its raw bytes.
        fitting = max(1, int(0.7 * shutil.disk_usage(self.work).free / (0.6 * FRAME_BYTES * frames)))
        each = math.ceil(copies / math.ceil(copies / fitting))
        for first in range(0, copies, each):
            numbers = range(first, min(first + each, copies))
            self.ingest_copies(video_file, frames, numbers)
            yield frames * len(numbers)
            shutil.rmtree(self.folder)
