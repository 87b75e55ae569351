"""From a learner's scores to what is answered. Rows are examples, and columns are classes."""

from typing import NamedTuple

import numpy as np

from afterlabel_server.features.vectors import Array
from afterlabel_server.model.calibration import Calibrator
from afterlabel_server.model.entries import Threshold
from afterlabel_server.model.labels import Classes


class Answer(NamedTuple):
    choice: int
    scores: Array
    probabilities: Array | None


class Answers(NamedTuple):
    choices: list[int]
    scores: Array
    probabilities: Array | None


def probabilities(scores: Array, calibrator: Calibrator, classes: Classes) -> Array | None:
    """None unless there are two classes to answer with."""
    hidden = classes.hidden
    if len(classes.labels) - len(hidden) < 2:
        return None
    if not hidden:
        return calibrator.probabilities(scores)
    scores = scores.copy()
    scores[:, hidden] = scores.min(axis=1, keepdims=True)
    shares = calibrator.probabilities(scores)
    shares[:, hidden] = 0
    shares /= shares.sum(axis=1, keepdims=True)
    return shares


def overruled(
    choices: list[int], scores: Array, calibrator: Calibrator, classes: Classes, threshold: Threshold | None
) -> list[int]:
    """The learner's choices, but for those that a threshold or a retired class overrules."""
    if threshold is None and not classes.hidden:
        return choices
    barred, found = classes.hidden, np.zeros(len(choices), bool)
    watched = classes.exact(threshold.label) if threshold else None
    if threshold and watched is not None and watched not in barred:
        shares = probabilities(scores, calibrator, classes)
        if shares is not None:
            barred, found = [*barred, watched], shares[:, watched] >= threshold.probability
    others = scores.copy()
    others[:, barred] = -np.inf
    answers = np.where(np.isin(choices, barred), others.argmax(axis=1), choices)
    answers[found] = watched or 0
    return list(answers.tolist())
