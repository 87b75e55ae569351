"""Predicting: score on an up-to-date copy, and keep the features with the answer until a label comes."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
from msgspec import Struct

from afterlabel_server import limits
from afterlabel_server.engine import slots
from afterlabel_server.engine.jobs import Job, Query, require_sound
from afterlabel_server.engine.joining import Lesson
from afterlabel_server.engine.messages import Candidate, Prediction, Predictions
from afterlabel_server.features.packed import Packed
from afterlabel_server.model.answers import Answers
from afterlabel_server.model.entries import Attached, Id
from afterlabel_server.model.labels import Classes, Label
from afterlabel_server.model.metrics import NO_ANSWER, Evaluation, Tally
from afterlabel_server.model.model import Model
from afterlabel_server.model.teaching import Outcome
from afterlabel_server.problems import Problem
from afterlabel_server.store.protocol import Change

T = TypeVar("T")
_SCORES = 1 << 16
"""About this many scores are turned into answers at a time."""


class Asked(NamedTuple):
    id: Id | None
    features: Packed
    attached: Attached | None = None


class Question(Struct, gc=False):
    id: Id | None
    features: Packed
    key: bytes | None
    """Its slot, if it is to be remembered."""
    named: bool
    """Whether the caller chose the id. One that the server made cannot be in use."""
    attached: Attached | None
    top: int


def question(
    remember: bool, id: Id | None, features: Packed, attached: Attached | None = None, top: int = 0
) -> Question:
    if not remember:
        return Question(id, features, None, False, None, top)
    own = slots.new_id() if id is None else id
    return Question(own, features, slots.id_key(own), id is not None, attached, top)


def scored(
    model: Model, rows: Sequence[Packed | Problem], faults: dict[int, Problem]
) -> Iterator[tuple[list[int], Answers]]:
    """Some rows' numbers and their answers at a time. None come while the model knows no class."""
    step = _SCORES // (len(model.labels) + 1) + 1
    for start in range(0, len(rows), step):
        numbers, found = [], []
        for number, features in enumerate(rows[start : start + step], start):
            try:
                if isinstance(features, Problem):
                    raise features
                scores = model.scores(features)
            except Problem as problem:
                faults[number] = problem.with_traceback(None)
            else:
                if scores is not None:
                    numbers.append(number)
                    found.append(scores)
        if found:
            yield numbers, model.answers(found)


def ranked(answers: Answers, classes: Classes, tops: list[int]) -> list[list[Candidate]]:
    """For each row its answer, and then the other classes by their scores."""
    choices, scores, shares = answers
    shown, hidden = classes.shown, classes.hidden
    if not (most := max(tops)):
        return [[] for _ in tops]
    lists = []
    for row, order in enumerate((-scores).argsort(axis=1, kind="stable")[:, : most + len(hidden)].tolist()):
        if hidden or order[0] != choices[row]:
            order = [choices[row], *(at for at in order if at != choices[row] and at not in hidden)]
        lists.append(
            [
                Candidate(shown[at], scores.item(row, at), None if shares is None else shares.item(row, at))
                for at in order[: tops[row]]
            ]
        )
    return lists


class Predict(Job[T]):
    _write = True

    def __init__(self, questions: Sequence[Question | Problem], replace: bool) -> None:
        good = [each for each in questions if isinstance(each, Question)]
        keys = [each.key for each in good if each.key and each.named]
        super().__init__(keys, len(questions), sum([each.features.size for each in good]))
        self._questions, self._replace = questions, replace
        self._predictions: list[Prediction] = []

    def may_guess(self, contended: bool) -> bool:
        # With others appending, a guess would usually be scored for nothing.
        return not contended and super().may_guess(contended)

    def plan(self, model: Model) -> Change:
        self._faults: dict[int, Problem] = {}
        self._score(model)
        self._kept = self._pending(model)
        return Change(self.expectations(self.slots), self._kept, strict=not self.fresh)

    def _score(self, model: Model) -> None:
        questions, shown, version = self._questions, model.labels, model.version
        self._predictions = [
            Prediction(each.id if isinstance(each, Question) else None, None, None, [], version)
            for each in questions
        ]
        rows = [each.features if isinstance(each, Question) else each for each in questions]
        for numbers, answers in scored(model, rows, self._faults):
            shares = answers.probabilities
            for row, (number, choice) in enumerate(zip(numbers, answers.choices, strict=True)):
                prediction = self._predictions[number]
                prediction.label = shown[choice]
                prediction.confidence = None if shares is None else shares.item(row, choice)
            self._add_detail(model, numbers, answers)

    def _add_detail(self, model: Model, numbers: list[int], answers: Answers) -> None:
        """Take what else the reply needs, since the scores are not kept."""

    def _pending(self, model: Model) -> dict[bytes, bytes]:
        kept: dict[bytes, bytes] = {}
        claimed: dict[bytes, Packed] = {}
        now, identity = slots.now(), model.schema.classes.identity
        for number, each in enumerate(self._questions):
            if isinstance(each, Problem) or each.key is None or number in self._faults:
                continue
            if each.named and (self.slots[each.key] or each.key in claimed):
                try:
                    if not self._waits(model, each, each.key, claimed):
                        continue
                except Problem as problem:
                    self._faults[number] = problem
                    continue
            claimed[each.key] = each.features
            if self._write:
                label = self._predictions[number].label
                served = None if label is None else identity(label)
                kept[each.key] = slots.write(slots.Pending(now, served, each.features, each.attached))
        return kept

    def _waits(self, model: Model, asked: Question, key: bytes, claimed: dict[bytes, Packed]) -> bool:
        """Whether a prediction of an id in use is to wait for a label. It need not if it has one already."""
        record, digest = slots.read(self.slots[key], model.spec), asked.features.digest()
        labelled = record.digest if isinstance(record, slots.Mark) else None
        earlier = claimed.get(key, record.features if isinstance(record, slots.Pending) else None)
        if not self._replace and (earlier.digest() if earlier else labelled) not in (None, digest):
            raise Problem(
                "id_conflict",
                f'id {asked.id!r} stands for other features. Use another id, or send "replace": true.',
            )
        return digest != labelled


