"""Saving, loading and thinning a model's checkpoints."""

import asyncio
import logging

from afterlabel_server.engine import blobs
from afterlabel_server.learners import Unreadable
from afterlabel_server.model import checkpoint
from afterlabel_server.model.ledger import Ledger
from afterlabel_server.model.model import Model
from afterlabel_server.model.spec import load_spec
from afterlabel_server.problems import Problem
from afterlabel_server.store.protocol import Checkpoint, Cursor, Diverged, Info, Store

log = logging.getLogger(__name__)
_MOST = 12
_FEWEST = 3


def note(model: Model) -> str:
    return f"{model.version} {model.honoured}"


def version_of(kept: Checkpoint) -> int:
    return int(blobs.note_of(kept.blob).split()[0])


def honours(kept: Checkpoint) -> int:
    return int(blobs.note_of(kept.blob).split()[1])


def is_intact(kept: Checkpoint, ledger: Ledger) -> bool:
    """Whether it is still what the labels up to it would give."""
    return version_of(kept) <= ledger.intact(honours(kept))


def not_found(name: str) -> Problem:
    return Problem("model_not_found", f"There is no model {name!r}. Make it with PUT /v1/models/{{name}}.")


async def info_of(store: Store, name: str) -> Info:
    info = await store.info(name)
    if info is None:
        raise not_found(name)
    return info


async def read(store: Store, name: str, kept: Checkpoint) -> memoryview | None:
    """The checkpoint's verified bytes. A damaged one is given up, and None returned."""
    data = await blobs.download(store, name, kept.blob)
    try:
        if data is None:
            raise checkpoint.Damaged("a part of it is missing")
        await asyncio.to_thread(checkpoint.verify, data)
    except checkpoint.OtherFormat as other:
        raise Problem(
            "model_damaged", f"A checkpoint of {name!r} cannot be read: {other}. Upgrade."
        ) from None
    except checkpoint.Damaged as damage:
        info = await store.info(name)
        if info is None or kept not in info.checkpoints:
            raise Diverged from None  # it was thinned out while it was being read
        log.error("A checkpoint is damaged: %s", damage, extra={"model": name, "version": version_of(kept)})
        await store.discard(name, kept.blob.id)
        return None
    return data


async def restore(store: Store, name: str, info: Info, kept: Checkpoint) -> Model | None:
    data = await read(store, name, kept)
    if data is None:
        return None
    model = Model(load_spec(info.spec))
    try:
        await asyncio.to_thread(lambda: model.restore(checkpoint.decode(data)))
    except Unreadable as error:
        # The log can still be learned again, where it is kept.
        log.error(
            "A checkpoint cannot be loaded: %s", error, extra={"model": name, "version": version_of(kept)}
        )
        return None
    return model


async def save(store: Store, name: str, cursor: Cursor, note: str, data: memoryview) -> None:
    blob = await blobs.upload(store, name, data, note)
    if await store.publish(name, Checkpoint(cursor, blob)):
        await tidy(store, name)
    else:
        await store.discard(name, blob.id)


async def tidy(store: Store, name: str, ledger: Ledger | None = None, origin: bytes | None = None) -> None:
    """Thin the checkpoints out. With the ledger of a finished rebuild, first give up those that it outdated."""
    info = await store.info(name)
    if info is None or origin not in (None, info.origin):
        return
    outdated = [
        kept
        for kept in info.checkpoints
        if ledger and honours(kept) < ledger.last_edit and not is_intact(kept, ledger)
    ]
    rest = [kept for kept in info.checkpoints if kept not in outdated]
    newest = max(rest, key=lambda kept: (honours(kept), kept), default=None)
    for surplus in outdated + thin(rest, info.usage.log_bytes):
        if surplus != newest:
            await store.discard(name, surplus.blob.id)


def thin(checkpoints: list[Checkpoint], log_bytes: int) -> list[Checkpoint]:
    """Those to give up. The rest lie close together near the newest, and evenly before that.

    The oldest and the two newest always stay. Beyond those, checkpoints take no more room than the log.
    """
    kept, surplus = list(checkpoints), []

    def gap_left(index: int) -> float:
        oldest, before, own, after, newest = (
            version_of(kept[at]) for at in (0, index - 1, index, index + 1, -1)
        )
        return (after - before) / (1 + min(newest - own, (newest - oldest) / 4))

    while len(kept) > _FEWEST and (len(kept) > _MOST or sum(each.blob.size for each in kept) > log_bytes):
        surplus.append(kept.pop(min(range(1, len(kept) - 2), key=gap_left)))
    return surplus
