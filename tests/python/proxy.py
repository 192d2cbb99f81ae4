"""A loopback proxy in front of MinIO, which misbehaves as a test tells it to."""

import contextlib
import http.client
import socket
import struct
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def serve(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with self.server.lock:
            self.is_first = (self.command, self.path) not in self.server.seen
            self.server.seen.add((self.command, self.path))
        self.server.behaviour(self)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass

    def forward(self):
        """The store's status, headers and body. The Host header is signed, so it stays the proxy's."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.server.store_port)) as store:
            store.request(self.command, self.path, self.body, dict(self.headers))
            response = store.getresponse()
            return response.status, dict(response.getheaders()), response.read()

    def reply(self, status, headers, body):
        headers = {"Content-Length": len(body)} | headers
        self.send_response_only(status)
        for name in headers.keys() - {"Transfer-Encoding"}:
            self.send_header(name, headers[name])
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def relay(self):
        self.reply(*self.forward())

    def refuse(self, status, code, details=""):
        self.reply(status, {}, f"<Error><Code>{code}</Code><Message>Refused.</Message>{details}</Error>".encode())

    def cut(self):
        """Resets the connection."""
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.connection.close()
        self.close_connection = True

    def stall(self):
        """Says nothing until the client hangs up."""
        self.rfile.read()
        self.close_connection = True


class Proxy(ThreadingHTTPServer):
    request_queue_size = 128


@contextlib.contextmanager
def proxy(store, behaviour):
    """Gives the variable that sends each request for `store` to `behaviour`."""
    with Proxy(("127.0.0.1", 0), Request) as server:
        server.store_port, server.behaviour, server.seen, server.lock = store.port, behaviour, set(), threading.Lock()
        threading.Thread(target=server.serve_forever).start()
        try:
            yield {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}"}
        finally:
            server.shutdown()
