"""Measures how the time and memory of `label` grow with the frames, with a model that costs almost nothing.

Usage: growth.py FRAMELAKE [FRAMES]. It compares 1,000 frames with 10,000, or labels FRAMES once.
"""

import statistics
import sys
import tempfile
from pathlib import Path

from archive import Lake, near_free_card, size, warm
from timing import Run, at_most

ROUNDS = 5
FRAMES = 1000


def tenfold(lake: Lake) -> bool:
    """Tells whether ten times the frames take about ten times as long, in about the same memory."""
    lake.ingest_copies(lake.simulate(FRAMES), FRAMES, range(10))
    assert len({file.name for file in lake.folder.glob("data/*/segments/*")}) >= 10 * FRAMES / 21, "copies are equal"
    lake("model", "add", "darkness", near_free_card(lake.work))
    few: list[Run] = []
    many: list[Run] = []
    for _ in range(ROUNDS):
        warm(lake.folder)
        few.append(lake.label("darkness", "--where=video = 'copy000'"))
        many.append(lake.label("darkness"))
    seconds = [statistics.median(run.seconds for run in runs) for runs in (few, many)]
    memory = [statistics.median(run.peak_bytes for run in runs) / 2**20 for runs in (few, many)]
    print(f"\n{10 * FRAMES} frames over {FRAMES}, warm file cache, medians of {ROUNDS} whole commands.\n")
    results = [
        at_most("time", seconds[1] / seconds[0], 11, "{1:.2f} and {0:.2f} s".format(*seconds)),
        at_most("memory", memory[1] / memory[0], 1.2, "{1:.0f} and {0:.0f} MiB".format(*memory)),
    ]
    return all(results)


def once(lake: Lake, total: int) -> None:
    """Labels `total` frames, in parts if the disk is too small for all, and prints the time and memory."""
    seconds = 0.0
    for frames in lake.in_parts(total):
        lake("model", "add", "darkness", near_free_card(lake.work))
        stored = size(lake.folder, "**/*")
        run = lake.label("darkness", "--profile")
        print(f"\n{frames} frames, {stored / 1e9:.0f} GB, in {run.peak_bytes / 2**20:.0f} MiB")
        print(run.output, flush=True)
        seconds += run.seconds
    print(f"{total} frames in {seconds:.0f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        if len(sys.argv) > 2:
            once(Lake(sys.argv[1], Path(folder)), int(sys.argv[2]))
        elif not tenfold(Lake(sys.argv[1], Path(folder))):
            sys.exit(1)
