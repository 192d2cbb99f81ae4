"""Times PyTorch on a GPU at its best: fp16, channels last, `torch.compile`, and copies that overlap the work.

It reads counts straight from an uncompressed cine, again and again, and does all other steps on the GPU, run-length
encoding included. It prints the seconds that FRAMES frames take once it has compiled.

Usage: python -m peers.compiled CASE WEIGHTS.pt VIDEO.cine VIDEO_FRAMES FRAMES DEVICE OUT
"""

import itertools
import pickle
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import gpu_cases
import numpy as np
import torch
from archive import FRAME_BYTES, HEIGHT, WIDTH
from framelake.train.rcnn import FasterRcnn
from torch import Tensor, nn
from torch.nn import functional

BATCHES = {"flips": 4, "tiles": 8, "classifier": 64, "detector": 8}
DEFAULT_BATCH = 16
READERS = 4


def tiled(network: nn.Module, images: Tensor) -> Tensor:
    """Runs the network on overlapping tiles, and cuts the overlap off each as a card does by default."""
    size = gpu_cases.TILE
    stride = gpu_cases.STRIDE
    margin = (size - stride) // 2
    tops, lefts = ([*range(0, side - size, stride), side - size] for side in (HEIGHT, WIDTH))
    corners = list(itertools.product(tops, lefts))
    tiles = network(torch.cat([images[..., y : y + size, x : x + size] for y, x in corners]))
    logits = torch.empty_like(images)
    for (y, x), tile in zip(corners, tiles.chunk(len(corners)), strict=True):
        top = margin * (y > 0)
        left = margin * (x > 0)
        logits[..., y + top : y + size, x + left : x + size] = tile[..., top:, left:]
    return logits


def flipped(network: nn.Module, images: Tensor) -> Tensor:
    """Returns the mean probability over four flips, minus 0.5, so that it is positive where a logit would be."""
    flips: list[list[int]] = [[], [2], [3], [2, 3]]
    probabilities = network(torch.cat([images.flip(axes) for axes in flips])).sigmoid().chunk(len(flips))
    return torch.stack([own.flip(axes) for own, axes in zip(probabilities, flips, strict=True)]).mean(0) - 0.5


def step(case: str, network: nn.Module) -> Callable[[Tensor], Any]:
    """Returns the compiled function from a batch of counts to its run boundaries, its probabilities or its boxes."""

    def scaled(counts: Tensor) -> Tensor:
        images = counts[:, None].float()
        if case in gpu_cases.UNET_KEYS:
            low = images.amin((2, 3), keepdim=True)
            high = images.amax((2, 3), keepdim=True)
            return ((images - low) / (high - low)).contiguous(memory_format=torch.channels_last)
        if case == "builtin":
            # The batch's first frame stands in for the background, so this peer is spared computing one.
            images = torch.cat([images, images[:1].expand_as(images)], 1)
        return (images / 4095).contiguous(memory_format=torch.channels_last)

    if isinstance(network, FasterRcnn):
        # The proposals' shapes depend on the data, so only the backbone and the pyramid compile well.
        network.backbone.compile()
        network.pyramid.compile()
        return lambda counts: network.detect(network.extract_features(scaled(counts)))

    def classes(counts: Tensor) -> Tensor:
        small = functional.interpolate(scaled(counts), gpu_cases.CLASSIFIER_SIZE, mode="bilinear", antialias=True)
        probabilities: Tensor = network(small).float().softmax(1)
        return probabilities

    def edges(counts: Tensor) -> Tensor:
        images = scaled(counts)
        scores = {"tiles": tiled, "flips": flipped}.get(case, nn.Module.__call__)(network, images)
        mask = functional.pad((scores > 0).flatten(1), [1, 1])
        changes: Tensor = mask[:, 1:] != mask[:, :-1]
        return changes

    return torch.compile(classes if case == "classifier" else edges, dynamic=False)


def to_host(result: Any) -> Any:
    """Copies a batch's result to NumPy. A mask's run boundaries are reduced to their positions first."""
    if isinstance(result, list):
        return [{key: value.cpu().numpy() for key, value in boxes.items()} for boxes in result]
    return (result.nonzero() if result.dtype == torch.bool else result).cpu().numpy()


def main(case: str, weights: str, video: str, video_frames: str, frames: str, device: str, out: str) -> None:
    torch.backends.cudnn.benchmark = True
    on_gpu = device == "cuda"
    network = gpu_cases.network(case)
    network.load_state_dict(torch.load(weights, "cpu"))
    run = step(case, network.eval().to(device, memory_format=torch.channels_last))  # type: ignore[call-overload]
    batch = min(BATCHES.get(case, DEFAULT_BATCH), int(frames))

    # A cine ends with its frames, each of which has a header of 8 bytes.
    stored = np.memmap(video, np.uint8, "r")[-int(video_frames) * (FRAME_BYTES + 8) :].reshape(int(video_frames), -1)
    counts = stored[:, 8:].view("<i2")

    def upload(first: int) -> Tensor:
        staged = torch.empty((batch, HEIGHT * WIDTH), dtype=torch.int16, pin_memory=on_gpu)
        for row, frame in zip(staged.numpy(), range(first, first + batch), strict=True):
            row[:] = counts[frame % len(counts)]
        with torch.cuda.stream(torch.cuda.Stream() if on_gpu else None):  # type: ignore[no-untyped-call]
            return staged.to(device).view(batch, HEIGHT, WIDTH)

    def download(result: Any, done: Any) -> Any:
        with torch.cuda.stream(torch.cuda.Stream() if on_gpu else None):  # type: ignore[no-untyped-call]
            if on_gpu:
                done.wait()
            return to_host(result)

    with torch.inference_mode(), torch.autocast(device, enabled=on_gpu), ThreadPoolExecutor(READERS + 1) as threads:
        for _ in range(3 if on_gpu else 1):
            to_host(run(upload(0)))
        started = time.perf_counter()
        firsts = range(0, int(frames), batch)
        uploads = [threads.submit(upload, first) for first in firsts[:READERS]]
        results = []
        for number in range(len(firsts)):
            uploads += [threads.submit(upload, first) for first in firsts[number + READERS :][:1]]
            given = uploads.pop(0).result()
            if on_gpu:
                given.record_stream(torch.cuda.current_stream())
            result = run(given)
            results.append(
                threads.submit(download, result, torch.cuda.current_stream().record_event() if on_gpu else None)
            )
        Path(out).write_bytes(pickle.dumps([result.result() for result in results]))
        print(time.perf_counter() - started)


if __name__ == "__main__":
    main(*sys.argv[1:])
