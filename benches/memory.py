"""Measures the peak memory of queries over 2 GB of pixels beside that of a plain scan, and on noisy masks.

Usage: memory.py FRAMELAKE
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import tifffile
from timing import Run, at_most, run

VIDEOS = 10
SHAPE = (150, 608, 1280)
MEAN = "image_stats(image)['mean']"
SCAN = f"SELECT video, avg({MEAN}) FROM frames GROUP BY video"
QUERIES = {
    "join": f"SELECT video, avg({MEAN}) FROM frames JOIN shots USING (video) GROUP BY video",
    "self-join": """SELECT corr(image_stats(a.image)['mean'], image_stats(b.image)['mean'])
        FROM frames a JOIN frames b ON a.video = b.video AND a.frame + 1 = b.frame""",
    "sort": f"SELECT video, frame FROM frames ORDER BY {MEAN}",
    "window": f"SELECT {MEAN} - lag({MEAN}) OVER (PARTITION BY video ORDER BY frame) FROM frames",
}


def mib(command: Run) -> str:
    """Formats a command's peak memory and time."""
    return f"{command.peak_bytes / 2**20:.0f} MiB in {command.seconds:.1f} s"


def main(program: str, folder: Path) -> bool:
    """Prints each figure, and tells whether every query stays within twice the memory of the scan."""

    def framelake(lake: str, *arguments: str | Path) -> Run:
        return run(program, f"--lake={folder / lake}", *arguments)

    def ingest(lake: str, name: str, frames: np.ndarray) -> None:
        video_file = folder / f"{name}.tif"
        tifffile.imwrite(video_file, frames, photometric="minisblack")
        framelake(lake, "ingest", video_file)
        video_file.unlink()

    for seed in range(VIDEOS):
        ingest("large", str(seed), np.random.default_rng(seed).integers(0, 4096, SHAPE, np.uint16))
    framelake("large", "label", "mask", "threshold(image, 'above', 5000)")
    framelake("large", "sql", "SELECT count(*) FROM shots")
    scan = framelake("large", "sql", SCAN)
    print(f"\nPeak memory over that of a plain scan, which takes {mib(scan)}.\n")
    results = []
    for name, query in QUERIES.items():
        command = framelake("large", "sql", query)
        results.append(at_most(name, command.peak_bytes / scan.peak_bytes, 2, mib(command)))

    specks = np.random.default_rng(0).random((120, *SHAPE[1:]), np.float32) < 0.0135
    ingest("noisy", "specks", specks.astype(np.uint8) * 200)
    framelake("noisy", "label", "mask", "threshold(image, 'above', 100)")
    print("\n120 frames with 10,000 regions each.\n")
    print("regions LIMIT 10:", mib(framelake("noisy", "sql", "SELECT * FROM regions LIMIT 10")))
    page = folder / "report.html"
    print("report:", mib(framelake("noisy", "report", "--output", page)), f"for {page.stat().st_size / 1e6:.0f} MB")
    return all(results)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        if not main(sys.argv[1], Path(work)):
            sys.exit(1)
