"""Weighted Majority over three learners, each strong where the others are weak.

Kernel least squares needs the fewest labels on most data. Logistic regression sees every feature of wide and
sparse input. Class means carry on where there are too many classes for the kernel's dictionary.
"""

from typing import Any

import numpy as np

from afterlabel_server.features.vectors import Array, Sparse, Vector
from afterlabel_server.learners.auto.centroids import Centroids
from afterlabel_server.learners.auto.ridge import Ridge
from afterlabel_server.learners.auto.saved import Saved
from afterlabel_server.learners.auto.tilt import Tilt
from afterlabel_server.learners.base import Setting, roomy
from afterlabel_server.learners.logistic import Logistic, LogisticParams

NAMES = "kernel_least_squares", "logistic", "class_means"
FOLD = 2048
"""Wider input is hashed to this many features, for all but the logistic learner."""
MANY_CLASSES = 32
BETA = 0.9
MEMORY = 4000
"""A mistake fades over about this many labels, so that a slow starter can still take the lead."""
UNHEARD = 1e-4
"""An expert with less than this part of the best one's weight is not worth the time to ask."""
RESTING = 4
HANDICAPS = 0.0, 10.0, 10.0


class Committee(Saved):
    parts = ("ridge", "linear", "centroids", "tilt")

    def __init__(self, budget: int, seed: int) -> None:
        self.ridge = Ridge(budget, seed)
        self.linear = Logistic(LogisticParams(), Setting(seed))
        self.centroids = Centroids()
        self.tilt = Tilt()
        self.losses = list(HANDICAPS)
        self.counts: list[int] = []
        self.width = 0
        self.voters = 2
        self.seen = 0
        self._reweigh()

    def resize(self, dim: int, classes: int) -> None:
        self.width = min(dim, FOLD)
        self.counts += [0] * (classes - len(self.counts))
        if classes >= MANY_CLASSES and self.voters == 2:
            self.voters, self.losses = 3, [*self.losses[:2], min(self.losses[:2]) + HANDICAPS[2]]
            self._reweigh()
        self.ridge.resize(self.width, classes)
        self.linear.resize(dim, classes)
        self.tilt.resize(classes)
        self.centroids.resize(self.width, classes)

    def _folded(self, x: Vector) -> Array:
        if not isinstance(x, Sparse):
            if len(x) <= FOLD:
                return x.astype(np.float64)
            x = Sparse(np.arange(len(x)), x)
        # The first FOLD features keep their place and sign, so widening a model changes nothing.
        mixed = (x.indices.astype(np.int64) // FOLD * 2654435761) >> 7
        signed = np.where(mixed & (1 << 20), -x.values, x.values)
        return np.bincount((x.indices + mixed) % FOLD, signed, self.width).astype(np.float64)

    def _reweigh(self) -> None:
        losses = self.losses[: self.voters]
        odds = [BETA ** (loss - min(losses)) for loss in losses]
        heard = [each * (each > UNHEARD) for each in odds]
        self.weights = [each / sum(heard) for each in heard]

    def _vote(self, expert: int, x: Vector, folded: Array, lesson: tuple[int, float] | None) -> Array:
        """One expert's share for each class, before it learns the lesson."""
        if expert == 0:
            return self.ridge.learn(folded, *lesson) if lesson else self.ridge.scores(folded)
        if expert == 2:
            return self.centroids.shares(folded)
        scores = self.linear.learn(x, *lesson) if lesson else self.linear.scores(x)
        odds: Array = np.exp(scores - scores.max())
        odds /= odds.sum()
        return odds

    def _mix(self, votes: dict[int, Array]) -> Array:
        first, *others = [(share, votes[expert]) for expert, share in enumerate(self.weights) if share]
        return sum((share * vote for share, vote in others), first[0] * first[1]) if others else first[1]

    def scores(self, x: Vector) -> Array:
        folded = self._folded(x)
        heard = [expert for expert, share in enumerate(self.weights) if share]
        return self.tilt.applied(self._mix({expert: self._vote(expert, x, folded, None) for expert in heard}))

    def learn(self, x: Vector, y: int, weight: float, in_run: bool) -> Array:
        folded, weight = self._folded(x), min(max(weight, 1e-6), 1e3)
        self.seen += 1
        self.counts[y] += 1
        # An expert that is not heard goes on with a share of the labels, and with the first of each class.
        everyone = self.seen % RESTING == 0 or self.counts[y] <= 2 or all(self.weights)
        awake = [expert for expert, share in enumerate(self.weights) if share or everyone]
        votes = {expert: self._vote(expert, x, folded, (y, weight)) for expert in awake}
        mixed = self._mix(votes)
        scores = self.tilt.applied(mixed)
        if not in_run:
            self.tilt.learn(mixed, y, weight)
        if self.voters == 3 or self.counts[y] <= 256:
            self.centroids.learn(folded, y, weight)
        if in_run:
            # Gradient steps on one class alone make the logistic learner forget the others.
            self.losses[1] = max(self.losses[1], min(self.losses[1] + 0.25, self.losses[0] + 60))
            self._reweigh()
        elif everyone and self.counts[y] > 2:
            for expert, vote in votes.items():
                self.losses[expert] += weight * (int(vote.argmax()) != y) - self.losses[expert] / MEMORY
            self._reweigh()
        return scores

    def max_bytes(self, dim: int, classes: int) -> int:
        width = min(dim, FOLD)
        centroids = (4 * width + 8) * roomy(classes)
        return self.ridge.max_bytes(width, classes) + self.linear.max_bytes(dim, classes) + centroids

    def describe(self) -> dict[str, Any]:
        experts = [
            {"index": index, "type": NAMES[index], "weight": weight, "mistakes": self.losses[index]}
            for index, weight in enumerate(self.weights)
        ]
        return {"experts": experts} | self.ridge.describe()
