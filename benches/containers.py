"""Runs the pods of k8s/ in the images that images.py has built, checks their work, and prints what they used.

Usage: containers.py FRAMES
"""

import json
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import mock_cuda
import numpy as np
import tifffile
from archive import BUILTIN, HEIGHT, WIDTH
from deployment import Deployment, replace_in
from images import ONNXRUNTIME
from podman import Network
from pods import Pod

SMALL_VIDEO_FRAMES = 1000
SMALL_VIDEO = ["--width=128", "--height=64", "--fragments=100", "--speed-m-s=20", "--mean-diameter-mm=0.5"]
FULL_SIZE_VIDEOS = 6
FULL_SIZE_VIDEO_FRAMES = 120
MP4_FRAMES = 10
BLANK_FRAMES = 40
MASKS = "SELECT video, frame, mask_to_rle(mask, 'rows') AS runs FROM frames ORDER BY video, frame"
AREA = "SELECT sum(mask_area(mask)) AS area FROM frames"


def log_lines(pod: Pod) -> list[dict[str, Any]]:
    """Returns a pod's log, of which every line must be JSON."""
    return [json.loads(line) for line in pod.log().splitlines()]


def finish(job: Pod) -> dict[str, Any]:
    """Waits for a job, which must succeed, and returns its summary."""
    assert job.wait() == 0, job.log()
    (summary,) = [line for line in log_lines(job) if "level" not in line]
    return summary


def stop(*servers: Pod) -> None:
    """Sends SIGTERM to each server, which must end cleanly."""
    for server in servers:
        server.signal("TERM")
        assert server.wait() == 0, server.log()
        assert all("level" in line for line in log_lines(server))


def print_usage(pods: dict[str, Pod]) -> None:
    for name, pod in pods.items():
        resources = pod.spec["resources"]
        bounds = f"request {resources['requests']['memory']}, limit {resources['limits']['memory']}"
        print(f"  {name:<20}{pod.cpu_seconds:>6.1f} s of CPU{pod.peak_bytes / 2**20:>7.0f} MiB   {bounds}", flush=True)


def add_model(site: Deployment, threshold: float, *options: str) -> None:
    """Adds the built-in model as `plume`, with this threshold."""
    shutil.copytree(BUILTIN.parent, site.folder / "card", dirs_exist_ok=True)
    replace_in(site.folder / "card/model.toml", "threshold = 0.5", f"threshold = {threshold}")
    site.framelake("model", "add", "plume", "card/model.toml", *options)


def mock_gpu(folder: Path) -> list[str]:
    """Builds the mock CUDA, and returns the options that mount it as the driver and over the image's own CUDA."""
    folder.mkdir()
    mock_cuda.build(folder, ONNXRUNTIME.rpartition(".")[0], "cc")
    driver, *libraries = mock_cuda.LIBRARIES
    paths = [f"/usr/local/nvidia/lib64/lib{driver}", *(f"/opt/onnxruntime/lib{name}" for name in libraries)]
    return [f"--volume={folder}/mock.so:{path}:ro" for path in paths]


def check_gpu_image(site: Deployment) -> None:
    """The image needs only the driver, refuses to work without it, and labels blank frames over the mock CUDA."""
    executor = site.start("Deployment", "executor")
    assert executor.wait() == 1 and "libcuda.so.1, was not found" in log_lines(executor)[-1]["message"], executor.log()

    shell = site.start_helper(executor.image, ["sleep", "infinity"], {})
    links = shell.run("sh", "-c", "ldd /opt/onnxruntime/*.so*")
    absent = {line.split()[0] for line in links.splitlines() if "not found" in line}
    # The node brings the driver, and the image has no TensorRT.
    assert absent == {"libcuda.so.1", "libnvinfer.so.10", "libnvonnxparser.so.10"}, absent
    # A mount would hide the lack of a library that the provider loads late.
    shell.run("ls", *(f"/opt/onnxruntime/lib{name}" for name in mock_cuda.LIBRARIES[1:]))

    blank = np.zeros((BLANK_FRAMES, HEIGHT, WIDTH), np.uint16)
    tifffile.imwrite(site.folder / "blank.tif", blank, photometric="minisblack")
    site.framelake("ingest", "blank.tif")
    add_model(site, 0.5)
    executor = site.start_executor(*mock_gpu(site.folder / "mock"))
    finish(site.start("Job", "relabel"))
    (run,) = site.rows("SELECT device, frames_computed, onnxruntime_version FROM runs")
    assert run == dict(device="cuda", frames_computed=BLANK_FRAMES, onnxruntime_version=ONNXRUNTIME), run
    stop(executor, site.scheduler)
    print(f"The GPU image labelled {BLANK_FRAMES} blank frames over the mock CUDA.", flush=True)