class Singles(Predict[list[Prediction | Problem]]):
    """Requests of one row each. Each is answered or refused alone."""

    def __init__(self, questions: list[Question], replace: bool, guesses: slots.Guesses, name: str) -> None:
        super().__init__(questions, replace)
        self._tops = [each.top for each in questions]
        self._guesses, self._name = guesses, name

    def _add_detail(self, model: Model, numbers: list[int], answers: Answers) -> None:
        lists = ranked(answers, model.schema.classes, [self._tops[number] for number in numbers])
        for number, candidates in zip(numbers, lists, strict=True):
            self._predictions[number].top = candidates

    def finish(self, model: Model, outcomes: list[Outcome]) -> list[Prediction | Problem]:
        self._guesses.keep(self._name, self._kept)
        return [self._faults.get(number, each) for number, each in enumerate(self._predictions)]


class Batch(Predict[Predictions]):
    """All or nothing. One that is too large for one write is only checked, and then written by `Keep`."""

    def __init__(
        self, questions: Sequence[Question | Problem], replace: bool, scores: bool, write: bool
    ) -> None:
        super().__init__(questions, replace)
        self._scores, self._write = scores, write

    def may_guess(self, contended: bool) -> bool:
        return self._write and super().may_guess(contended)

    def plan(self, model: Model) -> Change:
        if self._scores and self.rows * len(model.labels) > limits.BATCH_SCORES:
            raise Problem(
                "too_large", f"`scores` would hold over {limits.BATCH_SCORES:,} numbers; send fewer rows."
            )
        classes = model.schema.classes
        self._shown = np.delete(np.arange(len(classes)), classes.hidden).tolist() if self._scores else []
        self._classes = [classes.shown[at] for at in self._shown]
        self._details: list[Answers] = []
        change = super().plan(model)
        require_sound(self._faults)
        return change if self._write else Change()

    def _add_detail(self, model: Model, numbers: list[int], answers: Answers) -> None:
        if self._scores:
            self._details.append(answers)

    def finish(self, model: Model, outcomes: list[Outcome]) -> Predictions:
        rows = self._predictions
        ids = [row.id for row in rows if row.id is not None]
        labels, confidences = [row.label for row in rows], [row.confidence for row in rows]
        return Predictions(ids or None, labels, confidences, rows[0].version)

    def with_scores(self, reply: Predictions) -> Predictions:
        """Slow for a large batch, and needs no model, so it is not part of `finish`."""
        scores: list[list[float]] = []
        shares: list[list[float] | None] = []
        for _, own, probabilities in self._details:
            scores += own[:, self._shown].tolist()
            shares += [None] * len(own) if probabilities is None else probabilities[:, self._shown].tolist()
        reply.classes = self._classes
        reply.scores, reply.probabilities = scores or [[]] * self.rows, shares or [None] * self.rows
        return reply


class Keep(Predict[None]):
    """Writes a piece of a batch that has been answered."""

    def __init__(self, questions: Sequence[Question], replace: bool, labels: list[Label | None]) -> None:
        super().__init__(questions, replace)
        self._predictions = [Prediction(None, label, None, [], 0) for label in labels]

    def may_guess(self, contended: bool) -> bool:
        return True

    def plan(self, model: Model) -> Change:
        self._faults = {}
        pending = self._pending(model)
        require_sound(self._faults)
        return Change(self.expectations(self.slots), pending)

    def finish(self, model: Model, outcomes: list[Outcome]) -> None:
        return None


def evaluation(rows: Sequence[Lesson | Problem]) -> Query[Evaluation]:
    def look(model: Model) -> Evaluation:
        faults: dict[int, Problem] = {}
        choices = [NO_ANSWER] * len(rows)
        features: list[Any] = [row if isinstance(row, Problem) else row.features for row in rows]
        for numbers, answers in scored(model, features, faults):
            for number, choice in zip(numbers, answers.choices, strict=True):
                choices[number] = choice
        schema, truths = model.schema.draft(), []
        for number, row in enumerate(rows):
            if isinstance(row, Problem) or number in faults:
                continue
            try:
                truth = schema.find(row.label)
                truths.append(
                    schema.classes.add(schema.classes.resolve(row.label)) if truth is None else truth
                )
            except Problem as problem:
                faults[number] = problem
        require_sound(faults)
        tally = Tally()
        tally.resize(len(schema.classes))
        tally.add(truths, choices)
        return Evaluation(**tally.figures(schema.classes.shown), version=model.version)

    return Query(look, len(rows))
