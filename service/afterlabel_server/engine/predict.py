"""Predicting: score on an up-to-date copy, and keep the features with the answer until a label comes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from afterlabel_server import limits
from afterlabel_server.engine import slots
from afterlabel_server.engine.jobs import Job, Query, refusal, row_error
from afterlabel_server.engine.messages import Candidate, Prediction, Predictions
from afterlabel_server.features.packed import Packed
from afterlabel_server.model.entries import Attached, Id
from afterlabel_server.model.labels import Label
from afterlabel_server.model.metrics import NO_ANSWER, Evaluation, Tally
from afterlabel_server.model.model import Answer, Model, Outcome
from afterlabel_server.problems import Problem
from afterlabel_server.store.protocol import Change


class Question(NamedTuple):
    id: Id | None
    features: Packed
    named: bool
    """Whether the caller chose the id. One that the server made cannot be in use."""
    attached: Attached | None = None


class Scored(NamedTuple):
    """One row's answer, without the scores of every class."""

    label: Label | None
    confidence: float | None


class Answers(NamedTuple):
    rows: list[Scored]
    details: list[Answer | None]
    classes: list[Label]
    hidden: list[int]
    version: int
    kept: dict[bytes, bytes]


class Predict(Job[Answers]):
    def __init__(
        self,
        questions: Sequence[Question | Problem],
        *,
        batch: bool,
        remember: bool,
        replace: bool,
        details: bool,
        write: bool = True,
        scored: Sequence[Scored] | None = None,
    ) -> None:
        """A large batch is first checked and scored without `write`, then kept piece by piece as `scored`."""
        good = [question for question in questions if isinstance(question, Question)]
        keys = [slots.id_key(q.id) for q in good if q.named and q.id is not None] if remember else []
        super().__init__(keys, len(questions), sum(question.features.size for question in good))
        self._questions = questions
        self._batch, self._remember, self._replace = batch, remember, replace
        self._details, self._write, self._scored = details, write, scored

    def may_guess(self, contended: bool) -> bool:
        # With others appending, a guess would usually be scored for nothing.
        return self._write and super().may_guess(contended) and (not contended or self._scored is not None)

    def plan(self, model: Model) -> Change:
        if self._details and self.rows * len(model.labels) > limits.BATCH_SCORES:
            raise Problem(
                "too_large", f"`scores` would hold over {limits.BATCH_SCORES:,} numbers; send fewer rows."
            )
        # Classes are only ever added to this list, so one row can look its own up without a copy.
        classes = model.schema.classes
        answers = Answers(
            [], [], classes.shown[:] if self._batch else classes.shown, classes.hidden, model.version, {}
        )
        errors = []
        digests: dict[bytes, int] = {}
        now = slots.now()
        for row, question in enumerate(self._questions):
            try:
                if isinstance(question, Problem):
                    raise question
                scored = self._scored[row] if self._scored else self._score(model, question, answers)
                if self._remember and question.id is not None:
                    key = slots.id_key(question.id)
                    waits = not question.named or self._claim(model, key, question, digests)
                    if waits and self._write:
                        served = None if scored.label is None else classes.identity(scored.label)
                        waiting = slots.Pending(now, served, question.features, question.attached)
                        answers.kept[key] = slots.write(waiting)
            except Problem as problem:
                errors.append(row_error(row, problem))
        if errors:
            raise refusal(errors, self._batch)
        self._answers = answers
        expect = self.expectations(self.slots) if self._write else {}
        return Change(expect, answers.kept, strict=not self.fresh and self._scored is None)

    def _score(self, model: Model, question: Question, answers: Answers) -> Scored:
        answer = model.answer(question.features)
        if answer is None:
            scored = Scored(None, None)
        else:
            confidence = None if answer.probabilities is None else answer.probabilities.item(answer.choice)
            scored = Scored(model.labels[answer.choice], confidence)
        answers.rows.append(scored)
        if self._details:
            answers.details.append(answer)
        return scored

    def _claim(self, model: Model, key: bytes, question: Question, digests: dict[bytes, int]) -> bool:
        """Whether the prediction is to wait for a label. It need not if the id has one already."""
        record = slots.read(self.slots[key], model.spec)
        digest = question.features.digest()
        labelled = record.digest if isinstance(record, slots.Mark) else None
        stored = record.features.digest() if isinstance(record, slots.Pending) else labelled
        if not self._replace and digests.get(key, stored) not in (None, digest):
            raise Problem(
                "id_conflict",
                f'id {question.id!r} stands for other features. Use another id, or send "replace": true.',
            )
        digests[key] = digest
        return digest != labelled

    def finish(self, model: Model, outcomes: list[Outcome]) -> Answers:
        return self._answers


def ranked(answer: Answer, classes: list[Label], hidden: list[int], top: int) -> list[Candidate]:
    scores, probabilities = answer.scores, answer.probabilities
    order = (-scores).argsort(kind="stable")[: top + len(hidden)].tolist()
    if hidden or order[0] != answer.choice:
        order = [
            answer.choice,
            *(index for index in order if index != answer.choice and index not in hidden),
        ][:top]
    return [
        Candidate(
            classes[index], scores.item(index), None if probabilities is None else probabilities.item(index)
        )
        for index in order
    ]


def one(id: Id | None, answers: Answers, top: int) -> Prediction:
    answer = answers.details[0]
    candidates = ranked(answer, answers.classes, answers.hidden, top) if top and answer else []
    return Prediction(id, *answers.rows[0], candidates, answers.version)


def many(ids: list[Id] | None, answers: Answers) -> Predictions:
    rows = answers.rows
    reply = Predictions(ids, [row.label for row in rows], [row.confidence for row in rows], answers.version)
    if answers.details:
        shown = np.delete(np.arange(len(answers.classes)), answers.hidden)
        reply.classes = [answers.classes[index] for index in shown]
        reply.scores = [answer.scores[shown].tolist() if answer else [] for answer in answers.details]
        reply.probabilities = [
            answer.probabilities[shown].tolist() if answer and answer.probabilities is not None else None
            for answer in answers.details
        ]
    return reply


def evaluation(rows: Sequence[tuple[Packed, Label] | Problem]) -> Query[Evaluation]:
    def look(model: Model) -> Evaluation:
        schema = model.schema.draft()
        tally = Tally()
        tally.resize(len(schema.classes))
        errors = []
        for index, row in enumerate(rows):
            try:
                if isinstance(row, Problem):
                    raise row
                features, label = row
                answer = model.answer(features)
                truth = schema.find(label)
                if truth is None:
                    truth = schema.classes.add(schema.classes.resolve(label))
                    tally.resize(len(schema.classes))
                tally.add(truth, answer.choice if answer else NO_ANSWER)
            except Problem as problem:
                errors.append(row_error(index, problem))
        if errors:
            raise refusal(errors, batch=True)
        return Evaluation(**tally.figures(schema.classes.shown), version=model.version)

    return Query(look, len(rows))
