"""Feedback: join labels to their predictions, claim the ids, and append, in one atomic step.

This is the one place that says what a duplicate, a conflict or an expiry means.
"""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from xxhash import xxh3_64_intdigest

from afterlabel_server.engine import slots
from afterlabel_server.engine.jobs import Job, refusal, row_error
from afterlabel_server.engine.messages import Learned, LearnedBatch, RowError
from afterlabel_server.features.packed import Packed
from afterlabel_server.model.entries import Example, Id, Labelled
from afterlabel_server.model.labels import Label, key
from afterlabel_server.model.model import Model, Outcome
from afterlabel_server.problems import Problem
from afterlabel_server.store.protocol import Change


class Lesson(NamedTuple):
    id: Id | None
    features: Packed | None
    label: Label
    weight: float = 1.0


class Taught(NamedTuple):
    outcomes: list[Outcome]
    first: tuple[Id | None, slots.Mark] | None
    """The first row that was learned now or before."""
    duplicates: int
    skipped: list[RowError]
    version: int


class Feedback(Job[Taught]):
    def __init__(
        self,
        lessons: Sequence[Lesson | Problem],
        *,
        batch: bool,
        skip: bool,
        source: str | None,
        idempotency_key: str | None,
    ) -> None:
        good = [lesson for lesson in lessons if isinstance(lesson, Lesson)]
        keys = [slots.id_key(lesson.id) for lesson in good if lesson.id is not None]
        self._made_id = None if batch or keys else slots.new_id()
        if self._made_id:
            keys.append(slots.id_key(self._made_id))
        elif len(keys) < len(good):
            # Every append claims something, so that planning it a second time cannot learn it twice.
            idempotency_key = idempotency_key or slots.new_id()
        self._receipt_key = slots.receipt_key(idempotency_key) if idempotency_key else None
        if self._receipt_key:
            keys.append(self._receipt_key)
        super().__init__(keys, len(lessons), sum(lesson.features.size for lesson in good if lesson.features))
        self._lessons, self._batch, self._skip, self._source = lessons, batch, skip, source

    def _fingerprint(self) -> int:
        rows = [
            (row.id, row.features and row.features.digest(), key(row.label), row.weight)
            for row in self._lessons
            if isinstance(row, Lesson)
        ]
        return xxh3_64_intdigest(msgspec.msgpack.encode((self._batch, rows)))

    def plan(self, model: Model) -> Change:
        self.entry = None
        self._first: tuple[Id | None, slots.Mark] | None = None
        self._skipped: list[RowError] = []
        change = Change(self.expectations(self.slots))
        receipt = slots.read(self.slots[self._receipt_key], model.spec) if self._receipt_key else None
        if isinstance(receipt, slots.Receipt):
            if receipt.fingerprint != self._fingerprint():
                raise Problem(
                    "idempotency_conflict",
                    "This Idempotency-Key was used for other feedback. Make a new key for each new request.",
                )
            self._first, self._skipped = receipt.first, receipt.skipped
            return change

        self._schema = model.schema
        self._examples: list[Example] = []
        self._claimed: dict[bytes, slots.Mark] = {}
        for row, lesson in enumerate(self._lessons):
            try:
                if isinstance(lesson, Problem):
                    raise lesson
                self._take(model, lesson)
            except Problem as problem:
                self._skipped.append(row_error(row, problem))
        if self._skipped and not self._skip:
            raise refusal(self._skipped, self._batch)
        # A row may have been skipped only because this worker was behind.
        change.strict = bool(self._skipped) and not self.fresh
        if self._examples:
            self.entry = Labelled(slots.now(), self._source, self._examples)
            change.schema = self._schema is not model.schema
            change.marks = {slot_key: slots.write(mark) for slot_key, mark in self._claimed.items()}
            if self._receipt_key:
                receipt = slots.Receipt(self._fingerprint(), self._first, self._skipped)
                change.marks[self._receipt_key] = slots.write(receipt)
        return change

    def _take(self, model: Model, lesson: Lesson) -> None:
        id = self._made_id or lesson.id
        features, joined, served = lesson.features, False, None
        if id is not None:
            slot_key = slots.id_key(id)
            record = self._claimed.get(slot_key) or slots.read(self.slots[slot_key], model.spec)
            if isinstance(record, slots.Mark):
                _require_same_features(id, features, record.digest)
                known = self._schema.classes.exact(record.label)
                if known is None or self._schema.find(lesson.label) != known:
                    raise Problem("label_conflict", f"id {id!r} is already labelled {record.label!r}.")
                self._first = self._first or (id, record)
                return
            if isinstance(record, slots.Pending):
                if features:
                    _require_same_features(id, features, record.features.digest())
                features, joined, served = record.features, True, record.served
        if features is None:
            raise Problem(
                "prediction_not_found",
                f"No prediction with id {id!r} is kept: it was never made, was not remembered, or has "
                f"expired. Send its `features` with the label.",
            )
        index, growth = self._schema.admit(features, lesson.label, model.pipeline)
        model.pipeline.check(features.vector(), len(self._schema.classes))
        if growth:
            if self._schema is model.schema:
                self._schema = model.schema.draft()
            self._schema.grow(growth)
        label = self._schema.classes.labels[index]
        if id is not None:
            mark = self._claimed[slot_key] = slots.Mark(
                len(self._examples), features.digest(), label, joined, served
            )
            self._first = self._first or (id, mark)
        self._examples.append(Example(id, features, label, lesson.weight, joined, served))

    def finish(self, model: Model, outcomes: list[Outcome]) -> Taught:
        duplicates = self.rows - len(outcomes) - len(self._skipped)
        version = outcomes[-1].version if outcomes else model.version
        return Taught(outcomes, self._first, duplicates, self._skipped, version)


def _require_same_features(id: Id, features: Packed | None, digest: int) -> None:
    if features and features.digest() != digest:
        raise Problem(
            "id_conflict", f"id {id!r} stands for other features. Send the id alone, or use another id."
        )


def one(taught: Taught) -> Learned:
    assert taught.first
    id, mark = taught.first
    assert id is not None
    if taught.outcomes:
        return Learned(id, "learned", *taught.outcomes[0])
    correct = (mark.served is not None and key(mark.served) == key(mark.label)) if mark.joined else None
    return Learned(id, "duplicate", mark.label, mark.served, correct, False, taught.version)


def many(taught: Taught) -> LearnedBatch:
    mistakes = sum(not outcome.correct for outcome in taught.outcomes)
    return LearnedBatch(len(taught.outcomes), taught.duplicates, taught.skipped, mistakes, taught.version)
