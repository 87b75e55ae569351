"""Multinomial logistic regression, by regularised dual averaging with AdaGrad steps (Duchi et al. 2011).

It keeps the sum of all gradients, and derives the weights from that when they are needed. So the penalty costs
nothing for features that an example lacks, and L1 gives exact zeros. Each feature is first divided by its
typical size, so units do not matter. It answers with a mean of its latest weights, which is steadier.
"""

from typing import Any, Literal

import numpy as np
from pydantic import Field
from scipy.linalg.blas import dger

from afterlabel_server.features.vectors import Array, Vector
from afterlabel_server.learners.base import Params, Setting, grown
from afterlabel_server.learners.margins import MarginLearner
from afterlabel_server.learners.weights import entries, listing

WILD = 8.0
"""A value counts as at most this many times its feature's typical size."""
RAMP = 16
"""After t labels, the gradient of label s has a share of 1 − (s / t)¹⁶ in the mean."""
SETTLED = 255
"""A feature's typical size is that of its first non-zeros, this many."""
_GAIN, _SQUARES, _ROOT = range(3)


class LogisticParams(Params):
    """A linear classifier that learns from every example, and whose scores are log-odds."""

    type: Literal["logistic"] = "logistic"
    penalty: Literal["l1", "l2"] = Field(default="l2", description="L1 sets weak features' weights to zero.")
    alpha: float = Field(default=1e-4, ge=0, le=1e6, description="The strength of the penalty.")
    eta: float = Field(default=2.0, gt=0, le=1e6, description="The size of the first updates.")


class Logistic(MarginLearner[LogisticParams]):
    """`pulls` is minus the sum of the gradients. Beside each stands the part that the mean has not taken in yet."""

    Params = LogisticParams
    learned = ("pulls", "columns", "bias_pulls", "bias_squares", "length", "seen", "total", "counts")

    def __init__(self, params: LogisticParams, setting: Setting) -> None:
        super().__init__(params, setting)
        self.pulls: Array = np.zeros((0, 0))
        self.columns: Array = np.zeros((3, 0))
        self.bias_pulls: Array = np.zeros(0)
        self.bias_squares = 0.0
        self.length = 1.0
        """The mean squared length of a scaled example, which sets how far a step may go."""
        self.seen = 0
        self.total = 0.0
        self.counts: Array = np.zeros(0, np.uint8)

    def resize(self, dim: int, classes: int) -> None:
        super().resize(dim, classes)
        width = 2 * self.functions(classes)
        self.pulls, self.bias_pulls = grown(self.pulls, dim, width), grown(self.bias_pulls, width)
        self.columns, self.counts = grown(self.columns, 3, dim), grown(self.counts, dim)

    def _rates(self, at: Array | slice) -> Array:
        step = self.params.eta / self.length**0.5
        ridge = self.params.alpha * self.total if self.params.penalty == "l2" else 0.0
        rates: Array = step / (self.columns[_ROOT, at] + (step * ridge + 0.1))
        return rates

    def _mean(self, pairs: Array) -> Array:
        mean: Array = pairs[..., ::2] - pairs[..., 1::2] * (self.seen + 1.0) ** -RAMP
        return mean

    def _shrunk(self, pulls: Array) -> Array:
        limit = self.params.alpha * self.total if self.params.penalty == "l1" else 0.0
        shrunk: Array = pulls - pulls.clip(-limit, limit)
        return shrunk

    def _bias(self) -> Array:
        bias: Array = self.bias_pulls * (0.5 * self.params.eta / (self.bias_squares**0.5 + 0.1))
        return bias

    def _scaled(self, at: Array | slice, values: Array) -> Array:
        scaled: Array = values * self.columns[_GAIN, at]
        np.minimum(scaled, WILD, out=scaled)
        return np.maximum(scaled, -WILD, out=scaled)

    def _outputs(self, at: Array | slice, scaled: Array) -> tuple[Array, Array]:
        """By the mean weights, and by the latest."""
        inputs, pulls, bias = scaled * self._rates(at), self.pulls[at], self._bias()
        if self.params.penalty == "l1":
            mean = inputs @ self._shrunk(self._mean(pulls)) + self._mean(bias)
            return self.per_class(mean), self.per_class(inputs @ self._shrunk(pulls[:, ::2]) + bias[::2])
        pairs = inputs @ pulls + bias
        return self.per_class(self._mean(pairs)), self.per_class(pairs[::2])

    def scores(self, x: Vector) -> Array:
        at, values = entries(x)
        return self._outputs(at, self._scaled(at, values))[0]

    def learn(self, x: Vector, y: int, weight: float) -> Array:
        at, values = entries(x)
        scaled = self._scaled(at, values)
        scores, latest = self._outputs(at, scaled)
        pull = np.exp(latest - latest.max())
        pull *= -weight / pull.sum()
        pull[y] += weight
        pull = pull[1:] if self.setting.binary else pull
        self.seen += 1
        self.total += weight
        if self._measure(at, values):
            scaled = self._scaled(at, values)
        size, squares = float(pull @ pull), scaled * scaled
        self.length += (1 + float(squares.sum()) - self.length) / self.seen
        squares *= size
        squares += self.columns[_SQUARES, at]
        self.columns[_SQUARES, at], self.columns[_ROOT, at] = squares, np.sqrt(squares)
        pairs = pull.repeat(2)
        pairs[1::2] *= float(self.seen) ** RAMP
        if isinstance(at, slice):
            self.pulls = dger(1.0, pairs, scaled, a=self.pulls.T, overwrite_a=True).T
        else:
            self.pulls[at] += np.outer(scaled, pairs)
        self.bias_pulls += pairs
        self.bias_squares += size
        return scores

    def _measure(self, at: Array | slice, values: Array) -> bool:
        """A geometric mean, since one wild value moves that little."""
        (own,) = np.logical_and(self.counts[at] < SETTLED, values).nonzero()
        if not len(own):
            return False
        at = own if isinstance(at, slice) else at[own]
        self.counts[at] = counts = self.counts[at] + 1
        share = 1 / counts
        self.columns[_GAIN, at] = self.columns[_GAIN, at] ** (1 - share) * np.abs(values[own]) ** -share
        return True

    def max_bytes(self, dim: int, classes: int) -> int:
        return (dim + 1) * (16 * self.functions(classes) + 25)

    def describe(self, limit: int) -> dict[str, Any]:
        weights = (
            self._shrunk(self._mean(self.pulls)) * (self._rates(slice(None)) * self.columns[_GAIN])[:, None]
        )
        return {
            "weights": listing(self.per_class(weights).T, limit),
            "bias": self.per_class(self._mean(self._bias())).tolist(),
            "zero_weights": int((weights == 0).sum()),
        }
