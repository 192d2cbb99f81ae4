"""The steps that the CPU peers share: scale a frame's counts, run onnxruntime, and run-length encode with NumPy."""

import functools
import tomllib
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray

HEIGHT = 608
WIDTH = 1280


class Model:
    """An ONNX Runtime session for a card that scales by a range from 0."""

    def __init__(self, card: str, threads: int = 1) -> None:
        settings = tomllib.loads(Path(card).read_text())
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        graph = Path(card).with_name(settings["onnx"])
        self.session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self.input = self.session.get_inputs()[0].name
        self.white = settings["scale"]["high"]

    def tensor(self, counts: NDArray[np.uint16]) -> NDArray[np.float32]:
        """Scales one frame's counts to the graph's input."""
        image = counts.astype(np.float32)
        image /= self.white
        return image.reshape(1, 1, HEIGHT, WIDTH)

    def runs(self, counts: NDArray[np.uint16]) -> NDArray[np.uint32]:
        """Segments one frame, and returns its mask as the start and length of each run."""
        (logit,) = self.session.run(None, {self.input: self.tensor(counts)})
        mask = np.concatenate([[False], logit.ravel() > 0, [False]])
        runs = np.flatnonzero(mask[1:] != mask[:-1])
        runs[1::2] -= runs[::2]
        return runs.astype(np.uint32)


@functools.cache
def load(card: str) -> Model:
    """Loads a card's model once for each process."""
    return Model(card)
