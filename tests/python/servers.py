"""Real server processes on loopback, each ended by the test that started it."""

import contextlib
import re
import socket
import subprocess

import boto3
from harness import wait_for

KEY, SECRET = "framelake-test", "framelake-test-secret"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@contextlib.contextmanager
def running(process):
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(20)
        finally:
            process.kill()


@contextlib.contextmanager
def minio(program, folder):
    """Gives the AWS variables of a server with the bucket `bucket`."""
    address = f"127.0.0.1:{free_port()}"
    env = dict(MINIO_ROOT_USER=KEY, MINIO_ROOT_PASSWORD=SECRET, MINIO_UPDATE="off", MINIO_BROWSER="off", HOME=folder)
    with open(folder / "minio.log", "w") as log:
        process = subprocess.Popen([program, "server", folder / "data", "--address", address], env=env, stderr=log)
    with running(process):
        wait_for(lambda: "API:" in (folder / "minio.log").read_text())
        keys = dict(aws_access_key_id=KEY, aws_secret_access_key=SECRET)
        boto3.client("s3", "us-east-1", endpoint_url=f"http://{address}", **keys).create_bucket(Bucket="bucket")
        yield {"AWS_ENDPOINT_URL": f"http://{address}", "AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}


class Cluster(contextlib.ExitStack):
    def __init__(self, lake, executors=2):
        super().__init__()
        self.lake, self.ports, self.logs = lake, [], []
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            self.scheduler = self.serve("scheduler", "--port", 0)
            self.address = f"127.0.0.1:{self.ports[0]}"
            self.executors = [self.add_executor() for _ in range(executors)]
            on_failure.pop_all()
        self.option = f"--cluster={self.address}"

    def add_executor(self):
        return self.serve("executor", "--scheduler", self.address, "--threads", 1)

    def serve(self, *arguments):
        log = self.lake.folder / f"server-{len(self.logs)}.log"
        self.logs.append(log)
        with open(log, "w") as out:
            env = {"FRAMELAKE_LOG": "framelake=debug,ballista_scheduler=warn,ballista_executor=warn"}
            process = self.enter_context(running(self.lake.start(*arguments, env=env, stderr=out)))
        self.ports.append(int(wait_for(lambda: re.search(r"listening on 127.0.0.1:(\d+)", log.read_text()))[1]))
        return process
