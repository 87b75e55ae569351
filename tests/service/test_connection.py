"""Small predictions and labels take a shorter way than other requests. On one connection, the two must mix."""

import json
import socket
import time
from http.client import HTTPResponse

from tests.servers import Server

IMPATIENT = """
import uvicorn
run = uvicorn.run
uvicorn.run = lambda *given, **options: run(*given, **options | {"timeout_keep_alive": 1})
from afterlabel_server.cli import app
app()
"""


def request(path, body, *headers):
    data = json.dumps(body).encode()
    lines = [f"POST {path} HTTP/1.1", "Host: localhost", f"Content-Length: {len(data)}", *headers, "", ""]
    return "\r\n".join(lines).encode() + data


class _Shared:
    """Lets several answers be read from one buffer."""

    def __init__(self, link):
        self._file = link.makefile("rb")
        self.readline, self.read, self.flush = self._file.readline, self._file.read, self._file.flush

    def makefile(self, *_):
        return self

    def close(self):
        pass

    def answer(self):
        response = HTTPResponse(self)
        response.begin()
        return response.status, json.loads(response.read())


def test_pipelined_and_split_requests_are_answered_in_order(server, name):
    path = server.create(name, learner="perceptron").path
    label = request(f"{path}/feedback", {"features": [1], "label": "a"})
    batch = request(f"{path}/feedback/batch", {"features": [[1]], "labels": ["a"]})
    wrong = request(f"{path}/predict", {"features": [1, 2]})
    with socket.create_connection(("127.0.0.1", server.port), timeout=20) as link:
        answers = _Shared(link)
        link.sendall(label + label + batch + wrong + label)
        got = [answers.answer() for _ in range(5)]
        assert [(status, body.get("version")) for status, body in got] == [
            (200, 1),
            (200, 2),
            (200, 3),
            (422, None),
            (200, 4),
        ]
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in label:
            link.sendall(bytes([byte]))
        assert answers.answer()[1]["version"] == 5
        link.sendall(request(f"{path}/predict", {"features": [1]}, "Origin: http://elsewhere.example"))
        assert answers.answer()[0] == 403
        link.sendall(request(f"{path}/predict", {"features": [1]}, "Connection: close"))
        assert answers.answer()[1]["label"] == "a"
        assert answers.read() == b""


def test_a_connection_is_closed_once_it_is_idle_and_not_before(tmp_path):
    server = Server(tmp_path / "store.db")
    server.command[1:3] = ["-c", IMPATIENT]
    with server, socket.create_connection(("127.0.0.1", server.port), timeout=20) as link:
        label = request(f"{server.create('m').path}/feedback", {"features": [1], "label": "a"})
        answers = _Shared(link)
        link.sendall(label)
        assert answers.answer()[1]["version"] == 1
        link.sendall(label[:-1])
        time.sleep(1.2)  # the first request's timer falls due in the middle of the second
        link.sendall(label[-1:])
        assert answers.answer()[1]["version"] == 2
        assert answers.read() == b""
