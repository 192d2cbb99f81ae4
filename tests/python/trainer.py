"""Runs `framelake-train`: as the installed command, or faster in a fork of a process that has imported PyTorch."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from framelake.train import cli
from harness import BINARY, wait_for

COMMAND = Path(sys.executable).with_name("framelake-train")
TIMEOUT_S = 600
# The imports take longer than most tests' training, and the fork server makes them only once.
FORK_SERVER = multiprocessing.get_context("forkserver")
FORK_SERVER.set_forkserver_preload(["framelake.train.training"])


def environment(lake):
    return lake.env | {"PATH": f"{BINARY.parent}{os.pathsep}{lake.env['PATH']}", "OMP_NUM_THREADS": "1"}


def start(lake, *arguments, env=None):
    """Starts the installed command, with `env` added to its variables and its output in pipes."""
    options = dict(cwd=lake.folder, env=environment(lake) | (env or {}), stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    return subprocess.Popen([COMMAND, *map(str, arguments)], text=True, **options)


def wait_for_an_epoch(process, run_folder):
    """Waits until a started command has saved an epoch, and fails at once if the command ends before that."""
    history = run_folder / "history.json"
    wait_for(lambda: history.exists() or process.poll() is not None, TIMEOUT_S)
    assert history.exists(), process.communicate()


def train_by_command(lake, *arguments, status=0, env=None):
    """Runs the installed command, checks its exit status, and returns its stdout and stderr."""
    with start(lake, *arguments, env=env) as process:
        output = "".join(process.communicate(timeout=TIMEOUT_S))
    assert process.returncode == status and "Traceback" not in output, output
    return output


def train(lake, *arguments, status=0):
    """Does what `train_by_command` does, but runs the command's `main` in a fork."""
    with tempfile.NamedTemporaryFile("r") as log:
        process = FORK_SERVER.Process(target=_main, args=(lake.folder, environment(lake), arguments, log.name))
        process.start()
        try:
            process.join(TIMEOUT_S)
        finally:
            process.kill()
        output = log.read()
    assert process.exitcode == status and "Traceback" not in output, output
    return output


def _main(folder, variables, arguments, log):
    """Gives a forked process the command's folder, variables, arguments and output, and runs the command in it."""
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    sys.argv = [COMMAND.name, *map(str, arguments)]
    output = os.open(log, os.O_WRONLY | os.O_APPEND)
    os.dup2(output, sys.stdout.fileno())
    os.dup2(output, sys.stderr.fileno())
    cli.main()
