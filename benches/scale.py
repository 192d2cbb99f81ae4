"""Measures a lake of very many small videos, which the nightly job builds and keeps up to date.

Usage: scale.py FRAMELAKE [VIDEOS]. It needs about 3 GB of temporary space.
"""

import csv
import io
import json
import os
import statistics
import sys
import tempfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import tifffile
from archive import Lake, near_free_card
from timing import Run, at_most, run, under

from cluster import Cluster

ROUNDS = 5
# This many of the videos are labelled both embedded and on a cluster.
COMPARED_VIDEOS = 5000
FRAMES = 77
HEIGHT = 16
WIDTH = 48
# Each video has a square with this side, which is in view for this many frames.
SIDE = 3
FLIGHT = 14
NIGHTLY = Path(__file__).parents[1] / "jobs/nightly.toml"


def write_videos(folder: Path, numbers: range) -> None:
    """Writes numbered videos, in each of which one dark square crosses a noisy field, and their sheet."""
    folder.mkdir(parents=True, exist_ok=True)
    template = io.BytesIO()
    tifffile.imwrite(template, np.zeros((FRAMES, HEIGHT, WIDTH), np.uint16), photometric="minisblack")
    start = tifffile.TiffFile(io.BytesIO(template.getvalue())).series[0].dataoffset
    assert start is not None
    for number in numbers:
        random = np.random.default_rng(number)
        frames = random.integers(2000, 2016, (FRAMES, HEIGHT, WIDTH), np.uint16)
        first = random.integers(0, FRAMES - FLIGHT)
        top = random.integers(2, HEIGHT - SIDE - 1)
        for step in range(FLIGHT):
            frames[first + step, top : top + SIDE, 2 + 3 * step : 2 + 3 * step + SIDE] = 100
        template.getbuffer()[start : start + frames.nbytes] = frames.tobytes()
        (folder / f"{number:05}.tif").write_bytes(template.getvalue())
    rows = "".join(f"{number:05},30000,0.1\n" for number in range(numbers.stop))
    (folder.parent / "shots.csv").write_text(f"video,fps,mm_per_px\n{rows}")


def listing(lake: Path, query: dict[str, str]) -> str:
    """Returns S3's listing of one folder of the lake, which holds only files unless the query has a delimiter."""
    keys = sorted(str(path.relative_to(lake)) for path in (lake / query["prefix"]).iterdir())
    if "delimiter" in query:
        entries = (f"<CommonPrefixes><Prefix>{key}/</Prefix></CommonPrefixes>" for key in keys)
    else:
        rest = "<Size>0</Size><LastModified>2026-01-01T00:00:00Z</LastModified>"
        entries = (f"<Contents><Key>{key}</Key>{rest}</Contents>" for key in keys if key > query.get("start-after", ""))
    return f"<ListBucketResult>{''.join(entries)}</ListBucketResult>"


def requests_of(binary: str, lake: Path, sql: str) -> tuple[int, str]:
    """Runs a query through a local server that answers S3's GET. Returns the number of requests, and the result."""
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self) -> None:
            query = dict(parse_qsl(urlsplit(self.path).query))
            if "list-type" not in query:
                return super().do_GET()
            page = listing(lake, query).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(page)))
            self.end_headers()
            self.wfile.write(page)

        def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
            asked.append(self.path)

        def log_error(self, format: str, *arguments: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=str(lake.parent))) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        keys = ["AWS_ACCESS_KEY_ID=bench", "AWS_SECRET_ACCESS_KEY=bench"]
        endpoint = f"AWS_ENDPOINT_URL=http://127.0.0.1:{server.server_port}"
        # The user's own variables could name another endpoint.
        unset = [f"--unset={name}" for name in os.environ if name.startswith("AWS_")]
        command = [binary, "--lake", f"s3://{lake.name}", "sql", "--format=csv", sql]
        output = run("env", *unset, *keys, endpoint, *command).output
        server.shutdown()
    return len(asked), output.split()[1]


def metadata_of_one_more(binary: str, lake: Path, video_file: Path) -> int:
    """Ingests one more video, and returns the bytes of manifests and index that this adds."""

    def size() -> int:
        return sum(file.stat().st_size for pattern in ["manifests/*", "data/*/index/*"] for file in lake.glob(pattern))

    before = size()
    run(binary, "--lake", lake, "ingest", video_file)
    return size() - before


