"""The two forms of a feature vector. Values are float32, finite, and never written to."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class Sparse(NamedTuple):
    """Ascending, distinct int32 indices and their values. Both may be empty."""

    indices: Array
    values: Array


Vector = Array | Sparse


def dense(x: Vector, dim: int) -> Array:
    if not isinstance(x, Sparse):
        return x
    full = np.zeros(dim, x.values.dtype)
    full[x.indices] = x.values
    return full


def non_zeros(x: Vector) -> Sparse:
    if isinstance(x, Sparse):
        return x
    indices = np.flatnonzero(x).astype(np.int32)
    return Sparse(indices, x[indices])


def values(x: Vector) -> Array:
    """The stored values, which are all that a norm or a maximum needs."""
    return x.values if isinstance(x, Sparse) else x
