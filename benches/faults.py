"""Measures how much later a cluster's label ends when one of its two executors is killed and replaced.

Usage: faults.py FRAMELAKE
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import tifffile
from archive import CARD
from timing import run, under

from cluster import Cluster, wait_for

SEGMENTS = 24
FRAMES_PER_SEGMENT = 1024
# The kill comes when this many segments are finished. The later it comes, the less other work hides the wait.
MOMENTS = {"halfway": SEGMENTS // 2, "near the end": SEGMENTS - 4}

GRAPH = """
<ir_version: 8, opset_import: ["" : 13]>
layers (float[N, 1, H, W] image) => (float[N, 1, H, W] logit)
{
    a = Conv <pads = [1, 1, 1, 1]> (image, first)
    b = Conv <pads = [1, 1, 1, 1]> (a, middle)
    logit = Conv <pads = [1, 1, 1, 1]> (b, last)
}
"""


def write_inputs(work: Path) -> None:
    """Writes a video of noise, and a model of three convolutions with its card."""
    rng = np.random.default_rng(0)
    frames = rng.integers(0, 4096, (SEGMENTS * FRAMES_PER_SEGMENT, 32, 32), dtype=np.uint16)
    tifffile.imwrite(work / "noise.tif", frames, photometric="minisblack")
    model = onnx.parser.parse_model(GRAPH)
    for name, shape in {"first": (16, 1), "middle": (16, 16), "last": (1, 16)}.items():
        kernel = rng.normal(size=(*shape, 3, 3)).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(kernel - kernel.mean(), name))
    onnx.save(model, work / "model.onnx")
    (work / "model.toml").write_text(CARD)


def time_label(framelake: list[str], work: Path, column: str, kill_after: int | None) -> tuple[float, float]:
    """Labels on a new cluster, and returns the seconds in all and those after the kill.

    One executor is killed once `kill_after` segments are finished, unless that is None.
    """
    with Cluster(framelake, work) as cluster:

        def finished() -> int:
            return len(set(work.glob("lake/data/*/sidecars/*.parquet")) - earlier)

        cluster.start_scheduler()
        victim = cluster.start_executor(1)
        cluster.start_executor(1)
        earlier = set(work.glob("lake/data/*/sidecars/*.parquet"))

        started = killed = time.perf_counter()
        client, log = cluster.start("label", column, "segment('layers', image)")
        if kill_after is not None:
            wait_for(lambda: finished() >= kill_after, client)
            victim.kill()
            killed = time.perf_counter()
            cluster.start_executor(1)
        if client.wait() != 0:
            raise SystemExit(log.read_text())
        ended = time.perf_counter()
        return ended - started, ended - killed


def measure(binary: str, work: Path) -> bool:
    """Prints the delay for each moment of the kill, and tells whether all meet the target."""
    framelake = [binary, f"--lake={work}/lake", "--device=cpu"]
    write_inputs(work)
    run(*framelake, "ingest", work / "noise.tif")
    run(*framelake, "model", "add", "layers", work / "model.toml")

    undisturbed, _ = time_label(framelake, work, "undisturbed", None)
    seconds = {moment: time_label(framelake, work, f"mask{after}", after) for moment, after in MOMENTS.items()}
    for after in MOMENTS.values():
        equal = f"SELECT count(*) FROM frames WHERE mask_iou(mask{after}, undisturbed) = 1"
        frames = int(run(*framelake, "sql", "--format=csv", equal).output.split()[-1])
        assert frames == SEGMENTS * FRAMES_PER_SEGMENT, "masks differ"

    print(f"\n{SEGMENTS} segments on two executors of one thread each, killed with SIGKILL; the masks are equal.\n")
    met = []
    for moment, (disturbed, after_kill) in seconds.items():
        delay = disturbed - undisturbed
        detail = f"{disturbed:.1f} s against {undisturbed:.1f} s; ended {after_kill:.1f} s after the kill"
        met.append(under(f"delay, s, killed {moment}", delay, 30, detail))
    return all(met)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        all_met = measure(sys.argv[1], Path(folder))
    sys.exit(0 if all_met else 1)
