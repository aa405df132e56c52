"""A loopback HTTP server that stands in for publishers, the hub and CoreNLP."""

import socket
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import urlsplit


class Handler(BaseHTTPRequestHandler):
    """A path's route is the bytes of a file, or a function that answers."""

    def do_GET(self):
        self.server.requests.append((self.path, self.headers.get("Range")))
        route = self.server.routes.get(urlsplit(self.path).path)
        if route is None:
            self.reply(b"", 404)
        elif callable(route):
            route(self)
        else:
            self.send_file(route)

    do_POST = do_HEAD = do_GET

    def send_file(self, content, at_most=None):
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        status = 416 if start >= len(content) > 0 else 206 if start else 200
        self.reply(content[start:], status, at_most=at_most)

    def reply(self, body, status=200, headers=None, at_most=None):
        self.send_response(status)
        for name, value in {"Content-Length": str(len(body)), **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body[:at_most])

    def log_message(self, *args):
        pass


@contextmanager
def serving():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.routes, server.requests = {}, []
        server.url = f"http://127.0.0.1:{server.server_port}"
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def dead_address(silent=False):
    """A port of our own that refuses connections, or takes them and never answers."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        if silent:
            held.listen()
        yield f"http://127.0.0.1:{held.getsockname()[1]}"
