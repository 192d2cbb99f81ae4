"""Times `label` on MinIO with a model that costs almost nothing, with and without 30 ms added to every request.

Usage: latency.py FRAMELAKE, with minio on the PATH and tests/python on the PYTHONPATH.
"""

import contextlib
import os
import re
import shutil
import socket
import socketserver
import statistics
import sys
import tempfile
import threading
import time
from pathlib import Path

from archive import CORES, Lake, near_free_card
from servers import Minio
from timing import Run, at_least

from cluster import Cluster

ROUNDS = 3
FRAMES = 1000
COPIES = 10
DELAY = 0.03
REQUEST = re.compile(rb"(GET|HEAD|PUT|POST|DELETE) /")


class Relay(socketserver.ThreadingTCPServer):
    """A TCP proxy that holds each request to the store for `delay` seconds. It parses no HTTP, to spare the cores."""

    daemon_threads = True
    request_queue_size = 128
    store_port = 0
    delay = 0.0


class Connection(socketserver.BaseRequestHandler):
    """One client's connection through the relay."""

    server: Relay

    def handle(self) -> None:
        with socket.create_connection(("127.0.0.1", self.server.store_port)) as store:
            for end in (store, self.request):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            replies = threading.Thread(target=self.pass_replies, args=[store])
            replies.start()
            with contextlib.suppress(OSError):
                while data := self.request.recv(1 << 20):
                    time.sleep(self.server.delay if REQUEST.match(data) else 0)
                    store.sendall(data)
            with contextlib.suppress(OSError):
                store.shutdown(socket.SHUT_RDWR)
            replies.join()

    def pass_replies(self, store: socket.socket) -> None:
        buffer = memoryview(bytearray(1 << 20))
        with contextlib.suppress(OSError):
            while length := store.recv_into(buffer):
                self.request.sendall(buffer[:length])
            self.request.shutdown(socket.SHUT_RDWR)


def measure(lake: Lake, relay: Relay) -> bool:
    """Tells whether `label` keeps enough of its speed under the delay, both embedded and on a cluster."""
    lake.ingest_copies(lake.simulate(FRAMES), FRAMES, range(COPIES))
    lake("model", "add", "darkness", near_free_card(lake.work))

    def compare(name: str, *options: str) -> bool:
        runs: dict[float, list[Run]] = {0: [], DELAY: []}
        for relay.delay in [*runs] * ROUNDS:
            runs[relay.delay].append(lake.label("darkness", *options))
        relay.delay = 0
        near = FRAMES * COPIES / statistics.median(run.seconds for run in runs[0])
        far = FRAMES * COPIES / statistics.median(run.seconds for run in runs[DELAY])
        memory = "" if options else f", in {max(run.peak_bytes for run in runs[DELAY]) / 2**20:.0f} MiB with the delay"
        return at_least(f"{name}: speed kept", far / near, 0.8, f"{far:.0f} and {near:.0f} frames/s{memory}")

    print(f"\n{FRAMES * COPIES} frames, with MinIO on the same {CORES} cores; medians of {ROUNDS} whole commands.\n")
    results = [compare("embedded")]
    with Cluster(lake.command, lake.work) as cluster:
        cluster.start_on_all_cores()
        results.append(compare("cluster", *cluster.options))
    different = f"SELECT count(*) FROM frames WHERE mask_iou(mask1, mask{lake.columns}) IS DISTINCT FROM 1"
    assert lake.rows(different) == [["0"]], "masks differ"
    return all(results)


def main(binary: str, work: Path) -> bool:
    program = shutil.which("minio") or sys.exit("minio is not on the path")
    with Minio(program, work) as store, Relay(("127.0.0.1", 0), Connection) as relay:
        relay.store_port = store.port
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            del os.environ[name]
        os.environ.update(store.variables, AWS_ENDPOINT_URL=f"http://127.0.0.1:{relay.server_address[1]}")
        return measure(Lake(binary, work, "s3://bucket/lake"), relay)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        all_met = main(sys.argv[1], Path(folder))
    sys.exit(0 if all_met else 1)
