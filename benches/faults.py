"""How much later a cluster's label ends when one of its two executors is killed and replaced.

Usage: faults.py FRAMELAKE
"""

import contextlib
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import tifffile
from timing import report, run

SEGMENTS, FRAMES_PER_SEGMENT = 24, 1024
# How many segments are finished at the kill. The later it comes, the less other work hides the wait.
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

CARD = """\
task = "segment"
onnx = "model.onnx"
output = "logit"
scale = { method = "range", low = 0, high = 4095 }
"""


def write_inputs(work: Path) -> None:
    rng = np.random.default_rng(0)
    frames = rng.integers(0, 4096, (SEGMENTS * FRAMES_PER_SEGMENT, 32, 32), dtype=np.uint16)
    tifffile.imwrite(work / "noise.tif", frames, photometric="minisblack")
    model = onnx.parser.parse_model(GRAPH)
    for name, shape in {"first": (16, 1), "middle": (16, 16), "last": (1, 16)}.items():
        kernel = rng.normal(size=(*shape, 3, 3)).astype(np.float32)
        model.graph.initializer.append(onnx.numpy_helper.from_array(kernel - kernel.mean(), name))
    onnx.save(model, work / "model.onnx")
    (work / "model.toml").write_text(CARD)


def wait_for(condition: Callable[[], bool], process: subprocess.Popen[bytes]) -> None:
    while not condition():
        if process.poll() is not None:
            raise SystemExit(f"ended too soon: {process.args!r}")
        time.sleep(0.02)


def time_label(framelake: list[str], work: Path, column: str, kill_after: int | None) -> tuple[float, float]:
    """On a cluster of its own. Gives the seconds in all, and those after the kill."""
    with contextlib.ExitStack() as processes:

        def start(*arguments: str) -> tuple[subprocess.Popen[bytes], Path]:
            with tempfile.NamedTemporaryFile(dir=work, delete=False) as log:
                process = processes.enter_context(subprocess.Popen([*framelake, *arguments], stderr=log))
            processes.callback(process.kill)
            return process, Path(log.name)

        def start_executor() -> subprocess.Popen[bytes]:
            process, log = start("executor", "--scheduler", address, "--threads=1")
            wait_for(lambda: "working for" in log.read_text(), process)
            return process

        def finished() -> int:
            return len(set(work.glob("lake/data/*/sidecars/*.parquet")) - earlier)

        scheduler, log = start("scheduler", "--port=0")
        wait_for(lambda: "listening on" in log.read_text(), scheduler)
        address = re.findall(r"listening on (\S+)", log.read_text())[0]
        victim, _ = start_executor(), start_executor()
        earlier = set(work.glob("lake/data/*/sidecars/*.parquet"))

        started = killed = time.perf_counter()
        client, log = start("label", column, "segment('layers', image)", "--cluster", address)
        if kill_after is not None:
            wait_for(lambda: finished() >= kill_after, client)
            victim.kill()
            killed = time.perf_counter()
            start_executor()
        if client.wait() != 0:
            raise SystemExit(log.read_text())
        ended = time.perf_counter()
        return ended - started, ended - killed


def measure(binary: str, work: Path) -> bool:
    framelake = [binary, f"--lake={work}/lake", f"--credentials={work}/credentials", "--device=cpu"]
    write_inputs(work)
    run(*framelake, "credentials", work / "credentials")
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
        met.append(report(f"delay, s, killed {moment}", delay, "under 30", delay < 30, detail))
    return all(met)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        all_met = measure(sys.argv[1], Path(folder))
    sys.exit(0 if all_met else 1)
