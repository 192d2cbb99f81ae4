"""Labels frames with Daft, which reads zstd Parquet into a batch UDF and writes Parquet.

The settings are the fastest that were found: byte planes as in the lake, threads and not processes, and small batches.
When tuned, it also reads in small pieces, and no more files at once than there are cores.

Usage: python -m peers.daft_udf CARD.toml PARQUET_FOLDER OUT_FOLDER tuned|untuned
"""

import os
import sys

import daft
import numpy as np
from numpy.typing import NDArray

from peers.model import load

BATCH = 8


def counts(planes: memoryview) -> NDArray[np.uint16]:
    """Joins a frame's plane of low bytes and its plane of high bytes into counts."""
    low, high = np.frombuffer(planes, np.uint8).reshape(2, -1)
    joined: NDArray[np.uint16] = np.left_shift(high, 8, dtype=np.uint16)
    joined |= low
    return joined


def main(card: str, folder: str, out: str, tuning: str) -> None:
    def runs(planes: daft.Series) -> list[str]:
        return [load(card).runs(counts(frame.as_buffer())) for frame in planes.to_arrow()]

    udf = daft.func.batch(return_dtype=daft.DataType.string(), batch_size=BATCH, use_process=False)(runs)
    cores = len(os.sched_getaffinity(0))
    if tuning == "tuned":
        daft.set_execution_config(scantask_max_parallel=cores, default_morsel_size=BATCH, maintain_order=False)
    frames = daft.read_parquet(f"{folder}/*.parquet")
    frames.select("frame", udf(frames["planes"]).alias("runs")).write_parquet(out, write_mode="overwrite")


if __name__ == "__main__":
    main(*sys.argv[1:])
