"""The three distributions of naive Bayes. `masses` is the weight of each class's labels so far.

A feature that has never varied is left out, so the unused columns of a wide model favour no class.
"""

from typing import Any, ClassVar

import numpy as np

from afterlabel_server.features.vectors import Array, Sparse, Vector, values
from afterlabel_server.learners.base import Stateful, grown, roomy
from afterlabel_server.learners.similarities import norm, product
from afterlabel_server.learners.typical import Typical
from afterlabel_server.learners.used import Used
from afterlabel_server.learners.weights import Weights, listing

WILD = 400.0
"""An example counts for less once its ‖x‖² is this many times the typical one."""


class Likelihood(Stateful):
    def __init__(self) -> None:
        self.typical = Typical()

    def trust(self, x: Vector) -> float:
        """Falls faster than x grows, so that the wilder an example is, the less it adds to any sum."""
        square = norm(product, values(x))
        limit = WILD * self.typical.observe(square)
        return 1.0 if square <= limit else (limit / square) ** 2


class Gaussian(Likelihood):
    """The overall variances touch every class, so they are brought up to date only at fixed counts."""

    learned = ("floor", "live", "offsets", "seen", "refresh_at")
    parts = ("typical", "means", "squares", "precisions", "used")

    def __init__(self, smoothing: float | None) -> None:
        super().__init__()
        self.smoothing = smoothing
        self.means, self.squares, self.precisions = Weights(), Weights(), Weights()
        self.used = Used()
        self.floor: Array = np.zeros(0)
        self.live: Array = np.zeros(0)
        self.offsets: Array = np.zeros(0)
        self.seen = self.refresh_at = 0

    def resize(self, dim: int, classes: int) -> None:
        self.used.resize(dim)
        self.offsets = grown(self.offsets, classes)
        self._make_room()

    def _make_room(self) -> None:
        width = self.used.count
        for table in (self.means, self.squares, self.precisions):
            table.resize(len(self.offsets), width)
        self.floor, self.live = grown(self.floor, width, fill=1.0), grown(self.live, width)

    def logs(self, x: Vector, masses: Array) -> Array:
        gaps = self.means.matrix - self.used.of(x).astype(np.float64)
        gaps *= gaps
        logs: Array = self.offsets - np.vecdot(gaps, self.precisions.matrix)
        return logs

    def add(self, x: Vector, y: int, weight: float, masses: Array) -> None:
        if self.used.take_in(x):
            self._make_room()
        mass, mean = masses.item(y), self.means.matrix[y]
        gap = self.used.of(x) - mean
        mean += gap * (weight / mass)
        gap *= gap
        self.squares.matrix[y] += gap * (weight * (1 - weight / mass))
        self.seen += 1
        if self.seen < self.refresh_at:
            self._settle(y, mass)
            return
        self.refresh_at = self.seen + min(self.seen // 8, 256)
        shares = masses / masses.sum()
        centre = shares @ self.means.matrix
        overall = shares @ (self.means.matrix - centre) ** 2 + self.squares.matrix.sum(axis=0) / masses.sum()
        # What is left in a constant feature is rounding.
        varies = overall > 1e-20 * centre**2 + 1e-100
        self.live, self.floor = varies * 0.5, np.where(varies, overall, 1.0)
        for taught in masses.nonzero()[0].tolist():
            self._settle(taught, masses.item(taught))

    def _settle(self, y: int, mass: float) -> None:
        # A young class knows little of its own spread, and borrows more.
        share = self.smoothing or 0.1 + 1 / (1 + mass)
        variances = self.squares.matrix[y] / mass + share * self.floor
        np.divide(self.live, variances, out=self.precisions.matrix[y])
        self.offsets[y] = -self.live.dot(np.log(variances))

    def max_bytes(self, dim: int, classes: int) -> int:
        return 3 * Weights.max_bytes(classes, dim) + 20 * dim + 8 * classes

    def describe(self, masses: Array, limit: int) -> dict[str, Any]:
        variances = self.squares.matrix / np.where(masses, masses, 1)[:, None]
        tables = {"means": self.means.matrix, "variances": variances}
        return {name: listing(self.used.spread(rows), limit // 2) for name, rows in tables.items()}


class Counting(Likelihood):
    """Counts the features above 0. `totals` has one number a class that sums over all of them."""

    learned = ("known", "vocabulary", "totals")
    parts: ClassVar[tuple[str, ...]] = ("typical", "counts")

    def __init__(self, smoothing: float | None) -> None:
        super().__init__()
        self.smoothing = smoothing
        self.counts = Weights()
        self.known: Array = np.zeros(0, bool)
        self.vocabulary = 0
        self.totals: Array = np.zeros(0)

    def resize(self, dim: int, classes: int) -> None:
        self.counts.resize(classes, dim)
        self.known, self.totals = grown(self.known, roomy(dim)), grown(self.totals, classes)

    def _on(self, x: Vector) -> tuple[Array, Array]:
        at = (values(x) > 0).nonzero()[0]
        return x.indices[at] if isinstance(x, Sparse) else at, values(x)[at].astype(np.float64)

    def _count(self, y: int, columns: Array, amounts: Array | float) -> None:
        self.counts.matrix[y, columns] += amounts
        self.vocabulary += len(columns) - int(np.count_nonzero(self.known[columns]))
        self.known[columns] = True

    def max_bytes(self, dim: int, classes: int) -> int:
        return Weights.max_bytes(classes, dim) + roomy(dim) + 8 * classes

    def describe(self, masses: Array, limit: int) -> dict[str, Any]:
        return {"counts": listing(self.counts.matrix, limit)}


class Multinomial(Counting):
    """With no smoothing given, the typical value above 0 counts as one occurrence."""

    parts = (*Counting.parts, "unit")

    def __init__(self, smoothing: float | None) -> None:
        super().__init__(smoothing)
        self.unit = Typical()

    def trust(self, x: Vector) -> float:
        return 1.0 if self.smoothing else super().trust(x)

    def logs(self, x: Vector, masses: Array) -> Array:
        columns, amounts = self._on(x)
        unit = self.unit.value or 1.0
        extra = self.smoothing or unit
        amounts *= self.known[columns]
        logs: Array = np.log(self.counts.matrix[:, columns] + extra) @ amounts
        logs -= amounts.sum() * np.log(self.totals + extra * (self.vocabulary or 1))
        return logs / unit

    def add(self, x: Vector, y: int, weight: float, masses: Array) -> None:
        columns, amounts = self._on(x)
        total = float(amounts.sum())
        self._count(y, columns, weight * amounts)
        self.totals[y] += weight * total
        if total and not self.smoothing:
            self.unit.observe(total / len(columns))


class Bernoulli(Counting):
    """Scores as if every feature were off, which `totals` holds, and then corrects for those that are on."""

    def trust(self, x: Vector) -> float:
        return 1.0

    def logs(self, x: Vector, masses: Array) -> Array:
        columns, extra = self._on(x)[0], self.smoothing or 1.0
        counts = self.counts.matrix[:, columns[self.known[columns]]]
        odds = np.log((counts + extra) / (masses[:, None] - counts + extra)).sum(axis=1)
        logs: Array = odds + self.totals + self.vocabulary * np.log((masses + extra) / (masses + 2 * extra))
        return logs

    def add(self, x: Vector, y: int, weight: float, masses: Array) -> None:
        self._count(y, self._on(x)[0], weight)
        counts, extra = self.counts.matrix[y], self.smoothing or 1.0
        self.totals[y] = np.log((masses[y] - counts[counts > 0] + extra) / (masses[y] + extra)).sum()
