"""How many segments are on their way at once, and what `label --profile` blames."""

import re
import subprocess
import threading
import time

import graphs
import numpy as np
import pytest
import tifffile
from harness import Lake, noise, wait_for
from proxy import proxy
from servers import Cluster, Minio

LABEL = ("label", "mask", "segment('m', image)", "--profile")
VIDEOS = 40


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
            time.sleep(0.3)
            self.count(-1)
        request.relay()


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
                assert cluster.executors[0].wait(20) == 0
        # These are the fewest and the most for one thread.
        assert 2 < distant.most <= (4 if place == "limited" else 14)
        assert "The bottleneck is storage" in said
        areas = lake.values("SELECT mask_area(mask) FROM frames ORDER BY video, frame")
        assert areas == list((frames / 4095 > 0.5).sum(axis=(2, 3)).ravel())


def test_a_slow_model_is_blamed_and_its_segments_are_not_hoarded(lake):
    ingest(lake, noise((10, 4, 256, 256)))
    lake.run("model", "add", "m", graphs.save(lake.folder, graphs.slow(24)))
    with Cluster(lake, executors=1) as cluster:
        # This one takes no time, so it leaves the executor with many segments in hand.
        lake.run("label", "number", "frame", cluster.option)
        earlier = set(lake.path.glob("data/*/sidecars/*"))
        client, in_hand = lake.start(*LABEL, cluster.option, stdout=subprocess.PIPE), []

        def has_ended():
            names = [file.name for file in set(lake.path.glob("data/*/sidecars/*")) - earlier]
            in_hand.append(sum(".attempt" in name for name in names) - sum(".parquet" in name for name in names))
            return client.poll() is not None

        wait_for(has_ended, 120)
        said, _ = client.communicate()
    assert client.returncode == 0 and "The bottleneck is the model" in said
    # A third covers the time at the store. It could hold 14.
    assert 2 <= np.percentile(in_hand, 90) <= 3
    assert 80 <= int(re.search(r"\| model +\| [\d.]+ +\| (\d+)%", said)[1]) <= 100


def test_decoding_is_blamed_when_the_model_is_nearly_free(lake):
    lake.ingest_array("a", 240 + noise((100, 600, 600)) // 128)
    lake.run("model", "add", "m", graphs.save(lake.folder, graphs.brighter_than(0.5)))
    assert "The bottleneck is decoding" in lake.run(*LABEL).stdout
    assert "no frame was computed" in lake.run(*LABEL).stdout
