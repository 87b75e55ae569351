"""Storage and scoring for learners whose scores are weighted sums."""

from typing import Any

import numpy as np
from scipy.linalg.blas import daxpy

from afterlabel_server.features.vectors import Array, Sparse, Vector
from afterlabel_server.learners.base import State, grown, roomy


class Weights:
    """A float64 matrix that can grow both ways. Sparse input touches only its own columns."""

    def __init__(self, start: float = 0.0) -> None:
        self.start = start
        self._room: Array = np.zeros((0, 0))
        self.matrix = self._room

    @staticmethod
    def max_bytes(rows: int, columns: int) -> int:
        return 8 * roomy(rows) * roomy(columns)

    def resize(self, rows: int, columns: int) -> None:
        height, width = self._room.shape
        if rows > height:
            height = roomy(rows)
        if columns > width:
            # Most models never widen, and contiguous rows multiply faster.
            width = roomy(columns) if width else columns
        self._room = grown(self._room, height, width, fill=self.start)
        self.matrix = self._room[:rows, :columns]

    def dot(self, x: Vector) -> Array:
        sums: Array
        if isinstance(x, Sparse):
            sums = self.matrix[:, x.indices] @ x.values.astype(np.float64)
        else:
            sums = self.matrix.dot(x.astype(np.float64))  # `@` takes longer to get to BLAS
        return sums

    def add_to(self, row: int, columns: Array | slice, values: Array, step: float) -> None:
        if isinstance(columns, slice):
            daxpy(values, self.matrix[row], len(values), step)
        else:
            self.matrix[row, columns] += step * values

    def state(self) -> State:
        # The spare room is saved too: the layout decides how BLAS rounds.
        return {"room": self._room, "shape": list(self.matrix.shape)}

    def restore(self, state: State) -> None:
        self._room = np.require(state["room"], requirements=["C", "ALIGNED"])
        self.resize(*state["shape"])


def entries(x: Vector) -> tuple[Array | slice, Array]:
    """The columns that an update touches, and their values as float64."""
    if isinstance(x, Sparse):
        return x.indices, x.values.astype(np.float64)
    return slice(None), x.astype(np.float64)


def listing(rows: Array, limit: int) -> list[Any]:
    """Each row in full if all fit in `limit` numbers, or else its largest entries in sparse form."""
    if rows.size <= limit:
        return list(rows.tolist())
    return [largest(row, limit // (2 * len(rows))) for row in rows]


def largest(row: Array, count: int) -> dict[str, Any]:
    at = np.flatnonzero(row)
    if len(at) > count:
        at = np.sort(at[np.argpartition(-np.abs(row[at]), count)[:count]])
    return {"indices": at.tolist(), "values": row[at].tolist()}
