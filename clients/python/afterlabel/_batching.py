"""Cut input of any length into batches, and keep row numbers relative to the whole of it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

import numpy as np
from msgspec import Raw

from . import _images, _inputs
from ._wire import encode, invalid
from .errors import AfterlabelError, InvalidRequest
from .results import RowError

MAX_ROWS = 10_000
MAX_BYTES = 4 << 20
MAX_IMAGES = 32  # a few seconds of the slowest descriptors
SPARSE_ENTRY_BYTES = 28  # an index and a value as JSON
_END = object()


@dataclass
class Batch:
    start: int
    end: int
    columns: dict[str, list[Any]]
    rows: list[int] = field(default_factory=list)  # where each row that is sent stands in the input
    faults: list[RowError] = field(default_factory=list)  # the rows that could not be encoded

    def check(self) -> None:
        if self.faults:
            raise _name_rows(invalid("", self.faults[0].code), self.faults)

    def renumber(self, errors: list[RowError]) -> list[RowError]:
        return [RowError(self.rows[error.row], error.code, error.detail) for error in errors]

    def locate(self, error: AfterlabelError) -> AfterlabelError:
        """Restate the server's refusal of this batch in the caller's row numbers."""
        return _name_rows(error, self.renumber(error.errors)) if error.errors else error


class Table:
    """Parallel columns, named as in the request. They are read once, a batch at a time."""

    def __init__(self, required: dict[str, Any], **optional: Any) -> None:
        columns = required | {name: values for name, values in optional.items() if values is not None}
        opened = {name: _inputs.rows(values, name) for name, values in columns.items()}
        lengths = {name: length for name, (_, length) in opened.items() if length is not None}
        if len(set(lengths.values())) > 1:
            found = ", ".join(f"{length} {name}" for name, length in lengths.items())
            raise invalid(f"the lengths differ ({found}); give one of each for every row")
        self.length = next(iter(lengths.values()), None)
        self._columns = {name: values for name, (values, _) in opened.items()}
        self._order: list[int] | None = None

    def shuffle(self, seed: int) -> None:
        """Read the columns into memory, and go through them in a random order."""
        held = Table({name: list(values) for name, values in self._columns.items()})
        self.length = held.length
        order = self._order = np.random.default_rng(seed).permutation(held.length or 0).tolist()
        self._columns = {name: map(list(values).__getitem__, order) for name, values in held._columns.items()}

    def __iter__(self) -> Iterator[Batch]:
        batch, size = self._empty(0), 0
        most = MAX_IMAGES if "images" in self._columns else MAX_ROWS
        for number, row in enumerate(zip_longest(*self._columns.values(), fillvalue=_END)):
            cells = dict(zip(self._columns, row, strict=True))
            for name, cell in cells.items():
                if cell is _END:
                    raise invalid(f"{name} ended after {number} rows; give one of each for every row")
            place = self._order[number] if self._order else number
            try:
                cells = {name: _encode(name, cell) for name, cell in cells.items()}
            except InvalidRequest as error:
                batch.faults.append(RowError(place, error.code, error.detail))
            else:
                batch.rows.append(place)
                for name, cell in cells.items():
                    batch.columns[name].append(cell)
                    size += _size(cell)
            batch.end = number + 1
            if batch.end - batch.start >= most or size >= MAX_BYTES:
                yield batch
                batch, size = self._empty(batch.end), 0
        if batch.end > batch.start:
            yield batch

    def _empty(self, start: int) -> Batch:
        return Batch(start, start, {name: [] for name in self._columns})


def _encode(name: str, cell: Any) -> Any:
    if name == "images":
        return _images.image(cell)
    if name == "metadata":
        return Raw(encode(cell))
    return _inputs.vector(cell) if name == "features" else _inputs.scalar(cell, name)


def _size(cell: Any) -> int:
    if isinstance(cell, dict):
        return SPARSE_ENTRY_BYTES * len(cell["values"])
    return len(cell) if isinstance(cell, str | Raw) else 8


def _name_rows(error: AfterlabelError, rows: list[RowError]) -> AfterlabelError:
    error.errors = rows
    more = f" (`errors` lists {len(rows)} rows at fault)" if len(rows) > 1 else ""
    error.detail = f"row {rows[0].row}: {rows[0].detail}{more}"
    return error
