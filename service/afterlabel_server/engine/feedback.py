"""Feedback: claim the ids and the idempotency keys, and append the labels, in one atomic step."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec import Struct
from xxhash import xxh3_64_intdigest

from afterlabel_server.engine import slots
from afterlabel_server.engine.jobs import FEW_ROWS, Job, require_sound, row_errors
from afterlabel_server.engine.joining import Draft, Lesson, Status
from afterlabel_server.engine.messages import Learned, LearnedBatch, RowError
from afterlabel_server.model.entries import Id, Table
from afterlabel_server.model.labels import key
from afterlabel_server.model.model import Model
from afterlabel_server.model.teaching import Outcome
from afterlabel_server.problems import Problem
from afterlabel_server.store.protocol import CHUNK_BYTES, Change, Slot

T = TypeVar("T")


class Terms(NamedTuple):
    """What holds for all the lessons of one request."""

    source: str | None = None
    idempotency_key: str | None = None
    skip: bool = False
    replace: bool = False
    by: str | None = None
    wait: bool = True


PLAIN = Terms()


class Single(Struct, gc=False):
    """A request with one label."""

    lesson: Lesson
    id: Id
    """The caller's, or one made for it: every append claims something, so that none can be learned twice."""
    key: bytes
    guess: Slot | None
    receipt_key: bytes | None


def single(lesson: Lesson, terms: Terms, guesses: slots.Guesses, name: str) -> Single:
    id = slots.new_id() if lesson.id is None else lesson.id
    slot_key = slots.id_key(id)
    receipt_key = slots.receipt_key(terms.idempotency_key) if terms.idempotency_key else None
    return Single(lesson, id, slot_key, guesses.take(name, slot_key), receipt_key)


def size_of(each: Single) -> int:
    features = each.lesson.features
    return len(each.guess.value) if each.guess else features.size if features else 0


def _fingerprint(batch: bool, rows: Any) -> int:
    return xxh3_64_intdigest(msgspec.msgpack.encode((batch, rows)))


def _essence(lesson: Lesson) -> tuple[Any, ...]:
    return lesson.id, lesson.features and lesson.features.digest(), key(lesson.label), lesson.weight


def _receipt(draft: Draft, receipt_key: bytes, fingerprint: int) -> slots.Receipt | None:
    receipt = draft.record(receipt_key)
    if receipt is None or (isinstance(receipt, slots.Receipt) and receipt.fingerprint == fingerprint):
        return receipt
    raise slots.key_reused()


class _Feedback(Job[T]):
    def may_guess(self, contended: bool) -> bool:
        # Others' entries could overtake a long upload again and again.
        return not contended or (self.size <= CHUNK_BYTES and super().may_guess(contended))

    def _change(self) -> Change:
        # This worker may not have heard yet that a class was retired.
        return Change(self.expectations(self.slots), guarded=not self.fresh)


class Singles(_Feedback[list[Learned | Problem]]):
    """Requests of one label each, which share an entry. Each is learned or refused alone."""

    def __init__(
        self, singles: list[Single], source: str | None, replace: bool = False, by: str | None = None
    ) -> None:
        known = {each.key: each.guess for each in singles}
        keys = [*known, *[each.receipt_key for each in singles if each.receipt_key]]
        super().__init__(keys, len(singles), sum(map(size_of, singles)))
        self.slots.update(known)
        self._singles, self._source, self._replace, self._by = singles, source, replace, by

    def may_guess(self, contended: bool) -> bool:
        return super().may_guess(contended) and all(
            each.guess or each.lesson.features for each in self._singles
        )

    def plan(self, model: Model) -> Change:
        draft = Draft(model, self.slots, self._replace)
        self._rows: list[tuple[Status, Id, slots.Mark] | Problem] = []
        change = self._change()
        for each in self._singles:
            try:
                self._rows.append(self._take(draft, each))
            except Problem as problem:
                self._rows.append(problem.with_traceback(None))
                # It may have been refused only because this worker was behind.
                change.strict = not self.fresh
        self.entry = draft.close(change, self._source, self._by)
        return change

    def _take(self, draft: Draft, each: Single) -> tuple[Status, Id, slots.Mark]:
        lesson = each.lesson
        if each.receipt_key:
            fingerprint = _fingerprint(False, _essence(lesson))
            if receipt := _receipt(draft, each.receipt_key, fingerprint):
                assert receipt.first
                return "duplicate", *receipt.first
        status, mark = draft.take(lesson._replace(id=each.id) if lesson.id is None else lesson, each.key)
        assert mark
        if each.receipt_key and status != "duplicate":
            draft.records[each.receipt_key] = slots.Receipt(fingerprint, (each.id, mark), [])
        return status, each.id, mark

    def finish(self, model: Model, outcomes: list[Outcome]) -> list[Learned | Problem]:
        learned = iter(outcomes)
        answers: list[Learned | Problem] = []
        for row in self._rows:
            if isinstance(row, Problem):
                answers.append(row)
            elif row[0] == "learned":
                answers.append(Learned(row[1], "learned", *msgspec.structs.astuple(next(learned))))
            else:
                answers.append(_as_marked(model, *row))
        return answers


