"""Seeded data, and the few moves that every learner test makes."""

import json
from functools import cache

import numpy as np
from pydantic import TypeAdapter
from sklearn.datasets import load_digits

from afterlabel_server.features.vectors import Sparse
from afterlabel_server.learners import LearnerSpec, Setting, make_learner

SPEC = TypeAdapter(LearnerSpec)


def build(spec, dim, classes, binary=False, seed=0):
    learner = make_learner(SPEC.validate_python(spec), Setting(seed=seed, binary=binary))
    learner.resize(dim, classes)
    return learner


def feed(learner, rows, labels, weight=1.0):
    """The scores given before each update."""
    return np.array([learner.learn(x, int(y), weight) for x, y in zip(rows, labels, strict=True)])


def wrong(learner, rows, labels):
    """Learn, and tell which answers were mistakes."""
    return np.array([learner.choose(scores) for scores in feed(learner, rows, labels)]) != labels


@cache
def digits():
    rows, labels = load_digits(return_X_y=True)
    order = np.random.default_rng(0).permutation(len(rows))
    return frozen(rows[order]), labels[order]


def noise(count, dim, classes, seed=0):
    """Half zeros, with labels that cannot be learned, so that updates never stop."""
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(count, dim)) * rng.integers(2, size=(count, dim))
    return frozen(rows), rng.integers(classes, size=count)


def frozen(rows):
    rows = np.array(rows, np.float32)
    rows.flags.writeable = False
    return rows


def sparse(x, spacing=1):
    at = np.flatnonzero(x)
    return Sparse((at * spacing).astype(np.int32), frozen(x[at]))


def saved(state):
    """A copy that has passed through what a checkpoint can hold: array bytes and JSON."""
    if isinstance(state, dict):
        return {name: saved(part) for name, part in state.items()}
    if isinstance(state, list):
        return [saved(part) for part in state]
    if isinstance(state, np.ndarray):
        return np.frombuffer(bytearray(state.tobytes()), state.dtype).reshape(state.shape)
    return json.loads(json.dumps(state, allow_nan=False))


def nbytes(state):
    if isinstance(state, dict):
        return nbytes(list(state.values()))
    return sum(map(nbytes, state)) if isinstance(state, list) else getattr(state, "nbytes", 0)
