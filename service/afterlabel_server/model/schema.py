"""What a model accepts: its classes and its number of features.

A label is checked against a draft of the schema before the log, and grows the real one when the log is applied.
"""

from typing import NamedTuple

import numpy as np

from afterlabel_server.features.packed import Packed
from afterlabel_server.features.vectors import Sparse, Vector
from afterlabel_server.model.labels import Classes, Label, key
from afterlabel_server.model.pipeline import Pipeline
from afterlabel_server.problems import Problem, suggest


class Growth(NamedTuple):
    dim: int | None
    width: int
    new_class: Label | None


class Schema:
    def __init__(self, classes: Classes, closed: bool, dim: int | None, width: int) -> None:
        self.classes = classes
        self.closed = closed
        self.dim = dim
        self.width = width
        """How many features the learner has room for. It is `dim`, unless the first label was sparse and
        gave none; then `dim` stays open and the width doubles as higher indices are labelled."""

    def draft(self) -> "Schema":
        return Schema(Classes(self.classes.labels, self.classes.naming), self.closed, self.dim, self.width)

    def check(self, features: Packed) -> None:
        if self.dim is None:
            if self.width and features.indices is None:
                raise Problem(
                    "dimension_mismatch",
                    "features are dense, but this model has learned sparse features with no `dim`. "
                    "Send them in sparse form, or make a model with `dim` in its spec.",
                )
        elif features.dim not in (0, self.dim):
            raise Problem(
                "dimension_mismatch",
                f"features has {features.dim} values, but this model takes {self.dim}. "
                f"Send {self.dim}, or make another model for these.",
            )
        elif not features.dim and features.reach() > self.dim:
            raise Problem(
                "invalid_features",
                f"features.indices[{len(features.values) // 4 - 1}], in ascending order, is "
                f"{features.reach() - 1}; this model's indices run from 0 to {self.dim - 1}.",
            )

    def fit(self, x: Vector) -> Vector:
        """Checked features as the learner takes them, without those that no label has reached yet."""
        if self.dim is None and self.width and isinstance(x, Sparse):
            end = np.searchsorted(x.indices, self.width)
            return Sparse(x.indices[:end], x.values[:end])
        return x

    def shape_for(self, features: Packed) -> tuple[int | None, int]:
        """The `dim` and the width once these features are learned."""
        if self.dim is not None:
            return self.dim, self.width
        if features.dim and not self.width:
            return features.dim, features.dim
        return None, max(self.width, 1 << max(features.reach() - 1, 0).bit_length())

    def find(self, label: Label) -> int | None:
        """The label's class, or None if it is a new one that may be added."""
        index = self.classes.find(label)
        return self.known(label) if index is None and self.closed else index

    def known(self, label: Label) -> int:
        index = self.classes.find(label)
        if index is None:
            names = [key(known) for known in self.classes.shown[:200]]
            remedy = suggest(key(label), names) if names else "it has none yet"
            raise Problem("unknown_class", f"label {label!r} is not one of this model's classes; {remedy}")
        return index

    def accept(self, label: Label) -> Label:
        """The identity of the class that a new label may go to."""
        index = self.find(label)
        if index in self.classes.hidden:
            raise Problem("unknown_class", f"label {label!r} is a retired class; add it again to use it.")
        return self.classes.resolve(label) if index is None else self.classes.labels[index]

    def admit(self, features: Packed, label: Label, pipeline: Pipeline) -> tuple[int, Growth | None]:
        """The example's class, and how the schema must grow for it. Raises if it cannot be learned.

        A label that `accept` let into the log is learned even if a rollback has since taken its class away.
        """
        self.check(features)
        index = self.find(label) if pipeline.learner.setting.binary else self.classes.find(label)
        dim, width = self.shape_for(features)
        if index is not None and width == self.width:
            return index, None
        classes = len(self.classes)
        pipeline.require_room(dim, width, classes + (index is None))
        if index is None:
            return classes, Growth(dim, width, self.classes.resolve(label))
        return index, Growth(dim, width, None)

    def grow(self, growth: Growth) -> None:
        self.dim, self.width = growth.dim, growth.width
        if growth.new_class is not None:
            self.classes.add(growth.new_class)
