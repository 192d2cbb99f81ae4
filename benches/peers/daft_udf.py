"""Labels frames with Daft, which reads zstd Parquet into a batch UDF and writes Parquet.

The settings are the fastest that were found: threads and not processes, small batches, and no more files at once than
there are cores. The frames are stored as byte planes, or as interleaved counts in small row groups. It prints the
seconds that it took after its imports.

Usage: python -m peers.daft_udf CARD.toml PARQUET_FOLDER OUT_FOLDER planes|interleaved
"""

import os
import sys
import time

import daft
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from peers.model import load

BATCH = 8


def join_planes(planes: memoryview) -> NDArray[np.uint16]:
    """Joins a frame's plane of low bytes and its plane of high bytes into counts."""
    low, high = np.frombuffer(planes, np.uint8).reshape(2, -1)
    joined: NDArray[np.uint16] = np.left_shift(high, 8, dtype=np.uint16)
    joined |= low
    return joined


def main(card: str, folder: str, out: str, storage: str) -> None:
    # The first Arrow array makes pyarrow import pandas, if that is installed.
    pa.array([0])
    started = time.perf_counter()

    def counts(pixels: memoryview) -> NDArray[np.uint16]:
        return join_planes(pixels) if storage == "planes" else np.frombuffer(pixels, np.uint16)

    def runs(frames: daft.Series) -> pa.Array:
        masks = [load(card).runs(counts(frame.as_buffer())) for frame in frames.to_arrow()]
        return pa.array(masks, pa.large_list(pa.uint32()))

    numbers = daft.DataType.list(daft.DataType.uint32())
    udf = daft.func.batch(return_dtype=numbers, batch_size=BATCH, use_process=False)(runs)
    cores = len(os.sched_getaffinity(0))
    daft.set_execution_config(scantask_max_parallel=cores, default_morsel_size=BATCH, maintain_order=False)
    frames = daft.read_parquet(f"{folder}/*.parquet")
    frames.select("frame", udf(frames["pixels"]).alias("runs")).write_parquet(out, write_mode="overwrite")
    print(time.perf_counter() - started, flush=True)
    # Daft's threads may free Arrow buffers while Python shuts down, which crashes it.
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
