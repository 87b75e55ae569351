"""A loopback proxy that spoils the next replies in the ways that a test lists."""

import threading
import time
from collections import deque, namedtuple
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import urllib3

Seen = namedtuple("Seen", "method path headers body time")


class Handler(BaseHTTPRequestHandler):
    def relay(self):
        proxy = self.server
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        proxy.seen.append(Seen(self.command, self.path, self.headers, body, time.monotonic()))
        fault = proxy.faults.popleft() if proxy.faults else "pass"
        if isinstance(fault, tuple):
            return self.answer(*fault, b"<html>not now</html>")
        if fault == "hang":
            return proxy.stopping.wait(10)
        path = self.path.removeprefix("/behind/a/prefix")
        reply = proxy.upstream.urlopen(self.command, path, body=body or None, headers=dict(self.headers))
        if fault != "drop":
            self.answer(reply.status, {}, reply.data, cut=fault == "cut")

    do_GET = do_PUT = do_POST = do_DELETE = relay

    def answer(self, status, headers, body, cut=False):
        self.send_response(status)
        for name, value in {**headers, "content-length": str(len(body))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[: len(body) // 2] if cut else body)

    def log_message(self, *_):
        pass


class Proxy(ThreadingHTTPServer):
    """Each entry of `faults` applies to one request.

    "pass" relays it. "drop" and "cut" let the server act, then send none or half of its reply.
    "hang" never answers, and (status, headers) answers in the server's place.
    """

    def __init__(self, upstream):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.upstream = urllib3.connection_from_url(upstream, retries=False, timeout=30)
        self.faults, self.seen = deque(), []
        self.stopping = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def spoil(self, *faults):
        self.seen.clear()
        self.faults.extend(faults)

    def __exit__(self, *_):
        self.stopping.set()
        self.shutdown()
        self.server_close()
        self.upstream.close()
