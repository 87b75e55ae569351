"""Makes a learner of River's Hoeffding trees, alone or in an ensemble.

River takes seconds to import, so each learner imports it only when it builds its model.
"""

from abc import abstractmethod
from random import Random
from typing import Any, TypeVar

import numpy as np
from pydantic import Field

from afterlabel_server.features.vectors import Array, Sparse, Vector
from afterlabel_server.learners import river_state
from afterlabel_server.learners.base import Learner, Params, Setting, State, log_shares

RESTARTS = (1, 10, 100)
EARLY = RESTARTS[-1]
"""River fixes a tree's columns at its first example, and its leaves need values near 1. So the first labels are
kept, and the model is built again from them at these counts, and whenever they outgrow its columns."""

NEVER = 1 << 62


class TreeParams(Params):
    """What every tree can be told."""

    max_leaves: int = Field(default=64, ge=2, le=100_000, description="A tree stops growing at this size.")
    max_depth: int = Field(default=16, ge=1, le=100, description="The most tests on the way to a leaf.")
    grace_period: int = Field(
        default=100, ge=1, le=1_000_000, description="The weight that a leaf sees between attempts to split."
    )
    delta: float = Field(default=0.01, ge=1e-30, le=0.5, description="The accepted risk of a wrong split.")
    columns: int = Field(
        default=1024, ge=1, le=100_000, description="Wider input is added up into this many columns."
    )

    @property
    def opaque(self) -> bool:
        return True


T = TypeVar("T", bound=TreeParams)


class RiverLearner(Learner[T]):
    learned = ("units", "seen", "early")

    def __init__(self, params: T, setting: Setting) -> None:
        super().__init__(params, setting)
        self.model: Any = None
        self.generator = Random()
        self.units: Array = np.zeros(0)
        self.seen = 0
        self.early: list[list[Any]] = []

    @abstractmethod
    def build(self, **tree_options: Any) -> Any:
        """A new model whose randomness all comes from `self.generator`."""

    @abstractmethod
    def trees(self) -> list[Any]:
        """Every tree that the model trains."""

    @abstractmethod
    def most_bytes(self, columns: int, classes: int) -> int:
        """The largest that the model can be."""

    def teach(self, features: dict[int, float], y: int, weight: float) -> None:
        self.model.learn_one(features, y, w=weight)

    def scores(self, x: Vector) -> Array:
        return self._scores(self._features(x)) if self.model is not None else np.zeros(self.classes)

    def _scores(self, features: dict[int, float]) -> Array:
        votes = np.zeros(self.classes)
        for label, share in self.model.predict_proba_one(features).items():
            votes[label] = share if share > 0 else 0  # also for NaN
        return log_shares(votes)

    def _features(self, x: Vector) -> dict[int, float]:
        """Zeros too, since River takes an absent feature to be unknown."""
        row = _folded(x, len(self.units)) / self.units
        # A speck in a column of zeros would give one class a variance so small that it wins everything.
        row[np.abs(row) < 1e-4] = 0
        return dict(enumerate(row.tolist()))

    def learn(self, x: Vector, y: int, weight: float) -> Array:
        weight = max(weight, 1e-9)
        if self.seen < EARLY:
            return self._learn_early(x, y, weight)
        features = self._features(x)
        scores = self._scores(features)
        self._update(features, y, weight)
        return scores

    def _learn_early(self, x: Vector, y: int, weight: float) -> Array:
        scores, params = self.scores(x), self.params
        needed = min(self.dim, params.columns)
        self.early.append([_folded(x, needed).copy(), y, weight])
        width = len(self.units)
        if needed > width or len(self.early) in RESTARTS:
            width = width if needed <= width else min(max(needed, 2 * width), params.columns)
            self.units, self.seen = _units(np.array([_folded(row, width) for row, _, _ in self.early])), 0
            self.model = self.build(
                max_depth=params.max_depth, grace_period=params.grace_period, delta=params.delta
            )
        for row, label, its_weight in self.early[self.seen :]:
            self._update(self._features(row), label, its_weight)
        if self.seen == EARLY:
            self.early = []
        return scores

    def _update(self, features: dict[int, float], y: int, weight: float) -> None:
        self.generator.seed(self.setting.seed << 64 | self.seen)
        self.seen += 1
        self.teach(features, y, weight)
        # River's own size limit measures Python objects, which differ from one process to the next.
        for tree in self.trees():
            if (tree.n_leaves or 0) >= self.params.max_leaves:
                tree.grace_period = NEVER

    def tree_bytes(self, leaves: int, watched: int, columns: int, classes: int) -> int:
        """A leaf keeps a Gaussian for each class and each feature that it watches."""
        classes = max(classes, 2)
        return 4096 + 64 * columns + leaves * (256 + 32 * classes + watched * (32 + 48 * classes))

    def max_bytes(self, dim: int, classes: int) -> int:
        columns = min(2 * dim, self.params.columns)
        return self.most_bytes(columns, classes) + (4 * EARLY + 8) * columns

    def describe(self, limit: int) -> dict[str, Any]:
        trees = [] if self.model is None else self.trees()
        shown = [{"leaves": tree.n_leaves or 0, "height": tree.height} for tree in trees[: limit // 2]]
        return {"river": river_state.installed(), "columns": len(self.units), "trees": shown}

    def state(self) -> State:
        return super().state() | {"river": river_state.dump(self.model)}

    def restore(self, state: State) -> None:
        self.model = river_state.load(state["river"], self.generator)
        super().restore(state)


def _units(rows: Array) -> Array:
    """Each column's median size where it is not zero, or failing that the median over all columns."""
    sizes = np.sort(np.abs(rows), axis=0).astype(np.float64)
    used = np.count_nonzero(sizes, axis=0)
    medians = sizes[-1 - used // 2, np.arange(len(used))]
    return np.where(used, medians, np.median(medians[used > 0]) if used.any() else 1.0)


def _folded(x: Vector, width: int) -> Array:
    """Feature i is added to column i mod `width`."""
    if not isinstance(x, Sparse):
        if len(x) == width:
            return x
        x = Sparse(np.arange(len(x)), x)
    return np.bincount(x.indices % width, x.values, width).astype(np.float32)
