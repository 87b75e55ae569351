"""Making a model that starts with a past: imported from a file, or copied from another.

It starts from a checkpoint. Nothing can use it until its log is trimmed to that checkpoint, which is the last
step, so one that was interrupted is never served.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import IO

import msgspec

from afterlabel_server.engine import archive, blobs, checkpoints, slots, vetting
from afterlabel_server.engine.archive import Kind
from afterlabel_server.engine.jobs import FEW_ROWS, Query
from afterlabel_server.engine.lanes import Lanes
from afterlabel_server.model import checkpoint
from afterlabel_server.model.entries import (
    Labelled,
    LogEntry,
    Seeded,
    decode_entry,
    encode_entry,
    versions_in,
)
from afterlabel_server.model.ledger import Ledger
from afterlabel_server.model.model import Model
from afterlabel_server.model.spec import Spec
from afterlabel_server.problems import Problem
from afterlabel_server.store.protocol import (
    ABSENT,
    CHUNK_BYTES,
    TAG_BYTES,
    Change,
    Checkpoint,
    Cursor,
    Diverged,
    Slot,
    Store,
    Unavailable,
    new_origin,
)


class _Log:
    """Writes for a model that no one else can use yet, in groups."""

    def __init__(self, store: Store, name: str, origin: bytes, spec: Spec) -> None:
        self.cursor = Cursor(0, origin)
        self._store, self._name, self._spec = store, name, spec
        self._changes: list[Change] = []
        self._bytes = 0

    async def append(self, entry: LogEntry, content: bytes, before: int) -> None:
        change = Change(content=content, token=slots.new_tag())
        for version, example in enumerate(entry.examples, before) if isinstance(entry, Labelled) else ():
            if example.id is not None:
                change.marks[slots.id_key(example.id)] = slots.write(
                    slots.mark_of(example, version, example.label)
                )
        if len(content) > CHUNK_BYTES:
            change.content = await blobs.upload(self._store, self._name, content)
        await self._add(change, len(content))

    async def keep(self, id: str, record: slots.Pending) -> None:
        key, value = slots.id_key(id), slots.write(record)
        await self._add(Change({key: ABSENT}, {key: value}), len(value))

    async def _add(self, change: Change, size: int) -> None:
        self._changes.append(change)
        self._bytes += size
        if self._bytes > CHUNK_BYTES or len(self._changes) >= FEW_ROWS:
            await self.flush()

    async def flush(self) -> None:
        while changes := self._changes:
            self._changes, self._bytes = [], 0
            results = (await self._store.exchange(self._name, self.cursor, changes, slots.now())).results
            for change, result in zip(changes, results or (), strict=True):
                if result.position:
                    self.cursor = Cursor(result.position, change.token)
                elif change.content:
                    raise Diverged
                elif not result.applied and self._still_waits(change, result.found):
                    self._changes.append(change)

    def _still_waits(self, change: Change, found: dict[bytes, Slot | None]) -> bool:
        """A prediction gives way to its own label, but not to that of other features under its id."""
        for key, slot in found.items():
            held, own = slots.read(slot, self._spec), slots.read(Slot(0, change.pending[key]), self._spec)
            if (
                not isinstance(own, slots.Pending)
                or not isinstance(held, slots.Mark)
                or held.digest == own.features.digest()
            ):
                return False
            change.expect[key] = slot.value[:TAG_BYTES] if slot else ABSENT
        return True


@asynccontextmanager
async def _seeded(store: Store, name: str, model: Model, note: Seeded) -> AsyncIterator[_Log]:
    origin = new_origin(slots.now(), seeded=True)
    if await store.create(name, origin, model.spec.dump()) is not None:
        raise Problem("spec_conflict", f"Model {name!r} exists. Use another name, or delete it first.")
    try:
        log = _Log(store, name, origin, model.spec)
        await log.append(note, encode_entry(note), model.version)
        await log.flush()
        start, ledger = log.cursor, model.ledger
        model.apply(note)
        ledger.floor, ledger.floor_latest, ledger.claim, ledger.rebuilt = (
            model.version,
            ledger.latest,
            None,
            None,
        )
        yield log
        await log.flush()
        data = await asyncio.to_thread(lambda: checkpoint.encode(model.state()))
        blob = await blobs.upload(store, name, data, checkpoints.note(model))
        if not await store.publish(name, Checkpoint(start, blob)):
            raise Diverged
        await store.trim(name, blob.id)
    except Exception:
        with suppress(Unavailable):
            if (info := await store.info(name)) and info.origin == origin and not info.floor:
                await store.delete(name)
        raise


async def import_file(store: Store, name: str, file: IO[bytes], model: Model, by: str | None) -> None:
    """`model` is what `vetting.vet` made of the file."""
    version = model.version

    async def payloads(wanted: Kind) -> AsyncIterator[bytes]:
        frames = (payload for kind, payload in archive.frames(file) if kind == wanted)
        while payload := await asyncio.to_thread(next, frames, b""):
            yield payload

    async with _seeded(store, name, model, Seeded(None, at=slots.now(), by=by)) as log:
        async for payload in payloads(Kind.ENTRY):
            entry = decode_entry(payload)
            await log.append(entry, payload, version)
            version += versions_in(entry)
        async for payload in payloads(Kind.PENDING):
            for id, record in vetting.decode_pending(payload):
                await log.keep(id, record)


async def copy_model(store: Store, lanes: Lanes, name: str, wanted: Spec, by: str | None) -> None:
    """It has the other's knowledge, classes and version, and its own history and metrics."""
    assert wanted.copy_of

    def look(model: Model) -> tuple[Spec, memoryview]:
        if model.ledger.owed:
            raise Problem("overloaded", f"Model {wanted.copy_of!r} is being rebuilt. Retry shortly.")
        fields = model.spec.model_dump(mode="json") | msgspec.json.decode(model.pipeline.recipe.recipe_json())
        own = wanted.model_dump(mode="json", include=wanted.model_fields_set)
        return Spec.model_validate(fields | own), checkpoint.encode(model.state())

    spec, data = await lanes.run(wanted.copy_of, Query(look, rows=1000))
    model = Model(spec)
    await asyncio.to_thread(lambda: model.restore(checkpoint.decode(data)))
    model.ledger, model.honoured, model.challengers = Ledger(model.version, model.ledger.latest), 0, {}
    model.forget_metrics()
    async with _seeded(store, name, model, Seeded(wanted.copy_of, at=slots.now(), by=by)):
        pass
