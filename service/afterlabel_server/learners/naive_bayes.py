"""Naive Bayes: the features are taken to be independent, given the class.

It only counts, so the order of the labels hardly matters and a few are enough, but it levels off early.
`gaussian` suits measurements, `multinomial` counts such as words, and `bernoulli` features that are on or off.
"""

from typing import Any, Literal

import numpy as np
from pydantic import Field

from afterlabel_server.features.vectors import Array, Sparse, Vector, values
from afterlabel_server.learners.base import Learner, Params, Setting, grown
from afterlabel_server.learners.likelihoods import Bernoulli, Gaussian, Multinomial
from afterlabel_server.problems import Problem

LIKELIHOODS: dict[str, type[Gaussian | Multinomial | Bernoulli]] = {
    "gaussian": Gaussian,
    "multinomial": Multinomial,
    "bernoulli": Bernoulli,
}


class NaiveBayesParams(Params):
    """A classifier that learns how each feature is distributed in each class."""

    type: Literal["naive_bayes"] = "naive_bayes"
    distribution: Literal["gaussian", "multinomial", "bernoulli"] = Field(
        default="gaussian", description="What a feature is: a measurement, a count, or on when above 0."
    )
    smoothing: float | None = Field(
        default=None,
        ge=1e-9,
        le=1e6,
        description="What is added to each count, or for `gaussian` the share of a feature's overall variance "
        "that is added to each class's. If null, it suits the data.",
    )


class NaiveBayes(Learner[NaiveBayesParams]):
    Params = NaiveBayesParams
    learned = ("masses", "priors")
    parts = ("likelihood",)

    def __init__(self, params: NaiveBayesParams, setting: Setting) -> None:
        super().__init__(params, setting)
        self.likelihood = LIKELIHOODS[params.distribution](params.smoothing)
        self.masses: Array = np.zeros(0)
        self.priors: Array = np.zeros(0)

    def resize(self, dim: int, classes: int) -> None:
        super().resize(dim, classes)
        self.likelihood.resize(dim, classes)
        self.masses = grown(self.masses, classes)
        self.priors = grown(self.priors, classes, fill=-1e300)

    def check(self, x: Vector, classes: int) -> None:
        if self.params.distribution == "multinomial" and values(x).min(initial=0) < 0:
            at = int(values(x).argmin())
            raise Problem(
                "invalid_features",
                f"features[{x.indices[at] if isinstance(x, Sparse) else at}] is negative, which no count is; "
                f"use the distribution 'gaussian' for such features",
            )

    def scores(self, x: Vector) -> Array:
        logs = self.likelihood.logs(x, self.masses) + self.priors
        # Features that repeat each other inflate the log-odds without limit; their logarithm can be calibrated.
        scores: Array = -np.log1p(np.minimum(logs.max() - logs, 1e9))
        return scores

    def learn(self, x: Vector, y: int, weight: float) -> Array:
        scores = self.scores(x)
        weight = max(weight * self.likelihood.trust(x), 1e-100)
        self.masses[y] += weight
        self.priors[y] = np.log(self.masses[y])
        self.likelihood.add(x, y, weight, self.masses)
        return scores

    def max_bytes(self, dim: int, classes: int) -> int:
        return self.likelihood.max_bytes(dim, classes) + 16 * classes

    def describe(self, limit: int) -> dict[str, Any]:
        return {"class_weights": self.masses.tolist()} | self.likelihood.describe(self.masses, limit)
