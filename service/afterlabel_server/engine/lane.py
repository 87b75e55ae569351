"""Group commit for one model on one worker.

Jobs that wait together share one exchange with the store, which also brings the entries of other workers.
Only the lane touches its copy, one step at a time, so the copy needs no lock.
"""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from afterlabel_server.engine import blobs, checkpoints, history, replay
from afterlabel_server.engine.copy import Copy
from afterlabel_server.engine.jobs import FEW_ROWS, Job
from afterlabel_server.engine.slots import new_tag, now
from afterlabel_server.model import checkpoint
from afterlabel_server.model.entries import encode_entry, versions_in
from afterlabel_server.problems import Problem
from afterlabel_server.store.protocol import (
    CHUNK_BYTES,
    Blob,
    Change,
    Cursor,
    Diverged,
    Entry,
    Result,
    Store,
    Unavailable,
)

T = TypeVar("T")
log = logging.getLogger(__name__)
MOST_WAITING = 512
PATIENCE = 20.0
_GROUP_BYTES = 1 << 20
_WAITING: Any = object()


@dataclass(slots=True)
class _Ticket:
    job: Job[Any]
    future: asyncio.Future[Any]
    change: Change | None = None
    planned: bool = False
    answer: Any = _WAITING
    """A result or an exception. It may be set in a thread, where the future must not be touched."""