def check_full_size(site: Deployment) -> None:
    """A night is preempted and retried, and a relabel follows. Each pod has a thread for each core of its limit."""
    videos = [f"shot{seed}" for seed in range(FULL_SIZE_VIDEOS)]
    frames = FULL_SIZE_VIDEOS * FULL_SIZE_VIDEO_FRAMES
    for seed, video in enumerate(videos):
        site.framelake("simulate", f"{video}.cine", f"--seed={seed}", f"--frames={FULL_SIZE_VIDEO_FRAMES}")
    # One video is an MP4, which takes the image's ffmpeg to read.
    site.workstation.run(
        "ffmpeg", "-f", "lavfi", "-i", "color=gray:size=64x48", "-frames", str(MP4_FRAMES), "empty.mp4"
    )
    for file in [*(f"{video}.cine" for video in videos), "empty.mp4"]:
        site.s3(f"incoming/{file}", "--upload-file", file)
    rows = "".join(f"{video},0.1,30000\n" for video in [*videos, "empty"])
    (site.folder / "shots.csv").write_text(f"video,mm_per_px,fps\n{rows}")
    site.s3("sheets/shots.csv", "--upload-file", "shots.csv")
    add_model(site, 0.5)

    def all_threads(kind: str, name: str) -> str:
        (container,) = site.manifests.pod_spec(kind, name)["containers"]
        return f"--env=FRAMELAKE_THREADS={container['resources']['limits']['cpu']}"

    preempted = site.start("CronJob", "nightly", all_threads("CronJob", "nightly"))
    preempted.wait_for(lambda: site.metric(site.scheduler, "pending_segments"))
    preempted.signal("TERM")
    assert preempted.wait() == 143, preempted.log()

    executor = site.start_executor(all_threads("Deployment", "executor"))
    night = site.start("CronJob", "nightly", all_threads("CronJob", "nightly"))
    summary = finish(night)
    assert summary["labels"][0]["frames_computed"] == frames + MP4_FRAMES, summary
    assert "<html" in site.s3("results/report.html")

    add_model(site, 0.6)
    relabel = site.start("Job", "relabel", all_threads("Job", "relabel"))
    assert finish(relabel)["labels"][0]["frames_computed"] == frames + MP4_FRAMES
    stop(executor, site.scheduler)
    print(f"A night and a relabel of {frames} frames of {WIDTH}x{HEIGHT}:")
    jobs = {"nightly, to ingest": preempted, "nightly, the rest": night, "relabel": relabel}
    print_usage({"scheduler": site.scheduler, "executor": executor} | jobs)


def check_relabel(site: Deployment, frames: int) -> None:
    """A relabel that loses one of its two executors, and gains another, must equal one in a single process."""
    files = [f"shot{seed:03}.cine" for seed in range(frames // SMALL_VIDEO_FRAMES)]
    for seed, file in enumerate(files):
        site.framelake("simulate", file, f"--seed={seed}", f"--frames={SMALL_VIDEO_FRAMES}", *SMALL_VIDEO)
    site.framelake("ingest", *files, "--mm-per-px=0.1")
    add_model(site, 0.9)
    site.framelake("label", "mask", "segment('plume', image)")
    (old,) = site.rows(AREA)
    add_model(site, 0.5)

    victim = site.start_executor()
    survivor = site.start_executor()
    started = time.perf_counter()
    job = site.start("Job", "relabel")
    job.wait_for(lambda: site.metric(victim, "frames_total") >= frames / 10)
    assert site.metric(site.scheduler, "pending_segments") > 0
    victim.signal("KILL")
    assert victim.wait() == 137
    newcomer = site.start_executor()
    summary = finish(job)
    seconds = time.perf_counter() - started
    shares = [site.metric(executor, "frames_total") for executor in [survivor, newcomer]]
    assert all(shares) and sum(shares) < frames, shares
    assert summary["labels"][0]["frames_due"] == frames and summary["labels"][0]["frames_failed"] == 0, summary
    stop(survivor, newcomer, site.scheduler)

    embedded = "--lake=embedded"
    site.framelake("ingest", *files, "--mm-per-px=0.1", embedded)
    add_model(site, 0.5, embedded)
    site.framelake("run", "jobs/relabel.toml", embedded)
    masks = site.rows(MASKS)
    assert len(masks) == frames and masks == site.rows(MASKS, embedded), "the masks differ"
    assert site.rows(AREA)[0]["area"] > old["area"] > 0, "the old masks still stand"
    shots = (site.folder / "jobs/relabelled/shots.csv").read_text().strip()
    assert site.s3("relabelled/shots.csv") == shots, "the tables of shots differ"

    print(f"A relabel of {frames} small frames took {seconds:.0f} s, and its masks and shots equal an embedded run's.")
    print(f"One executor was killed. The other labelled {shares[0]} frames, and the added one {shares[1]}.")
    print_usage({"scheduler": site.scheduler, "executor": survivor, "relabel": job})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Network() as network:
        check_gpu_image(Deployment(network, Path(folder), has_gpu=True))
    with tempfile.TemporaryDirectory() as folder, Network() as network:
        check_full_size(Deployment(network, Path(folder), has_gpu=False))
    with tempfile.TemporaryDirectory() as folder, Network() as network:
        check_relabel(Deployment(network, Path(folder), has_gpu=False), int(sys.argv[1]))
