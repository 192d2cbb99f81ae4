"""Runs a scheduler and executors on loopback, for the benchmarks of a cluster."""

import contextlib
import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from archive import CORES
from timing import peaks, run

Process = subprocess.Popen[bytes]


def wait_for(condition: Callable[[], bool], process: Process) -> None:
    """Polls `condition` until it holds, and ends the benchmark if `process` exits first."""
    while not condition():
        if process.poll() is not None:
            raise SystemExit(f"ended too soon: {process.args!r}")
        time.sleep(0.02)


class Cluster(contextlib.ExitStack):
    """A context that owns a cluster's processes, and ends them on exit. `framelake` is the command's first words."""

    def __init__(self, framelake: list[str], work: Path) -> None:
        super().__init__()
        self.folder = Path(tempfile.mkdtemp(dir=work))
        self.options = [f"--credentials={self.folder}/credentials"]
        self.framelake = framelake
        self.processes: list[Process] = []

    def start(self, *arguments: str) -> tuple[Process, Path]:
        """Starts a command with the cluster's options, and returns its process and its log."""
        log = self.folder / f"{len(self.processes)}.log"
        with open(log, "w") as file:
            process = self.enter_context(subprocess.Popen([*self.framelake, *self.options, *arguments], stderr=file))
        self.callback(process.terminate)
        self.processes.append(process)
        return process, log

    def start_scheduler(self) -> None:
        """Makes credentials and starts the scheduler. From then on, `options` sends a command to it."""
        run(*self.framelake, "credentials", self.folder / "credentials")
        scheduler, log = self.start("scheduler", "--port=0")
        wait_for(lambda: "listening on" in log.read_text(), scheduler)
        self.address = re.findall(r"listening on (\S+)", log.read_text())[0]
        self.options.append(f"--cluster={self.address}")

    def start_executor(self, threads: int) -> Process:
        process, log = self.start("executor", f"--scheduler={self.address}", f"--threads={threads}")
        wait_for(lambda: "working for" in log.read_text(), process)
        return process

    def start_on_all_cores(self) -> None:
        """Starts a scheduler, and two executors with half of the cores each."""
        self.start_scheduler()
        for _ in range(2):
            self.start_executor(max(1, CORES // 2))

    def peak_bytes(self) -> int:
        """Returns the sum of the peak memory of the cluster's processes."""
        return sum(sum(peaks(process.pid).values()) for process in self.processes)
