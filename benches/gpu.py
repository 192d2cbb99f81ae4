"""U-Net-B0 on one GPU: agreement with the CPU, the time for many frames, and the bare provider's speed.

Usage: gpu.py FRAMELAKE UNET.toml DEVICE FRAMES. With the device cpu, the CPU stands in, to try this script.
"""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from archive import FRAME_BYTES, HEIGHT, WIDTH, Lake
from timing import at_least, at_most, run

PROVIDERS = {"cpu": "CPUExecutionProvider", "cuda": "CUDAExecutionProvider", "tensorrt": "TensorrtExecutionProvider"}
# The least IoU with the CPU's masks. The network is untrained, so many of its scores are near the threshold.
AGREEMENT = {"float32": 0.999, "fp16": 0.9}


def add_models(lake: Lake) -> None:
    for name in AGREEMENT:
        lake("model", "add", name, lake.work / f"unet/{name}.toml")


def agreement(lake: Lake, on_cpu: Lake, device: str, frames: int) -> list[bool]:
    film = lake.simulate(frames)
    lake("ingest", film)
    np.save(lake.work / "frame.npy", np.frombuffer(film.read_bytes()[-FRAME_BYTES:], "<u2").reshape(HEIGHT, WIDTH))
    add_models(lake)
    on_cpu("label", "on_cpu", "segment('float32', image)")
    if device == "cpu":
        os.environ["FRAMELAKE_CPU_AS_GPUS"] = "1"
    results = []
    for name, least in AGREEMENT.items():
        lake.label(name)
        ((iou,),) = lake.rows(f"SELECT pixel_scores(on_cpu, mask{lake.columns})['iou'] FROM frames")
        results.append(at_least(f"{name}: IoU with the CPU's masks", float(iou), least, iou))
    shutil.rmtree(lake.folder)
    return results


def measure(binary: str, card: Path, device: str, total: int, work: Path) -> bool:
    os.environ.setdefault("CUDA_VISIBLE_DEVICES", "0")
    os.environ.update(NVIDIA_TF32_OVERRIDE="0", PYTHONPATH=str(Path(__file__).parent))
    shutil.copytree(card.parent, work / "unet")
    (work / "unet/float32.toml").write_text(card.read_text())
    (work / "unet/fp16.toml").write_text(f"fp16 = true\n{card.read_text()}")
    lake = Lake(binary, work, device=device)
    # These two segments have each size of batch that the rest will, so TensorRT's engines are built here.
    results = agreement(lake, Lake(binary, work), device, min(total, 21 + 1000 % 21))

    seconds, frames = dict.fromkeys(AGREEMENT, 0.0), 0
    for part in lake.in_parts(total):
        add_models(lake)
        frames += part
        for name in seconds:
            done = lake.label(name, "--profile")
            print(f"\n{name}\n{done.output}", flush=True)
            seconds[name] += done.seconds
    trial = min(frames, 5000)
    bare = run(sys.executable, "-m", "peers.bare", card, work / "frame.npy", str(trial), PROVIDERS[device]).output
    limit, ours = trial / float(bare.split()[0]), frames / seconds["float32"]
    results.append(at_least("float32: speed / the bare provider's", ours / limit, 0.9, f"{ours:.1f} and {limit:.1f}/s"))
    minutes = {name: seconds[name] / 60 * 100_000 / frames for name in seconds}
    detail = f"from {frames} frames; float32 takes {minutes['float32']:.1f}"
    return all([*results, at_most("fp16: minutes for 100,000 frames", minutes["fp16"], 2, detail)])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        all_met = measure(sys.argv[1], Path(sys.argv[2]), sys.argv[3], int(sys.argv[4]), Path(folder))
    sys.exit(0 if all_met else 1)
