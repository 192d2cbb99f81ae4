"""Times each feature once through each interface that has it, beside a plain script, on a short and a long video.

Usage: features.py FRAMELAKE [JOB...], where a JOB is the start of the names to run. It needs 6 GB of temporary space.
"""

import itertools
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import feature_cards as cards
import framelake
import numpy as np
import tifffile
import torch
from archive import Lake, warm
from framelake.train.config import SegmentConfig
from framelake.train.crops import Cropper, augment
from framelake.train.lake import Lake as TrainingLake
from framelake.train.samples import Samples
from framelake.train.sections import Crops, Data
from peers import plain

from cluster import Cluster

LENGTHS = [60, 600]
REPORT_FRAMES = 120
CROPS_PER_FRAME = 4
EPOCHS = 3
INTERFACES = ["CLI", "Python", "cluster"]

Work = Callable[[], Any]


@dataclass
class Job:
    """One feature: its plain script, and framelake's way through each interface that has it."""

    name: str
    baseline: Work
    ways: dict[str, Work]


def seconds(work: Work) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


class Bench:
    """A lake with one realistic video, a cluster on that lake, and the same frames in memory."""

    def __init__(self, lake: Lake, cluster: Cluster, length: int) -> None:
        self.lake = lake
        self.cluster = cluster
        self.work = lake.work
        self.numbers = itertools.count()
        self.cine = self.work / "shot.cine"
        size = [f"--width={cards.WIDTH}", f"--height={cards.HEIGHT}", f"--frames={length}"]
        lake("simulate", self.cine, "--realistic", "--seed=9", *size, f"--fragments={4 * length}")
        lake("ingest", self.cine, "--mm-per-px=0.1")
        self.frames = np.stack(self.read_in_python())
        self.masks = plain.label("plain", cards.write("plain", self.work).with_suffix(".onnx"), self.frames)
        self.boxes = plain.label("detector", cards.write("detector", self.work).with_suffix(".onnx"), self.frames)
        for name in cards.CARDS:
            lake("model", "add", name, cards.write(name, self.work))
        lake("label", "mask", cards.call("plain"))
        lake("label", "boxes", cards.call("detector"))

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.work))

    def read_in_python(self) -> list[plain.Array]:
        table = framelake.sql("SELECT image FROM frames ORDER BY frame", self.lake.folder)
        return [framelake.array(cell) for cell in table["image"]]

    def ingests(self) -> Iterator[Job]:
        """Each reader is given the same frames. A video file has their upper 8 bits."""
        count = len(self.frames)
        stack = self.work / "stack.tif"
        tifffile.imwrite(stack, self.frames, photometric="minisblack")
        pictures = self.new_folder()
        plain.on_all_cores(
            lambda number: cv2.imwrite(f"{pictures}/a{number:04}.png", self.frames[number]), range(count)
        )
        mraw = self.work / "photron.mraw"
        self.frames.tofile(mraw)
        header = {"Record Rate(fps)": 30000, "Total Frame": count, "Image Width": cards.WIDTH}
        header |= {"Image Height": cards.HEIGHT, "Color Bit": 16, "EffectiveBit Depth": 12}
        lines = [f"{key} : {value}" for key, value in header.items()] + [
            "File Format : MRaw",
            "EffectiveBit Side : Lower",
        ]
        mraw.with_suffix(".cih").write_text("\n".join(["#Camera Information Header", *lines, ""]))
        movie = self.work / "movie.mkv"
        writer = cv2.VideoWriter(str(movie), cv2.VideoWriter.fourcc(*"FFV1"), 30, (cards.WIDTH, cards.HEIGHT), False)
        for frame in self.frames:
            writer.write((frame >> 4).astype(np.uint8))
        writer.release()

        def from_movie() -> None:
            capture = cv2.VideoCapture(str(movie))
            frames = [capture.read()[1][..., 0].copy() for _ in range(count)]
            plain.ingest(frames.__getitem__, count, self.new_folder())

        def from_reader(read: Callable[[int], Any]) -> Work:
            return lambda: plain.ingest(read, count, self.new_folder())

        # A cine ends with its frames, each of which has a header of 8 bytes.
        in_cine = np.memmap(self.cine, np.uint16, "r")[-count * (self.frames[0].size + 4) :].reshape(count, -1)[:, 4:]
        sources = {
            "cine": (self.cine, from_reader(in_cine.__getitem__)),
            "MRAW": (
                mraw.with_suffix(".cih"),
                from_reader(np.memmap(mraw, np.uint16, "r").reshape(count, -1).__getitem__),
            ),
            "TIFF stack": (stack, from_reader(tifffile.memmap(stack).__getitem__)),
            "PNG files": (pictures, from_reader(lambda n: cv2.imread(f"{pictures}/a{n:04}.png", cv2.IMREAD_UNCHANGED))),
            "FFV1 video": (movie, from_movie),
        }
        os.sync()
        for name, (source, baseline) in sources.items():
            ours = Lake(self.lake.command[0], self.new_folder())
            yield Job(f"ingest {name}", baseline, {"CLI": partial(ours, "ingest", source)})

    def labels(self) -> Iterator[Job]:
        def label(name: str, *options: str) -> None:
            self.lake("label", f"column{next(self.numbers)}", cards.call(name), *options)

        for name in cards.CARDS:
            ways: dict[str, Work] = {
                "CLI": partial(label, name),
                "Python": partial(framelake.sql, f"SELECT {cards.call(name)} FROM frames", self.lake.folder),
                "cluster": partial(label, name, *self.cluster.options),
            }
            yield Job(f"card {name}", partial(plain.label, name, self.work / f"{name}.onnx", self.frames), ways)

    def queries(self) -> Iterator[Job]:
        def uncached(work: Work) -> None:
            if (self.lake.folder / "cache").exists():
                (self.lake.folder / "cache").rename(self.new_folder() / "cache")
            work()

        baselines: dict[str, Work] = {
            "regions": partial(plain.regions, self.masks),
            "shots": lambda: plain.link(plain.regions(self.masks)),
            "events": partial(plain.events, self.boxes, self.frames),
        }
        for table, baseline in baselines.items():
            query = f"SELECT * FROM {table}"
            command = partial(self.lake, "sql", query, f"--output={self.work / 'rows.parquet'}")
            ways = [command, partial(framelake.sql, query, self.lake.folder), partial(command, *self.cluster.options)]
            yield Job(
                table, baseline, {name: partial(uncached, way) for name, way in zip(INTERFACES, ways, strict=True)}
            )

    def transfers(self) -> Iterator[Job]:
        def export(column: str, kind: str) -> dict[str, Work]:
            return {"CLI": lambda: self.lake("export", column, self.new_folder() / "out", f"--format={kind}")}

        def write_pictures(picture: Callable[[int], plain.Array]) -> None:
            folder = self.new_folder()
            plain.on_all_cores(lambda n: cv2.imwrite(f"{folder}/{n}.png", picture(n)), range(len(self.frames)))

        table = self.work / "masks.csv"
        self.lake("export", "mask", table, "--format=rle-csv")
        self.lake("sql", "SELECT * FROM shots")
        out = self.work / "plain"
        mask_pictures = partial(write_pictures, lambda number: 255 * plain.mask_of(self.masks[number]))
        yield Job("export masks as PNG", mask_pictures, export("mask", "png"))
        yield Job("export frames as PNG", partial(write_pictures, self.frames.__getitem__), export("image", "png"))
        yield Job("export RLE", partial(plain.export_runs, self.masks, out), export("mask", "rle-csv"))
        yield Job(
            "import RLE", partial(plain.import_runs, table, out), {"CLI": partial(self.lake, "import", "again", table)}
        )
        report = partial(self.lake, "report", f"--output={self.work / 'report.html'}")
        yield Job("report", partial(plain.report, self.frames, self.masks, REPORT_FRAMES, out), {"CLI": report})
        files = list(self.lake.folder.glob("data/**/*.parquet"))
        yield Job("verify", partial(plain.verify, files), {"CLI": partial(self.lake, "verify")})

    def python(self) -> Iterator[Job]:
        """The plain loader takes the same crops, with the same augmentation, from frames and masks in memory."""
        stack = self.work / "zstd.tif"
        tifffile.imwrite(stack, self.frames, photometric="minisblack", compression="zstd")
        yield Job("read frames", partial(tifffile.imread, stack), {"Python": self.read_in_python})
        order = np.random.default_rng(0).permutation(np.repeat(np.arange(len(self.frames)), CROPS_PER_FRAME)).tolist()
        masks = [plain.mask_of(runs) for runs in self.masks]
        source = TrainingLake(str(self.lake.folder))
        samples = Samples(SegmentConfig("bench", Data("mask")), source, "true", self.work)

        def ours() -> None:
            for _ in range(EPOCHS):
                # Each epoch's loading process starts with a cropper that has cached nothing.
                cropper = Cropper(samples, Crops(), 1)
                for seed, index in enumerate(order):
                    cropper.crop(index, seed)

        def theirs() -> None:
            for seed, index in enumerate(order * EPOCHS):
                image = torch.from_numpy(self.frames[index, None, :256, :256] / np.float32(4095))
                augment(
                    image,
                    torch.from_numpy(masks[index][None, :256, :256]).float(),
                    Crops(),
                    np.random.default_rng(seed),
                )

        yield Job("training loader", theirs, {"Python": ours})


