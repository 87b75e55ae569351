"""Questions about the kept history: which labels stand, and which of them a selection covers."""

import asyncio
from collections.abc import AsyncIterator
from typing import Annotated, NamedTuple

import msgspec
import numpy as np
from msgspec import UNSET, Meta, Raw, Struct, UnsetType

from afterlabel_server.engine import checkpoints, history, replay
from afterlabel_server.engine.history import Place, Step
from afterlabel_server.engine.jobs import Query
from afterlabel_server.engine.lanes import Lanes
from afterlabel_server.engine.slots import SECOND
from afterlabel_server.features.packed import Packed
from afterlabel_server.features.vectors import Sparse
from afterlabel_server.model.checkpoint import packed, unpacked
from afterlabel_server.model.entries import Id, Labelled, Selection, as_json
from afterlabel_server.model.labels import Classes, Label, Naming
from afterlabel_server.model.ledger import Ledger
from afterlabel_server.model.model import Model
from afterlabel_server.model.revision import Revision, claims_in
from afterlabel_server.store.protocol import Cursor, Store


class Row(Struct):
    """One label as it stands now."""

    version: int
    at: Annotated[float, Meta(description="Unix time of the label, or of its correction.")]
    id: Id | None
    label: Label
    weight: float
    source: str | None
    predicted: Annotated[
        Label | None, Meta(description="The answer that was served, if a prediction came first.")
    ]
    corrected: bool
    metadata: Raw
    features: Annotated[Raw | UnsetType, Meta(description="An array, or the sparse form.")] = UNSET
    thumbnail: bytes | UnsetType = UNSET


class Columns(NamedTuple):
    features: bool
    thumbnails: bool


class Covered(NamedTuple):
    labels: int
    first: int
    reach: int


class Past:
    """One model's history as of one moment."""

    def __init__(self, store: Store, name: str, ledger: Ledger, naming: Naming, places: list[Place]) -> None:
        self.ledger = ledger
        self._store, self._name, self._places = store, name, sorted(places)
        self._classes = Classes((), naming)

    @classmethod
    async def of(cls, store: Store, lanes: Lanes, name: str) -> "Past":
        def look(model: Model) -> tuple[Ledger, Naming, list[Place]]:
            ledger, naming = packed(model.ledger), packed(model.schema.classes.naming)
            return unpacked(ledger, Ledger), unpacked(naming, Naming), list(lanes.copy(name).waypoints)

        ledger, naming, places = await lanes.run(name, Query(look, rows=32))
        info = await replay.ready_info(store, name)
        places += [Place(kept.cursor, checkpoints.version_of(kept)) for kept in info.checkpoints]
        places.append(Place(Cursor(0, info.origin), 0))
        return cls(
            store, name, ledger, naming, [place for place in places if place.cursor.position >= info.floor]
        )

    async def _runs(self, after: int) -> AsyncIterator[tuple[Revision, list[tuple[int, Step]]]]:
        start = max((place for place in self._places if place.version <= after), default=self._places[0])
        revision = await history.revision(self._store, self._name, start, self.ledger.last_edit)
        async for run in history.runs(self._store, self._name, start, self.ledger.version):
            yield revision, run

    async def covered(self, selection: Selection) -> Covered:
        """The labels and corrections that stand and are selected."""
        labels, first, reach = 0, selection.last, selection.last
        async for revision, run in self._runs(selection.first - 1):
            for before, (_, entry, _) in run:
                for id, claim in claims_in(before, entry) if isinstance(entry, Labelled) else ():
                    if selection.holds(claim.version, id, claim.source, claim.at) and revision.stands(
                        id, claim
                    ):
                        labels, first, reach = labels + 1, min(first, claim.version), min(reach, claim.since)
        return Covered(labels, first, reach)

    async def lines(self, after: int, source: str | None, columns: Columns) -> AsyncIterator[bytes]:
        """JSON Lines, oldest first."""
        encode = msgspec.json.Encoder().encode_lines
        async for revision, run in self._runs(after):
            for before, (_, entry, _) in run:
                if not isinstance(entry, Labelled):
                    continue
                for start in range(max(after - before, 0), len(entry.examples), 256):
                    numbers = range(start, min(start + 256, len(entry.examples)))
                    rows = (self._row(revision, entry, before, number, columns) for number in numbers)
                    yield encode([row for row in rows if row and source in (None, row.source)])
                    await asyncio.sleep(0)

    def _row(
        self, revision: Revision, entry: Labelled, before: int, number: int, columns: Columns
    ) -> Row | None:
        example, version, show = entry.examples[number], before + number + 1, self._classes.show
        claim = revision.verdict(version, entry, example)
        if claim is None:
            return None
        return Row(
            version,
            claim.at / SECOND,
            example.id,
            show(claim.label),
            example.weight,
            claim.source,
            None if example.served is None else show(example.served),
            claim.version != version,
            as_json(example.attached.metadata if example.attached else b""),
            features_json(example.features) if columns.features else UNSET,
            (columns.thumbnails and example.attached and example.attached.thumbnail) or UNSET,
        )


def features_json(features: Packed) -> Raw:
    x = features.vector()
    if isinstance(x, Sparse):
        form = {"indices": x.indices.tolist(), "values": x.values.tolist(), "dim": features.dim or None}
        return Raw(msgspec.json.encode(form))
    return Raw(msgspec.json.encode(np.asarray(x).tolist()))