class Lane:
    def __init__(
        self,
        name: str,
        store: Store,
        on_round: Callable[["Lane", int], None],
        others_active: Callable[[], bool],
    ) -> None:
        """`on_round` is told the bytes that each round wrote."""
        self.name = name
        self.copy: Copy | None = None
        self._store = store
        self._on_round = on_round
        self._others_active = others_active
        self._waiting: list[_Ticket] = []
        self._running: asyncio.Task[None] | None = None
        self._saving: asyncio.Task[None] | None = None
        self._contended = False
        self._tried = 0

    @property
    def idle(self) -> bool:
        return self._running is None and self._saving is None

    def submit(self, job: Job[T]) -> asyncio.Future[T]:
        if len(self._waiting) >= MOST_WAITING:
            raise Problem(
                "overloaded", f"{MOST_WAITING} requests already wait for this model. Retry shortly."
            )
        loop = asyncio.get_running_loop()
        ticket = _Ticket(job, loop.create_future())
        self._waiting.append(ticket)
        if self._running is None:
            self._running = loop.create_task(self._run())
        return ticket.future

    async def drain(self) -> None:
        while task := self._running or self._saving:
            await asyncio.shield(task)

    async def _run(self) -> None:
        group: list[_Ticket] = []
        while self._waiting:
            # With half of the callers in each group, one half is parsed while the store has the other.
            group = self._next_group(max(8, (len(group) + len(self._waiting) + 1) // 2))
            written = 0
            try:
                written = await self._round(group)
            except Diverged:
                self.copy = None
            except Exception as error:
                if isinstance(error, Unavailable):
                    # Those behind would only wait for the same failure.
                    group, self._waiting = group + self._waiting, []
                else:
                    self.copy = None
                for ticket in group:
                    ticket.answer = error if ticket.answer is _WAITING else ticket.answer
            self._waiting[:0] = [ticket for ticket in group if not _resolve(ticket)]
            if not self._waiting:
                self._running = None
            self._on_round(self, written)

    def _next_group(self, most: int) -> list[_Ticket]:
        rows = size = count = 0
        for ticket in self._waiting[:most]:
            rows, size = rows + ticket.job.rows, size + ticket.job.size
            if count and (rows > FEW_ROWS or size > _GROUP_BYTES):
                break
            count += 1
        group, self._waiting = self._waiting[:count], self._waiting[count:]
        return group

    async def _round(self, group: list[_Ticket]) -> int:
        if self.copy is None or self.copy.model.stale:
            self.copy = await replay.load(self._store, self.name, self.copy)
            # A checkpoint may be older than what the last copy knew.
            for ticket in group + self._waiting:
                ticket.job.doubt()
        copy = self.copy
        rows = sum(ticket.job.rows for ticket in group)
        await copy.compute(partial(self._plan, copy, group), rows)
        sent = [(ticket, ticket.change) for ticket in group if ticket.change]
        if not sent:
            return 0
        changes = [change for _, change in sent]
        for change in changes:
            if isinstance(change.content, bytes) and len(change.content) > CHUNK_BYTES:
                change.content = await blobs.upload(
                    self._store, self.name, change.content, others_active=self._others_active
                )

        results = await self._exchange(copy, changes)
        if results is not None:
            await copy.compute(partial(self._conclude, copy, sent, results), rows)
            # One taken while a rebuild is owed would be out of date at once.
            if (
                self._saving is None
                and copy.checkpoint_due()
                and not (copy.model.ledger.owed or copy.model.stale)
            ):
                data = await copy.compute(lambda: checkpoint.encode(copy.model.state()), copy.nbytes // 2000)
                copy.note_checkpoint(copy.cursor.position)
                self._saving = asyncio.create_task(
                    self._save(copy.cursor, checkpoints.note(copy.model), data)
                )
        written = 0
        for index, change in enumerate(changes):
            if results and results[index].applied:
                written += _size(change.content) + sum(map(len, change.pending.values()))
            elif isinstance(change.content, Blob):
                await self._store.discard(self.name, change.content.id)
        return written

    async def _exchange(self, copy: Copy, changes: list[Change]) -> list[Result] | None:
        """None if the copy was too far behind for the changes to be tried."""
        while True:
            reply = await self._store.exchange(self.name, copy.cursor, changes, now())
            self._contended = bool(reply.tail)
            persist = reply.results is None and _worth_resending(changes)
            far = reply.checkpoint > copy.cursor.position + 8 * len(reply.tail)
            # Each checkpoint is tried once, since it may turn out to be damaged.
            if reply.results is None and far and not persist and reply.checkpoint != self._tried:
                self._tried, self.copy = reply.checkpoint, None
                return None
            if reply.tail:
                await self._follow(copy, reply.tail)
            copy.note_checkpoint(reply.checkpoint)
            if reply.results is not None or not persist:
                return reply.results

    def _plan(self, copy: Copy, group: list[_Ticket]) -> None:
        for ticket in group:
            job = ticket.job
            ticket.change, ticket.planned = None, False
            if job.fresh or job.may_guess(self._contended):
                try:
                    ticket.change, ticket.planned = job.plan(copy.model), True
                    if job.entry:
                        ticket.change.content, ticket.change.token = encode_entry(job.entry), new_tag()
                    continue
                except Exception as error:
                    if job.fresh or not isinstance(error, Problem):
                        ticket.change, ticket.answer = None, error
                        continue
            ticket.change = job.read()

    async def _follow(self, copy: Copy, tail: list[Entry]) -> None:
        """Apply the entries of other workers."""
        async for run in history.decoded(self._store, self.name, tail):
            await copy.compute(
                partial(copy.apply_all, run), sum(versions_in(step.entry) or 1 for step in run)
            )

    def _conclude(self, copy: Copy, sent: list[tuple[_Ticket, Change]], results: list[Result]) -> None:
        for (ticket, change), result in zip(sent, results, strict=True):
            job, outcomes = ticket.job, []
            if result.position:
                assert job.entry
                outcomes = copy.apply(Cursor(result.position, change.token), job.entry, _size(change.content))
            try:
                # What only reads must not be answered from a state that a rebuild has replaced.
                wrote = job.entry or change.pending or change.marks
                if ticket.planned and result.applied and (wrote or not copy.model.stale):
                    ticket.answer = job.finish(copy.model, outcomes)
                else:
                    job.note(change, result)
            except Exception as error:
                ticket.answer = error

    async def _save(self, cursor: Cursor, note: str, data: memoryview) -> None:
        try:
            await checkpoints.save(self._store, self.name, cursor, note, data)
        except Unavailable as error:
            log.warning("A checkpoint could not be saved: %s", error, extra={"model": self.name})
        finally:
            self._saving = None


def _worth_resending(changes: list[Change]) -> bool:
    """The log moves on during a long upload, so to plan and upload again would only fall behind again."""
    depends_on_cursor = any(change.strict or change.schema for change in changes)
    return not depends_on_cursor and any(isinstance(change.content, Blob) for change in changes)


def _size(content: bytes | Blob) -> int:
    return content.size if isinstance(content, Blob) else len(content)


def _resolve(ticket: _Ticket) -> bool:
    if ticket.answer is _WAITING and time.monotonic() - ticket.job.arrived > PATIENCE:
        ticket.answer = Problem("overloaded", f"The model was busy for {PATIENCE:g} s. Retry shortly.")
    if ticket.future.cancelled():
        return True
    if isinstance(ticket.answer, Exception):
        ticket.future.set_exception(ticket.answer)
    elif ticket.answer is not _WAITING:
        ticket.future.set_result(ticket.answer)
    return ticket.future.done()
