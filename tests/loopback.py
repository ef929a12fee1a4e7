"""A web server on the loopback interface that answers as a test tells it to.

with serve({"/a.csv": [Reply(b"x,y", cut_after=1), Reply(b"x,y")]}) as server:
    download(server.url("/a.csv"), ...)
"""

import socket
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

ERROR_PAGE = b"<!DOCTYPE html>\n<html><head><title>Not found</title></head></html>\n"


@dataclass(frozen=True)
class Reply:
    body: bytes = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    cut_after: int | None = None  # Close the connection after this many bytes of the body.
    stall_after: int | None = None  # Fall silent after this many, until the server stops.


class Server(ThreadingHTTPServer):
    """`routes` maps a path to bytes, a `Reply`, or a list of them whose last one repeats."""

    def __init__(self, routes):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.routes = dict(routes)
        self.requests = []  # The paths asked for, in order.
        self.stopping = threading.Event()

    def url(self, path):
        return f"http://127.0.0.1:{self.server_port}{path}"

    def reply_to(self, path):
        reply = self.routes.get(path, Reply(ERROR_PAGE, 404))
        if isinstance(reply, list):
            reply = reply[min(self.requests.count(path), len(reply) - 1)]
        self.requests.append(path)
        return Reply(reply) if isinstance(reply, bytes) else reply


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        reply = self.server.reply_to(self.path)
        end = reply.cut_after if reply.stall_after is None else reply.stall_after
        with suppress(ConnectionError):  # The client need not wait for the body of an error.
            self.send_response(reply.status)
            for name, value in {"Content-Length": len(reply.body), **reply.headers}.items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(reply.body[:end])
        if reply.stall_after is not None:
            self.server.stopping.wait()

    def log_message(self, *_):
        pass


@contextmanager
def serve(routes):
    with Server(routes) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield server
        finally:
            server.stopping.set()
            server.shutdown()
            thread.join()


@contextmanager
def refusing(path="/data.csv"):
    """An address that refuses connections: its port is held, but nothing listens on it."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}{path}"
