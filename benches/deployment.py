"""A deployment of k8s/ in containers, on a private network with MinIO and a user's workstation."""

import json
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

from images import PROJECT, PYTHON, local
from podman import Container, Network
from pods import Manifests, Pod

KEY = "framelake-test"
SECRET = "framelake-test-secret"
STORE_PORT = 9000


def replace_in(file: Path, old: str, new: str) -> None:
    text = file.read_text()
    assert old in text, (file, old)
    file.write_text(text.replace(old, new))


class Deployment:
    """The set-up of docs/kubernetes.md, with an empty bucket and a running scheduler.

    The workstation and MinIO's container have `folder` as their working folder.
    """

    def __init__(self, network: Network, work: Path, has_gpu: bool) -> None:
        self.network = network
        self.folder = Path(tempfile.mkdtemp(dir=work))
        self.store = self.start_store()
        self.storage = {
            "AWS_ENDPOINT_URL": f"http://{self.store.address}:{STORE_PORT}",
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_REGION": "us-east-1",
        }
        variables = self.storage | {"FRAMELAKE_LAKE": "s3://bucket/lake"}
        self.workstation = self.start_helper(local("framelake-cpu"), ["sleep", "infinity"], variables, "--user=0")
        self.manifests = self.configure(has_gpu)
        self.scheduler = Pod(self.manifests, self.manifests.pod_spec("Deployment", "scheduler"), network, self.folder)
        self.scheduler.wait_until_ready()

    def start_helper(self, image: str, command: list[str], variables: dict[str, str], *options: str) -> Container:
        """Starts a container that is no pod of the manifests."""
        settings = [f"--env={name}={value}" for name, value in variables.items()]
        settings += [f"--volume={self.folder}:/work", "--workdir=/work"]
        return Container(self.network, next(self.network.addresses), image, command, *settings, *options)

    def start_store(self) -> Container:
        variables = dict(MINIO_ROOT_USER=KEY, MINIO_ROOT_PASSWORD=SECRET, MINIO_UPDATE="off", MINIO_BROWSER="off")
        program = shutil.which("minio")
        assert program, "minio is not on the PATH"
        command = ["/minio", "server", "store", f"--address=:{STORE_PORT}"]
        store = self.start_helper(PYTHON, command, variables, f"--volume={program}:/minio:ro")
        store.wait_for(lambda: "API:" in store.log())
        return store

    def configure(self, has_gpu: bool) -> Manifests:
        """Makes the bucket and the secrets, and builds an edited copy of the manifests."""
        self.s3("", "--request", "PUT")
        self.framelake("credentials", "credentials")
        credentials = {file.name: file.read_text() for file in (self.folder / "credentials").iterdir()}
        k8s = shutil.copytree(PROJECT / "k8s", self.folder / "k8s")
        shutil.copytree(PROJECT / "jobs", self.folder / "jobs")
        # The nightly job starts right after its videos are uploaded.
        replace_in(k8s / "nightly.toml", 'settle = "1m"', 'settle = "0s"')
        if not has_gpu:
            replace_in(k8s / "kustomization.yaml", "# - no-gpu", "- no-gpu")
        return Manifests([k8s, k8s / "relabel"], {"credentials": credentials, "storage": self.storage})

    def start(self, kind: str, name: str, *options: str) -> Pod:
        """Starts a pod of a workload. The name of the scheduler's Service leads straight to the scheduler's pod."""
        assert ("Service", "scheduler") in self.manifests.objects
        host = f"--add-host=scheduler:{self.scheduler.address}"
        return Pod(self.manifests, self.manifests.pod_spec(kind, name), self.network, self.folder, host, *options)

    def start_executor(self, *options: str) -> Pod:
        executor = self.start("Deployment", "executor", *options)
        executor.wait_until_ready()
        return executor

    def framelake(self, *arguments: str) -> str:
        """Runs a command on the workstation, and returns its stdout."""
        return self.workstation.run("framelake", *arguments)

    def rows(self, query: str, *options: str) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = json.loads(self.framelake("sql", "--format=json", query, *options))
        return rows

    def curl(self, *arguments: str) -> str:
        return self.store.run("curl", "--silent", "--show-error", "--fail", "--retry", "5", *arguments)

    def s3(self, key: str, *options: str) -> str:
        """Sends a request for a key of the bucket, and returns the reply. `options` are for curl."""
        signing = ["--aws-sigv4", "aws:amz:us-east-1:s3", "--user", f"{KEY}:{SECRET}"]
        signing += ["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]
        return self.curl(*signing, *options, f"http://127.0.0.1:{STORE_PORT}/bucket/{key}")

    def metric(self, server: Pod, name: str) -> int:
        """Scrapes the scheduler or an executor over the network, as Prometheus does."""
        port = server.spec["ports"][0]["containerPort"]
        tls = ["--cacert", "credentials/ca.crt", "--cert", "credentials/tls.crt", "--key", "credentials/tls.key"]
        page = self.curl(*tls, "--resolve", f"framelake:{port}:{server.address}", f"https://framelake:{port}/metrics")
        (value,) = re.findall(rf"^framelake_{name} (\d+)$", page, re.MULTILINE)
        return int(value)
