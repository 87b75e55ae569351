"""A worker's lanes, whose copies stay within a memory budget."""

import asyncio
import time
from collections import Counter, OrderedDict
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from afterlabel_server.engine.copy import Copy
from afterlabel_server.engine.jobs import Job
from afterlabel_server.engine.lane import Lane
from afterlabel_server.engine.queue import Deliver, Request, Ticket, settle
from afterlabel_server.store.protocol import Store

T = TypeVar("T")


class Lanes:
    def __init__(self, store: Store, budget: int) -> None:
        self.nbytes = 0
        self.written: Counter[str] = Counter()
        """Bytes written to each model since the janitor last looked at it."""
        self.on_owed: Callable[[str], object] = str
        """Is told of each model that is seen to need a rebuild."""
        self._store = store
        self._budget = budget
        self._lanes: OrderedDict[str, Lane] = OrderedDict()
        self._batches: set[Job[Any]] = set()
        self._counted: dict[str, int] = {}
        self._latest = "", 0.0

    def __len__(self) -> int:
        return len(self._lanes)

    def get(self, name: str) -> Lane | None:
        return self._lanes.get(name)

    def copy(self, name: str) -> Copy:
        """For a job of this model, while it runs."""
        copy = self._lanes[name].copy
        assert copy
        return copy

    def names(self) -> list[str]:
        return list(self._lanes)

    def run(self, name: str, job: Job[T]) -> asyncio.Future[T]:
        future: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        if job.rows > 1:
            job.crowd = self._batches
            self._batches.add(job)
            future.add_done_callback(lambda _: self._batches.discard(job))
        self._lane(name).submit(Ticket(job, partial(settle, future)))
        return future

    def gather(self, name: str, kind: tuple[Any, ...], row: Any, size: int, deliver: Deliver) -> None:
        """Runs one row in a job with whatever others of its kind are waiting."""
        now = time.monotonic()
        self._latest = name, now
        self._lane(name).submit(Request(kind, row, size, deliver, now))

    def _lane(self, name: str) -> Lane:
        lane = self._lanes.get(name)
        if lane is None:
            lane = self._lanes[name] = Lane(
                name, self._store, self._account, partial(self._others_active, name)
            )
        self._lanes.move_to_end(name)
        return lane

    def _others_active(self, name: str) -> bool:
        other, at = self._latest
        return other != name and time.monotonic() - at < 0.1

    def drop(self, name: str) -> None:
        lane = self._lanes.get(name)
        if lane and lane.idle:
            del self._lanes[name]
            self.nbytes -= self._counted.pop(name, 0)

    async def drain(self) -> None:
        for lane in list(self._lanes.values()):
            await lane.drain()

    def _account(self, lane: Lane, written: int) -> None:
        if written:
            self.written[lane.name] += written
        nbytes = lane.copy.nbytes if lane.copy else 0
        self.nbytes += nbytes - self._counted.get(lane.name, 0)
        self._counted[lane.name] = nbytes
        if lane.copy is None:
            self.drop(lane.name)
        elif lane.copy.model.ledger.owed:
            self.on_owed(lane.name)
        while self.nbytes > self._budget:
            # The lane in use stays even if it alone is over the budget; it would only be loaded again.
            oldest = next((other for other in self._lanes.values() if other.idle and other is not lane), None)
            if oldest is None:
                break
            self.drop(oldest.name)
