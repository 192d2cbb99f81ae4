"""Labels frames as a plain script would: with a process for each core, which reads PNG files with OpenCV.

Usage: python -m peers.script CARD.toml PNG_FOLDER OUT.csv
"""

import functools
import multiprocessing
import os
import sys
from pathlib import Path

import cv2
import numpy as np

from peers.model import load


def label(card: str, file: Path) -> str:
    """Returns the CSV line of one frame, with its number and its run-length mask."""
    counts = np.asarray(cv2.imread(str(file), cv2.IMREAD_UNCHANGED), np.uint16)
    runs = " ".join(map(str, load(card).runs(counts).tolist()))
    return f"{int(file.stem)},{runs}\n"


def main(card: str, folder: str, out: str) -> None:
    files = sorted(Path(folder).glob("*.png"))
    cores = len(os.sched_getaffinity(0))
    with multiprocessing.Pool(cores, cv2.setNumThreads, [1]) as pool, open(out, "w") as table:
        table.writelines(pool.imap(functools.partial(label, card), files, chunksize=1 + len(files) // (200 * cores)))


if __name__ == "__main__":
    main(*sys.argv[1:])
