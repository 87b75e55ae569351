"""A model as one file, written while it goes on learning."""

import asyncio
from collections.abc import AsyncIterator
from functools import partial

import msgspec

from afterlabel_server.engine import archive, checkpoints, history, replay, slots
from afterlabel_server.engine.archive import Kind
from afterlabel_server.engine.jobs import Lookup
from afterlabel_server.engine.lanes import Lanes
from afterlabel_server.model import checkpoint
from afterlabel_server.model.entries import Claimed, Fixed, LogEntry, Rebuilt, Trimmed, encode_entry
from afterlabel_server.model.model import Model, is_opaque
from afterlabel_server.problems import Problem
from afterlabel_server.store.protocol import Cursor, Diverged, Store

_PAGE = 64


def _page(keys: list[bytes], model: Model, records: list[slots.Record | None]) -> bytes:
    pairs = zip(map(slots.id_of, keys), records, strict=True)
    return msgspec.msgpack.encode([pair for pair in pairs if isinstance(pair[1], slots.Pending)])


def _frames(writer: archive.Writer, entries: list[LogEntry]) -> bytes:
    # Those left out speak of this store. The edits that they settled are rebuilt after the import.
    kept = [entry for entry in entries if not isinstance(entry, Claimed | Rebuilt | Trimmed)]
    return b"".join(writer.frame(Kind.ENTRY, encode_entry(entry)) for entry in kept)


async def export(store: Store, lanes: Lanes, name: str) -> AsyncIterator[bytes]:
    """Refusals come before the first bytes."""
    info = await replay.ready_info(store, name)
    cursor, writer = Cursor(0, info.origin), archive.Writer()
    start = archive.START + writer.frame(Kind.SPEC, info.spec)
    fixed: list[LogEntry] = []
    if info.floor:
        kept = next(each for each in info.checkpoints if each.cursor.position == info.floor)
        cursor, base = kept.cursor, await checkpoints.read(store, name, kept)
        if base is None:
            raise Problem("model_damaged", f"The checkpoint at the start of {name!r}'s history is damaged.")
        state = await asyncio.to_thread(checkpoint.decode, base)
        if not checkpoints.version_of(kept):
            fixed = [Fixed(what, value.tobytes()) for what, value in state["fixed"].items()]
        elif is_opaque(state):
            raise Problem(
                "history_trimmed",
                "River's learners can be exported only with their whole history, as their state is opaque.",
            )
        else:
            start += await asyncio.to_thread(writer.frame, Kind.CHECKPOINT, base)
    yield start

    # These come first: one that is labelled meanwhile is then in the log, if no longer among them.
    after: bytes | None = b""
    while after is not None:
        keys, after = await store.list_pending(name, after, _PAGE)
        yield writer.frame(Kind.PENDING, await lanes.run(name, Lookup(keys, partial(_page, keys))))
    now = await replay.ready_info(store, name)
    if now.origin != info.origin:
        raise Diverged
    yield _frames(writer, fixed)
    async for run in history.steps(store, name, cursor, lambda at: at.position < now.head):
        yield await asyncio.to_thread(_frames, writer, [step.entry for step in run])
    yield writer.frame(Kind.END, b"")
