"""Times bare ONNX Runtime on a tensor that is in memory already.

It tries each way to share one session among the cores, and prints the seconds that the best takes for FRAMES frames.

Usage: python -m peers.bare CARD.toml FRAME.npy FRAMES
"""

import math
import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from onnxruntime import OrtValue

from peers.model import Model

TRIAL_SECONDS = 2


class Setting:
    """One way to share the cores: `callers` threads call one session, which uses `threads` for each run."""

    def __init__(self, card: str, frame: str, callers: int, threads: int) -> None:
        self.name = f"{callers} at once, {threads} thread(s) each"
        self.model = Model(card, threads)
        tensor = self.model.tensor(np.load(frame))
        session = self.model.session
        self.bindings = [session.io_binding() for _ in range(callers)]
        for binding in self.bindings:
            binding.bind_ortvalue_input(self.model.input, OrtValue.ortvalue_from_numpy(tensor))
            binding.bind_ortvalue_output(session.get_outputs()[0].name, OrtValue.ortvalue_from_numpy(+tensor))
        # Each caller warms up with two runs, since ONNX Runtime plans its memory only after the first.
        self.rate(2 * callers)

    def rate(self, frames: float) -> float:
        """Runs at least this many frames, and returns the frames a second."""
        runs = math.ceil(frames / len(self.bindings))

        def call(caller: int) -> None:
            for _ in range(runs):
                self.model.session.run_with_iobinding(self.bindings[caller])

        with ThreadPoolExecutor(len(self.bindings)) as pool:
            started = time.perf_counter()
            list(pool.map(call, range(len(self.bindings))))
            return runs * len(self.bindings) / (time.perf_counter() - started)


def main(card: str, frame: str, frames: str) -> None:
    cores = len(os.sched_getaffinity(0))
    ways = [(cores // threads, threads) for threads in range(1, cores + 1) if cores % threads == 0]

    def trial(way: tuple[int, int]) -> float:
        setting = Setting(card, frame, *way)
        return setting.rate(TRIAL_SECONDS * setting.rate(1))

    best = Setting(card, frame, *max(ways, key=trial))
    print(int(frames) / best.rate(int(frames)), best.name)


if __name__ == "__main__":
    main(*sys.argv[1:])
