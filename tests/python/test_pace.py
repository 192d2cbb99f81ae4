"""How many segments are on their way at once, and what `label --profile` blames."""

import collections
import re
import threading
import time

import graphs
import pytest
import tifffile
from harness import Lake, noise
from proxy import proxy
from servers import Cluster, Minio

LABEL = ("label", "mask", "segment('m', image)", "--profile")
VIDEOS = 40
LATENCY_S = 0.3
# The cause that `label --profile` names for each stage, where that is not decoding.
CAUSES = {"waiting for storage": "storage", "checking files": "storage", "model": "the model", "the rest": "the rest"}


class Distant:
    """Holds each request for pixels back, and counts how many it holds at once."""

    def __init__(self):
        self.lock, self.held, self.most = threading.Lock(), 0, 0

    def count(self, change):
        with self.lock:
            self.held += change
            self.most = max(self.most, self.held)

    def __call__(self, request):
        if "/segments/" in request.path:
            self.count(1)
            time.sleep(LATENCY_S)
            self.count(-1)
        request.relay()


def profile(said):
    """Returns each stage's milliseconds a frame, having checked that the busiest cause is the one that is blamed."""
    rows = re.findall(r"\| ([a-z ]+?) +\| ([\d.]+) +\| (\d+)%", said)
    percent = collections.Counter()
    for stage, _, busy in rows:
        percent[CAUSES.get(stage, "decoding")] += int(busy)
    blamed = re.search("The bottleneck is ([a-z ]+)", said)[1]
    # Each row's share is rounded.
    assert percent[blamed] >= max(percent.values()) - len(rows) / 2, said
    return {stage: float(milliseconds) for stage, milliseconds, _ in rows}


def ingest(lake, frames):
    for i, video in enumerate(frames):
        tifffile.imwrite(lake.folder / f"{i:02}.tif", video, photometric="minisblack")
    lake.run("ingest", *sorted(lake.folder.glob("*.tif")))


@pytest.mark.parametrize("place", ["embedded", "executor", "limited"])
def test_more_segments_are_fetched_at_once_from_a_distant_store(tmp_path, minio_program, place):
    frames, distant = noise((VIDEOS, 2, 8, 8)), Distant()
    with Minio(minio_program, tmp_path) as store, proxy(store, distant) as variables:
        lake = Lake(tmp_path / "user", **store.variables, FRAMELAKE_LAKE="s3://bucket/lake", FRAMELAKE_THREADS="1")
        ingest(lake, frames)
        lake.run("model", "add", "m", graphs.save(lake.folder, graphs.brighter_than(0.5)))
        if place != "executor":
            said = lake.run(*LABEL, *["--max-segments=4"] * (place == "limited"), env=variables).stdout
        else:
            direct, lake.env = lake.env, lake.env | variables
            with Cluster(lake, executors=1) as cluster:
                lake.env = direct
                said = lake.run(*LABEL, cluster.option).stdout
                cluster.executors[0].terminate()
                assert cluster.executors[0].wait(60) == 0
        # These are the fewest and the most for one thread.
        assert 2 < distant.most <= (4 if place == "limited" else 14)
        # No segment can be at the cores before the first has come.
        assert profile(said)["waiting for storage"] * 2 * VIDEOS >= 1000 * LATENCY_S
        areas = lake.values("SELECT mask_area(mask) FROM frames ORDER BY video, frame")
        assert areas == list((frames / 4095 > 0.5).sum(axis=(2, 3)).ravel())


def test_a_slow_model_is_blamed(lake):
    """The model has a hundred times the work of any other stage, and a busy machine slows all of them alike."""
    ingest(lake, noise((10, 4, 256, 256)))
    lake.run("model", "add", "m", graphs.save(lake.folder, graphs.slow(24)))
    with Cluster(lake, executors=1) as cluster:
        lake.run("label", "number", "frame", cluster.option)
        said = lake.run(*LABEL, cluster.option).stdout
    assert "The bottleneck is the model" in said and profile(said)["model"] > 0


def test_decoding_is_timed_and_a_label_with_no_work_has_no_profile(lake):
    lake.ingest_array("a", 240 + noise((100, 600, 600)) // 128)
    lake.run("model", "add", "m", graphs.save(lake.folder, graphs.brighter_than(0.5)))
    milliseconds = profile(lake.run(*LABEL).stdout)
    assert all(milliseconds[stage] > 0 for stage in ["decoding", "model", "masks"])
    assert "no frame was computed" in lake.run(*LABEL).stdout
