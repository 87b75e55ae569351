"""Feedback: join labels to their predictions, claim the ids, and append, in one atomic step.

This is the one place that says what a duplicate, a conflict or an expiry means.
"""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from msgspec import UNSET
from xxhash import xxh3_64_intdigest

from afterlabel_server.engine import slots
from afterlabel_server.engine.edits import require_kept
from afterlabel_server.engine.jobs import Job, refusal, row_error
from afterlabel_server.engine.messages import Learned, LearnedBatch, RowError
from afterlabel_server.features.packed import Packed
from afterlabel_server.model.entries import Attached, Correction, Example, Id, Labelled
from afterlabel_server.model.labels import Label, key
from afterlabel_server.model.model import Model, Outcome
from afterlabel_server.problems import Problem
from afterlabel_server.store.protocol import Change


class Lesson(NamedTuple):
    id: Id | None
    features: Packed | None
    label: Label
    weight: float = 1.0
    attached: Attached | None = None


class Terms(NamedTuple):
    """What holds for all the lessons of one request."""

    source: str | None = None
    idempotency_key: str | None = None
    skip: bool = False
    replace: bool = False
    by: str | None = None
    wait: bool = True


PLAIN = Terms()


class Taught(NamedTuple):
    outcomes: list[Outcome]
    first: tuple[Id | None, slots.Mark] | None
    """The first row that was learned now or before."""
    corrected: int
    duplicates: int
    skipped: list[RowError]
    version: int
    rebuilding: bool = False


class Feedback(Job[Taught]):
    def __init__(self, lessons: Sequence[Lesson | Problem], terms: Terms, *, batch: bool) -> None:
        source, idempotency_key, skip, replace, by, _ = terms
        good = [lesson for lesson in lessons if isinstance(lesson, Lesson)]
        keys = [slots.id_key(lesson.id) for lesson in good if lesson.id is not None]
        self._made_id = None if batch or keys else slots.new_id()
        if self._made_id:
            keys.append(slots.id_key(self._made_id))
        elif len(keys) < len(good) or (replace and batch):
            # Every append claims something, so that planning it a second time cannot learn it twice.
            idempotency_key = idempotency_key or slots.new_id()
        self._receipt_key = slots.receipt_key(idempotency_key) if idempotency_key else None
        if self._receipt_key:
            keys.append(self._receipt_key)
        super().__init__(keys, len(lessons), sum(lesson.features.size for lesson in good if lesson.features))
        self._lessons, self._batch, self._skip, self._source = lessons, batch, skip, source
        self._replace, self._by = replace, by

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
        self._corrections: list[Correction] = []
        change = Change(self.expectations(self.slots))
        receipt = slots.read(self.slots[self._receipt_key], model.spec) if self._receipt_key else None
        if receipt:
            if not isinstance(receipt, slots.Receipt) or receipt.fingerprint != self._fingerprint():
                raise slots.key_reused()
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
        if self._examples or self._corrections:
            by = self._by if self._corrections else None
            self.entry = Labelled(slots.now(), self._source, self._examples, self._corrections, by)
            change.schema = self._schema is not model.schema or bool(self._corrections)
            change.marks = {slot_key: slots.write(mark) for slot_key, mark in self._claimed.items()}
            if self._receipt_key:
                receipt = slots.Receipt(self._fingerprint(), self._first, self._skipped)
                change.marks[self._receipt_key] = slots.write(receipt)
        return change

    def _take(self, model: Model, lesson: Lesson) -> None:
        id = self._made_id or lesson.id
        features, joined, served, attached = lesson.features, False, None, lesson.attached
        if id is not None:
            slot_key = slots.id_key(id)
            record = self._claimed.get(slot_key) or slots.read(self.slots[slot_key], model.spec)
            if isinstance(record, slots.Mark):
                _require_same_features(id, features, record.digest)
                mark = self._label_again(model, id, record, lesson.label)
                self._first = self._first or (id, mark)
                return
            if isinstance(record, slots.Pending):
                if features:
                    _require_same_features(id, features, record.features.digest())
                features, joined, served = record.features, record.joined, record.served
                attached = record.attached or attached
        if features is None:
            if self._replace and model.ledger.floor:
                raise Problem(
                    "history_trimmed",
                    f"id {id!r} is not in the history, which is kept after version {model.ledger.floor}.",
                )
            raise Problem(
                "prediction_not_found",
                f"No prediction with id {id!r} is kept: it was never made, was not remembered, or has "
                f"expired. Send its `features` with the label.",
            )
        label = self._schema.accept(lesson.label)
        _, growth = self._schema.admit(features, label, model.pipeline)
        model.pipeline.check(features.vector(), len(self._schema.classes))
        if growth:
            if self._schema is model.schema:
                self._schema = model.schema.draft()
            self._schema.grow(growth)
        example = Example(id, features, label, lesson.weight, joined, served, attached)
        if id is not None:
            mark = self._claimed[slot_key] = slots.mark_of(example, model.version, label)
            self._first = self._first or (id, mark)
        self._examples.append(example)

    def _label_again(self, model: Model, id: Id, mark: slots.Mark, label: Label) -> slots.Mark:
        schema, classes = self._schema, self._schema.classes
        if key(classes.resolve(label)) == key(classes.identity(mark.label)):
            return mark
        label = schema.accept(label)
        if not self._replace:
            raise Problem(
                "label_conflict",
                f'id {id!r} is already labelled {classes.show(mark.label)!r}. Send "replace": true to correct it.',
            )
        require_kept(model.ledger.floor, mark.since)
        if classes.exact(label) is None:
            model.pipeline.require_room(schema.dim, schema.width, len(classes) + 1)
        self._corrections.append(Correction(id, mark.digest, mark.since, label, mark.exact))
        mark = self._claimed[slots.id_key(id)] = msgspec.structs.replace(mark, label=label, settled=0)
        return mark

    def finish(self, model: Model, outcomes: list[Outcome]) -> Taught:
        corrected = len(self._corrections)
        duplicates = self.rows - len(outcomes) - corrected - len(self._skipped)
        first = self._first
        if first and not outcomes:
            (id, mark), show = first, model.schema.classes.show
            served = None if mark.served is None else show(mark.served)
            first = id, msgspec.structs.replace(mark, label=show(mark.label), served=served)
        return Taught(outcomes, first, corrected, duplicates, self._skipped, model.version)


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
    status = "corrected" if taught.corrected else "duplicate"
    return Learned(
        id, status, mark.label, mark.served, correct, False, taught.version, taught.rebuilding or UNSET
    )


def many(taught: Taught) -> LearnedBatch:
    mistakes = sum(not outcome.correct for outcome in taught.outcomes)
    counts = len(taught.outcomes), taught.corrected, taught.duplicates
    return LearnedBatch(*counts, taught.skipped, mistakes, taught.version, taught.rebuilding or UNSET)
