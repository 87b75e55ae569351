"""Sums over features, Σ s(zᵢ, xᵢ), from which the kernels are made.

Each s is 0 when either value is, so sparse vectors need only their non-zeros. The histogram measures
treat the positive and the negative part of a feature as two bins, which keeps them kernels on any input.
"""

from collections.abc import Callable

import numpy as np

from afterlabel_server.features.vectors import Array

Similarity = Callable[[Array, Array], Array]

_BLOCK = 1 << 15
"""Values at a time, so that temporary arrays stay in the cache."""


def product(z: Array, x: Array) -> Array:
    terms: Array = z * x
    return terms


def overlap(z: Array, x: Array) -> Array:
    """min(z, x)."""
    terms: Array = np.abs(np.minimum(np.maximum(z, np.minimum(x, 0)), np.maximum(x, 0)))
    return terms


def harmonic(z: Array, x: Array) -> Array:
    """2zx / (z + x), so that s(z, z) + s(x, x) - 2·s(z, x) is the χ² distance (z - x)² / (z + x)."""
    size = np.abs(x) + np.finfo(x.dtype).tiny  # a bin that is empty in both would give 0/0
    terms: Array = np.maximum(z * (2 * x), 0) / (np.abs(z) + size)
    return terms


def norm(similarity: Similarity, x: Array) -> float:
    """The sum for x with itself."""
    x = x.astype(np.float64)
    return float(x @ x if similarity is product else np.abs(x).sum())


def against(similarity: Similarity, rows: Array, x: Array) -> Array:
    """The sum for each row with x."""
    if similarity is product:
        sums: Array = rows @ x
        return sums
    sums = np.empty(len(rows), rows.dtype)
    height = _BLOCK // (len(x) + 1) + 1
    for top in range(0, len(rows), height):
        sums[top : top + height] = similarity(rows[top : top + height], x).sum(axis=1)
    return sums


def pairwise(similarity: Similarity, rows: Array) -> Array:
    if similarity is product:
        sums: Array = rows @ rows.T
        return sums
    return np.array([against(similarity, rows, row) for row in rows])
