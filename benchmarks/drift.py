"""Drift alerts on Fashion-MNIST, in this process: none while nothing changes, and one for each change."""

from collections import deque
from collections.abc import Iterator
from itertools import product

import numpy as np

from afterlabel_server.features.packed import pack_dense
from afterlabel_server.model import checkpoint
from afterlabel_server.model.entries import Example, Labelled
from afterlabel_server.model.model import Model
from afterlabel_server.model.spec import Spec
from benchmarks.data import Data, Examples
from benchmarks.report import Figure, progress

CHANGES = {
    10: {
        "every class flips": (np.roll(np.arange(10), 1), 0),
        "every class flips, labels 500 late": (np.roll(np.arange(10), 1), 500),
        "two swap": (np.array([0, 7, 2, 3, 4, 5, 6, 1, 8, 9]), 0),
    },
    2: {"every class flips": (np.array([1, 0]), 0)},
}
"""By the number of classes: the new label of each, and the predictions served between one and its label."""


def teach(model: Model, examples: Examples, delay: int = 0) -> None:
    waiting: deque[Example] = deque()
    for row, label in zip(examples.rows, examples.labels.tolist(), strict=True):
        features = pack_dense(row, "features")
        answer = model.answer(features) if delay else None
        served = model.labels[answer.choice] if answer else None
        waiting.append(Example(None, features, label, 1.0, bool(delay), served))
        if len(waiting) > delay:
            model.apply(Labelled(0, None, [waiting.popleft()]))


def run(data: Data, quick: bool, seeds: int = 1) -> Iterator[Figure]:
    train = data.fashion("train", 3000 if quick else None)
    before, after = (1000, 1000) if quick else (10_000, 4000)
    for learner, (classes, changes) in product(("auto", "perceptron"), CHANGES.items()):
        title = f"{learner}, {classes} classes"
        progress(f"drift: {title}")
        spec = Spec.model_validate({"learner": learner})
        false, found = 0, {name: [] for name in changes}
        for seed in range(seeds):
            stream, model = Examples(train.rows, train.labels * classes // 10).shuffled(seed), Model(spec)
            teach(model, stream[:before])
            saved = bytes(checkpoint.encode(model.state()))
            teach(model, stream[before:])
            false += model.drift.count
            rest = stream[before : before + after]
            for name, (labels, delay) in changes.items():
                model = Model(spec)
                model.restore(checkpoint.decode(saved))
                teach(model, Examples(rest.rows, labels[rest.labels]), delay)
                found[name].append([alert.labelled - before for alert in model.drift.alerts])
        note = f"{seeds} × {len(train):,} labels"
        yield Figure(f"{title}, stationary: alerts", false, ",", 0, 0, note)
        for name, runs in found.items():
            # A small change that the learner soon absorbs has no target.
            once, soon = ({"at_least": 1, "at_most": 1}, {"at_most": 300}) if "every" in name else ({}, {})
            worst = max(map(len, runs), key=lambda count: abs(count - 1))
            yield Figure(f"{title}, {name}: alerts", worst, ",", note=f"after {runs} labels", **once)
            if all(runs):
                yield Figure(f"{title}, {name}: labels until then", max(at[0] for at in runs), ",", **soon)
