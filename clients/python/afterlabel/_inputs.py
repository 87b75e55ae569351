"""Turn callers' features, labels and ids into what travels. Each result is a copy."""

import math
import struct
from collections.abc import Iterable, Iterator, Mapping, Sized
from contextlib import nullcontext, suppress
from decimal import Decimal
from enum import Enum
from numbers import Real
from typing import Any, TypeAlias
from uuid import UUID

import numpy as np
import pybase64
from numpy.typing import NDArray

from ._wire import invalid
from .errors import InvalidRequest

Vector: TypeAlias = str | dict[str, Any]


def vector(features: Any) -> Vector:
    """One example: base64 of little-endian float32, or the sparse object."""
    if hasattr(features, "tocsr"):
        if features.ndim > 1 and features.shape[0] != 1:
            raise _not_one_row(features.shape)
        features = next(_sparse_rows(features.reshape(1, -1)))
    if isinstance(features, Mapping):
        if not {"indices", "values"} <= features.keys():
            raise _bad("a dict must hold 'indices' and 'values'; pass named features as a list")
        indices = as_array(features["indices"]).tolist()
        return {**features, "indices": indices, "values": _float32(features["values"]).tolist()}
    return pybase64.b64encode_as_string(_float32(features).tobytes())


def scalar(value: Any, name: str) -> Any:
    """A label, an id or a weight as a plain value. The server judges the rest."""
    if hasattr(value, "item") and math.prod(getattr(value, "shape", ())) == 1:
        value = value.item()
    if isinstance(value, str | int | Enum | UUID) or (isinstance(value, float) and math.isfinite(value)):
        return value
    raise invalid(f"{name}: {value!r:.60} is missing or is not one value; give text, a number or a boolean")


def scalars(values: list[Any], name: str) -> list[Any]:
    return values if set(map(type, values)) <= {int, str, bool} else [scalar(value, name) for value in values]


def rows(values: Any, name: str) -> tuple[Iterable[Any], int | None]:
    """The rows of a matrix, a column or any iterable, and their number if it is known."""
    if hasattr(values, "tocsr"):
        matrix = values.reshape(1, -1) if values.ndim == 1 else values
        return _sparse_rows(matrix), matrix.shape[0]
    if hasattr(values, "__array__"):
        # Iterating over a DataFrame itself would give its column names.
        values = as_array(values)
        plain = values.ndim == 1 and values.dtype.kind in "biuU" and name != "features"
        values = values.tolist() if plain or not values.ndim else values
    if isinstance(values, str | bytes | Mapping | set) or not isinstance(values, Iterable):
        raise invalid(f"{name}: expected one entry for each row, in order, not {type(values).__name__}")
    return values, len(values) if isinstance(values, Sized) else None


def _sparse_rows(matrix: Any) -> Iterator[dict[str, Any]]:
    matrix = matrix.tocsr()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    for start, end in zip(matrix.indptr[:-1], matrix.indptr[1:], strict=True):
        yield {"indices": matrix.indices[start:end], "values": matrix.data[start:end], "dim": matrix.shape[1]}


def as_array(values: Any) -> NDArray[Any]:
    if hasattr(values, "detach"):
        # A torch tensor may carry a gradient, live on a GPU, or be bfloat16, which NumPy lacks.
        values = values.detach().cpu()
        values = values.float() if values.is_floating_point() and values.element_size() < 4 else values
    try:
        return np.asarray(values)
    except (ValueError, TypeError) as cause:
        raise _bad(f"cannot be read as an array ({cause}); pass a flat list of numbers") from None


def _float32(values: Any) -> NDArray[np.float32]:
    if isinstance(values, list) and values and isinstance(values[0], float):
        # Several times faster than NumPy on a list. What it refuses is named below.
        with suppress(struct.error, OverflowError, TypeError, ValueError):
            values = np.frombuffer(struct.pack(f"<{len(values)}f", *values), "<f4")
    array = as_array(values)
    if array.dtype.kind not in "biuf":
        # The original is searched, because NumPy turns every entry into text if one is.
        for place, value in enumerate(np.asarray(values, dtype=object).flat):
            if not isinstance(value, Real | Decimal | np.bool_):
                raise _bad(f"entry {place} is {value!r:.60}; encode text and fill gaps with numbers first")
    if array.ndim != 1:
        if array.ndim != 2 or len(array) != 1:
            raise _not_one_row(array.shape)
        array = array[0]
    try:
        with nullcontext() if array.itemsize <= 4 else np.errstate(over="ignore"):
            result = array.astype("<f4", copy=False)
    except OverflowError:
        raise _bad("an integer is too large for float32; scale the features down") from None
    finite = np.isfinite(result)
    if not finite.all():
        place = int(finite.argmin())
        if math.isfinite(array[place]):
            raise _bad(f"entry {place} is {array[place]}, too large for float32; scale the features down")
        raise _bad(f"entry {place} is {array[place]}; replace it with a finite number")
    return result


def _not_one_row(shape: tuple[int, ...]) -> InvalidRequest:
    return _bad(
        f"one example is a flat row of numbers, not shape {shape}; flatten it, "
        "and pass a matrix of examples to predict_many, learn_many or evaluate"
    )


def _bad(detail: str) -> InvalidRequest:
    return invalid(f"features: {detail}", "invalid_features")
