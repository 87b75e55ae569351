"""Winnow (Littlestone 1988).

w starts at 1, the answer is +1 if w·x ≥ threshold, and a mistake multiplies each wᵢ by exp(η·y·xᵢ).
Mistakes grow only with the logarithm of the number of irrelevant features. The balanced form
subtracts a second set of weights that moves the opposite way, so a feature can count against a class.
"""

from typing import Any, Literal

import numpy as np
from pydantic import Field

from afterlabel_server.features.vectors import Array, Vector
from afterlabel_server.learners.base import Params, Setting
from afterlabel_server.learners.margins import MarginLearner
from afterlabel_server.learners.weights import Weights, entries, listing

LOG_LIMIT = 200.0
"""e²⁰⁰ times the largest input leaves room to square a score."""


class WinnowParams(Params):
    """A linear classifier with multiplicative updates, for many features of which few matter."""

    type: Literal["winnow"] = "winnow"
    eta: float | None = Field(
        default=None,
        gt=0,
        le=1e6,
        description="The size of an update. If null, it suits each example's scale and falls with mistakes.",
    )
    balanced: bool = Field(default=True, description="Let weights be negative too.")
    threshold: float = Field(
        default=0.0, ge=-1e30, le=1e30, description="Under the two-class rule, the w·x that answers +1."
    )


class Winnow(MarginLearner[WinnowParams]):
    """Updates add to the log-weights. The weights are kept beside them so that scoring takes no exp."""

    Params = WinnowParams
    learned = ("mistakes",)
    parts = ("logs", "weights")

    def __init__(self, params: WinnowParams, setting: Setting) -> None:
        super().__init__(params, setting)
        self.logs = Weights()
        self.weights = Weights(start=0.0 if params.balanced else 1.0)
        self.mistakes = 0

    def resize(self, dim: int, classes: int) -> None:
        super().resize(dim, classes)
        self.logs.resize(self.functions(classes), dim)
        self.weights.resize(self.functions(classes), dim)

    def scores(self, x: Vector) -> Array:
        outputs = self.weights.dot(x)
        if self.params.threshold:
            outputs -= self.params.threshold
        return self.per_class(outputs)

    def learn(self, x: Vector, y: int, weight: float) -> Array:
        scores = self.scores(x)
        if moves := self.corrections(scores, y):
            self.mistakes += 1
            columns, values = entries(x)
            step = self._eta(values, weight) * values
            for row, sign in moves:
                logs = (self.logs.matrix[row, columns] + sign * step).clip(-LOG_LIMIT, LOG_LIMIT)
                self.logs.matrix[row, columns] = logs
                weights = np.exp(logs)
                self.weights.matrix[row, columns] = weights - 1 / weights if self.params.balanced else weights
        return scores

    def _eta(self, values: Array, weight: float) -> float:
        if self.params.eta is not None:
            return self.params.eta * weight
        # Dividing by the example's own peak makes the rule blind to scale, and to wild examples.
        # The floor keeps an old model able to follow drift; the cap bounds what a heavy example undoes.
        rate: float = max(self.mistakes**-0.5, 0.01)
        return min(rate * weight, 4.0) / (float(np.abs(values).max(initial=0.0)) or 1.0)

    def max_bytes(self, dim: int, classes: int) -> int:
        return 2 * Weights.max_bytes(self.functions(classes), dim)

    def describe(self, limit: int) -> dict[str, Any]:
        return {"weights": listing(self.per_class(self.weights.matrix.T).T, limit)}
