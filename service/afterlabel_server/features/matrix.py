"""Dense rows of one length in one piece, which spares a large batch a Python object for each."""

from collections.abc import Iterator

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from afterlabel_server import limits
from afterlabel_server.features.packed import VALUE, Packed
from afterlabel_server.features.vectors import Array
from afterlabel_server.problems import Problem

_PIECE = 1 << 17
"""This many values at a time stay in the processor's cache."""


class Matrix(msgspec.Struct, array_like=True, frozen=True, gc=False):
    values: bytes
    """Row after row: float32, or with a palette one byte each."""
    dim: int
    palette: bytes | None = None
    """The float32 that each byte stands for."""

    def __len__(self) -> int:
        return len(self.values) // (self.dim * (1 if self.palette else VALUE.itemsize))

    @property
    def piece(self) -> int:
        """How many rows to ask for at a time."""
        return max(_PIECE // self.dim, 1)

    def rows(self, start: int, end: int) -> Array:
        stored: Array = np.frombuffer(self.values, np.uint8 if self.palette else VALUE).reshape(-1, self.dim)
        if not self.palette:
            return stored[start:end]
        # The bytes are checked once, and "wrap" is the mode that does not check them again.
        return np.frombuffer(self.palette, VALUE).take(stored[start:end], mode="wrap")

    def digest(self) -> int:
        return xxh3_64_intdigest(self.values, xxh3_64_intdigest(self.palette or b"", self.dim))

    def packed(self, start: int, end: int) -> Iterator[Packed]:
        for first in range(start, end, self.piece):
            for row in self.rows(first, min(first + self.piece, end)):
                yield Packed(row.tobytes(), None, self.dim)


def pack_matrix(values: bytes, dim: int, palette: Array | None, field: str) -> Matrix:
    """Checks the shape. Whether the values are fit to learn is for `is_sound` to say."""
    row_bytes = dim * (VALUE.itemsize if palette is None else 1)
    if not values or len(values) % row_bytes:
        raise Problem(
            "invalid_features",
            f"{field}.values has {len(values):,} bytes, but a row of {dim:,} features takes {row_bytes:,}; "
            f"send whole rows of little-endian float32, or of single bytes with a `palette`.",
        )
    if palette is None:
        return Matrix(values, dim)
    codes = np.frombuffer(values, np.uint8)
    if codes.max() >= len(palette):
        raise Problem(
            "invalid_features",
            f"{field}.values has the byte {codes.max()} in row {codes.argmax() // dim}, "
            f"but `palette` has only {len(palette)} numbers.",
        )
    with np.errstate(over="ignore"):
        return Matrix(values, dim, palette.astype(VALUE).tobytes())


def is_sound(matrix: Matrix) -> bool:
    """Whether every value is finite and within the limit."""
    values = np.frombuffer(matrix.palette or matrix.values, VALUE)
    return bool(values.min() >= -limits.MAGNITUDE and values.max() <= limits.MAGNITUDE)
