"""Saving, loading and thinning a model's checkpoints."""

import asyncio
import logging

from afterlabel_server.engine import blobs
from afterlabel_server.model import checkpoint
from afterlabel_server.model.model import Model
from afterlabel_server.model.spec import load_spec
from afterlabel_server.problems import Problem
from afterlabel_server.store.protocol import Checkpoint, Cursor, Diverged, Info, Store

log = logging.getLogger(__name__)
_MOST = 12
_FEWEST = 3


def version_of(kept: Checkpoint) -> int:
    return int(blobs.note_of(kept.blob))


def not_found(name: str) -> Problem:
    return Problem("model_not_found", f"There is no model {name!r}. Make it with PUT /v1/models/{{name}}.")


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


async def load(store: Store, name: str) -> tuple[Model, Cursor, Info]:
    """The model at its newest sound checkpoint, or at the start of its log."""
    info = await store.info(name)
    if info is None:
        raise not_found(name)
    model = Model(load_spec(info.spec))
    for kept in reversed(info.checkpoints):
        if data := await read(store, name, kept):
            model.restore(await asyncio.to_thread(checkpoint.decode, data))
            return model, kept.cursor, info
    if info.floor:
        raise Problem(
            "model_damaged",
            f"Every checkpoint of {name!r} is damaged and its log is trimmed. Restore the store from a backup.",
        )
    return model, Cursor(0, info.origin), info


async def save(store: Store, name: str, cursor: Cursor, version: int, data: memoryview) -> None:
    blob = await blobs.upload(store, name, data, str(version))
    if not await store.publish(name, Checkpoint(cursor, blob)):
        await store.discard(name, blob.id)
    elif info := await store.info(name):
        for surplus in thin(info.checkpoints, info.usage.log_bytes):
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
