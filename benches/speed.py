"""Times framelake and its peers in turn, as they label the same frames with the same model on the same cores.

Usage: speed.py FRAMELAKE UNTRAINED [MODEL...], with the folder that untrained.py writes.
It needs 20 GB of temporary space.
"""

import csv
import os
import statistics
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from archive import CORES, Lake, near_free_card, warm
from timing import Run, at_least, at_most, run

from cluster import Cluster

ROUNDS = 3
# A segment of the lake holds this many full-size frames.
SEGMENT_FRAMES = 21
# Each model labels this many frames for every 2 cores, in whole segments.
FRAMES = {"near-free": 192 * SEGMENT_FRAMES, "compact": 48 * SEGMENT_FRAMES, "unet": 4 * SEGMENT_FRAMES}
WAYS = ["embedded", "Daft, planes", "Daft, interleaved", "bare", "cluster", "script"]
EMBEDDED, PLANES, INTERLEAVED, BARE, CLUSTER, SCRIPT = WAYS
SOURCES = {PLANES: "planes", INTERLEAVED: "interleaved", SCRIPT: "png"}
INTERLEAVED_ROW_GROUP = 8


def write_copies(work: Path, files: list[Path]) -> None:
    """Writes the peers' inputs: these PNG files as OpenCV saves them, and their frames in each Daft's Parquet."""
    images = [np.asarray(cv2.imread(str(file), cv2.IMREAD_UNCHANGED)) for file in files]
    for file, image in zip(files, images, strict=True):
        cv2.imwrite(str(file), image)
    options = dict(compression_level=1, use_dictionary=False, write_statistics=False, write_batch_size=1)
    for way, row_group in [(PLANES, len(files)), (INTERLEAVED, INTERLEAVED_ROW_GROUP)]:
        pixels = [(image.view(np.uint8).reshape(-1, 2).T if way == PLANES else image).tobytes() for image in images]
        table = pa.table({"frame": [int(file.stem) for file in files], "pixels": pa.array(pixels, pa.large_binary())})
        (work / SOURCES[way]).mkdir(exist_ok=True)
        pq.write_table(
            table, work / SOURCES[way] / f"{files[0].stem}.parquet", row_group, compression="zstd", **options
        )


def prepare(lake: Lake, card: Path, frames: int) -> None:
    """Simulates a shot, and stores it in the form that each contender reads."""
    video_file = lake.simulate(frames)
    work = lake.work
    lake("ingest", video_file)
    video_file.unlink()
    lake("model", "add", "model", card)
    lake("export", "image", work / "png", "--format=png")
    files = sorted(work.glob("png/shot/*.png"))
    np.save(work / "frame.npy", np.asarray(cv2.imread(str(files[frames // 2]), cv2.IMREAD_UNCHANGED)))
    with ThreadPoolExecutor(CORES) as pool:
        list(
            pool.map(
                lambda first: write_copies(work, files[first : first + SEGMENT_FRAMES]),
                range(0, frames, SEGMENT_FRAMES),
            )
        )
    os.sync()


def label(way: str, lake: Lake, card: Path, frames: int) -> tuple[Run, list[list[str]] | None]:
    """Labels all frames in one way. Returns the run, and each frame's number and run-length mask if it makes any."""
    work = lake.work
    warm(work / SOURCES.get(way, "lake"))
    if way == EMBEDDED:
        return lake.label("model", "--profile"), lake.masks()
    if way == CLUSTER:
        with Cluster(lake.command, work) as cluster:
            cluster.start_on_all_cores()
            done = lake.label("model", *cluster.options)
            done.peak_bytes += cluster.peak_bytes()
        return done, lake.masks()
    if way in (PLANES, INTERLEAVED):
        done = run(sys.executable, "-m", "peers.daft_udf", card, work / SOURCES[way], work / "daft", SOURCES[way])
        done.seconds = float(done.output.split()[-1])
        rows = pq.read_table(work / "daft").sort_by("frame").to_pylist()
        return done, [[str(row["frame"]), " ".join(map(str, row["runs"]))] for row in rows]
    if way == SCRIPT:
        done = run(sys.executable, "-m", "peers.script", card, work / "png/shot", work / "masks.csv")
        return done, list(csv.reader((work / "masks.csv").read_text().splitlines()))
    done = run(sys.executable, "-m", "peers.bare", card, work / "frame.npy", str(frames))
    done.seconds = float(done.output.split()[0])
    return done, None


def measure(binary: str, model: str, card: Path, work: Path) -> bool:
    """Times every way with one model, checks that their masks are equal, and tells whether the targets are met."""
    lake = Lake(binary, work)
    frames = FRAMES[model] * max(1, CORES // 2)
    prepare(lake, card, frames)
    # The way that the embedded run is compared with comes soon after it, since the machine's speed drifts.
    ways = WAYS if model == "near-free" else [EMBEDDED, BARE, CLUSTER, PLANES, SCRIPT]
    runs: dict[str, list[Run]] = {way: [] for way in ways}
    expected = None
    for way in ways * ROUNDS:
        done, masks = label(way, lake, card, frames)
        runs[way].append(done)
        expected = expected or masks
        assert masks in (None, expected), f"{way}'s masks differ"
    assert expected and len(expected) == frames and any(mask for _, mask in expected)

    print(f"\n{model}: {frames} frames on {CORES} cores; the masks are equal. Medians of {ROUNDS} rounds.\n")
    memory = {way: statistics.median(one.peak_bytes for one in runs[way]) / 2**20 for way in ways}
    for way in ways:
        rates = [frames / one.seconds for one in runs[way]]
        each = ", ".join(f"{rate:.4g}" for rate in rates)
        print(f"{way:<20}{statistics.median(rates):>10.2f} frames/s{memory[way]:>7.0f} MiB   ({each})")
    print(f"\nbare ran {runs[BARE][-1].output.split(maxsplit=1)[1]}")
    print(sorted(runs[EMBEDDED], key=lambda one: one.seconds)[ROUNDS // 2].output)

    def speed(way: str, other: str) -> float:
        """Returns how many times as fast `way` is as `other`, as the median over the rounds."""
        return statistics.median(b.seconds / a.seconds for a, b in zip(runs[way], runs[other], strict=True))

    if model == "near-free":
        daft = min([PLANES, INTERLEAVED], key=lambda way: speed(EMBEDDED, way))
        results = [
            at_least("speed / the faster Daft's", speed(EMBEDDED, daft), 2.5, daft),
            at_least("speed / the script's", speed(EMBEDDED, SCRIPT), 12),
            at_most("memory / that Daft's", memory[EMBEDDED] / memory[daft], 0.5),
        ]
    else:
        results = [
            at_least("speed / bare ONNX Runtime's", speed(EMBEDDED, BARE), 0.95),
            at_least("the cluster's speed / embedded", speed(CLUSTER, EMBEDDED), 0.9),
        ]
    return all(results)


def main(binary: str, untrained: str, *models: str) -> bool:
    os.environ.update(DO_NOT_TRACK="1", DAFT_PROGRESS_BAR="0", PYTHONPATH=str(Path(__file__).parent))
    os.environ.update(ORT_DISABLE_TELEMETRY="1", FRAMELAKE_LOG="framelake=warn,framelake::cluster=info")
    results = []
    for model in models or FRAMES:
        with tempfile.TemporaryDirectory() as folder:
            card = near_free_card(Path(folder)) if model == "near-free" else Path(untrained, model, "model.toml")
            results.append(measure(binary, model, card, Path(folder)))
    return all(results)


if __name__ == "__main__":
    sys.exit(0 if main(*sys.argv[1:]) else 1)
