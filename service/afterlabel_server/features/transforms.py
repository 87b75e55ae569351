"""Changes to a vector before the learner sees it. Only `observe` changes a transform, and only labels call it."""

import math
from functools import lru_cache
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from afterlabel_server import limits
from afterlabel_server.features.vectors import Array, Sparse, Vector, dense, values

WILD = 10.0
"""One example moves a running mean or spread as if it lay at most this many spreads out."""
_WARM = 20


class Transform:
    def resize(self, dim: int) -> None:
        """Make room for features that were zero so far."""

    def width(self, dim: int) -> int:
        return dim

    def max_bytes(self, dim: int) -> int:
        return 0

    def apply(self, x: Vector) -> Vector:
        raise NotImplementedError

    def observe(self, x: Vector) -> None:
        """Take in a labelled example."""

    def state(self) -> dict[str, Any]:
        return {}

    def restore(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


def _like(x: Vector, new: Array) -> Vector:
    stored = new.clip(-limits.MAGNITUDE, limits.MAGNITUDE).astype(np.float32)
    return Sparse(x.indices, stored) if isinstance(x, Sparse) else stored


class Normalize(Transform):
    def __init__(self, order: int) -> None:
        self._order = order

    def apply(self, x: Vector) -> Vector:
        given = values(x).astype(np.float64)
        return _like(x, given / (float(np.linalg.norm(given, self._order)) or 1.0))


class Root(Transform):
    def apply(self, x: Vector) -> Vector:
        return _like(x, np.copysign(np.sqrt(np.abs(values(x))), values(x)))


class Standardize(Transform):
    """Welford's running mean and variance. Without centring, zeros stay zeros and sparse input stays sparse."""

    def __init__(self, center: bool) -> None:
        self._center = center
        self.seen = 0
        self.mean: Array = np.zeros(0)
        self.squares: Array = np.zeros(0)

    def resize(self, dim: int) -> None:
        more = (0, dim - len(self.squares))
        self.mean, self.squares = np.pad(self.mean, more), np.pad(self.squares, more)

    def max_bytes(self, dim: int) -> int:
        return 16 * dim

    def _look(self, x: Vector) -> tuple[Vector, Array | slice, Array, Array]:
        """The vector as it is handled, its columns, their distances from the mean, and their spreads."""
        x = dense(x, len(self.mean)) if self._center else x
        at = x.indices if isinstance(x, Sparse) else slice(None)
        return x, at, values(x) - self.mean[at], np.sqrt(self.squares[at] / max(self.seen, 1))

    def apply(self, x: Vector) -> Vector:
        x, _, gaps, spreads = self._look(x)
        scaled = np.divide(gaps, spreads, out=np.zeros_like(gaps), where=spreads > 0)
        return _like(x, scaled.clip(-10 * WILD, 10 * WILD))

    def observe(self, x: Vector) -> None:
        _, at, gaps, spreads = self._look(x)
        if self.seen >= _WARM:
            gaps = np.where(spreads > 0, gaps.clip(-WILD * spreads, WILD * spreads), gaps)
        self.seen += 1
        share = 1 / self.seen if self._center else 0.0
        self.mean[at] += share * gaps
        self.squares[at] += (1 - share) * gaps * gaps

    def state(self) -> dict[str, Any]:
        return {"seen": self.seen, "mean": self.mean, "squares": self.squares}


class Polynomial(Transform):
    """Every product of up to `degree` features: first the features themselves, then pairs, and so on."""

    def __init__(self, degree: int) -> None:
        self._degree = degree
        self.dim = 0

    def resize(self, dim: int) -> None:
        self.dim = dim

    def width(self, dim: int) -> int:
        return math.comb(dim + self._degree, self._degree) - 1

    def apply(self, x: Vector) -> Vector:
        factors = np.concatenate([[1.0], dense(x, self.dim)])
        products = factors[_terms(self.dim, self._degree)].prod(axis=0)
        return _like(products, products)

    def state(self) -> dict[str, Any]:
        return {"dim": self.dim}


@lru_cache(8)
def _terms(dim: int, degree: int) -> Array:
    return np.array(list(combinations_with_replacement(range(dim + 1), degree))[1:]).T.copy()
