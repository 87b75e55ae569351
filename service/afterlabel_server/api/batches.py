"""From the columns of a batch to its rows, or to a table if all of them are sound."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np
from msgspec import Raw

from afterlabel_server import limits
from afterlabel_server.api import bodies, decoding
from afterlabel_server.api.decoding import decoder, given, value
from afterlabel_server.features.matrix import Matrix, is_sound, pack_matrix
from afterlabel_server.features.packed import Packed, pack_dense
from afterlabel_server.model.entries import Table
from afterlabel_server.problems import Problem

T = TypeVar("T")
_BRACE = ord("{")


class Column(NamedTuple):
    cells: list[Any]
    read: Callable[[Any, str], Any]


@cache
def _first_rows() -> Any:
    """Decodes a list's first items and skips the rest, so that a list of millions is never built."""
    fields = [(f"row{index}", Raw, None) for index in range(limits.BATCH_ROWS + 1)]
    return msgspec.defstruct("Rows", fields, array_like=True, gc=False)


def _require_few(rows: int, field: str) -> None:
    if rows > limits.BATCH_ROWS:
        raise Problem(
            "too_large", f"{field} has over {limits.BATCH_ROWS:,} rows; send them in several batches."
        )


def column(raw: Raw, field: str, read: Callable[[Raw, str], Any]) -> Column | None:
    if not given(raw):
        return None
    items: list[Raw]
    if len(raw) <= limits.MIB:
        items = value(decoder(list[Raw]), raw, field)
    else:
        rows = value(decoder(_first_rows()), raw, field)
        items = [item for item in msgspec.structs.astuple(rows) if item is not None]
    _require_few(len(items), field)
    if not items:
        raise Problem("invalid_request", f"{field} is empty; send at least one row.")
    return Column(items, read)


def features(raw: Raw) -> Column | Matrix | None:
    if not raw or memoryview(raw)[0] != _BRACE:
        return column(raw, "features", decoding.features)
    wire = value(decoder(bodies.MatrixFeatures), raw, "features", "invalid_features")
    if (values := decoding.from_base64(wire.values, "features.values", "invalid_features")) is None:
        raise Problem("invalid_features", "features.values is not base64; send the bytes of the rows.")
    matrix = pack_matrix(values, wire.dim, wire.palette and np.array(wire.palette), "features")
    _require_few(len(matrix), "features")
    if len(matrix) * matrix.dim > limits.MATRIX_VALUES:
        raise Problem(
            "too_large", f"features has over {limits.MATRIX_VALUES:,} values; send fewer rows at a time."
        )
    return matrix


def _checked(row: Packed, field: str) -> Packed:
    return pack_dense(row.values, field)


def rows(make: Callable[..., T], **columns: Any) -> list[T | Problem]:
    """Each row, or what is wrong with it. Anything but a column or a matrix is the value of every row."""
    if isinstance(matrix := columns.get("features"), Matrix):
        columns["features"] = Column(list(matrix.packed(0, len(matrix))), _checked)
    lengths = {field: len(each.cells) for field, each in columns.items() if isinstance(each, Column)}
    if len(set(lengths.values())) != 1:
        counts = ", ".join(f"{field} has {length} rows" for field, length in lengths.items())
        raise Problem("invalid_request", f"{counts}; send as many of each.")

    def cell(field: str, each: Any, row: int) -> Any:
        return each.read(each.cells[row], f"{field}[{row}]") if field in lengths else each

    made: list[T | Problem] = []
    for row in range(max(lengths.values())):
        try:
            made.append(make(*[cell(field, each, row) for field, each in columns.items()]))
        except Problem as problem:
            made.append(problem.with_traceback(None))
    return made


def _whole(raw: Raw, read: Callable[[Raw, str], T]) -> list[T]:
    found = column(raw, "", read)
    return [read(cell, "") for cell in found.cells] if found else []


def table(matrix: Column | Matrix | None, body: bodies.FeedbackBatchBody) -> Table | None:
    """None if anything is amiss, which `rows` then names."""
    if not isinstance(matrix, Matrix) or given(body.metadata) or not is_sound(matrix):
        return None
    try:
        # By their JSON, since Python takes 1 and true for one key.
        spelled = _whole(body.labels, lambda raw, _: bytes(raw))
        numbers = {text: number for number, text in enumerate(dict.fromkeys(spelled))}
        distinct = [decoding.label(Raw(text), "") for text in numbers]
        ids, weights = _whole(body.ids, decoding.identifier), _whole(body.weights, decoding.weight)
    except Problem:
        return None
    if len(spelled) != len(matrix) or not {len(ids), len(weights)} <= {0, len(matrix)}:
        return None
    return Table(matrix, distinct, list(map(numbers.__getitem__, spelled)), ids, weights)
