"""Times each kind of card on one GPU, as a whole command with default settings, beside `torch.compile`.

Usage: gpu.py FRAMELAKE UNET_RUN DEVICE FRAMES [CASE...]. It needs 0.9 MB of temporary space for each frame. With the
device cpu, the CPU stands in for the GPU, which is only a way to try this script.
"""

import math
import os
import re
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import gpu_cases
from archive import Lake, warm
from timing import at_least, run, under

VIDEO_FRAMES = 1000
# The targets are frames a second on an H100, after start-up.
TARGETS = {"unet": 1000, "builtin": 3000, "flips": 230, "classifier": 3000}
# The detector is 20 times as slow as the others, so it gets a share of the videos.
DETECTOR_SHARE = 10


@dataclass
class Timing:
    """How long a whole command took, and its steady rate."""

    whole_seconds: float
    # The rate is in frames a second, after start-up.
    rate: float


def label(lake: Lake, case: str, predicate: str, plan: str | None = None) -> tuple[float, int, str]:
    """Labels the videos that meet `predicate` into a new column. Returns the command's seconds, frames and log."""
    lake.columns += 1
    call = f"{gpu_cases.FUNCTIONS.get(case, 'segment')}('{case}', image)"
    log = lake.work / "label.log"
    variables = {"FRAMELAKE_LOG": "framelake_infer::runner=debug"} | ({"FRAMELAKE_PLAN": plan} if plan else {})
    with open(log, "w") as errors:
        done = run(
            *lake.command, "label", f"found{lake.columns}", call, "--where", predicate, env=variables, stderr=errors
        )
    frames = re.search(r"(\d+) frames computed.* 0 reused, 0 failed", done.output)
    assert frames, done.output
    return done.seconds, int(frames[1]), log.read_text()


def time_framelake(lake: Lake, case: str, predicate: str) -> tuple[Timing, int, list[bool]]:
    """Returns framelake's timing for a case, its number of frames, and whether its checks were cheap enough."""
    warm(lake.folder)
    seconds, frames, log = label(lake, case, predicate)
    ((plan, checked, agreement),) = lake.rows(
        "SELECT plan, frames_checked, agreement FROM runs ORDER BY version DESC LIMIT 1"
    )
    print(f"\n{case}: {frames} frames with the plan {plan}, of which {checked} were checked and agree to {agreement}")
    print(*(line for line in log.splitlines() if "WARN" in line), sep="\n", end="")
    # Labelling a few frames under the same plan measures the start-up time.
    start, few, _ = label(lake, case, "video = 'start'", plan.split(", ")[0])
    rate = (frames - few) / (seconds - start) if seconds >= 1.5 * start else frames / seconds
    if seconds < 1.5 * start:
        print(
            f"The start takes {start:.1f} s of {seconds:.1f}, so its noise would swamp the rate. This one includes it."
        )
    samples = sum(map(float, re.findall(r"a sample of .* took ([\d.]+) s", log)))
    return Timing(seconds, rate), frames, [under(f"{case}: % of the time in samples", 100 * samples / seconds, 5)]


def time_peer(case: str, weights: Path, video: Path, video_frames: int, frames: int, device: str) -> Timing:
    """Returns the timing of the same case in PyTorch, as `peers.compiled` runs it."""
    place = "cpu" if device == "cpu" else "cuda"
    arguments = map(str, [case, weights, video, video_frames, frames, place, video.with_name("peer.pickle")])
    # PyTorch gets an empty cache, so that it compiles as it would for a new model.
    with tempfile.TemporaryDirectory() as cache:
        done = run(sys.executable, "-m", "peers.compiled", *arguments, env={"TORCHINDUCTOR_CACHE_DIR": cache})
    return Timing(done.seconds, frames / float(done.output.split()[-1]))


def measure(binary: str, unet_run: Path, device: str, total: int, cases: list[str], work: Path) -> bool:
    """Prints each case's figures beside their targets, and tells whether all are met."""
    os.environ.setdefault("CUDA_VISIBLE_DEVICES", "0")
    os.environ["PYTHONPATH"] = str(Path(__file__).parent)
    if device == "cpu":
        os.environ["FRAMELAKE_CPU_AS_GPUS"] = "1"
    lake = Lake(binary, work, device=device)
    video_frames = min(total, VIDEO_FRAMES)
    copies = math.ceil(total / video_frames)
    lake("ingest", lake.simulate(max(2, video_frames // 16)).rename(work / "start.cine"))
    video = lake.simulate(video_frames)
    lake.ingest_copies(video, video_frames, range(copies))

    results = []
    for case in cases:
        card, weights = gpu_cases.write(case, unet_run, work)
        lake("model", "add", case, card)
        videos = math.ceil(copies / DETECTOR_SHARE) if case == "detector" else copies
        ours, frames, checks = time_framelake(lake, case, f"video < 'copy{videos:03}'")
        peer = time_peer(case, weights, video, video_frames, frames, device)
        detail = f"{ours.rate:.1f} and {peer.rate:.1f} frames/s"
        detail += f"; whole commands {ours.whole_seconds:.0f} and {peer.whole_seconds:.0f} s"
        results += [*checks, at_least(f"{case}: speed / torch.compile's", ours.rate / peer.rate, 2, detail)]
        if case in TARGETS:
            results.append(at_least(f"{case}: frames/s on an H100", ours.rate, TARGETS[case]))
        if case == "unet":
            minutes = (ours.whole_seconds + (100_000 - frames) / ours.rate) / 60
            results.append(under("unet: minutes for 100,000 frames", minutes, 2))
    return all(results)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        wanted = sys.argv[5:] or gpu_cases.CASES
        all_met = measure(sys.argv[1], Path(sys.argv[2]), sys.argv[3], int(sys.argv[4]), wanted, Path(folder))
    sys.exit(0 if all_met else 1)
