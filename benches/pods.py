"""Stands in for the kubelet: runs a pod of the manifests as a container, from the pod's own spec."""

import contextlib
import os
import re
import subprocess
import tempfile
import threading
import time
from pathlib import Path
from typing import Any

import yaml  # type: ignore[import-untyped]
from images import local
from podman import Container, Network, attempt
from timing import peaks

Spec = dict[str, Any]
Files = dict[str, str]


class Manifests:
    """The objects that kustomize builds from some folders, and the secrets that a user makes."""

    def __init__(self, folders: list[Path], secrets: dict[str, Files]) -> None:
        self.secrets = secrets
        self.objects: dict[tuple[str, str], Spec] = {}
        for folder in folders:
            text = subprocess.run(["kubectl", "kustomize", folder], check=True, stdout=subprocess.PIPE).stdout
            self.objects |= {(item["kind"], item["metadata"]["name"]): item for item in yaml.safe_load_all(text)}

    def pod_spec(self, kind: str, name: str) -> Spec:
        workload = self.objects[kind, name]["spec"]
        if kind == "CronJob":
            workload = workload["jobTemplate"]["spec"]
        spec: Spec = workload["template"]["spec"]
        return spec

    def environment(self, container: Spec, address: str) -> dict[str, str]:
        variables: dict[str, str] = {}
        for source in container["envFrom"]:
            variables |= self.secrets[source["secretRef"]["name"]]
        fields = {"status.podIP": address}
        for variable in container["env"]:
            if "value" in variable:
                variables[variable["name"]] = variable["value"]
            else:
                variables[variable["name"]] = fields[variable["valueFrom"]["fieldRef"]["fieldPath"]]
        return variables

    def write_volume(self, volume: Spec, folder: Path, group: int) -> None:
        """Makes a volume's folder. As under the kubelet, root and the pod's `fsGroup` own its files."""
        folder.mkdir()
        os.chown(folder, 0, group)
        if "emptyDir" in volume:
            folder.chmod(0o2777)
            return
        if "secret" in volume:
            source = volume["secret"]
            files = self.secrets[source["secretName"]]
        else:
            source = volume["configMap"]
            files = self.objects["ConfigMap", source["name"]]["data"]
        folder.chmod(0o2755)
        for name, text in files.items():
            (folder / name).write_text(text)
            (folder / name).chmod(source.get("defaultMode", 0o644))


def confinement(pod: Spec, container: Spec) -> list[str]:
    """Returns podman's options for the security contexts and the limits of a pod."""
    user = pod["securityContext"]
    security = container["securityContext"]
    limits = container["resources"]["limits"]
    assert user["runAsUser"] != 0 and security["readOnlyRootFilesystem"] and not security["allowPrivilegeEscalation"]
    memory = limits["memory"].removesuffix("i")
    return [
        f"--user={user['runAsUser']}:{user['runAsGroup']}",
        f"--group-add={user['fsGroup']}",
        # podman would add the user to /etc/passwd, and mount writable folders, which Kubernetes does not.
        "--passwd=false",
        "--read-only-tmpfs=false",
        "--read-only",
        "--security-opt=no-new-privileges",
        *(f"--cap-drop={capability}" for capability in security["capabilities"]["drop"]),
        f"--cpus={limits['cpu']}",
        f"--memory={memory}",
        # This limit is on memory and swap together, so it allows no swap.
        f"--memory-swap={memory}",
    ]


class Pod(Container):
    """A running pod. Its volumes are folders below `work`, and `options` are for `podman run`."""

    def __init__(self, manifests: Manifests, pod: Spec, network: Network, work: Path, *options: str) -> None:
        (self.spec,) = pod["containers"]
        address = next(network.addresses)
        variables = manifests.environment(self.spec, address)
        command = [re.sub(r"\$\((\w+)\)", lambda found: variables[found[1]], word) for word in self.spec["command"]]
        settings = [f"--env={name}={value}" for name, value in variables.items()]

        volumes = Path(tempfile.mkdtemp(dir=work))
        for volume in pod["volumes"]:
            manifests.write_volume(volume, volumes / volume["name"], pod["securityContext"]["fsGroup"])
        for mount in self.spec["volumeMounts"]:
            access = "ro" if mount.get("readOnly") else "rw"
            settings.append(f"--volume={volumes / mount['name']}:{mount['mountPath']}:{access}")

        settings += confinement(pod, self.spec)
        super().__init__(network, address, local(self.spec["image"]), command, *settings, *options)
        self.peak_bytes = 0
        self.cpu_seconds = 0.0
        threading.Thread(target=self.watch, daemon=True).start()

    def watch(self) -> None:
        """Keeps `peak_bytes`, the peak resident memory, and `cpu_seconds` up to date until the container ends."""
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            while found := peaks(self.pid):
                self.peak_bytes = max(self.peak_bytes, sum(found.values()))
                # These fields are utime and stime, in clock ticks.
                ticks = Path(f"/proc/{self.pid}/stat").read_text().split()[13:15]
                self.cpu_seconds = sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
                time.sleep(0.05)

    def passes(self, probe: str) -> bool:
        """Runs a probe of the spec, such as `readinessProbe`, in the container."""
        return attempt("exec", self.id, *self.spec[probe]["exec"]["command"]).returncode == 0

    def wait_until_ready(self) -> None:
        """Waits until each of the spec's probes has passed."""
        probes = [name for name in self.spec if name.endswith("Probe")]
        self.wait_for(lambda: all(map(self.passes, probes)))
