"""Runs containers on private networks with podman, which must run as root. No call pulls an image."""

import contextlib
import ipaddress
import json
import subprocess
import time
import uuid
from collections.abc import Callable
from pathlib import Path

COMMAND = ["podman", "--runtime=runc", "--log-level=error"]
# podman's default limits are above the hard limits of some machines, where no container would start.
LIMITS = ["--ulimit=nofile=4096:4096", "--ulimit=nproc=4096:4096"]


def attempt(*arguments: str | Path) -> subprocess.CompletedProcess[str]:
    """Runs a podman command, and returns its status and its output."""
    return subprocess.run([*COMMAND, *arguments], stdin=subprocess.DEVNULL, capture_output=True, text=True)


def podman(*arguments: str | Path) -> str:
    """Runs a podman command, and returns its stdout. A failure ends the script."""
    done = attempt(*arguments)
    if done.returncode != 0:
        raise SystemExit(f"failed: {done.args}\n{done.stdout}{done.stderr}")
    return done.stdout.strip()


class Network(contextlib.AbstractContextManager["Network"]):
    """A network with no gateway and no name server, so its containers reach only each other."""

    def __init__(self) -> None:
        self.name = podman("network", "create", "--internal", "--disable-dns", f"framelake-{uuid.uuid4().hex[:8]}")
        (details,) = json.loads(podman("network", "inspect", self.name))
        self.addresses = map(str, ipaddress.ip_network(details["subnets"][0]["subnet"]).hosts())

    def __exit__(self, *_: object) -> None:
        """Removes the network with all its containers."""
        podman("network", "rm", "--force", "--time=0", self.name)


class Container:
    """A container that runs `command` in the background. `options` are for `podman run`."""

    def __init__(self, network: Network, address: str, image: str, command: list[str], *options: str) -> None:
        self.address = address
        self.image = image
        self.id = podman(
            "run",
            *LIMITS,
            "--detach",
            "--pull=never",
            "--http-proxy=false",
            f"--network={network.name}",
            f"--ip={address}",
            f"--entrypoint={json.dumps(command)}",
            *options,
            image,
        )
        self.pid = int(self.state("Pid"))

    def state(self, field: str) -> str:
        return podman("inspect", f"--format={{{{.State.{field}}}}}", self.id)

    def run(self, *command: str) -> str:
        """Runs a command in the container, and returns its stdout."""
        return podman("exec", self.id, *command)

    def log(self) -> str:
        done = attempt("logs", self.id)
        return done.stderr + done.stdout

    def signal(self, name: str) -> None:
        podman("kill", f"--signal={name}", self.id)

    def wait(self) -> int:
        """Waits for the container to end, and returns its exit status."""
        return int(podman("wait", self.id))

    def wait_for(self, condition: Callable[[], object], seconds: float = 600) -> None:
        """Polls `condition` until it holds, and ends the script if the container exits or the time runs out first."""
        deadline = time.monotonic() + seconds
        while not condition():
            if self.state("Running") != "true" or time.monotonic() > deadline:
                raise SystemExit(f"waited in vain for a container whose log is:\n{self.log()}")
            time.sleep(0.5)
