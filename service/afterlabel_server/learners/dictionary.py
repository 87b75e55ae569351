"""A bounded set of examples in numbered slots: a matrix while they are narrow, non-zeros once wide."""

import numpy as np

from afterlabel_server.features.vectors import Array, Sparse, Vector, dense, non_zeros
from afterlabel_server.learners.base import State, grown, roomy
from afterlabel_server.learners.similarities import Similarity, against

PRECISE = 64
"""Up to this width rows are float64: the columns of a table can be far larger than their differences."""

NARROW = 8192
WIDE_VALUES = 1 << 24
"""The most non-zeros that wide examples may hold together."""


class Matrix:
    def __init__(self, budget: int) -> None:
        self.budget = budget
        self.count = 0
        self.dim = 0
        self.room: Array = np.zeros((0, 0))

    def widen(self, dim: int) -> None:
        self.dim = dim
        if dim > self.room.shape[1]:
            room = self.room.astype(np.float64 if dim <= PRECISE else np.float32, copy=False)
            self.room = grown(room, len(room), roomy(dim) if self.count else dim)

    def fits(self, x: Vector, instead_of: int | None = None) -> bool:
        return True

    def put(self, slot: int, x: Vector) -> None:
        self.count = max(self.count, slot + 1)
        if self.count > len(self.room):
            self.room = grown(self.room, min(roomy(self.count), self.budget), self.room.shape[1])
        self.room[slot, : self.dim] = dense(x, self.dim)

    def get(self, slot: int) -> Vector:
        return self.room[slot, : self.dim].astype(np.float32)

    def compare(self, similarity: Similarity, x: Vector) -> Array:
        full = dense(x, self.dim).astype(self.room.dtype, copy=False)
        return against(similarity, self.room[: self.count, : self.dim], full)

    def block(self, slots: Array) -> Array:
        return self.room[slots, : self.dim]

    def by_feature(self) -> tuple[Array, Array]:
        """The features' numbers, and a row of values for each."""
        return np.arange(self.dim), self.room[: self.count, : self.dim].T

    def state(self) -> State:
        return {"count": self.count, "dim": self.dim, "room": self.room}

    def restore(self, state: State) -> None:
        self.count, self.dim = state["count"], state["dim"]
        self.room = np.require(state["room"], requirements=["C", "ALIGNED"])


class NonZeros:
    """Sorted by column, so that a sparse example meets only the values that share its columns."""

    def __init__(self) -> None:
        self.count = 0
        self.columns: Array = np.zeros(0, np.int32)
        self.slots: Array = np.zeros(0, np.int32)
        self.values: Array = np.zeros(0, np.float32)

    def fits(self, x: Vector, instead_of: int | None = None) -> bool:
        freed = 0 if instead_of is None else int(np.count_nonzero(self.slots == instead_of))
        return len(self.values) - freed + len(non_zeros(x).values) <= WIDE_VALUES

    def put(self, slot: int, x: Vector) -> None:
        x = non_zeros(x)
        kept = self.slots != slot if slot < self.count else slice(None)
        columns = self.columns[kept]
        at = columns.searchsorted(x.indices)
        self.columns = np.insert(columns, at, x.indices)
        self.slots = np.insert(self.slots[kept], at, slot)
        self.values = np.insert(self.values[kept], at, x.values)
        self.count = max(self.count, slot + 1)

    def get(self, slot: int) -> Vector:
        own = self.slots == slot
        return Sparse(self.columns[own], self.values[own])

    def compare(self, similarity: Similarity, x: Vector) -> Array:
        x = non_zeros(x)
        starts = self.columns.searchsorted(x.indices)
        lengths = self.columns.searchsorted(x.indices, "right") - starts
        at = np.arange(lengths.sum()) + np.repeat(starts - (lengths.cumsum() - lengths), lengths)
        terms = similarity(self.values[at], np.repeat(x.values, lengths))
        return np.bincount(self.slots[at], terms, self.count).astype(np.float32)

    def block(self, slots: Array) -> Array:
        """The examples in ascending `slots`, as a matrix of only the columns that they use."""
        own = np.isin(self.slots, slots)
        used, columns = np.unique(self.columns[own], return_inverse=True)
        block = np.zeros((len(slots), len(used)), np.float32)
        block[slots.searchsorted(self.slots[own]), columns] = self.values[own]
        return block

    def by_feature(self) -> tuple[Array, Array]:
        """The commonest features that fit in a matrix: their numbers, and a row of values for each."""
        used, counts = np.unique(self.columns, return_counts=True)
        used = np.sort(used[np.argsort(-counts, kind="stable")[: 2 * WIDE_VALUES // max(self.count, 1)]])
        own = np.isin(self.columns, used)
        rows = np.zeros((len(used), self.count), np.float32)
        rows[used.searchsorted(self.columns[own]), self.slots[own]] = self.values[own]
        return used, rows

    def state(self) -> State:
        return {"count": self.count, "columns": self.columns, "slots": self.slots, "values": self.values}

    def restore(self, state: State) -> None:
        self.count = state["count"]
        self.columns, self.slots, self.values = state["columns"], state["slots"], state["values"]


Dictionary = Matrix | NonZeros


def widened(dictionary: Dictionary, dim: int) -> Dictionary:
    """The same examples, in the form that suits `dim`."""
    if isinstance(dictionary, NonZeros):
        return dictionary
    if dim <= NARROW:
        dictionary.widen(dim)
        return dictionary
    wide = NonZeros()
    columns, slots = dictionary.room.T.nonzero()
    wide.count = dictionary.count
    wide.columns, wide.slots = columns.astype(np.int32), slots.astype(np.int32)
    wide.values = dictionary.room[slots, columns].astype(np.float32)
    return wide


def restored(state: State, budget: int) -> Dictionary:
    dictionary = Matrix(budget) if "room" in state else NonZeros()
    dictionary.restore(state)
    return dictionary


def max_bytes(budget: int, dim: int) -> int:
    if dim <= NARROW:
        return budget * roomy(dim) * (8 if dim <= PRECISE else 4)
    # A matrix that was widened brings all of its values along.
    return 12 * max(min(budget * dim, WIDE_VALUES), budget * NARROW)
