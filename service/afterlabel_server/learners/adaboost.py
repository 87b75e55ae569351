"""AdaBoost over decision stumps (Freund and Schapire 1997), refitted at fixed counts on a bounded sample.

Each round picks the one-feature rule with the least weighted error ε, gives it the vote ½·ln((1 - ε) / ε), and
makes the examples it got wrong heavier. With many classes a stump has a vote for each, as in AdaBoost.MH
(Schapire and Singer 1999). Use it to find the few features that matter.
"""

from typing import Any, Literal

import numpy as np
from pydantic import Field

from afterlabel_server.features.vectors import Array, Sparse, Vector
from afterlabel_server.learners.base import Learner, Params, Setting
from afterlabel_server.learners.sample import Sample
from afterlabel_server.learners.stumps import boost


class AdaBoostParams(Params):
    """A weighted vote of rules that each compare one feature with a threshold."""

    type: Literal["adaboost"] = "adaboost"
    rounds: int = Field(default=100, ge=1, le=2000, description="The most stumps.")
    candidates: int = Field(
        default=256, ge=1, le=100_000, description="How many features a round searches; they take turns."
    )
    budget: int = Field(default=4096, ge=1, le=100_000, description="The most examples to keep and fit to.")


class AdaBoost(Learner[AdaBoostParams]):
    """`votes` and `bias` have a column for each of the classes in `taught`, those that the last fit saw."""

    Params = AdaBoostParams
    learned = ("features", "thresholds", "votes", "bias", "taught", "age", "wait")
    parts = ("sample",)

    def __init__(self, params: AdaBoostParams, setting: Setting) -> None:
        super().__init__(params, setting)
        self.sample = Sample(params.budget)
        self.features: Array = np.zeros(0, np.int32)
        self.thresholds: Array = np.zeros(0)
        self.votes: Array = np.zeros((0, 0))
        self.bias: Array = np.zeros(0)
        self.taught: Array = np.zeros(0, np.int64)
        self.age = 0
        self.wait = 0

    def resize(self, dim: int, classes: int) -> None:
        super().resize(dim, classes)
        self.sample.resize(dim, classes)

    def scores(self, x: Vector) -> Array:
        sums: Array = np.where(self._chosen(x) > self.thresholds, 1.0, -1.0) @ self.votes + self.bias
        if len(sums) == self.classes:
            return sums
        scores = np.full(self.classes, sums.min(initial=0.0) - 1)
        scores[self.taught] = sums
        return scores

    def _chosen(self, x: Vector) -> Array:
        if not isinstance(x, Sparse):
            return x[self.features]
        if not len(x.indices):
            return np.zeros(len(self.features))
        at = np.minimum(x.indices.searchsorted(self.features), len(x.indices) - 1)
        return np.where(x.indices[at] == self.features, x.values[at], 0)

    def learn(self, x: Vector, y: int, weight: float) -> Array:
        scores = self.scores(x)
        if not self.sample.offered[y]:
            # A new class brings fits sooner, but never so often that their cost a label would grow.
            self.age = min(self.age, len(self.sample) // 4)
            self.wait = min(self.wait, self.age // 4)
        self.sample.add(x, y, weight)
        self.age += 1
        self.wait -= 1
        if self.wait <= 0:
            self.wait = min(self.age // 4, self.params.budget)
            self._fit()
        return scores

    def _fit(self) -> None:
        self.taught = np.flatnonzero(self.sample.held)
        others = len(self.taught) - 1
        own = self.sample.labels[:, None] == (self.taught[1:] if others == 1 else self.taught)
        # An example's own class weighs as much as all the others together.
        weights = np.maximum(self.sample.weights, 1e-30)[:, None] * np.where(own, max(others, 1), 1)
        numbers, rows = self.sample.examples.by_feature()
        rounds = min(self.params.rounds, len(self.sample))
        chosen, self.thresholds, self.votes, self.bias = boost(
            rows, np.where(own, 1.0, -1.0), weights, rounds, self.params.candidates
        )
        self.features = numbers[chosen].astype(np.int32)
        if others == 1:
            self.votes, self.bias = self.votes * [-1, 1], self.bias * [-1, 1]

    def max_bytes(self, dim: int, classes: int) -> int:
        # A fit holds a few arrays with a number for each example and class.
        fitting = 32 * self.params.budget * classes
        return self.sample.max_bytes(dim, classes) + self.params.rounds * (12 + 8 * classes) + fitting

    def describe(self, limit: int) -> dict[str, Any]:
        """The stumps in the order they were chosen, so that any first few are a classifier too."""
        shown = slice(limit // (2 + self.classes))
        table = np.zeros((len(self.votes) + 1, self.classes))
        table[:, self.taught] = np.vstack([self.votes, self.bias])
        columns = self.features[shown].tolist(), self.thresholds[shown].tolist(), table[:-1][shown].tolist()
        return {
            "examples": len(self.sample),
            "stump_count": len(self.features),
            "bias": table[-1].tolist(),
            "stumps": [{"feature": f, "threshold": t, "votes": v} for f, t, v in zip(*columns, strict=True)],
        }
