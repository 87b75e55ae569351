"""The nearest class mean, by cosine. With many classes and few labels of each, little does better."""

import numpy as np

from afterlabel_server.features.vectors import Array
from afterlabel_server.learners.auto.saved import Saved
from afterlabel_server.learners.base import grown, roomy

SHARPNESS = 30.0


class Centroids(Saved):
    def __init__(self) -> None:
        self.sums: Array = np.zeros((0, 0), np.float32)
        self.inverse_lengths: Array = np.zeros(0)

    def resize(self, width: int, classes: int) -> None:
        self.sums = grown(self.sums, roomy(classes), width)
        self.inverse_lengths = grown(self.inverse_lengths, classes)

    def shares(self, x: Array) -> Array:
        cosines = (self.sums @ _unit(x))[: len(self.inverse_lengths)] * self.inverse_lengths
        odds: Array = np.exp((cosines - cosines.max()) * SHARPNESS)
        return odds / float(odds.sum())

    def learn(self, x: Array, y: int, weight: float) -> None:
        row = self.sums[y]
        row += _unit(x) * weight
        self.inverse_lengths[y] = 1 / max(float(row @ row), 1e-30) ** 0.5


def _unit(x: Array) -> Array:
    unit: Array = (x * (1 / max(float(x @ x), 1e-200) ** 0.5)).astype(np.float32)
    return unit
