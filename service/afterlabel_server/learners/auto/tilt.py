"""Lifts the scores of rare classes, which least squares pulls toward zero, so that they get answered at all."""

import numpy as np

from afterlabel_server.features.vectors import Array
from afterlabel_server.learners.auto.saved import Saved
from afterlabel_server.learners.base import grown

LIFTS = np.linspace(0.0, 0.95, 20)[:, None]
RARE = 5
"""A class is rare once the commonest has this many times its weight of labels."""
KNOWN = 30
RECALL = PRECISION = 0.2
"""The lift is the least that finds this share of the rare labels, as long as this share of its alarms is right."""
MEMORY = 20_000
_EVERY = 16


class Tilt(Saved):
    def __init__(self) -> None:
        self.masses: Array = np.zeros(0)
        self.rare: Array | None = None
        self.alarms: Array = np.zeros(len(LIFTS))
        self.hits: Array = np.zeros(len(LIFTS))
        self.cases = self.lift = 0.0
        self.seen = 0

    def resize(self, classes: int) -> None:
        self.masses = grown(self.masses, classes)
        if self.rare is not None:
            self.rare = grown(self.rare, classes)

    def applied(self, scores: Array) -> Array:
        return scores + self.lift * self.rare if self.lift and self.rare is not None else scores

    def learn(self, scores: Array, y: int, weight: float) -> None:
        self.masses[y] += weight
        self.seen += 1
        if self.rare is not None:
            answers = (scores + LIFTS * self.rare).argmax(axis=1)
            self.alarms += self.rare[answers]
            if self.rare[y]:
                self.hits += answers == y
                self.cases += 1
        if self.seen % _EVERY == 0:
            self._choose()

    def _choose(self) -> None:
        rare = (RARE * (self.masses + 2) < self.masses.max()) & (self.masses > 0)
        self.rare = rare.astype(np.float64) if rare.any() else None
        fading = 1 - _EVERY / MEMORY
        self.alarms, self.hits, self.cases = fading * self.alarms, fading * self.hits, fading * self.cases
        found = np.minimum(self.hits, RECALL * self.cases) * (self.hits >= PRECISION * self.alarms)
        self.lift = LIFTS.item(found.argmax()) if self.cases >= KNOWN else 0.0
