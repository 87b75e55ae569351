"""Joins labels to their predictions, and claims their ids.

This is the one place that says what a duplicate, a conflict or an expiry means.
"""

from typing import Literal, NamedTuple

import msgspec

from afterlabel_server.engine import slots
from afterlabel_server.engine.edits import require_kept
from afterlabel_server.features.packed import Packed
from afterlabel_server.model.entries import Attached, Correction, Example, Id, Labelled, Table
from afterlabel_server.model.labels import Label, key
from afterlabel_server.model.model import Model
from afterlabel_server.problems import Problem
from afterlabel_server.store.protocol import Change, Slot

Status = Literal["learned", "corrected", "duplicate"]


class Lesson(NamedTuple):
    id: Id | None
    features: Packed | None
    label: Label
    weight: float = 1.0
    attached: Attached | None = None


class Draft:
    """The entry that some lessons would make. A lesson that is refused leaves it as it was."""

    def __init__(self, model: Model, known: dict[bytes, Slot | None], replace: bool) -> None:
        self.records: dict[bytes, slots.Record] = {}
        """What the entry claims, by slot."""
        self.examples: list[Example] = []
        self.corrections: list[Correction] = []
        self._model, self._known, self._replace = model, known, replace
        self._schema = model.schema
        self._table: Table | None = None

    def record(self, slot_key: bytes) -> slots.Record | None:
        return self.records.get(slot_key) or slots.read(self._known[slot_key], self._model.spec)

    def take(self, lesson: Lesson, slot_key: bytes | None) -> tuple[Status, slots.Mark | None]:
        """A lesson with an id has a slot, and gets a mark."""
        id, features, label, weight, attached = lesson
        joined, served = False, None
        record = self.record(slot_key) if slot_key else None
        if isinstance(record, slots.Pending):
            if features:
                _require_same_features(id, features, record.features.digest())
            features, joined, served = record.features, record.joined, record.served
            attached = record.attached or attached
        elif isinstance(record, slots.Mark):
            assert id is not None
            _require_same_features(id, features, record.digest)
            return self._label_again(id, record, label)
        if features is None:
            raise self._not_found(id)
        example = Example(id, features, self._admit(features, label), weight, joined, served, attached)
        self.examples.append(example)
        return "learned", self._mark(slot_key, example) if slot_key else None

    def take_table(self, table: Table, slot_keys: list[bytes]) -> None:
        """For an empty draft, ids not in use, and a learner that checks no values. A refusal spoils the draft."""
        first = table[0].features
        labels = [self._admit(first, label) for label in table.labels]
        self._table = msgspec.structs.replace(table, labels=labels)
        for slot_key, example in zip(slot_keys, self._table, strict=False):
            self._mark(slot_key, example)

    def _mark(self, slot_key: bytes, example: Example) -> slots.Mark:
        mark = self.records[slot_key] = slots.mark_of(example, self._model.ledger.version, example.label)
        return mark

    def _admit(self, features: Packed, label: Label) -> Label:
        schema, pipeline = self._schema, self._model.pipeline
        label = schema.accept(label)
        _, growth = schema.admit(features, label, pipeline)
        if pipeline.learner.checks_values:
            pipeline.check(features.vector(), len(schema.classes))
        if growth:
            if schema is self._model.schema:
                self._schema = schema.draft()
            self._schema.grow(growth)
        return label

    def _not_found(self, id: Id | None) -> Problem:
        if self._replace and (floor := self._model.ledger.floor):
            return Problem(
                "history_trimmed", f"id {id!r} is not in the history, which is kept after version {floor}."
            )
        return Problem(
            "prediction_not_found",
            f"No prediction with id {id!r} is kept: it was never made, was not remembered, or has "
            f"expired. Send its `features` with the label.",
        )

    def _label_again(self, id: Id, mark: slots.Mark, label: Label) -> tuple[Status, slots.Mark]:
        model, schema, classes = self._model, self._schema, self._schema.classes
        if key(classes.resolve(label)) == key(classes.identity(mark.label)):
            return "duplicate", mark
        label = schema.accept(label)
        if not self._replace:
            raise Problem(
                "label_conflict",
                f'id {id!r} is already labelled {classes.show(mark.label)!r}. Send "replace": true to correct it.',
            )
        require_kept(model.ledger.floor, mark.since)
        if classes.exact(label) is None:
            model.pipeline.require_room(schema.dim, schema.width, len(classes) + 1)
        self.corrections.append(Correction(id, mark.digest, mark.since, label, mark.exact))
        mark = self.records[slots.id_key(id)] = msgspec.structs.replace(mark, label=label, settled=0)
        return "corrected", mark

    @property
    def empty(self) -> bool:
        return not (self._table or self.examples or self.corrections)

    def close(self, change: Change, source: str | None, by: str | None) -> Labelled | None:
        """The entry, if there is one. Its claims and conditions are added to `change`."""
        if self.empty:
            return None
        change.schema = self._schema is not self._model.schema or bool(self.corrections)
        change.marks = {slot_key: slots.write(record) for slot_key, record in self.records.items()}
        examples = self._table or self.examples
        return Labelled(slots.now(), source, examples, self.corrections, by if self.corrections else None)


def _require_same_features(id: Id | None, features: Packed | None, digest: int) -> None:
    if features and features.digest() != digest:
        raise Problem(
            "id_conflict", f"id {id!r} stands for other features. Send the id alone, or use another id."
        )
