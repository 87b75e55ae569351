"""Group commit for one model on one worker.

Jobs that wait together share one exchange with the store, which also brings the entries of other workers.
Only the lane touches its copy, one step at a time, so the copy needs no lock.
"""

import asyncio
import logging
from collections.abc import Callable
from functools import partial

from afterlabel_server.engine import blobs, checkpoints, history, replay
from afterlabel_server.engine.copy import Copy
from afterlabel_server.engine.queue import WAITING, Queue, Request, Ticket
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

log = logging.getLogger(__name__)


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
        self._queue = Queue()
        self._running: asyncio.Task[None] | None = None
        self._saving: asyncio.Task[None] | None = None
        self._contended = False
        self._tried = 0

    @property
    def idle(self) -> bool:
        return self._running is None and self._saving is None

    def submit(self, item: Ticket | Request) -> None:
        self._queue.add(item)
        if self._running is None:
            self._running = asyncio.create_task(self._run())

    async def drain(self) -> None:
        while task := self._running or self._saving:
            await asyncio.shield(task)

    async def _run(self) -> None:
        queue = self._queue
        while queue.waiting:
            group, written = queue.next_group(), 0
            try:
                written = await self._round(group)
            except Diverged:
                self.copy = None
            except Exception as error:
                if isinstance(error, Unavailable):
                    group += queue.take_all()  # those behind would only wait for the same failure
                else:
                    self.copy = None
                for ticket in group:
                    ticket.answer = error if ticket.answer is WAITING else ticket.answer
            queue.waiting[:0] = [again for ticket in group for again in ticket.resolve()]
            if not queue.waiting:
                self._running = None
            self._on_round(self, written)

    async def _round(self, group: list[Ticket]) -> int:
        if self.copy is None or self.copy.model.stale:
            self.copy = await replay.load(self._store, self.name, self.copy)
            # A checkpoint may be older than what the last copy knew.
            for ticket in *group, *self._queue.waiting:
                if isinstance(ticket, Ticket):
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

    def _plan(self, copy: Copy, group: list[Ticket]) -> None:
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

    def _conclude(self, copy: Copy, sent: list[tuple[Ticket, Change]], results: list[Result]) -> None:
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
    depends_on_cursor = any(change.strict or change.schema or change.guarded for change in changes)
    return not depends_on_cursor and any(isinstance(change.content, Blob) for change in changes)


def _size(content: bytes | Blob) -> int:
    return content.size if isinstance(content, Blob) else len(content)
