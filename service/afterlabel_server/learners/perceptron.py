"""The perceptron (Rosenblatt 1958), and its averaged form (Freund and Schapire 1999).

w starts at 0, the answer is +1 if w·x ≥ 0, and a mistake adds η·y·x. On data of radius R that a
hyperplane separates with margin γ, it makes at most (R/γ)² mistakes. Averaging answers with the mean
of all the weights so far, which is steadier on noisy data.
"""

from typing import Any, Literal

import numpy as np
from pydantic import Field

from afterlabel_server.features.vectors import Array, Vector
from afterlabel_server.learners.averaging import AveragingLearner
from afterlabel_server.learners.base import Params, Setting, grown
from afterlabel_server.learners.weights import Weights, entries, listing


class PerceptronParams(Params):
    """A linear classifier that adds each example it gets wrong to its weights."""

    type: Literal["perceptron"] = "perceptron"
    eta: float = Field(default=1.0, gt=0, le=1e6, description="The size of an update.")
    bias: bool = Field(default=True, description="Learn an offset for each class.")
    average: bool = Field(default=False, description="Answer with the mean of all the weights so far.")


class Perceptron(AveragingLearner[PerceptronParams]):
    Params = PerceptronParams
    learned = ("bias", "bias_step", "seen")
    parts = ("weights",)

    def __init__(self, params: PerceptronParams, setting: Setting) -> None:
        super().__init__(params, setting, params.average)
        self.weights = Weights()
        self.bias: Array = np.zeros(0)
        self.bias_step = 0.0

    def resize(self, dim: int, classes: int) -> None:
        self.welcome(classes, self.weights.matrix, self.bias)
        super().resize(dim, classes)
        rows = self.rows(classes)
        self.weights.resize(rows, dim)
        self.bias = grown(self.bias, rows)

    def scores(self, x: Vector) -> Array:
        return self.per_class(self.served(self.weights.dot(x) + self.bias))

    def learn(self, x: Vector, y: int, weight: float) -> Array:
        outputs = self.weights.dot(x)
        outputs += self.bias
        scores = current = self.per_class(outputs[::2] if self.average else outputs)
        if self.average:
            scores = self.per_class(self.served(outputs))
        if moves := self.corrections(current, y):
            columns, values = entries(x)
            if self.params.bias and self.bias_step < 1:
                # A step of 1 would drown short vectors such as histograms, so it follows their peak.
                self.bias_step = min(1.0, max(self.bias_step, float((values * values).max(initial=0.0))))
            for function, sign in moves:
                row, step = self.stride * function, sign * weight * self.params.eta
                self._add(row, columns, values, step)
                if self.average:
                    self._add(row + 1, columns, values, step * self.seen)
        self.seen += 1
        return scores

    def _add(self, row: int, columns: Array | slice, values: Array, step: float) -> None:
        self.weights.add_to(row, columns, values, step)
        self.bias[row] += step * self.bias_step

    def max_bytes(self, dim: int, classes: int) -> int:
        rows = self.rows(classes)
        return Weights.max_bytes(rows, dim) + 8 * rows

    def describe(self, limit: int) -> dict[str, Any]:
        return {
            "weights": listing(self.per_class(self.served(self.weights.matrix).T).T, limit),
            "bias": self.per_class(self.served(self.bias)).tolist(),
        }
