"""What each peer does with a frame once it has the counts: scale, run onnxruntime, and encode runs with NumPy."""

import functools
import tomllib
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray

HEIGHT, WIDTH = 608, 1280


class Model:
    def __init__(self, card: str, threads: int = 1) -> None:
        settings = tomllib.loads(Path(card).read_text())
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        graph = Path(card).with_name(settings["onnx"])
        self.session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self.input = self.session.get_inputs()[0].name
        self.white = settings["scale"]["high"]

    def tensor(self, counts: NDArray[np.uint16]) -> NDArray[np.float32]:
        image = counts.astype(np.float32)
        image /= self.white
        return image.reshape(1, 1, HEIGHT, WIDTH)

    def runs(self, counts: NDArray[np.uint16]) -> str:
        (logit,) = self.session.run(None, {self.input: self.tensor(counts)})
        mask = np.concatenate([[False], logit.ravel() > 0, [False]])
        runs = np.flatnonzero(mask[1:] != mask[:-1])
        runs[1::2] -= runs[::2]
        return " ".join(map(str, runs.tolist()))


@functools.cache
def load(card: str) -> Model:
    """Once for each process."""
    return Model(card)
