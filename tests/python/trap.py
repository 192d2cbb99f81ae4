"""A lake whose model a test can watch, hold, hang or crash from within, with no help from the product.

The first pixel of a segment gives its number to trap.c. In the lake that `fill` makes, each video is one segment.
"""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import graphs
import onnxruntime
import tifffile
from harness import noise, wait_for

VIDEOS, FRAMES = 12, 20
FIRST_TAG = 4000
SEGMENT_FRAMES = 1024
LABEL = ("label", "mask", "segment('m', image)")


def fill(lake):
    """Ingests the videos v0, v1 and so on, and adds the model `m`."""
    (lake.folder / "films").mkdir()
    for video in range(VIDEOS):
        frames = noise((FRAMES, 16, 16), bits=11, seed=video)
        frames[:, 0, 0] = FIRST_TAG + video
        tifffile.imwrite(lake.folder / f"films/v{video}.tif", frames, photometric="minisblack")
    lake.run("ingest", *sorted(lake.folder.glob("films/*")))
    lake.run("model", "add", "m", graphs.save(lake.folder, graphs.convolution()))


def long_video(segments):
    """The frames of one video of so many segments, each with its number in its first pixel."""
    frames = noise((segments * SEGMENT_FRAMES, 8, 8), bits=11)
    frames[::SEGMENT_FRAMES, 0, 0] = range(FIRST_TAG, FIRST_TAG + segments)
    return frames


class Trap:
    """Acts on the processes that `lake` starts from now on."""

    def __init__(self, lake, compiler):
        self.folder = lake.folder / "trap"
        self.folder.mkdir()
        real = lake.env.get("ORT_DYLIB_PATH") or next(Path(onnxruntime.__file__).parent.glob("capi/libonnxruntime.so*"))
        constants = dict(LIBRARY=f'"{real}"', FOLDER=f'"{self.folder}"', FIRST_TAG=FIRST_TAG, VIDEOS=VIDEOS)
        library, flags = self.folder / "trap.so", [f"-D{name}={value}" for name, value in constants.items()]
        subprocess.run(
            [compiler, "-shared", "-fPIC", *flags, "-o", library, Path(__file__).with_suffix(".c")], check=True
        )
        # Left to its own pace, the first executor could take all these small segments.
        lake.env |= {"ORT_DYLIB_PATH": str(library), "FRAMELAKE_MAX_SEGMENTS": "2"}

    def crash(self, video):
        (self.folder / f"crash-{video}").touch()

    def hang(self, *videos):
        for video in videos:
            (self.folder / f"hang-{video}").touch()

    def hold(self, after):
        """Each process finishes so many segments, and then waits in the middle of the next."""
        self.after = after
        (self.folder / f"hold-{after}").touch()

    def wait_until_held(self, processes):
        wait_for(lambda: all(len(self.begun(process)) > self.after for process in processes))

    @contextlib.contextmanager
    def pause(self, lake, *arguments, after, **options):
        """Starts a command, and yields its process stopped by SIGSTOP with exactly `after` segments finished."""
        self.hold(after)
        with lake.start(*arguments, "--max-segments=1", **options) as process:
            try:
                self.wait_until_held([process])
                process.send_signal(signal.SIGSTOP)
                os.waitid(os.P_PID, process.pid, os.WSTOPPED)
                self.release()
                yield process
            finally:
                process.kill()

    def release(self):
        """Ends every crash, hang and hold."""
        for order in self.folder.glob("*-*"):
            if not order.name.startswith("begun"):
                order.unlink()

    def begun(self, process=None):
        """The videos on which a process, or any, has begun to run the model."""
        logs = self.folder.glob(f"begun-{process.pid if process else '*'}")
        return [int(video) for log in logs for video in log.read_text().split()]

    def processes_that_began(self, videos):
        """The ids of the processes that have begun to run the model on any of these videos."""
        logs = self.folder.glob("begun-*")
        return {int(log.name.split("-")[1]) for log in logs if set(videos) & set(map(int, log.read_text().split()))}