def _as_marked(model: Model, status: Status, id: Id, mark: slots.Mark) -> Learned:
    show = model.schema.classes.show
    label, served = show(mark.label), None if mark.served is None else show(mark.served)
    correct = (served is not None and key(served) == key(label)) if mark.joined else None
    return Learned(id, status, label, served, correct, False, model.version)


class Batch(_Feedback[LearnedBatch]):
    """All or nothing, unless the terms say to skip the rows at fault."""

    def __init__(self, lessons: Sequence[Lesson | Problem] | Table, terms: Terms) -> None:
        ids: list[Id | None]
        if isinstance(lessons, Table):
            ids, size = [*lessons.ids] or [None], len(lessons.features.values)
        else:
            good = [lesson for lesson in lessons if isinstance(lesson, Lesson)]
            ids, size = [each.id for each in good], sum(each.features.size for each in good if each.features)
        self._keys = [slots.id_key(id) for id in ids if id is not None]
        # Every append claims something, so that planning it a second time cannot learn it twice.
        claim = terms.idempotency_key or (slots.new_id() if None in ids or terms.replace else None)
        self._receipt_key = slots.receipt_key(claim) if claim else None
        super().__init__([*self._keys, *filter(None, [self._receipt_key])], len(lessons), size)
        self._lessons, self._terms = lessons, terms

    def may_guess(self, contended: bool) -> bool:
        return super().may_guess(contended) and len(self._keys) <= FEW_ROWS

    def _fingerprint(self) -> int:
        if not isinstance(table := self._lessons, Table):
            return _fingerprint(True, [_essence(row) for row in table if isinstance(row, Lesson)])
        return _fingerprint(
            True, (table.features.digest(), table.labels, table.which, table.ids, table.weights)
        )

    def plan(self, model: Model) -> Change:
        self.entry, self._corrected = None, 0
        self._skipped: list[RowError] = []
        change = self._change()
        draft = Draft(model, self.slots, self._terms.replace)
        if self._receipt_key:
            fingerprint = self._fingerprint()
            if receipt := _receipt(draft, self._receipt_key, fingerprint):
                self._skipped = receipt.skipped
                return change
        draft = self._whole(model) or self._row_by_row(draft)
        if self._receipt_key:
            draft.records[self._receipt_key] = slots.Receipt(fingerprint, None, self._skipped)
        # A row may have been skipped only because this worker was behind.
        change.strict = bool(self._skipped) and not self.fresh
        self.entry = draft.close(change, self._terms.source, self._terms.by)
        self._corrected = len(draft.corrections)
        return change

    def _whole(self, model: Model) -> Draft | None:
        """A table stays one, unless a row of it needs a decision of its own."""
        table, keys = self._lessons, self._keys
        unused = len(set(keys)) == len(keys) and not any(map(self.slots.get, keys))
        if isinstance(table, Table) and unused and not model.pipeline.learner.checks_values:
            with suppress(Problem):
                draft = Draft(model, self.slots, False)
                draft.take_table(table, keys)
                return draft
        return None

    def _row_by_row(self, draft: Draft) -> Draft:
        lessons = self._lessons
        if isinstance(lessons, Table):
            lessons = [Lesson(each.id, each.features, each.label, each.weight) for each in lessons]
        faults: dict[int, Problem] = {}
        for row, lesson in enumerate(lessons):
            try:
                if isinstance(lesson, Problem):
                    raise lesson
                draft.take(lesson, None if lesson.id is None else slots.id_key(lesson.id))
            except Problem as problem:
                faults[row] = problem.with_traceback(None)
        if not self._terms.skip:
            require_sound(faults)
        self._skipped = row_errors(faults)
        return draft

    def finish(self, model: Model, outcomes: list[Outcome]) -> LearnedBatch:
        duplicates = self.rows - len(outcomes) - self._corrected - len(self._skipped)
        mistakes = [outcome.correct for outcome in outcomes].count(False)
        return LearnedBatch(
            len(outcomes), self._corrected, duplicates, self._skipped, mistakes, model.version
        )
