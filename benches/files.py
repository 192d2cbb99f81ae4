"""Measures the lake's size, and the speed of ingest and of PNG export.

Usage: files.py FRAMELAKE [FRAMES]. It needs about 4 MB of temporary space a frame.
"""

import os
import shutil
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
from archive import CORES, HEIGHT, WIDTH, Lake, near_free_card, size, warm
from timing import at_least, at_most

ROUNDS = 3


def strongest_png(file: Path) -> int:
    """Returns the bytes that an image takes as a PNG at the highest compression level."""
    return len(cv2.imencode(".png", read(file), [cv2.IMWRITE_PNG_COMPRESSION, 9])[1])


def read(file: Path) -> cv2.typing.MatLike:
    image = cv2.imread(str(file), cv2.IMREAD_UNCHANGED)
    assert image is not None, file
    return image


def opencv_seconds(files: list[Path], out: Path) -> float:
    """Times OpenCV as it writes these masks on all cores, from arrays that are in memory already."""
    out.mkdir()
    masks = {str(out / file.name): read(file) for file in files}
    with ThreadPoolExecutor(CORES) as pool:
        started = time.perf_counter()
        assert all(pool.map(cv2.imwrite, masks.keys(), masks.values()))
        return time.perf_counter() - started


def measure(binary: str, frames: int, work: Path) -> bool:
    """Prints each figure beside its target, and tells whether all are met."""
    lake = Lake(binary, work)
    video_file = lake.simulate(frames)
    ingests = []
    for _ in range(ROUNDS):
        shutil.rmtree(lake.folder, ignore_errors=True)
        os.sync()
        warm(work, video_file.name)
        ingests.append(lake("ingest", video_file))
    video_bytes = video_file.stat().st_size
    lake_bytes = size(lake.folder, "**/*")
    video_file.unlink()

    # PNG files are slow to compress, so one frame in 20 stands for the rest.
    lake("export", "image", work / "png", "--format=png")
    pictures = sorted(work.glob("png/shot/*.png"))[::20]
    default_bytes = statistics.mean(len(cv2.imencode(".png", read(file))[1]) for file in pictures)
    with ThreadPoolExecutor(CORES) as pool:
        smallest = statistics.mean(pool.map(strongest_png, pictures))

    lake("model", "add", "darkness", near_free_card(work))
    lake.label("darkness")
    mask_bytes = size(lake.folder, "data/*-label-*/sidecars/*")
    csv_bytes = sum(len(",".join(row)) + 1 for row in lake.masks())
    foreground = float(lake.rows("SELECT avg(mask_area(mask1)) FROM frames")[0][0]) / (WIDTH * HEIGHT)
    exports = []
    for i in range(ROUNDS):
        os.sync()
        ours = lake("export", "mask1", work / f"ours{i}", "--format=png").seconds
        exports.append((ours, opencv_seconds(sorted(work.glob(f"ours{i}/shot/*.png")), work / f"opencv{i}")))
    ours = frames / statistics.median(seconds for seconds, _ in exports)
    theirs = frames / statistics.median(seconds for _, seconds in exports)
    ingest = statistics.median(run.seconds for run in ingests)
    ingest_detail = f"{frames / ingest:.0f} frames/s in {max(run.peak_bytes for run in ingests) / 2**20:.0f} MiB"

    print(f"\n{frames} simulated frames of {WIDTH}x{HEIGHT} at 12 bits, {foreground:.2%} foreground.")
    print(f"{CORES} cores, warm file cache, median of {ROUNDS} whole commands.\n")
    each = lake_bytes / frames
    results = [
        at_most("lake / PNG, OpenCV's default", each / default_bytes, 1, f"{each / 1e3:.0f} kB a frame"),
        at_most("lake / PNG, level 9", each / smallest, 1, f"PNG: {smallest / 1e3:.0f} kB a frame"),
        at_most("masks / RLE CSV", mask_bytes / csv_bytes, 0.25, f"{mask_bytes / frames:.0f} bytes a frame"),
        at_least("ingest, MB/s", video_bytes / ingest / 1e6, 500, ingest_detail),
        at_least("export of masks / OpenCV's", ours / theirs, 2, f"{ours:.0f} and {theirs:.0f} frames/s"),
    ]
    return all(results)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        all_met = measure(sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 2000, Path(folder))
    sys.exit(0 if all_met else 1)
