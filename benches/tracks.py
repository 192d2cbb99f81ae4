"""Compares tracking with trackpy on one dense plume, and times the table `shots` over a campaign.

Usage: tracks.py FRAMELAKE [VIDEOS]. It needs about 75 MB of temporary space a video.
"""

import csv
import io
import os
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import plumes
import trackpy
from timing import Run, at_least, run, under

ROUNDS = 3
SEARCH_RANGES = [15, 25, 35]


def link_with_trackpy(table: pd.DataFrame, velocity: list[float], search_range: float) -> tuple[float, float]:
    """Returns the seconds and the link F1 of trackpy, given the true mean velocity. Only linking is timed."""
    guess = {"initial_guess_positions": np.zeros((1, 2)), "initial_guess_vels": np.array([velocity])}
    started = time.perf_counter()
    predictor = trackpy.predict.NearestVelocityPredict(**guess, pos_columns=["x", "y"])
    linked = predictor.link_df(
        table, search_range, pos_columns=["x", "y"], memory=1, adaptive_stop=1, adaptive_step=0.9
    )
    seconds = time.perf_counter() - started
    return seconds, plumes.score(linked[["frame", "particle", "truth"]].itertuples(index=False))[0]


def against_trackpy(binary: str, work: Path) -> bool:
    """Tells whether framelake tracks a plume ten times as fast as trackpy at its best search range."""
    path = Path(os.environ.get("FRAMELAKE_TEST_DATA", work)) / "plumes/plume_2500.csv"
    if not path.exists():
        path = work / "plume.csv"
        plumes.save(path, plumes.plume(2500, diameter=4))
    table = pd.read_csv(path)
    steps = table[table.truth >= 0].sort_values("frame").groupby("truth").diff().dropna()
    velocity = [(steps[axis] / steps.frame).mean() for axis in "xy"]

    query = f"SELECT frame, track(frame, x, y, area) OVER (), truth FROM '{path}'"
    ours = [run(binary, "--lake", work / "none", "sql", "--format", "csv", query) for _ in range(ROUNDS)]
    rows = list(csv.reader(io.StringIO(ours[0].output)))[1:]
    our_f1, _ = plumes.score([[int(cell) if cell else None for cell in row] for row in rows])
    our_seconds = statistics.median(one.seconds for one in ours)

    trackpy.quiet()
    # The first call compiles trackpy's solver.
    link_with_trackpy(table[table.frame < table.frame.min() + 4], velocity, SEARCH_RANGES[0])
    theirs = [link_with_trackpy(table, velocity, search_range) for search_range in SEARCH_RANGES]
    print(f"\n{path.name}, {len(table)} rows. framelake: {our_seconds:.2f} s for the whole command, F1 {our_f1:.3f}")
    for search_range, (seconds, f1) in zip(SEARCH_RANGES, theirs, strict=True):
        print(f"trackpy {trackpy.__version__}, search range {search_range}: {seconds:.1f} s, F1 {f1:.3f}")
    ratio = max(theirs, key=lambda result: result[1])[0] / our_seconds
    return at_least("track's speed / trackpy's", ratio, 10, "at its best search range")


def campaign(binary: str, videos: int, work: Path) -> bool:
    """Tells whether `shots` is fast enough over so many simulated videos, at first and then from the cache."""

    def framelake(*arguments: str | Path) -> Run:
        return run(binary, "--lake", work / "lake", *arguments)

    for seed in range(videos):
        video_file = work / f"{seed}.cine"
        framelake(
            "simulate", video_file, "--frames=90", "--fragments=600", f"--seed={seed}", f"--angle-deg={seed % 30}"
        )
        framelake("ingest", video_file, "--mm-per-px=0.1")
        video_file.unlink()
    framelake("label", "mask", "threshold(image, 'below', 0.6, background)")
    os.sync()
    command = ["sql", "--format", "csv", "SELECT * FROM shots ORDER BY video"]
    first = framelake(*command)
    later = [framelake(*command) for _ in range(ROUNDS)]
    assert all(again.output == first.output for again in later)
    counts = [int(row["fragments"]) for row in csv.DictReader(io.StringIO(first.output))]
    print(f"\n{len(counts)} videos of 90 frames, with {statistics.mean(counts):.0f} fragments found in each.")
    again = statistics.median(one.seconds for one in later)
    memory = f"{first.peak_bytes / 2**30:.2f} GiB"
    return all(
        [
            under("shots, first time, s", first.seconds, 60, memory),
            under("shots, again, s", again, 2, f"{first.seconds / again:.0f} times as fast"),
        ]
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        count = int(sys.argv[2]) if len(sys.argv) > 2 else 100
        met = [against_trackpy(sys.argv[1], Path(folder)), campaign(sys.argv[1], count, Path(folder))]
    sys.exit(0 if all(met) else 1)
