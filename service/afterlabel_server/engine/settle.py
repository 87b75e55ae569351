"""During a rebuild, brings the store's record of ids in line with the revised history.

An id whose label was taken back waits for a label again. One whose label came back is labelled again.
"""

from typing import NamedTuple

from afterlabel_server.engine import slots
from afterlabel_server.engine.history import Step
from afterlabel_server.engine.jobs import FEW_ROWS, Job
from afterlabel_server.model.entries import Example, Labelled
from afterlabel_server.model.labels import Label
from afterlabel_server.model.model import Model
from afterlabel_server.model.revision import Revision
from afterlabel_server.model.teaching import Outcome
from afterlabel_server.store.protocol import CHUNK_BYTES, Change


class Overtaken(Exception):
    """Another worker has taken the rebuild over."""


class Verdict(NamedTuple):
    version: int
    example: Example
    label: Label | None
    """None if it was taken back."""


class Settler:
    def __init__(self, worker: bytes, position: int, intact: int) -> None:
        """`position` is where the rebuild was claimed. Nothing up to version `intact` has changed."""
        self.worker, self.position, self._intact = worker, position, intact
        self._seen: set[str] = set()

    def jobs(self, revision: Revision, run: list[tuple[int, Step]]) -> list["Settle"]:
        pieces: list[list[Verdict]] = []
        size = 0
        for before, (_, entry, _) in run:
            if not isinstance(entry, Labelled):
                continue
            for version, example in enumerate(entry.examples, before + 1):
                if example.id is None or version <= self._intact:
                    continue
                # A later example with the same id has the last word.
                if str(example.id) in self._seen or revision.unsettles(version, entry, example):
                    self._seen.add(str(example.id))
                    if not pieces or len(pieces[-1]) == FEW_ROWS or size > CHUNK_BYTES:
                        pieces, size = [*pieces, []], 0
                    claim = revision.verdict(version, entry, example)
                    pieces[-1].append(Verdict(version, example, claim.label if claim else None))
                    size += example.features.size
        return [Settle(self, piece) for piece in pieces]


class Settle(Job[None]):
    def __init__(self, settler: Settler, verdicts: list[Verdict]) -> None:
        self._keys = [slots.id_key(str(each.example.id)) for each in verdicts]
        super().__init__(self._keys, len(verdicts))
        self._settler, self._verdicts = settler, verdicts

    def may_guess(self, contended: bool) -> bool:
        return False

    def plan(self, model: Model) -> Change:
        claim, position = model.ledger.claim, self._settler.position
        if claim is None or claim.worker != self._settler.worker:
            raise Overtaken
        records: dict[bytes, slots.Record] = {}
        for key, (version, example, label) in zip(self._keys, self._verdicts, strict=True):
            slot = self.slots[key]
            record = records.get(key) or slots.read(slot, model.spec)
            digest = example.features.digest()
            if isinstance(record, slots.Mark) and slot and (record.settled or slot.position) > position:
                continue  # labelled or corrected after the rebuild began
            if label is not None:
                if not isinstance(record, slots.Pending) or record.features.digest() == digest:
                    records[key] = slots.mark_of(example, version - 1, label, settled=position)
            elif (
                isinstance(record, slots.Mark)
                and record.digest == digest
                and record.since < version
                and record.settled != position
            ):
                waiting = example.served, example.features, example.attached, example.joined
                records[key] = slots.Pending(slots.now(), *waiting)
        change = Change(self.expectations(self.slots), schema=True)
        for key, record in records.items():
            (change.pending if isinstance(record, slots.Pending) else change.marks)[key] = slots.write(record)
        return change

    def finish(self, model: Model, outcomes: list[Outcome]) -> None:
        return None
