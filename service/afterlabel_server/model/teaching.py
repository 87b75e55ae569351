"""How a model learns the examples of one entry.

They are cut into runs. The learner takes a run's examples one by one, and the bookkeeping takes them together.
A run ends wherever that could make a difference: where the schema grows, and where calibration is due.
"""

from collections.abc import Iterable, Sequence
from itertools import compress, repeat
from operator import ne, not_
from typing import TYPE_CHECKING, NamedTuple

from msgspec import Struct

from afterlabel_server.features.packed import Packed
from afterlabel_server.features.vectors import Array, Vector
from afterlabel_server.model.entries import Example, Id, Table
from afterlabel_server.model.labels import Label
from afterlabel_server.model.metrics import NO_ANSWER
from afterlabel_server.problems import Problem

if TYPE_CHECKING:
    from afterlabel_server.model.model import Model


class Outcome(Struct, gc=False):
    label: Label
    predicted: Label | None
    correct: bool
    new_class: bool
    version: int


class _Run(NamedTuple):
    versions: Sequence[int]
    xs: Sequence[Vector] | Array
    truths: Sequence[int]
    weights: Sequence[float]
    ids: Sequence[Id | None]
    served: dict[int, Label | None]
    """The answer of each row that had a prediction."""


class Teaching:
    def __init__(self, model: "Model", at: int) -> None:
        self.outcomes: list[Outcome] = []
        self._model, self._at = model, at

    def examples(self, numbered: Iterable[tuple[int, Example]]) -> None:
        model = self._model
        waiting: list[tuple[int, Example, int]] = []
        room = model.pipeline.calibrator.room
        for version, example in numbered:
            try:
                truth, growth = model.schema.admit(example.features, example.label, model.pipeline)
            except Problem:
                self._flush(waiting)
                model.skipped_updates += 1
                self.outcomes.append(Outcome(example.label, example.served, False, False, version))
            else:
                if growth is None:
                    waiting.append((version, example, truth))
                    if len(waiting) < room:
                        continue
                self._flush(waiting)
                if growth:
                    # The answer from before the class existed; afterwards its untaught score might win by chance.
                    before = self._answer(example.features) if truth == len(model.labels) else None
                    model.grow(growth, version)
                    self._flush([(version, example, truth)], before)
            room = model.pipeline.calibrator.room
        self._flush(waiting)

    def table(self, table: Table, before: int) -> None:
        """The same as `examples`, which it leaves only the rows that change the schema."""
        shape = table[0].features
        truths = [self._known(shape, label) for label in table.labels]
        firsts = sorted(table.which.index(number) for number, truth in enumerate(truths) if truth is None)
        start = 0
        for first in firsts:
            self._stretch(table, before, start, first, truths)
            self.examples([(before + first + 1, table[first])])
            start, number = first + 1, table.which[first]
            truths[number] = self._known(shape, table.labels[number])
            if truths[number] is None:
                return self.examples(enumerate(table.rows(start, len(table)), before + start + 1))
        return self._stretch(table, before, start, len(table), truths)

    def _known(self, features: Packed, label: Label) -> int | None:
        try:
            truth, growth = self._model.schema.admit(features, label, self._model.pipeline)
        except Problem:
            return None
        return None if growth else truth

    def _stretch(self, table: Table, before: int, start: int, stop: int, truths: list[int | None]) -> None:
        known = [truth or 0 for truth in truths] if start < stop else []
        while start < stop:
            end = min(stop, start + self._model.pipeline.calibrator.room, start + table.features.piece)
            run = _Run(
                range(before + start + 1, before + end + 1),
                table.features.rows(start, end),
                [known[number] for number in table.which[start:end]],
                table.weights[start:end] or [1.0] * (end - start),
                table.ids[start:end] or [None] * (end - start),
                {},
            )
            self._learn(run, None)
            start = end

    def _answer(self, features: Packed) -> int:
        try:
            answer = self._model.answer(features)
        except Problem:
            return NO_ANSWER
        return answer.choice if answer else NO_ANSWER

    def _flush(self, waiting: list[tuple[int, Example, int]], before: int | None = None) -> None:
        if not waiting:
            return
        versions, examples, truths = zip(*waiting, strict=True)
        waiting.clear()
        run = _Run(
            versions,
            [example.features.vector() for example in examples],
            truths,
            [example.weight for example in examples],
            [example.id for example in examples],
            {row: example.served for row, example in enumerate(examples) if example.joined},
        )
        self._learn(run, before)

    def _learn(self, run: _Run, before: int | None) -> None:
        """`before` is given for the one example of a new class."""
        model, truths = self._model, run.truths
        scores, failed = model.pipeline.learn(run.xs, truths, run.weights)
        model.skipped_updates += len(failed)
        if before is None:
            choices = model.pipeline.learner.choices(scores).tolist()
            answers = model.overruled(choices, scores)[:]
            sound = [truth for row, truth in enumerate(truths) if row not in failed] if failed else truths
            model.pipeline.calibrator.observe(scores, sound, choices)
            for row in failed:
                choices.insert(row, NO_ANSWER)
                answers.insert(row, NO_ANSWER)
        else:
            choices, answers = [before], [before]
        for challenger in model.challengers.values():
            for x, truth, weight, choice in zip(run.xs, truths, run.weights, choices, strict=True):
                if challenger.live:
                    challenger.learn(x, truth, weight, choice == truth if before is None else None)
        model.update_mistakes += sum(map(ne, choices, truths))
        for row, label in run.served.items():
            served = None if label is None else model.schema.classes.exact(label)
            answers[row] = NO_ANSWER if served is None else served
        self._count(run, answers, before is not None)

    def _count(self, run: _Run, answers: list[int], new_class: bool) -> None:
        model, shown = self._model, self._model.labels
        wrong = bytes(map(ne, answers, run.truths))
        labelled = range(model.tally.labelled + 1, model.tally.labelled + len(wrong) + 1)
        model.tally.add(run.truths, answers)
        model.progress.add(wrong)
        if model.offers.open:
            fair = [not model.offers.close(id, bool(each)) for id, each in zip(run.ids, wrong, strict=True)]
            versions, counts = (list(compress(column, fair)) for column in (run.versions, labelled))
            model.drift.add(bytes(compress(wrong, fair)), versions, self._at, counts)
        else:
            model.drift.add(wrong, run.versions, self._at, labelled)
        self.outcomes += map(
            Outcome,
            map(shown.__getitem__, run.truths),
            [None if answer == NO_ANSWER else shown[answer] for answer in answers],
            map(not_, wrong),
            repeat(new_class),
            run.versions,
        )
