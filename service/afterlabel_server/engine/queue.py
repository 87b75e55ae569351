"""The requests that wait for one model, and the groups in which they go to the store."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from msgspec import Struct

from afterlabel_server.engine.jobs import FEW_ROWS, Job
from afterlabel_server.problems import Problem
from afterlabel_server.store.protocol import CHUNK_BYTES, Change

MOST_WAITING = 512
PATIENCE = 20.0
WAITING: Any = object()
_GROUP_BYTES = 1 << 20
_GATHERED = 16
"""The most requests in one job. All of them take another trip if a guess for one was wrong."""

Deliver = Callable[[Any], None]
"""Takes a result or an exception, on the event loop."""


class Request(Struct):
    """One row. Those of one kind that wait together become one job, which costs far less than a job for each."""

    kind: tuple[Any, ...]
    """The job's class, and what it takes after the list of rows. The job gives a list of answers."""
    row: Any
    size: int
    deliver: Deliver
    arrived: float
    rows = 1


@dataclass(slots=True)
class Ticket:
    job: Job[Any]
    deliver: Deliver
    requests: Sequence[Request] = ()
    change: Change | None = None
    planned: bool = False
    answer: Any = WAITING
    """It may be set in a thread, where it must not be delivered."""

    @property
    def rows(self) -> int:
        return self.job.rows

    @property
    def size(self) -> int:
        return self.job.size

    def resolve(self) -> list["Ticket"]:
        """Delivers the answer, or gives what has to wait for another round."""
        if self.answer is WAITING and time.monotonic() - self.job.arrived > PATIENCE:
            self.answer = Problem("overloaded", f"The model was busy for {PATIENCE:g} s. Retry shortly.")
        if self.answer is not WAITING:
            self.deliver(self.answer)
            return []
        if len(self.requests) > 1 and self.size > CHUNK_BYTES:
            # Short labels have turned out to stand for many features.
            return [_gathered([request]) for request in self.requests]
        return [self]


def settle(future: asyncio.Future[Any], answer: Any) -> None:
    if not future.done():
        (future.set_exception if isinstance(answer, Exception) else future.set_result)(answer)


class Queue:
    def __init__(self) -> None:
        self.waiting: list[Ticket | Request] = []
        self._last = 0

    def add(self, item: Ticket | Request) -> None:
        if len(self.waiting) < MOST_WAITING:
            self.waiting.append(item)
        else:
            item.deliver(
                Problem("overloaded", f"{MOST_WAITING} requests already wait for this model. Retry shortly.")
            )

    def next_group(self) -> list[Ticket]:
        rows = size = count = 0
        # With half of the callers in each group, one half is parsed while the store has the other.
        for item in self.waiting[: max(8, (self._last + len(self.waiting) + 1) // 2)]:
            rows, size = rows + item.rows, size + item.size
            if count and (rows > FEW_ROWS or size > _GROUP_BYTES):
                break
            count += 1
        items, self.waiting, self._last = self.waiting[:count], self.waiting[count:], count
        return _tickets(items)

    def take_all(self) -> list[Ticket]:
        items, self.waiting = self.waiting, []
        return _tickets(items)


def _tickets(items: list[Ticket | Request]) -> list[Ticket]:
    parts: list[Ticket | list[Request]] = []
    gathering: dict[tuple[Any, ...], list[Request]] = {}
    for item in items:
        if isinstance(item, Ticket):
            parts.append(item)
            continue
        alike = gathering.get(item.kind)
        # Their entry should stay small enough to travel with its exchange.
        if (
            alike
            and len(alike) < _GATHERED
            and (len(alike) + 2) * max(item.size, alike[0].size) < CHUNK_BYTES
        ):
            alike.append(item)
        else:
            gathering[item.kind] = alike = [item]
            parts.append(alike)
    return [part if isinstance(part, Ticket) else _gathered(part) for part in parts]


def _gathered(requests: list[Request]) -> Ticket:
    make, *terms = requests[0].kind
    job = make([request.row for request in requests], *terms)
    job.arrived = requests[0].arrived
    return Ticket(job, partial(_share_out, requests), requests)


def _share_out(requests: list[Request], answers: list[Any] | Exception) -> None:
    for number, request in enumerate(requests):
        request.deliver(answers if isinstance(answers, Exception) else answers[number])