def build(binary: str, work: Path, videos: int) -> Run:
    """Makes a lake of so many videos with the nightly job, and returns that first run."""
    write_videos(work / "incoming", range(videos))
    near_free_card(work)
    (work / "job.toml").write_text(NIGHTLY.read_text().replace("[[ingest]]", '[[ingest]]\nsettle = "0s"'))
    run(binary, "--lake", work / "lake", "model", "add", "plume", work / "model.toml")
    return run(binary, "--lake", work / "lake", "--device", "cpu", "run", work / "job.toml")


def label_times(binary: str, work: Path) -> list[tuple[float, float]]:
    """Labels some of the videos in the lake in `work`. Returns each round's seconds, embedded and on a cluster."""
    lake = Lake(binary, work)
    some = f"--where=video < '{COMPARED_VIDEOS:05}'"
    os.environ["FRAMELAKE_LOG"] = "framelake=warn,framelake::cluster=info"
    with Cluster(lake.command, work) as cluster:
        cluster.start_on_all_cores()
        return [
            (lake.label("plume", some).seconds, lake.label("plume", some, *cluster.options).seconds) for _ in range(3)
        ]


def measure(binary: str, videos: int, work: Path) -> bool:
    """Prints each figure beside its target, and tells whether all are met."""
    small = work / "small"
    lake = work / "large/lake"
    job = lake.with_name("job.toml")

    def timed(*arguments: str | Path) -> tuple[float, str]:
        runs = [run(binary, "--lake", lake, "--device", "cpu", *arguments) for _ in range(ROUNDS)]
        return statistics.median(one.seconds for one in runs), runs[-1].output

    build(binary, small, 10)
    first = build(binary, lake.parent, videos)
    with open(lake.with_name("results") / "shots.csv") as table:
        assert [row["fragments"] for row in csv.DictReader(table)] == ["1"] * videos
    os.sync()

    status, printed = timed("status")
    assert f"{videos} video(s), {videos * FRAMES} frames" in printed
    area = "SELECT sum(mask_area(mask)) FROM frames"
    one_video, printed = timed("sql", "--format=csv", f"{area} WHERE video = '{videos // 2:05}'")
    assert printed.split()[1] == str(SIDE * SIDE * FLIGHT)
    requests, total = requests_of(binary, lake, area)
    assert total == str(SIDE * SIDE * FLIGHT * videos)
    idle, printed = timed("run", job, "--format=json")
    assert not any(step["due_because"] for step in json.loads(printed)["labels"] + json.loads(printed)["steps"])

    write_videos(lake.with_name("incoming"), range(videos, videos + 1))
    video_file = lake.with_name("incoming") / f"{videos:05}.tif"
    here = metadata_of_one_more(binary, lake, video_file)
    in_small = metadata_of_one_more(binary, small / "lake", video_file)
    next_nights = []
    for number in range(videos + 1, videos + 1 + ROUNDS):
        write_videos(lake.with_name("incoming"), range(number, number + 1))
        next_nights.append(run(binary, "--lake", lake, "--device", "cpu", "run", job))
    next_night = sorted(next_nights, key=lambda one: one.seconds)[ROUNDS // 2]
    embedded, on_cluster = map(statistics.median, zip(*label_times(binary, lake.parent), strict=True))

    print(f"\n{videos} videos, {videos * FRAMES} frames of {WIDTH}x{HEIGHT}, on {len(os.sched_getaffinity(0))} cores.")
    print(f"Warm file cache, median of {ROUNDS} whole commands.")
    for name, one in [("the first night", first), ("a night with one new video", next_night)]:
        print(f"{name}: {one.seconds:.0f} s in {one.peak_bytes / 2**30:.2f} GiB")
    rows = [
        ("status, seconds", status, 1, ""),
        ("a query of one video, seconds", one_video, 1, ""),
        ("requests for all masks / videos", requests / videos, 1, f"{requests} requests"),
        ("a night with nothing new, seconds", idle, 5, ""),
        ("a night with one new video, seconds", next_night.seconds, 3, ""),
        ("a video's metadata / in 10 videos", here / in_small, 2, f"{here} and {in_small} bytes"),
    ]
    results = [under(*row) for row in rows]
    detail = f"{on_cluster:.1f} and {embedded:.1f} s"
    return all([*results, at_most("a cluster's label / embedded", on_cluster / embedded, 1.5, detail)])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        all_met = measure(sys.argv[1], int(sys.argv[2]) if len(sys.argv) > 2 else 13000, Path(folder))
    sys.exit(0 if all_met else 1)
