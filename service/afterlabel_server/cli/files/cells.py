"""Turn cells into numbers, labels and ids, or name the one at fault."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from typing import Any

import numpy as np

from afterlabel_server import limits
from afterlabel_server.cli.files.table import BadFile
from afterlabel_server.features.packed import pack_sparse
from afterlabel_server.features.vectors import Array
from afterlabel_server.model.labels import Label, clean
from afterlabel_server.problems import Problem

SWAP_MARKS = str.maketrans(",.", ".,")
_TRUTH = {"true": 1.0, "false": 0.0}
# "+1", "1.0" and NumPy's "1.000e+00" are the class 1, but "007" and "1e3" are names.
_WHOLE = re.compile(r"[+-]?(0|[1-9][0-9]{0,17})(\.0+|\.[0-9]+e[+-][0-9]{2})?")


def bad(place: int, column: str, cause: str) -> BadFile:
    return BadFile(f"row {place}, column {column[:60]!r}: {cause}")


def number(cell: Any, decimal: str = ".") -> float | None:
    if isinstance(cell, str):
        text = cell.strip().lower().replace("−", "-")
        if text in _TRUTH or "_" in text:  # Python would read 1_000
            return _TRUTH.get(text)
        cell = text.translate(SWAP_MARKS) if decimal == "," else text
    try:
        return float(cell)
    except (ValueError, TypeError, OverflowError):
        return None


def matrix(rows: Any, places: Sequence[int], name: Callable[[int], str], decimal: str = ".") -> Array:
    """Rows of equal length as float32. `name` gives a column's name from its position."""
    values: Array = np.empty(0)
    if not isinstance(rows[0][0], str):
        with suppress(ValueError, OverflowError):
            values = np.asarray(rows)
    if values.ndim != 2 or values.dtype.kind not in "biuf":
        values = np.array([[number(cell, decimal) for cell in row] for row in rows], np.float64)
    values = values.astype(np.float64, copy=False)
    sound = np.abs(values) <= limits.MAGNITUDE
    if not sound.all():
        row, column = divmod(int(sound.argmin()), values.shape[1])
        raise bad(places[row], name(column), _fault(rows[row][column], decimal))
    return values.astype("<f4")


def _fault(cell: Any, decimal: str) -> str:
    cell = cell.item() if isinstance(cell, np.generic) else cell
    if cell is None or (isinstance(cell, str) and not cell.strip()):
        return "the cell is empty. Fill it with a number, or leave the column out with --ignore."
    if isinstance(cell, list | tuple | dict):
        return "the cell is not one number. If it is the whole vector, name the column with --features."
    if number(cell, decimal) is not None:
        return f"{cell!r:.60} is not a finite number within ±{limits.MAGNITUDE:g}. Replace or scale it."
    other = "." if decimal == "," else ","
    if number(cell, other) is not None:
        return (
            f"{cell!r:.60} is not a number here. If {other!r} is the decimal mark, give --decimal '{other}'."
        )
    return f"{cell!r:.60} is not a number. Correct it, or leave the column out with --ignore."


def vectors(cells: Sequence[Any], places: Sequence[int], column: str) -> list[Any]:
    """Cells that each hold a whole vector: a list, or the sparse object."""
    found: list[Any] = []
    for place, cell in zip(places, cells, strict=True):
        if isinstance(cell, dict) and {"indices", "values"} <= cell.keys():
            found.append(sparse(cell["indices"], cell["values"], cell.get("dim"), place, column))
        elif isinstance(cell, list | tuple) and cell:
            found.append(matrix([cell], [place], lambda index: f"{column}[{index}]")[0])
        else:
            raise bad(place, column, f"{cell!r:.60} is neither a list of numbers nor indices with values.")
    return found


def sparse(indices: Any, values: Any, dim: Any, place: int, column: str) -> dict[str, Any]:
    try:
        where = np.asarray(indices if len(indices) else np.empty(0, int)).astype(np.int64, casting="safe")
        what = np.asarray(values, np.float64)
        if where.ndim != 1 or what.ndim != 1 or not (dim is None or 0 < int(dim) == dim <= limits.SPARSE_DIM):
            raise ValueError
        if len(where) and not 0 <= where.min() <= where.max() < limits.SPARSE_DIM:
            raise bad(place, column, f"an index is negative, or past the {limits.SPARSE_DIM:,} dimensions.")
        x: Any = pack_sparse(where, what, dim, "features").vector()
    except Problem as problem:
        raise bad(place, column, problem.detail) from None
    except (ValueError, TypeError, OverflowError):
        raise bad(place, column, "indices and dim must be whole numbers, and values numbers.") from None
    return {"indices": x.indices, "values": x.values, "dim": dim}


def labels(cells: Sequence[Any], places: Sequence[int], column: str, decimal: str | None) -> list[Label]:
    """`decimal` is None for a format with types, where text stays text."""
    found = []
    for place, cell in zip(places, cells, strict=True):
        if isinstance(cell, Decimal):
            cell = float(cell)
        if cell is None or cell != cell or (isinstance(cell, str) and not cell.strip()):
            raise bad(place, column, "the label is missing. Give one, or remove the row.")
        if not isinstance(cell, str | int | float):
            raise bad(place, column, f"{cell!r:.60} is not text, an integer or a boolean.")
        try:
            found.append(_label(cell, decimal))
        except Problem as problem:
            raise bad(place, column, problem.detail) from None
    return found


@lru_cache(limits.CLASSES, typed=True)
def _label(cell: str | int | float, decimal: str | None) -> Label:
    if decimal and isinstance(cell, str):
        text = cell.strip().replace(decimal, ".")
        if _WHOLE.fullmatch(text) and (value := Decimal(text)) == int(value):
            cell = int(value)
    return clean(cell, "the label")


def ids(cells: Sequence[Any], places: Sequence[int], column: str) -> list[str | None]:
    found = []
    for place, cell in zip(places, cells, strict=True):
        whole = isinstance(cell, float) and cell.is_integer()
        text = "" if cell is None or cell != cell else str(int(cell) if whole else cell).strip()
        if len(text) > limits.ID_CHARS:
            raise bad(place, column, f"an id has at most {limits.ID_CHARS} characters.")
        found.append(text or None)
    return found
