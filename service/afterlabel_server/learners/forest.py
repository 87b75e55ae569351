"""The adaptive random forest (Gomes and others 2017), from River.

Each Hoeffding tree sees its own resample of the stream and a few random features in each leaf. A tree whose
error rises is replaced, so the forest follows drift. Use it for tables whose columns interact.
"""

import math
from typing import Any, Literal

from pydantic import Field

from afterlabel_server.learners.river_adapter import RiverLearner, TreeParams

REPEATS = 6
"""How often a tree sees an example of weight 1, on average."""


class ForestParams(TreeParams):
    """A vote among randomised decision trees, each replaced when it falls behind the data."""

    type: Literal["forest"] = "forest"
    trees: int = Field(default=10, ge=1, le=100, description="How many trees vote.")
    features: float = Field(
        default=0.25,
        gt=0,
        le=1,
        description="The share of the columns that a leaf watches, or their root if more.",
    )


class Forest(RiverLearner[ForestParams]):
    Params = ForestParams

    def build(self, **tree_options: Any) -> Any:
        from river.forest import ARFClassifier

        model = ARFClassifier(
            n_models=self.params.trees, max_features=self._watched(len(self.units)), **tree_options
        )
        model._rng = self.generator
        return model

    def _watched(self, columns: int) -> int:
        return math.ceil(max(self.params.features * columns, math.sqrt(columns)))

    def teach(self, features: dict[int, float], y: int, weight: float) -> None:
        # River's forest ignores a weight, so it scales the resampling. A draw takes time in proportion.
        self.model.lambda_value = REPEATS * min(weight, 100.0)
        self.model.learn_one(features, y)

    def trees(self) -> list[Any]:
        return [*self.model, *(tree for tree in self.model._background if tree is not None)]

    def most_bytes(self, columns: int, classes: int) -> int:
        tree = self.tree_bytes(self.params.max_leaves, self._watched(columns), columns, classes)
        # Each tree has a successor in training, two drift detectors and a confusion matrix.
        return self.params.trees * (2 * tree + 32_768 + 64 * classes**2)
