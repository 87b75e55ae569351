"""Bringing a model into memory: from a checkpoint, or by learning its revised history again."""

import asyncio
from collections.abc import Awaitable, Callable

from afterlabel_server.engine import checkpoints, history
from afterlabel_server.engine.copy import Copy
from afterlabel_server.engine.history import Place, Step
from afterlabel_server.model import checkpoint
from afterlabel_server.model.entries import Rebuilt
from afterlabel_server.model.ledger import Ledger
from afterlabel_server.model.model import Model
from afterlabel_server.model.revision import Revision
from afterlabel_server.model.spec import load_spec
from afterlabel_server.problems import Problem
from afterlabel_server.store.protocol import Blob, Checkpoint, Cursor, Diverged, Info, Store, is_seeded

Watcher = Callable[[Copy, Revision, list[tuple[int, Step]], float], Awaitable[None]]
"""Is shown each run of entries once it is applied, and the share of the work that is done."""


async def ready_info(store: Store, name: str) -> Info:
    info = await checkpoints.info_of(store, name)
    if is_seeded(info.origin) and not info.floor:
        raise Problem(
            "model_incomplete",
            f"Model {name!r} is still being imported or copied. If that was interrupted, delete it and start again.",
        )
    return info


async def load(store: Store, name: str, stale: Copy | None = None) -> Copy:
    """The newest sound state. `stale` is a copy that met a rebuild, whose result this must then hold."""
    info = await ready_info(store, name)
    ledger = stale.model.ledger if stale and stale.origin == info.origin else None
    needed = ledger.announced if ledger else 0
    if ledger and ledger.rebuilt and all(checkpoints.honours(kept) < needed for kept in info.checkpoints):
        # A rebuild is announced before its checkpoint is published, and its worker may have died in between.
        await store.publish(name, announced_checkpoint(ledger.rebuilt))
        info = await ready_info(store, name)
    for kept in sorted(info.checkpoints, key=lambda each: (checkpoints.honours(each), each), reverse=True):
        # One from the middle of a rebuild honours edits that it has not reached, so only a rebuild can go on from it.
        if needed <= checkpoints.honours(kept) <= checkpoints.version_of(kept) and (
            model := await checkpoints.restore(store, name, info, kept)
        ):
            return Copy(model, kept.cursor, info)
    floor = [checkpoints.honours(kept) for kept in info.checkpoints if kept.cursor.position == info.floor]
    copy = await build(store, name, max([needed, *floor]), ledger)
    copy.checkpoint_soon()
    return copy


def announced_checkpoint(entry: Rebuilt) -> Checkpoint:
    return Checkpoint(Cursor(entry.position, entry.token), Blob(entry.blob, entry.size))


async def _base(store: Store, name: str, info: Info, honours: int, ledger: Ledger | None) -> Copy:
    """The newest state whose past no edit has changed. No edit reaches behind the floor."""
    for kept in reversed(info.checkpoints):
        intact = kept.cursor.position == info.floor or (ledger and checkpoints.is_intact(kept, ledger))
        if (
            intact
            and checkpoints.honours(kept) <= honours
            and (model := await checkpoints.restore(store, name, info, kept))
        ):
            return Copy(model, kept.cursor, info)
    if info.floor:
        if any(checkpoints.honours(kept) > honours for kept in info.checkpoints):
            raise Diverged  # a later rebuild has finished meanwhile
        raise Problem(
            "model_damaged",
            f"Every checkpoint of {name!r} is damaged and its log is trimmed. Restore the store from a backup.",
        )
    return Copy(Model(load_spec(info.spec)), Cursor(0, info.origin), info)


async def build(
    store: Store, name: str, honours: int, ledger: Ledger | None, watch: Watcher | None = None
) -> Copy:
    """The model at version `honours`, with every edit up to there honoured."""
    info = await ready_info(store, name)
    copy = await _base(store, name, info, honours, ledger)
    start = Place(copy.cursor, copy.model.version)
    if start.version >= honours:
        copy.model.honoured = honours
        return copy
    revision = await history.revision(store, name, start, honours, ledger.announced if ledger else honours)
    if not start.version:
        # Edits can change the declared classes, and with them the rule that learns.
        fresh = Model(copy.model.spec, revision)
        fresh.ledger, fresh.fixed, fresh.offers = copy.model.ledger, copy.model.fixed, copy.model.offers
        copy = Copy(fresh, copy.cursor, info)
    copy.model.honoured = honours
    async for run in history.runs(store, name, start, honours):
        await asyncio.to_thread(copy.apply_all, [step for _, step in run], revision)
        if watch:
            await watch(copy, revision, run, (copy.model.version - start.version) / (honours - start.version))
        # So that the next edit nearby need not start as far back, nor the next worker if this one dies.
        if watch and copy.model.version < honours and copy.checkpoint_due():
            data = await asyncio.to_thread(lambda: checkpoint.encode(copy.model.state()))
            copy.note_checkpoint(copy.cursor.position)
            await checkpoints.save(store, name, copy.cursor, checkpoints.note(copy.model), data)
    return copy
