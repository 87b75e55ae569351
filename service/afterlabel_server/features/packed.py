"""Features as checked bytes: the form in which they wait for a label and lie in the log."""

import msgspec
import numpy as np
from scipy.linalg.blas import ddot, sdot
from xxhash import xxh3_64_intdigest

from afterlabel_server import limits
from afterlabel_server.features.vectors import Array, Sparse, Vector
from afterlabel_server.problems import Problem

VALUE = np.dtype("<f4")
_INDEX = np.dtype("<i4")


class Packed(msgspec.Struct, array_like=True, frozen=True, gc=False):
    values: bytes
    indices: bytes | None
    dim: int
    """0 for sparse features that did not say."""

    @property
    def size(self) -> int:
        return len(self.values) + len(self.indices or b"")

    def vector(self) -> Vector:
        values = np.frombuffer(self.values, VALUE)
        return values if self.indices is None else Sparse(np.frombuffer(self.indices, _INDEX), values)

    def reach(self) -> int:
        """One more than the highest index."""
        return self.dim if self.indices is None else _after_last(self.indices)

    def digest(self) -> int:
        return xxh3_64_intdigest(self.values, xxh3_64_intdigest(self.indices or b""))


def _after_last(indices: bytes) -> int:
    return int.from_bytes(indices[-4:], "little") + 1 if indices else 0


def pack_dense(values: Array | bytes, field: str) -> Packed:
    """`values` are numbers of any precision, or the bytes of little-endian float32."""
    if isinstance(values, bytes) and len(values) % 4:
        raise _invalid(f"{field} has {len(values)} bytes, not a multiple of 4; send little-endian float32.")
    array = np.frombuffer(values, VALUE) if isinstance(values, bytes) else values
    if not len(array):
        raise _invalid(f"{field} is empty; send at least one number.")
    if len(array) > limits.DENSE_DIM:
        raise too_many(field)
    _check_magnitude(array, field)
    return Packed(values if isinstance(values, bytes) else array.astype(VALUE).tobytes(), None, len(array))


def pack_sparse(indices: Array, values: Array, dim: int | None, field: str) -> Packed:
    if len(indices) != len(values):
        raise _invalid(f"{field} has {len(indices)} indices and {len(values)} values; send as many of each.")
    if len(indices) > limits.SPARSE_VALUES:
        raise too_many(field)
    if len(indices):
        _check_magnitude(values, f"{field}.values")
        end = dim or limits.SPARSE_DIM
        if (outside := (indices < 0) | (indices >= end)).any():
            at = outside.argmax()
            raise _invalid(f"{field}.indices[{at}] is {indices[at]}; indices run from 0 to {end - 1}.")
        if (indices[1:] <= indices[:-1]).any():
            order = indices.argsort(kind="stable")
            indices, values = indices[order], values[order]
            if (repeated := indices[1:] == indices[:-1]).any():
                at = repeated.argmax() + 1
                raise _invalid(f"{field}.indices[{order[at]}] repeats {indices[at]}; send each index once.")
    return Packed(values.astype(VALUE).tobytes(), indices.astype(_INDEX).tobytes(), dim or 0)


def too_many(field: str) -> Problem:
    return Problem(
        "too_large",
        f"{field} has too many values; the limit is {limits.DENSE_DIM:,} dense, "
        f"or {limits.SPARSE_VALUES:,} non-zeros in sparse form.",
    )


def _check_magnitude(values: Array, field: str) -> None:
    # One quick sum clears nearly every vector. It is not below the bound if any value is NaN.
    if (sdot if values.itemsize == 4 else ddot)(values, values) < 0.9 * limits.MAGNITUDE**2:
        return
    sizes = np.abs(values)
    at = sizes.argmax()  # the first NaN, if there is one
    if not sizes[at] <= limits.MAGNITUDE:
        raise _invalid(
            f"{field}[{at}] is {values[at]}; send finite numbers no larger than {limits.MAGNITUDE:g}."
        )


def _invalid(detail: str) -> Problem:
    return Problem("invalid_features", detail)
