"""What the calls that repair, review and look back return."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from .errors import InvalidRequest
from .results import Candidate, Id, Label


class Change(Struct):
    """An edit. `labels` were taken back, or in a dry run would be. While `rebuilding`, it is not yet in effect."""

    version: int
    labels: int
    rebuilding: bool


class Rebuild(Struct):
    """Every edit up to `honoured_version` is in effect. `progress` runs from 0 to 1 while a worker is at it."""

    rebuilding: bool
    progress: float | None
    honoured_version: int
    version: int


class Snapshot(Struct):
    name: str
    version: int
    kept: bool  # false once the history is trimmed past it


class Event(Struct):
    version: int
    at: float  # Unix time
    by: str | None
    kind: str
    detail: dict[str, Any]


class ReviewItem(Struct):
    """A pending prediction. `predicted` was served; `top` is by the model as it is now."""

    id: str
    reason: str  # "uncertain" or "random"
    predicted: Label | None
    top: list[Candidate]
    at: float
    metadata: dict[str, Any] | None


class Review(Struct):
    """Items that no other call gets until the Unix time `lease_until`."""

    items: list[ReviewItem]
    lease_until: float

    def __iter__(self) -> Iterator[ReviewItem]:
        return iter(self.items)

    def __len__(self) -> int:
        return len(self.items)


class Known(Struct):
    """What is kept of an id."""

    id: Id
    status: str  # "pending" or "labelled"
    predicted: Label | None
    label: Label | None
    at: float | None
    metadata: dict[str, Any] | None


class History:
    """Labels as they stand now, oldest first: `pandas.DataFrame(history.rows)`, `fit(history.X, history.y)`."""

    def __init__(self, rows: list[dict[str, Any]], features: list[Any] | None) -> None:
        self.rows = rows
        self._features = features

    def __len__(self) -> int:
        return len(self.rows)

    def __repr__(self) -> str:
        return f"<History of {len(self)} labels>"

    @property
    def y(self) -> NDArray[Any]:
        labels = [row["label"] for row in self.rows]
        # NumPy would turn 1 beside "cat" into text, and True beside 2 into 1.
        return np.array(labels, dtype=object if len(set(map(type, labels))) > 1 else None)

    @property
    def weights(self) -> NDArray[np.float64]:
        return np.array([row["weight"] for row in self.rows], np.float64)

    @property
    def X(self) -> Any:
        """A float32 matrix, made anew each time. If any row is sparse, it is SciPy's CSR."""
        if self._features is None:
            raise InvalidRequest("invalid_request", "this history was fetched with features=False")
        if not self._features:
            return np.empty((0, 0), np.float32)
        if not any(isinstance(row, dict) for row in self._features):
            return np.stack(self._features)
        from scipy.sparse import csr_matrix

        indices, values, dims = zip(*map(_non_zeros, self._features), strict=True)
        starts = np.cumsum([0, *map(len, values)])
        return csr_matrix((np.concatenate(values), np.concatenate(indices), starts), (len(self), max(dims)))


def _non_zeros(row: Any) -> tuple[NDArray[Any], NDArray[Any], int]:
    if isinstance(row, dict):
        dim = row["dim"] or max(row["indices"], default=0) + 1
        return np.array(row["indices"], np.int64), np.array(row["values"], np.float32), dim
    indices = np.flatnonzero(row)
    return indices, row[indices], len(row)
