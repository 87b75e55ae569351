"""The kernel, and the choice of its settings by leave-one-out error, which least squares gives in closed form."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import sgemm, ssymm, ssymv
from scipy.linalg.lapack import dpotrf, spotrf, spotri

from afterlabel_server.features.vectors import Array
from afterlabel_server.learners.auto.lens import SCALINGS, Lens


class Choice(NamedTuple):
    scaling: str = "none"
    gamma: float = 1.0
    noise: float = 0.03


def kernel(products: Array, lengths: Array, length: Array | float, gamma: float) -> Array:
    """exp(−γ·‖a − b‖²) from a·b, ‖a‖² and ‖b‖², written over `products`."""
    products *= 2 * gamma
    products -= gamma * lengths
    products -= gamma * length
    # Denormal numbers would slow every product with the result.
    np.maximum(products, -30, out=products)
    return np.exp(products, out=products)


def squares(z: Array) -> Array:
    lengths: Array = np.einsum("ij,ij->i", z, z)
    return lengths


def gram(a: Array, b: Array, gamma: float) -> Array:
    # For a matrix and its own transpose, NumPy would compute one half and then take longer to mirror it.
    return kernel(sgemm(1.0, b.T, a.T, trans_a=True).T, squares(a)[:, None], squares(b), gamma)


def factor(matrix: Array, jitter: float, added: Array | float = 0.0) -> Array:
    """The Cholesky factor, with `added` on the diagonal and as much more as rounding makes necessary.

    It reads the upper triangle of a symmetric matrix, and gives the lower one of a matrix in LAPACK's order.
    Those are the same memory, and the other half is never touched.
    """
    decompose = spotrf if matrix.dtype == np.float32 else dpotrf
    diagonal = matrix.diagonal() + added
    for _ in range(12):
        shifted = matrix.copy()
        np.fill_diagonal(shifted, diagonal + jitter * diagonal.mean())
        lower, failed = decompose(shifted.T, lower=True, clean=False, overwrite_a=True)
        if not failed:
            return np.asarray(lower)
        jitter *= 10
    raise FloatingPointError("the kernel matrix is not finite")


def precision(k: Array, noises: Array) -> Array:
    """The upper triangle of (K + noise)⁻¹, for `times`."""
    return np.asarray(spotri(factor(k, 1e-7, noises), lower=True, overwrite_c=True)[0].T)


def times(upper: Array, other: Array) -> Array:
    """A symmetric matrix times a vector or a matrix."""
    if not len(upper):
        return other.copy()
    return np.asarray((ssymv if other.ndim == 1 else ssymm)(1.0, upper.T, other, lower=True))


def tune(rows: Array, labels: Array, weights: Array, start: Choice, seed: int | None) -> tuple[Choice, Lens]:
    """Climbs from `start`, one setting at a time. Few labels must show a large gain to move it."""
    present, numbers = np.unique(labels, return_inverse=True)
    targets = np.eye(len(present), dtype=np.float32)[numbers]

    @cache
    def view(scaling: str) -> tuple[Lens, Array]:
        lens = Lens.fitted(rows, scaling, seed)
        return lens, lens.many(rows)

    @cache
    def error(choice: Choice) -> float:
        z = view(choice.scaling)[1]
        inverse = precision(gram(z, z, choice.gamma), choice.noise / weights)
        left_out = targets - times(inverse, targets) / inverse.diagonal()[:, None]
        return float(weights @ ((left_out.clip(0, 1) - targets) ** 2).sum(axis=1))

    best = start
    if len(rows) >= 8 and len(present) > 1:
        enough = 1 - 0.5 / len(rows)
        for scaling in SCALINGS:
            # The other settings suit the scaling that they were found for, so a rival may also start afresh.
            rivals = [start._replace(scaling=scaling)] + [Choice(scaling, 0.5)] * (scaling != start.scaling)
            if error(other := min(rivals, key=error)) < enough * error(best):
                best = other
        for field, step, low, high in ("noise", 3.0, 1e-3, 10.0), ("gamma", 2.0, 1 / 16, 64.0):
            for factor_ in step, 1 / step:
                before = best
                while low <= (value := getattr(best, field) * factor_) <= high:
                    other = best._replace(**{field: value})
                    if error(other) >= enough * error(best):
                        break
                    best = other
                if best != before:
                    break
    return best, view(best.scaling)[0]
