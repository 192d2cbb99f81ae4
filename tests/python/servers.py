"""Real server processes on loopback, each ended by the test that started it."""

import contextlib
import http.client
import json
import re
import socket
import ssl
import subprocess
from urllib.parse import urlencode, urlsplit

import boto3
from harness import wait_for

KEY, SECRET = "framelake-test", "framelake-test-secret"
LOG = "framelake=debug,ballista_scheduler=warn,ballista_executor=warn"
# Linux takes its own choice of port, for port 0 or an outgoing connection, from 32768 and above.
PORTS = range(20000, 32768)
_reservations = []


def free_port():
    """Reserves a TCP port for the life of this process, so it stays free before its server starts and after a kill.

    The reservation is the UDP port of the same number, which only one test process at a time can bind.
    """
    for port in PORTS:
        reservation = socket.socket(type=socket.SOCK_DGRAM)
        try:
            reservation.bind(("127.0.0.1", port))
            socket.create_server(("127.0.0.1", port)).close()
        except OSError:
            reservation.close()
        else:
            _reservations.append(reservation)
            return port
    raise OSError(f"no port in {PORTS} is free")


@contextlib.contextmanager
def running(process):
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(60)
        finally:
            process.kill()


class Minio(contextlib.AbstractContextManager):
    """A server with the bucket `bucket`. Killed and started again, it keeps its port and its files."""

    def __init__(self, program, folder):
        self.program, self.folder, self.port = program, folder, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.variables = {"AWS_ENDPOINT_URL": self.url, "AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            self.start()
            self.client("s3").create_bucket(Bucket="bucket")
            on_failure.pop_all()

    def __exit__(self, *_):
        self.kill()

    def client(self, service):
        keys = dict(aws_access_key_id=KEY, aws_secret_access_key=SECRET)
        return boto3.client(service, "us-east-1", endpoint_url=self.url, **keys)

    def start(self):
        env = dict(MINIO_ROOT_USER=KEY, MINIO_ROOT_PASSWORD=SECRET, MINIO_UPDATE="off", MINIO_BROWSER="off")
        command = [self.program, "server", self.folder / "data", "--address", f"127.0.0.1:{self.port}"]
        with open(self.folder / "minio.log", "w") as log:
            self.process = subprocess.Popen(command, env=env | {"HOME": self.folder}, stderr=log)
        wait_for(self.is_ready)

    def is_ready(self):
        """Whether the server takes requests for objects, which it does only some time after it begins to listen."""
        assert self.process.poll() is None, (self.folder / "minio.log").read_text()
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        with contextlib.closing(connection), contextlib.suppress(ConnectionError):
            connection.request("GET", "/minio/health/cluster")
            return connection.getresponse().status == 200 and "API:" in (self.folder / "minio.log").read_text()
        return False

    def kill(self):
        self.process.kill()
        self.process.wait()


@contextlib.contextmanager
def minio(program, folder):
    """Gives the AWS variables of a server with the bucket `bucket`."""
    with Minio(program, folder) as server:
        yield server.variables


def tls(authority, identity=None):
    """A client that trusts one folder of credentials, and presents the certificate of another, or none."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.load_verify_locations(authority / "ca.crt")
    if identity:
        context.load_cert_chain(identity / "tls.crt", identity / "tls.key")
    return context


def connect(port, context):
    plain = socket.create_connection(("127.0.0.1", port), timeout=60)
    return context.wrap_socket(plain, server_hostname="framelake") if context else plain


def metrics_page(port, context):
    with connect(port, context) as stream:
        stream.sendall(b"GET /metrics HTTP/1.1\r\nHost: framelake\r\n\r\n")
        with http.client.HTTPResponse(stream) as response:
            response.begin()
            return response.read().decode()


class Cluster(contextlib.ExitStack):
    """`ports` and `logs` have an entry for each server, in the order of their start."""

    def __init__(self, lake, executors=2):
        super().__init__()
        self.lake, self.ports, self.logs, self.log_of = lake, [], [], {}
        self.credentials = lake.env.get("FRAMELAKE_CREDENTIALS", lake.folder / "home/.config/framelake/credentials")
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            self.scheduler = self.serve("scheduler", "--port", free_port())
            self.address = f"127.0.0.1:{self.ports[0]}"
            self.executors = [self.add_executor() for _ in range(executors)]
            wait_for(lambda: self.metrics()["executors"] == executors)
            on_failure.pop_all()
        self.option = f"--cluster={self.address}"

    def add_executor(self):
        return self.serve("executor", "--scheduler", self.address, "--threads", 1)

    def restart_scheduler(self):
        self.scheduler = self.serve("scheduler", "--port", self.ports[0])

    def serve(self, *arguments):
        log = self.lake.folder / f"server-{len(self.logs)}.log"
        self.logs.append(log)
        process = self.start(log, *arguments)
        self.ports.append(int(self.wait_to_hear(process, r"listening on 127.0.0.1:(\d+)")[1]))
        return process

    def start_client(self, *arguments, **options):
        return self.start(self.lake.folder / f"client-{len(self.log_of)}.log", *arguments, self.option, **options)

    def start(self, log, *arguments, **options):
        with open(log, "w") as out:
            # A killed executor leaves its temporary folder behind.
            env = {"FRAMELAKE_LOG": LOG, "TMPDIR": self.lake.folder} | self.lake.env
            process = self.enter_context(running(self.lake.start(*arguments, env=env, stderr=out, **options)))
        self.log_of[process] = log
        return process

    def said(self, process):
        return self.log_of[process].read_text()

    def wait_to_hear(self, process, pattern):
        def heard():
            has_ended, found = process.poll() is not None, re.search(pattern, self.said(process))
            assert found or not has_ended, self.said(process)
            return found

        return wait_for(heard)

    def metrics(self, server=0):
        page = metrics_page(self.ports[server], tls(self.credentials, self.credentials))
        return {name: int(value) for name, value in re.findall(r"^framelake_(\w+) (\d+)$", page, re.MULTILINE)}


class Viewer(contextlib.ExitStack):
    """`framelake view` on a lake."""

    def __init__(self, lake, *arguments):
        super().__init__()
        self.process = self.enter_context(running(lake.start("view", "--no-open", *arguments, stdout=subprocess.PIPE)))
        self.url = self.process.stdout.readline().strip()
        self.port = urlsplit(self.url).port
        self.query = urlsplit(self.url).query

    def address(self, **choices):
        return f"{self.url}#{urlencode({name.replace('_', '-'): value for name, value in choices.items()})}"

    def request(self, method, path, body=None, **headers):
        """The status, the headers and the body of the reply."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)) as connection:
            connection.request(method, path, body, headers)
            reply = connection.getresponse()
            return reply.status, reply.headers, reply.read()

    def call(self, name, **arguments):
        """The status and the body of the reply to a call that the page could make."""
        status, _, body = self.request("POST", f"/api/{name}?{self.query}", json.dumps(arguments))
        return status, body
