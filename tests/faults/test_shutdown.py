import json
import socket
from contextlib import ExitStack
from http.client import HTTPResponse

import pytest

from tests.faults.outages import rigged
from tests.servers import eventually


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("store", ["sqlite", "redis"])
def test_sigterm_finishes_the_requests_in_flight(store, workers, tmp_path):
    with rigged(store, tmp_path, workers) as rig, ExitStack() as stack:
        server = rig.server
        model = server.create("stopping")
        body = json.dumps({"features": [[1, 2]] * 500, "labels": [0, 1] * 250}).encode()
        head = (
            f"POST {model.path}/feedback/batch HTTP/1.1\r\nHost: 127.0.0.1\r\n"
            f"Content-Length: {len(body)}\r\nExpect: 100-continue\r\n\r\n"
        )
        callers = [
            stack.enter_context(socket.create_connection(("127.0.0.1", server.port), 60)) for _ in range(8)
        ]
        for caller in callers:
            caller.sendall(head.encode())
            # The service asks for the body, so it has begun this request.
            assert caller.recv(100).startswith(b"HTTP/1.1 100")

        server.process.terminate()
        eventually(lambda: server.log.count("Shutting down") == workers)
        for caller in callers:
            caller.sendall(body)
        for caller in callers:
            with HTTPResponse(caller) as reply:
                reply.begin()
                answer = json.load(reply)
                assert (reply.status, answer.get("learned")) == (200, 500), server.log

        assert server.process.wait(60) == 0
        assert "Traceback" not in server.log
        assert rig.with_store(lambda store: store.info("stopping")).head == len(callers)
