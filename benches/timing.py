"""Times whole commands, and prints results beside their targets."""

import os
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path


@dataclass
class Run:
    seconds: float
    peak_bytes: int
    output: str


def run(*command: str | Path) -> Run:
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"failed: {command}")
    return Run(time.perf_counter() - started, usage.ru_maxrss * 1024, output)


def report(name: str, value: float, target: str, met: bool, detail: str) -> bool:
    print(f"{name:<34}{value:>8.2f}   {target:<14}{'met' if met else 'MISSED':<8}{detail}")
    return met
