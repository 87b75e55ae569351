"""The features that a label has had other than zero. A wide model uses few, and need not walk the rest."""

import numpy as np

from afterlabel_server.features.vectors import Array, Vector, dense, non_zeros
from afterlabel_server.learners.base import Stateful, grown

_ALL = 8192
"""Up to this many, every feature counts as used, which spares narrow models the look-up."""


class Used(Stateful):
    """Numbers them in the order of their first use."""

    learned = ("count", "places")

    def __init__(self) -> None:
        self.count = 0
        self.places: Array = np.zeros(0, np.int32)
        """For each feature, one more than its number, or else 0."""

    def resize(self, dim: int) -> None:
        if dim <= _ALL:
            self.count, self.places = dim, np.arange(1, dim + 1, dtype=np.int32)
        else:
            self.places = grown(self.places, dim)

    def take_in(self, x: Vector) -> bool:
        """True if there are more now."""
        if len(self.places) <= _ALL:
            return False
        indices, values = non_zeros(x)
        new = indices[(self.places[indices] == 0) & (values != 0)]
        self.places[new] = np.arange(self.count + 1, self.count + len(new) + 1)
        self.count += len(new)
        return len(new) > 0

    def of(self, x: Vector) -> Array:
        """Their values in this example."""
        if len(self.places) <= _ALL:
            return dense(x, self.count)
        indices, values = non_zeros(x)
        own = np.zeros(self.count + 1, values.dtype)
        own[self.places[indices]] = values
        return own[1:]

    def spread(self, rows: Array) -> Array:
        """With a column for every feature again."""
        full: Array = np.pad(rows, ((0, 0), (1, 0)))[:, self.places]
        return full
