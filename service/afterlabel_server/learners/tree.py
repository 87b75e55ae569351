"""The Hoeffding tree (Domingos and Hulten 2000), from River.

A leaf splits once it has seen enough examples to be sure which feature is best, and answers by naive Bayes
where that has done better than its majority. Use it for long streams of a few columns in unlike units.
"""

from typing import Any, Literal

from afterlabel_server.learners.river_adapter import RiverLearner, TreeParams


class SingleTreeParams(TreeParams):
    """A decision tree that grows as the evidence for each split comes in."""

    type: Literal["tree"] = "tree"


class Tree(RiverLearner[SingleTreeParams]):
    Params = SingleTreeParams

    def build(self, **tree_options: Any) -> Any:
        from river.tree import HoeffdingTreeClassifier

        return HoeffdingTreeClassifier(**tree_options)

    def trees(self) -> list[Any]:
        return [self.model]

    def most_bytes(self, columns: int, classes: int) -> int:
        return self.tree_bytes(self.params.max_leaves, columns, columns, classes)
