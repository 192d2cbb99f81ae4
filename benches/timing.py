"""Times whole commands, and prints results beside their targets."""

import contextlib
import os
import re
import subprocess
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import IO


@dataclass
class Run:
    """A finished command's time, peak memory and stdout."""

    seconds: float
    peak_bytes: int
    output: str


def peaks(process: int) -> dict[int, int]:
    """Returns the peak resident bytes so far of a process and each of its descendants, by process id.

    The peak that `wait4` reports would include this script's own memory, from before the child's exec.
    """
    found = {}
    with contextlib.suppress(OSError):
        for size in re.findall(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{process}/status").read_text()):
            found[process] = int(size) * 1024
        for child in Path(f"/proc/{process}/task/{process}/children").read_text().split():
            found |= peaks(int(child))
    return found


def run(*command: str | Path, env: dict[str, str] | None = None, stderr: IO[str] | None = None) -> Run:
    """Runs a command and measures it. `env` is added to this process's variables. A failure ends the benchmark."""
    seen: dict[int, int] = {}
    ended = threading.Event()
    started = time.perf_counter()

    def watch() -> None:
        while not ended.wait(0.02):
            seen.update(peaks(process.pid))

    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=stderr, text=True, env=os.environ | (env or {})
    ) as process:
        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        output, _ = process.communicate()
    seconds = time.perf_counter() - started
    ended.set()
    watcher.join()
    if process.returncode != 0:
        raise SystemExit(f"failed: {command}")
    return Run(seconds, sum(seen.values()), output)


def report(name: str, value: float, target: str, met: bool, detail: str) -> bool:
    """Prints one figure beside its target, and returns `met`."""
    print(f"{name:<40}{value:>8.2f}   {target:<15}{'met' if met else 'MISSED':<8}{detail}", flush=True)
    return met


def at_least(name: str, value: float, limit: float, detail: str = "") -> bool:
    return report(name, value, f"at least {limit:.3g}", value >= limit, detail)


def under(name: str, value: float, limit: float, detail: str = "") -> bool:
    return report(name, value, f"under {limit:.3g}", value < limit, detail)


def at_most(name: str, value: float, limit: float, detail: str = "") -> bool:
    return report(name, value, f"at most {limit:.3g}", value <= limit, detail)
