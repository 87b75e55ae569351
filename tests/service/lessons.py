"""A seeded stream of three classes, and what the tests of repair do with it."""

import numpy as np

from tests.servers import eventually

_random = np.random.default_rng(0)
_kinds = _random.integers(3, size=4000)
X = (_random.normal(size=(4000, 16)) + 2 * np.eye(3, 16)[_kinds]).astype(np.float32)
Y = np.array(["cat", "dog", "fox"])[_kinds]
WRONG = np.array(["dog", "fox", "cat"])[_kinds]


def teach(model, start, end, labels=Y, **options):
    return model.learn_many(X[start:end], labels[start:end], ids=range(start, end), **options)


def scores(model):
    answers = model.predict_many(X[-50:], remember=False, scores=True)
    return [dict(zip(answers.classes, row, strict=True)) for row in answers.scores]


def trimmed(client, name):
    """A model that has learned 2,000 rows and has lost the start of its history."""
    model = client.create(name, learner="perceptron", retention={"history_bytes": 60_000})
    for start in range(0, 2000, 200):
        teach(model, start, start + 200, source="early" if start == 0 else None)
    eventually(lambda: model.metrics().horizons.history_from_version)
    return model
