"""Cut input of any length into batches, and keep row numbers relative to the whole of it."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import islice, zip_longest
from typing import Any, TypeVar

import numpy as np
from msgspec import Raw
from numpy.typing import NDArray

from . import _images, _inputs, _matrix
from ._wire import encode, invalid
from .errors import AfterlabelError, InvalidRequest
from .results import RowError

T = TypeVar("T")
MAX_ROWS = 10_000
MAX_BYTES = 4 << 20
MAX_IDS = 250  # each stands for a prediction, whose features the server has to move, 1 MiB if they are widest
MAX_IMAGES = 32  # a few seconds of the slowest descriptors
QUICK_SECONDS = 1.0
SPARSE_ENTRY_BYTES = 28  # an index and a value as JSON
_END = object()


@dataclass
class Batch:
    start: int
    end: int
    columns: dict[str, Any]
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

    short_answers = True  # if not, the answer to a batch that a palette made longer might be too large
    most_rows: int | None = None  # for rows that are more work than their size shows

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
        features: Any = self._columns.get("features")
        self._matrix = features if _matrix.is_matrix(features) and "metadata" not in columns else None

    def shuffle(self, seed: int) -> None:
        """Read the columns into memory, and go through them in a random order."""
        held = Table({name: list(values) for name, values in self._columns.items()})
        self.length = held.length
        order = self._order = np.random.default_rng(seed).permutation(held.length or 0).tolist()
        self._columns = {name: map(list(values).__getitem__, order) for name, values in held._columns.items()}

    def __iter__(self) -> Iterator[Batch]:
        return self._row_by_row(self._columns, 0) if self._matrix is None else self._in_blocks(self._matrix)

    def _in_blocks(self, matrix: NDArray[Any]) -> Iterator[Batch]:
        """A thread encodes the next block while the server has this one."""
        others = {name: iter(values) for name, values in self._columns.items() if name != "features"}
        usual = max(MAX_BYTES * 3 // 16 // matrix.shape[1], 1)

        def rows(start: int, end: int) -> NDArray[Any]:
            return matrix[self._order[start:end] if self._order else slice(start, end)]

        start, end, quick = 0, min(usual, MAX_ROWS, len(matrix)), False
        features = _matrix.encode(rows(start, end))
        while start < end:
            # A palette makes room for four times the rows, which a slow learner would take too long over.
            roomy = self.short_answers and quick and features and "palette" in features
            after = min(end + min(4 * usual if roomy else usual, MAX_ROWS), len(matrix))
            coming = _meanwhile(partial(_matrix.encode, rows(end, after))) if after > end else None
            # One more at the end shows a column that is too long.
            columns = {
                name: list(islice(cells, end - start + (not coming))) for name, cells in others.items()
            }
            began = time.monotonic()
            if batch := self._block(start, end, features, columns):
                yield batch
            else:
                yield from self._row_by_row({"features": rows(start, end), **columns}, start)
            quick = time.monotonic() - began < QUICK_SECONDS
            start, end, features = end, after, coming() if coming else None

    def _block(self, start: int, end: int, features: Any, columns: dict[str, list[Any]]) -> Batch | None:
        """None if a row is at fault."""
        if features is None or any(len(cells) != end - start for cells in columns.values()):
            return None
        try:
            plain = {name: _inputs.scalars(cells, name) for name, cells in columns.items()}
        except InvalidRequest:
            return None
        places = self._order[start:end] if self._order else list(range(start, end))
        return Batch(start, end, {"features": features, **plain}, places)

    def _row_by_row(self, columns: Mapping[str, Iterable[Any]], start: int) -> Iterator[Batch]:
        batch, size = self._empty(start), 0
        most = min(MAX_IMAGES if "images" in columns else MAX_ROWS, self.most_rows or MAX_ROWS)
        for number, row in enumerate(zip_longest(*columns.values(), fillvalue=_END), start):
            cells = dict(zip(columns, row, strict=True))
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


def _meanwhile(work: Callable[[], T]) -> Callable[[], T]:
    """Starts the work, and gives what waits for it. A pool would refuse it once the main thread has ended."""
    once = cache(work)
    thread = threading.Thread(target=once)
    thread.start()

    def result() -> T:
        thread.join()
        return once()

    return result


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
