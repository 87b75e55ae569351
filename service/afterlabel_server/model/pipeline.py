"""A recipe at work: transforms, class weights, the learner and its calibration."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from afterlabel_server import limits
from afterlabel_server.features.vectors import Array, Vector
from afterlabel_server.learners import NotFinite, Setting, State, make_learner
from afterlabel_server.model.calibration import Calibrator
from afterlabel_server.model.labels import Label, key
from afterlabel_server.model.recipe import Recipe
from afterlabel_server.problems import Problem

log = logging.getLogger(__name__)
MOST_BALANCE = 100.0
"""The most that "balanced" multiplies a weight by."""


class Pipeline:
    def __init__(self, recipe: Recipe, setting: Setting) -> None:
        self.recipe = recipe
        self.transforms = [params.make() for params in recipe.transform]
        self.learner = make_learner(recipe.learner, setting)
        self.calibrator = Calibrator(offsets=recipe.class_weight is not None)
        self._counts: list[int] = []
        self._seen = 0
        self._class_weights: list[float] = []

    def require_room(self, dim: int | None, width: int, classes: int) -> None:
        """Refuses a size that this recipe could not hold."""
        if classes > limits.CLASSES:
            raise Problem("too_large", f"label would be a new class, past the limit of {limits.CLASSES:,}.")
        given, needed = width, 0
        for params, transform in zip(self.recipe.transform, self.transforms, strict=True):
            if params.densifies and dim is None and width:
                raise Problem(
                    "invalid_features",
                    f"The {params.type} transform has to know the number of features; send `dim` with them.",
                )
            needed, width = needed + transform.max_bytes(width), transform.width(width)
            if params.densifies and width > limits.DENSE_DIM:
                raise Problem(
                    "too_large",
                    f"The {params.type} transform would make {width:,} dense features of {given:,}; the limit "
                    f"is {limits.DENSE_DIM:,}. Use fewer features, or leave it out.",
                )
        needed += self.learner.max_bytes(width, classes)
        if needed > limits.STATE_BYTES:
            raise Problem(
                "too_large",
                f"With {width:,} features and {classes:,} classes this learner could take "
                f"{needed // limits.MIB:,} MiB; the limit is {limits.STATE_BYTES // limits.MIB} MiB. "
                f"Use fewer features or classes, a smaller `budget` or `max_leaves`, or another learner.",
            )

    def resize(self, width: int, labels: list[Label]) -> None:
        for transform in self.transforms:
            transform.resize(width)
            width = transform.width(width)
        self.learner.resize(width, len(labels))
        self._counts += [0] * (len(labels) - len(self._counts))
        if isinstance(weights := self.recipe.class_weight, dict):
            folded = {name.casefold(): weight for name, weight in weights.items()}
            for name in map(key, labels[len(self._class_weights) :]):
                # Case tells single letters apart, as it does for labels.
                alike = folded.get(name.casefold(), 1.0) if len(name) > 1 else 1.0
                self._class_weights.append(weights.get(name, alike))

    def check(self, x: Vector, classes: int) -> None:
        self.learner.check(x, classes)

    def scores(self, x: Vector) -> Array:
        for transform in self.transforms:
            x = transform.apply(x)
        return self.learner.scores(x)

    def learn(
        self, xs: Sequence[Vector] | Array, ys: Sequence[int], weights: Sequence[float]
    ) -> tuple[Array, list[int]]:
        """What `scores` gave just before each update, and the rows left out because theirs failed."""
        plain = not self.transforms and self.recipe.class_weight is None
        learn = self.learner.learn if plain else self._learn_dressed
        rows = []
        for x, y, weight in zip(xs, ys, weights, strict=True):
            try:
                rows.append(learn(x, y, weight))
            except MemoryError:
                raise  # another worker would not have skipped this example
            except Exception as error:  # it must not block the labels after it
                if not isinstance(error, NotFinite):
                    log.exception("The learner failed on a label, which is skipped")
                rows.append(np.full(self.learner.classes, np.nan))
        scores = np.array(rows)
        # Calibration would fail on the others, in every worker that applies this entry.
        if scores.max() < np.inf:
            return scores, []
        sound = scores.max(axis=1) < np.inf
        return scores[sound], np.flatnonzero(~sound).tolist()

    def _learn_dressed(self, x: Vector, y: int, weight: float) -> Array:
        inputs = []
        for transform in self.transforms:
            inputs.append(x)
            x = transform.apply(x)
        if self._class_weights:
            weight *= self._class_weights[y]
        elif self.recipe.class_weight == "balanced":
            weight *= min((self._seen / len(self._counts) + 1) / (self._counts[y] + 1), MOST_BALANCE)
        scores = self.learner.learn(x, y, min(weight, limits.WEIGHT))
        for transform, given in zip(self.transforms, inputs, strict=True):
            transform.observe(given)
        self._counts[y] += 1
        self._seen += 1
        return scores

    def describe(self, limit: int) -> dict[str, Any]:
        return self.learner.describe(limit) if self._counts else {}

    def state(self) -> State:
        return {
            "recipe": self.recipe.recipe_json(),
            "transforms": [transform.state() for transform in self.transforms],
            "learner": self.learner.state(),
            "calibrator": self.calibrator.state(),
            "counts": self._counts,
            "class_weights": self._class_weights,
        }

    def restore(self, state: State) -> None:
        for transform, own in zip(self.transforms, state["transforms"], strict=True):
            transform.restore(own)
        self.learner.restore(state["learner"])
        self.calibrator.restore(state["calibrator"])
        self._counts, self._class_weights = list(state["counts"]), list(state["class_weights"])
        self._seen = sum(self._counts)
