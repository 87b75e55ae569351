"""k nearest neighbours (Cover and Hart 1967), over a bounded sample.

The k stored examples nearest to x vote, the nearer with more weight. One label is enough to teach it a class
and no class crowds out another, but every prediction reads the whole sample.
"""

from typing import Any, Literal

import numpy as np
from pydantic import Field

from afterlabel_server.features.vectors import Array, Sparse, Vector, dense, values
from afterlabel_server.learners.base import Learner, Params, Setting, grown, log_shares
from afterlabel_server.learners.dictionary import NARROW
from afterlabel_server.learners.sample import Sample
from afterlabel_server.learners.similarities import harmonic, norm, overlap, product
from afterlabel_server.problems import Problem

# Every distance is s(z, z) + s(x, x) - 2·s(z, x) for one of these, once the examples are prepared.
SIMILARITIES = {
    "euclidean": product,
    "cosine": product,
    "intersection": overlap,
    "chi2": harmonic,
    "emd": overlap,
}


class KnnParams(Params):
    """A classifier that answers as the most similar examples were labelled."""

    type: Literal["knn"] = "knn"
    k: int = Field(default=5, ge=1, le=1000, description="How many neighbours vote.")
    distance: Literal["euclidean", "cosine", "intersection", "chi2", "emd"] = Field(
        default="euclidean",
        description="The last three suit histograms; `emd` takes their bins to lie on a line.",
    )
    budget: int = Field(default=4096, ge=1, le=100_000, description="The most examples to keep.")


class Knn(Learner[KnnParams]):
    Params = KnnParams
    learned = ("norms",)
    parts = ("sample",)

    def __init__(self, params: KnnParams, setting: Setting) -> None:
        super().__init__(params, setting)
        self.similarity = SIMILARITIES[params.distance]
        self.sample = Sample(params.budget)
        self.norms: Array = np.zeros(0)

    def resize(self, dim: int, classes: int) -> None:
        super().resize(dim, classes)
        self.sample.resize(dim, classes)

    def check(self, x: Vector, classes: int) -> None:
        if self.params.distance != "emd":
            return
        bins = int(x.indices.max(initial=0)) + 1 if isinstance(x, Sparse) else len(x)
        if bins > NARROW:
            raise Problem(
                "invalid_features", f"features has {bins:,} bins; the distance 'emd' takes {NARROW:,}"
            )

    def scores(self, x: Vector) -> Array:
        return self._vote(*self._prepare(x))

    def learn(self, x: Vector, y: int, weight: float) -> Array:
        x, own = self._prepare(x)
        scores = self._vote(x, own)
        if (slot := self.sample.add(x, y, weight)) is not None:
            self.norms = grown(self.norms, len(self.sample))
            self.norms[slot] = own
        return scores

    def _prepare(self, x: Vector) -> tuple[Vector, float]:
        """x as it is stored and compared, and s(x, x)."""
        distance, own = self.params.distance, norm(self.similarity, values(x))
        if distance in ("euclidean", "chi2") or not own:
            return x, own
        unit = (values(x) / np.float64(own**0.5 if distance == "cosine" else own)).astype(np.float32)
        x = Sparse(x.indices, unit) if isinstance(x, Sparse) else unit
        if distance == "emd":
            # The earth moved is the L1 distance of the running sums. From the right, later bins change none.
            x = dense(x, self.dim)[::-1].cumsum(dtype=np.float64)[::-1].astype(np.float32)
        return x, norm(self.similarity, values(x))

    def _vote(self, x: Vector, own: float) -> Array:
        sample = self.sample
        if not len(sample):
            return np.zeros(self.classes)
        distances = self.norms - 2 * sample.examples.compare(self.similarity, x)
        k = min(self.params.k, len(distances)) - 1
        # All that tie with the k-th vote too, so that the order of the slots does not matter.
        near = (distances <= np.partition(distances, k)[k]).nonzero()[0]
        distances = np.maximum(distances[near] + own, 1e-12 * own + 1e-100)
        votes = sample.weights[near] * (distances.min() / distances)
        return log_shares(np.bincount(sample.labels[near], votes, self.classes))

    def max_bytes(self, dim: int, classes: int) -> int:
        return self.sample.max_bytes(dim, classes) + 8 * self.params.budget

    def describe(self, limit: int) -> dict[str, Any]:
        held = self.sample.held[:limit].astype(int).tolist()
        return {"examples": len(self.sample), "budget": self.params.budget, "examples_by_class": held}
