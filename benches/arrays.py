"""Measures `framelake.Lake`: ingest from an array, reading frames, decoding a crowded mask, and their memory.

Usage: arrays.py FRAMELAKE [FRAMES]. It needs about 4 MB of temporary space a frame, and 1.6 MB of memory.
"""

import os
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import framelake
import numpy as np
import tifffile
from archive import CORES, HEIGHT, WIDTH, Lake, warm
from timing import at_least, at_most, run, under

ROUNDS = 5
INSTANCES = 5000
# This program ingests a generator of noisy frames, and reads them back.
STREAMING = f"""
import sys, framelake, numpy as np
lake = framelake.Lake(sys.argv[1], progress=False)
noise = np.random.default_rng(0).integers(1000, 1032, ({HEIGHT}, {WIDTH}), np.uint16)
lake.ingest((noise + number % 2000 for number in range(int(sys.argv[2]))), name="film")
assert sum(1 for frame in lake.video("film")) == int(sys.argv[2])
"""


def seconds(work: Callable[..., object], *arguments: Any, **options: Any) -> float:
    started = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - started


def read(frames: Iterable[Any]) -> None:
    for _ in frames:
        pass


def read_tiff(path: Path) -> None:
    """Reads the pages in order, with each one's strips decoded on all cores."""
    with tifffile.TiffFile(path) as file:
        read(page.asarray(maxworkers=CORES) for page in file.pages)


def crowded_mask() -> Any:
    """Returns a label image of discs of 9 pixels across."""
    rows, columns = np.indices((HEIGHT, WIDTH))
    numbers = rows // 12 * (WIDTH // 12 + 1) + columns // 12 + 1
    return numbers * ((np.hypot(rows % 12 - 5, columns % 12 - 5) < 4.5) & (numbers <= INSTANCES))


def measure(binary: str, frames: int, work: Path) -> bool:
    """Prints each figure beside its target, and tells whether all are met."""
    os.environ["FRAMELAKE_PROGRAM"] = binary
    cine = Lake(binary, work).simulate(frames)
    lake = framelake.Lake(work / "lake", progress=False)
    (name,) = lake.ingest(cine)
    film = np.asarray(lake.video(name))
    ingests = []
    for _ in range(ROUNDS):
        times = []
        sources: list[tuple[Any, dict[str, Any]]] = [(cine, {}), (film, {"name": name, "bit_depth": 12})]
        for source, options in sources:
            shutil.rmtree(lake.path)
            os.sync()
            warm(work, cine.name)
            times.append(seconds(lake.ingest, source, **options))
        ingests.append(times)
    from_cine, from_array = frames / np.median(ingests, 0)

    tifffile.imwrite(work / "film.tif", film, compression="zstd", photometric="minisblack")
    reads = [(seconds(lambda: read(lake.video(name))), seconds(read_tiff, work / "film.tif")) for _ in range(ROUNDS)]
    ours, theirs = frames / np.median(reads, 0)
    video = lake.video(name)
    at_random = [1e3 * seconds(video.__getitem__, frame) for frame in np.random.default_rng(0).integers(0, frames, 200)]

    lake.import_masks("crowd", name, {0: crowded_mask()}, numbers="instance")
    table = lake.sql("SELECT crowd FROM frames WHERE frame = 0")
    cells = table["crowd"][0], table.to_pandas()["crowd"][0]
    arrow, pandas = (
        1e3 * statistics.median(seconds(framelake.array, cell, "instance") for _ in range(21)) for cell in cells
    )
    short, long = (
        run(sys.executable, "-c", STREAMING, work / f"streamed{count}", str(count)).peak_bytes / 2**20
        for count in (frames, 4 * frames)
    )

    print(
        f"\n{frames} simulated frames of {WIDTH}x{HEIGHT} at 12 bits. {CORES} cores, warm cache, median of {ROUNDS}.\n"
    )
    results = [
        at_least("ingest, array / cine", from_array / from_cine, 0.8, f"{from_array:.0f} and {from_cine:.0f} frames/s"),
        at_least("frames in order / tifffile with zstd", ours / theirs, 1, f"{ours:.0f} and {theirs:.0f} frames/s"),
        under("a frame at random, ms", statistics.median(at_random), 20, f"slowest of 200: {max(at_random):.1f}"),
        under(f"a mask of {INSTANCES} instances, ms", arrow, 20, f"from pandas: {pandas:.1f}"),
        at_most("memory, 4 times the frames", long / short, 1.2, f"{short:.0f} and {long:.0f} MiB, all processes"),
    ]
    return all(results)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        all_met = measure(sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 1000, Path(folder))
    sys.exit(0 if all_met else 1)
