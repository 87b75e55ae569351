"""A model: the fold of its log. Its state depends on the entries and their order, and on nothing else."""

import logging
from typing import NamedTuple

import msgspec
import numpy as np

from afterlabel_server.features.packed import Packed
from afterlabel_server.features.vectors import Array
from afterlabel_server.learners import NotFinite, State
from afterlabel_server.model.checkpoint import arrays_in
from afterlabel_server.model.entries import Example, LogEntry, Threshold, Thresholded
from afterlabel_server.model.labels import Label
from afterlabel_server.model.metrics import NO_ANSWER, Progress, Tally
from afterlabel_server.model.pipeline import Pipeline
from afterlabel_server.model.schema import Growth, Schema
from afterlabel_server.model.spec import Spec
from afterlabel_server.problems import Problem

log = logging.getLogger(__name__)


class Outcome(NamedTuple):
    label: Label
    predicted: Label | None
    correct: bool
    new_class: bool
    version: int


class Answer(NamedTuple):
    choice: int
    scores: Array
    probabilities: Array | None


class Model:
    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.schema = Schema(spec.declared, spec.new_classes == "refuse", spec.dim, spec.dim or 0)
        self.pipeline = Pipeline(spec, spec.setting)
        self.threshold: Threshold | None = None
        self.tally = Tally()
        self.progress = Progress()
        self.version = 0
        self.update_mistakes = 0
        self.skipped_updates = 0
        self.pipeline.require_room(spec.dim, self.schema.width, len(spec.declared))
        self._resize()

    @property
    def labels(self) -> list[Label]:
        return self.schema.classes.labels

    def _resize(self) -> None:
        self.tally.resize(len(self.labels))
        if self.schema.width and self.labels:
            self.pipeline.resize(self.schema.width, self.labels)

    def check(self, features: Packed) -> None:
        self.schema.check(features)
        self.pipeline.check(features.vector(), len(self.labels))

    def answer(self, features: Packed) -> Answer | None:
        """None while no class is known. Changes nothing."""
        self.check(features)
        if not self.labels:
            return None
        pipeline = self.pipeline if self.schema.width else self._untaught(features)
        scores = pipeline.scores(self.schema.fit(features))
        probabilities = pipeline.calibrator.probabilities(scores) if len(scores) > 1 else None
        return Answer(self._decide(scores, pipeline.learner.choose(scores)), scores, probabilities)

    def _decide(self, scores: Array, choice: int) -> int:
        """The learner's choice, unless a threshold overrules it."""
        if self.threshold is None or len(scores) < 2:
            return choice
        watched = self.schema.classes.exact(self.threshold.label)
        if watched is None:
            return choice
        if self.pipeline.calibrator.probabilities(scores)[watched] >= self.threshold.probability:
            return watched
        others = scores.copy()
        others[watched] = -np.inf
        return int(others.argmax())

    def _untaught(self, features: Packed) -> Pipeline:
        """Stands in while classes are declared but no label has fixed the number of features."""
        pipeline = Pipeline(self.spec, self.spec.setting)
        dim, width = self.schema.shape_for(features)
        pipeline.require_room(dim, width, len(self.labels))
        pipeline.resize(width, self.labels)
        return pipeline

    def apply(self, entry: LogEntry) -> list[Outcome]:
        if isinstance(entry, Thresholded):
            self.version += 1
            self.threshold = entry.threshold
            return []
        return [self._apply(example) for example in entry.examples]

    def _apply(self, example: Example) -> Outcome:
        self.version += 1
        classes = self.schema.classes
        try:
            truth, growth = self.schema.admit(example.features, example.label, self.pipeline)
        except Problem:
            self.skipped_updates += 1
            return Outcome(example.label, example.served, False, False, self.version)
        new_class = truth == len(classes)
        if new_class:
            # The answer from before the class existed; afterwards its untaught score might win by chance.
            before = self._before(example.features)
        if growth:
            self._grow(growth)
        scores = self._learn(example, truth)
        if new_class:
            current = answer = before
        elif scores is None:
            current = answer = NO_ANSWER
        else:
            current = self.pipeline.learner.choose(scores)
            answer = self._decide(scores, current)
            if len(scores) > 1:
                self.pipeline.calibrator.observe(scores, truth, current)
        self.update_mistakes += current != truth
        if example.joined:
            served = None if example.served is None else classes.exact(example.served)
            answer = NO_ANSWER if served is None else served
        self.tally.add(truth, answer)
        self.progress.add(answer != truth)
        predicted = None if answer == NO_ANSWER else classes.labels[answer]
        return Outcome(classes.labels[truth], predicted, answer == truth, new_class, self.version)

    def _before(self, features: Packed) -> int:
        try:
            answer = self.answer(features)
        except Problem:
            return NO_ANSWER
        return answer.choice if answer else NO_ANSWER

    def _grow(self, growth: Growth) -> None:
        self.schema.grow(growth)
        self._resize()

    def _learn(self, example: Example, truth: int) -> Array | None:
        try:
            return self.pipeline.learn(example.features.vector(), truth, example.weight)
        except MemoryError:
            raise  # another worker would not have skipped this example
        except Exception as error:
            if not isinstance(error, NotFinite):
                log.exception("The learner failed on version %d, which is skipped", self.version)
            self.skipped_updates += 1
            return None

    def state(self) -> State:
        """Shares its arrays with the model: encode it before the next entry is applied."""
        return {
            "classes": self.labels,
            "dim": self.schema.dim,
            "width": self.schema.width,
            "counts": [self.version, self.update_mistakes, self.skipped_updates],
            "pipeline": self.pipeline.state(),
            "threshold": msgspec.to_builtins(self.threshold),
            "tally": self.tally.state(),
            "progress": self.progress.state(),
        }

    def restore(self, state: State) -> None:
        self.schema = Schema(state["classes"], self.schema.closed, state["dim"], state["width"])
        self.version, self.update_mistakes, self.skipped_updates = state["counts"]
        self.pipeline.restore(state["pipeline"])
        self.threshold = msgspec.convert(state["threshold"], Threshold | None)
        self.tally.restore(state["tally"])
        self.progress.restore(state["progress"])

    def nbytes(self) -> int:
        """Memory in use, with an allowance for the Python objects around the arrays."""
        state = self.state()
        python = 8192 + 512 * len(self.labels) + 128 * len(state["tally"]["cells"])
        return python + sum(array.nbytes for array in arrays_in(state))