def measure(binary: str, length: int, wanted: tuple[str, ...], work: Path) -> None:
    lake = Lake(binary, work)
    with Cluster(lake.command, work) as cluster:
        cluster.start_on_all_cores()
        bench = Bench(lake, cluster, length)
        print(f"\n{length} frames: seconds, and the speed over the plain script's")
        print(f"{'':24}{'script':>8}", *(f"{interface:>15}" for interface in INTERFACES))
        for job in itertools.chain(bench.labels(), bench.queries(), bench.transfers(), bench.python(), bench.ingests()):
            if job.name.startswith(wanted or ""):
                warm(lake.folder)
                baseline = seconds(job.baseline)
                times = [seconds(job.ways[name]) if name in job.ways else None for name in INTERFACES]
                cells = [f"{own:7.2f} ({baseline / own:4.1f}x)" if own else " " * 15 for own in times]
                print(f"{job.name:24}{baseline:8.2f}", *cells, flush=True)


def main(binary: str, *wanted: str) -> None:
    os.environ["PATH"] = f"{Path(binary).parent}{os.pathsep}{os.environ['PATH']}"
    os.environ.update(FRAMELAKE_LOG="error,framelake::cluster=info", FRAMELAKE_DEVICE="cpu")
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    for length in LENGTHS:
        with tempfile.TemporaryDirectory() as folder:
            measure(binary, length, wanted, Path(folder))


if __name__ == "__main__":
    main(*sys.argv[1:])
