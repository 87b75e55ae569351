"""Online boosting (Oza and Russell 2001) of Hoeffding trees, from River.

Each tree sees an example more often if the trees before it got that example wrong. It suits clean labels, and
is the slowest and largest of the trees.
"""

from typing import Any, Literal

from pydantic import Field

from afterlabel_server.learners.river_adapter import RiverLearner, TreeParams


class BoostedTreesParams(TreeParams):
    """A chain of decision trees, each attending to the mistakes of those before it."""

    type: Literal["boosted_trees"] = "boosted_trees"
    max_leaves: int = Field(default=32, ge=2, le=100_000, description="A tree stops growing at this size.")
    trees: int = Field(default=10, ge=2, le=100, description="How many trees vote.")


class BoostedTrees(RiverLearner[BoostedTreesParams]):
    Params = BoostedTreesParams

    def build(self, **tree_options: Any) -> Any:
        from river.ensemble import AdaBoostClassifier
        from river.tree import HoeffdingTreeClassifier

        model = AdaBoostClassifier(HoeffdingTreeClassifier(**tree_options), n_models=self.params.trees)
        model._rng = self.generator
        # River makes its tallies at their first use, which must not be a prediction.
        model.predict_proba_one({})
        return model

    def teach(self, features: dict[int, float], y: int, weight: float) -> None:
        # The trees' votes ignore weights, so a light example is left out by chance instead.
        if self.generator.random() < weight:
            super().teach(features, y, max(weight, 1.0))

    def trees(self) -> list[Any]:
        return list(self.model)

    def most_bytes(self, columns: int, classes: int) -> int:
        # A tree is shown one example many times between checks of its size, and may split all along its path.
        leaves = self.params.max_leaves + self.params.max_depth
        return self.params.trees * self.tree_bytes(leaves, columns, columns, classes)
