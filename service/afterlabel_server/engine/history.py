"""Reading a stretch of the log, with each entry's version."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Callable
from typing import NamedTuple

from afterlabel_server.engine import blobs
from afterlabel_server.model.entries import LogEntry, decode_entry, versions_in
from afterlabel_server.model.revision import Revision
from afterlabel_server.store.protocol import Blob, Cursor, Diverged, Entry, Store


class Place(NamedTuple):
    cursor: Cursor
    version: int


class Step(NamedTuple):
    cursor: Cursor
    entry: LogEntry
    size: int


async def decoded(store: Store, name: str, tail: list[Entry]) -> AsyncIterator[list[Step]]:
    """Runs of small entries, and each large one alone, so that at most one of those is in memory."""
    waiting = deque(tail)
    while waiting:
        cursor, content = waiting.popleft()
        if isinstance(content, Blob):
            data = await blobs.download(store, name, content)
            if data is None:
                raise Diverged
            yield [Step(cursor, await asyncio.to_thread(decode_entry, data), content.size)]
        else:
            run = [Step(cursor, decode_entry(content), len(content))]
            while waiting and isinstance(content := waiting[0].content, bytes):
                run.append(Step(waiting.popleft().cursor, decode_entry(content), len(content)))
            yield run


async def tail_after(store: Store, name: str, cursor: Cursor) -> list[Entry]:
    return (await blobs.twice(lambda: store.exchange(name, cursor, [], 0))).tail


async def steps(
    store: Store, name: str, cursor: Cursor, wanted: Callable[[Cursor], bool]
) -> AsyncIterator[list[Step]]:
    """Runs of the entries after `cursor`, while more are wanted after the last one."""
    while wanted(cursor):
        tail = await tail_after(store, name, cursor)
        if not tail:
            raise Diverged
        async for run in decoded(store, name, tail):
            yield run
            if not wanted(cursor := run[-1].cursor):
                return


async def runs(store: Store, name: str, start: Place, end: int) -> AsyncIterator[list[tuple[int, Step]]]:
    """The entries after `start` until version `end` is reached, each with the version before it."""
    version = start.version

    def wanted(_: Cursor) -> bool:
        return version < end

    async for run in steps(store, name, start.cursor, wanted):
        numbered = []
        for step in run:
            if version < end:
                numbered.append((version, step))
                version += versions_in(step.entry)
        yield numbered


async def revision(store: Store, name: str, start: Place, last_edit: int, announced: int = 0) -> Revision:
    """Of the edits after `start`, up to and including the one at version `last_edit`."""
    found = Revision()
    async for run in runs(store, name, start, last_edit):
        for before, step in run:
            found.note(before, step.entry)
    found.close(announced)
    return found
