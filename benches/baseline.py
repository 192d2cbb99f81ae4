"""The script that framelake is measured against: a process for each core, OpenCV, onnxruntime and NumPy.

Usage: baseline.py MODEL.onnx PNG_FOLDER OUT.csv
"""

import functools
import multiprocessing
import os
import sys
from pathlib import Path

import cv2
import numpy as np
import onnxruntime


@functools.cache
def session(model: str) -> onnxruntime.InferenceSession:
    cv2.setNumThreads(1)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def label(model: str, file: Path) -> str:
    counts = cv2.imread(str(file), cv2.IMREAD_UNCHANGED)
    assert counts is not None, file
    image = counts.astype(np.float32)
    image /= 4095
    (logit,) = session(model).run(None, {"image": image[None, None]})
    mask = np.concatenate([[False], logit.ravel() > 0, [False]])
    runs = np.flatnonzero(mask[1:] != mask[:-1])
    runs[1::2] -= runs[::2]
    return f"{int(file.stem)},{' '.join(map(str, runs.tolist()))}\n"


def main(model: str, folder: str, out: str) -> None:
    files = sorted(Path(folder).glob("*.png"))
    with multiprocessing.Pool(len(os.sched_getaffinity(0))) as pool, open(out, "w") as table:
        table.writelines(pool.imap(functools.partial(label, model), files, chunksize=8))


if __name__ == "__main__":
    main(*sys.argv[1:])
