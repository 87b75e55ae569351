"""A closed-loop HTTP load generator. A round is one predict, then one feedback by id.

It shares the machine with the server, so it does as little as it can: features are encoded beforehand, and
each connection is a bare protocol that sends its next request from the callback of the last answer.
"""

import asyncio
import base64
import itertools
import json
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import httptools
import numpy as np
import uvloop
from numpy.typing import NDArray

Round = tuple[bytes, bytes]  # the two requests, ready to send
PATIENCE = 60  # seconds that the last answers may take before the run counts as failed


def as_json(row: NDArray[Any]) -> bytes:
    """What a Python caller sends: `row.tolist()`, with every digit."""
    return json.dumps(row.tolist(), separators=(",", ":")).encode()


def base64_text(row: NDArray[Any]) -> str:
    return base64.b64encode(row.astype("<f4").tobytes()).decode()


def as_base64(row: NDArray[Any]) -> bytes:
    return json.dumps(base64_text(row)).encode()


@dataclass(frozen=True)
class Result:
    rounds_per_second: float
    p50_ms: float  # of a whole round
    p99_ms: float
    accuracy: float  # the share of feedback answered with "correct": true, to show that the server learns
    played: int  # every round, those of the warm-up too


def measure(
    model_url: str,
    features: Sequence[bytes],
    labels: Sequence[int],
    *,
    seconds: float,
    warm_up: float = 1,
    connections: int = 32,
) -> Result:
    """Cycle through the examples against a new model. Any status but 200 fails the run."""
    url = urlsplit(model_url)
    rounds = _rounds(url.netloc, url.path, features, labels)
    finished: list[tuple[float, bool]] = []
    played = itertools.count()

    async def drive() -> None:
        loop = asyncio.get_running_loop()
        opens = time.perf_counter() + warm_up

        def record(started: float, correct: bool) -> bool:
            now = time.perf_counter()
            next(played)
            if opens <= now < opens + seconds:
                finished.append((now - started, correct))
            return now < opens + seconds

        async def connect() -> None:
            done = loop.create_future()
            transport, _ = await loop.create_connection(
                lambda: _Connection(rounds, record, done), url.hostname, url.port
            )
            try:
                await done
            finally:
                transport.close()

        async with asyncio.timeout(warm_up + seconds + PATIENCE):
            await asyncio.gather(*(connect() for _ in range(connections)))

    uvloop.run(drive())
    if not finished:
        raise RuntimeError(f"{model_url} finished no round in {seconds} s")
    latencies, correct = np.array(finished).T
    p50, p99 = np.percentile(latencies * 1000, [50, 99])
    return Result(len(finished) / seconds, p50, p99, correct.mean(), next(played))


def _rounds(host: str, path: str, features: Sequence[bytes], labels: Sequence[int]) -> Iterator[Round]:
    def post(route: str) -> bytes:
        head = f"POST {path}/{route} HTTP/1.1\r\nHost: {host}\r\nContent-Type: application/json\r\n"
        return head.encode().replace(b"%", b"%%") + b"Content-Length: %d\r\n\r\n%b"

    predict, feedback = post("predict"), post("feedback")
    for number, (row, label) in enumerate(itertools.cycle(zip(features, labels, strict=True))):
        question = b'{"id":"r%d","features":%b}' % (number, row)
        answer = b'{"id":"r%d","label":%d}' % (number, label)
        yield predict % (len(question), question), feedback % (len(answer), answer)


class _Connection(asyncio.Protocol):
    """Plays rounds until `record` answers False, and then resolves `done`."""

    def __init__(
        self, rounds: Iterator[Round], record: Callable[[float, bool], bool], done: asyncio.Future[None]
    ) -> None:
        self.rounds, self.record, self.done = rounds, record, done
        self.parser = httptools.HttpResponseParser(self)
        self.body = b""

    def connection_made(self, transport: Any) -> None:
        self.transport = transport
        self.begin_round()

    def begin_round(self) -> None:
        predict, self.feedback = next(self.rounds)
        self.started = time.perf_counter()
        self.transport.write(predict)

    def data_received(self, data: bytes) -> None:
        self.parser.feed_data(data)

    def on_body(self, chunk: bytes) -> None:
        self.body += chunk

    def on_message_complete(self) -> None:
        body, self.body = self.body, b""
        if (status := self.parser.get_status_code()) != 200:
            self.done.set_exception(RuntimeError(f"the server answered {status}: {body[:500]!r}"))
        elif self.feedback:
            self.transport.write(self.feedback)
            self.feedback = b""
        elif self.record(self.started, b'"correct":true' in body):
            self.begin_round()
        else:
            self.done.set_result(None)

    def connection_lost(self, error: Exception | None) -> None:
        if not self.done.done():
            self.done.set_exception(error or ConnectionError("the server closed a connection"))
