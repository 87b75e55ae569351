"""The verbs that change a model other than by a label. Each waits for the rebuild that it causes, if asked to."""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from afterlabel_server.engine import edits, slots
from afterlabel_server.engine.edits import Caller, Decide, Editing
from afterlabel_server.engine.jobs import Lookup, Query
from afterlabel_server.engine.lanes import Lanes
from afterlabel_server.engine.past import Past
from afterlabel_server.engine.rebuilder import LONGEST_WAIT, Rebuilder
from afterlabel_server.model.entries import Id, Note, Retracted, Selection
from afterlabel_server.model.model import Model
from afterlabel_server.problems import Problem
from afterlabel_server.store.protocol import Store


class Changed(Struct):
    version: int
    labels: Annotated[int, Meta(description="The labels that were taken back, or in a dry run would be.")]
    rebuilding: Annotated[bool, Meta(description="The change is durable, but is not yet in effect.")]


class Wanted(NamedTuple):
    """Labels to retract. Times are in microseconds."""

    ids: Sequence[Id] | None = None
    source: str | None = None
    from_version: int | None = None
    to_version: int | None = None
    since: int | None = None
    until: int | None = None


class Repairs:
    def __init__(self, store: Store, lanes: Lanes, rebuilder: Rebuilder) -> None:
        self._store, self._lanes, self._rebuilder = store, lanes, rebuilder

    async def edit(self, name: str, decide: Decide, caller: Caller, wait: bool = True) -> Changed:
        done = await self._lanes.run(name, Editing(decide, caller))
        state = await self._rebuilder.wait(name, done.version, LONGEST_WAIT * wait)
        return Changed(done.version, done.labels, state.honoured_version < done.version)

    async def _preview(self, name: str, decide: Decide, labels: int) -> Changed:
        def look(model: Model) -> Changed:
            if (reach := getattr(decide(model), "reach", None)) is not None:
                edits.require_kept(model.ledger.floor, reach)
            return Changed(model.version, labels, False)

        return await self._lanes.run(name, Query(look))

    async def roll_back(
        self, name: str, to: int | str, caller: Caller, *, dry_run: bool = False, wait: bool = True
    ) -> Changed:
        version = await self._lanes.run(name, Query(lambda model: edits.version_named(model, to)))
        past = await Past.of(self._store, self._lanes, name)
        edits.require_kept(past.ledger.floor, version)
        labels = (await past.covered(Selection(version + 1, past.ledger.version))).labels

        def decide(model: Model) -> Note | None:
            return edits.roll_back(model, version, labels + model.version - past.ledger.version)

        return await (
            self._preview(name, decide, labels) if dry_run else self.edit(name, decide, caller, wait)
        )

    async def retract(
        self, name: str, wanted: Wanted, caller: Caller, *, dry_run: bool = False, wait: bool = True
    ) -> Changed:
        ids = None if wanted.ids is None else await self._labelled(name, wanted.ids)
        past = await Past.of(self._store, self._lanes, name)
        ledger = past.ledger
        # Each condition may show that the labels begin only after some version.
        bounds = [0, (wanted.from_version or 1) - 1]
        if ids is not None:
            bounds.append(min(ids.values(), default=ledger.version))
        if wanted.source is not None:
            unlisted = ledger.version if ledger.unlisted_sources is None else ledger.unlisted_sources
            bounds.append(ledger.sources.get(wanted.source, unlisted))
        if wanted.since is not None and wanted.since > ledger.floor_latest:
            bounds.append(ledger.floor)
        edits.require_kept(ledger.floor, max(bounds))
        last = ledger.version if wanted.to_version is None else min(wanted.to_version, ledger.version)
        selection = Selection(max(bounds) + 1, last, ids, wanted.source, wanted.since, wanted.until)
        labels, selection.first, reach = await past.covered(selection)

        def decide(model: Model) -> Note | None:
            if model.ledger.rolled_back != ledger.rolled_back:
                raise Problem("overloaded", "A rollback came while the labels were being counted. Retry.")
            return Retracted(selection, labels, reach=reach) if labels else None

        return await (
            self._preview(name, decide, labels) if dry_run else self.edit(name, decide, caller, wait)
        )

    async def _labelled(self, name: str, ids: Sequence[Id]) -> dict[str, int]:
        """Those of the ids that have a label, each with the version that it came after."""

        def look(model: Model, records: list[slots.Record | None]) -> dict[str, int]:
            found = {}
            for id, record in zip(ids, records, strict=True):
                if isinstance(record, slots.Mark):
                    found[str(id)] = record.since
                elif record is None and model.ledger.floor:
                    raise Problem(
                        "history_trimmed",
                        f"id {id!r} has no label in the history, which is kept after version {model.ledger.floor}.",
                    )
            return found

        await self._rebuilder.wait(name, None, LONGEST_WAIT)  # a rebuild brings the ids' records up to date
        return await self._lanes.run(name, Lookup(list(map(slots.id_key, ids)), look))
