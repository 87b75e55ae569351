"""The kernel perceptron (Aizerman, Braverman and Rozonoer 1964), on a budget.

It answers sign(Σ yₜ·K(xₜ, x)) over its mistakes, so it can learn what no hyperplane separates. Once the
budget is full, a mistake is projected onto the support vectors that it has, and the cost stays constant.
"""

from typing import Any, Literal

from afterlabel_server.features.vectors import Array, Vector
from afterlabel_server.learners.base import Setting
from afterlabel_server.learners.expansion import Expansion
from afterlabel_server.learners.kernels import KernelParams
from afterlabel_server.learners.margins import MarginLearner


class KernelPerceptronParams(KernelParams):
    """A non-linear classifier that compares each example with those it got wrong."""

    type: Literal["kernel_perceptron"] = "kernel_perceptron"


class KernelPerceptron(MarginLearner[KernelPerceptronParams]):
    Params = KernelPerceptronParams
    parts = ("expansion",)

    def __init__(self, params: KernelPerceptronParams, setting: Setting) -> None:
        super().__init__(params, setting)
        self.expansion = Expansion(params)

    def resize(self, dim: int, classes: int) -> None:
        super().resize(dim, classes)
        self.expansion.resize(dim, self.functions(classes))

    def scores(self, x: Vector) -> Array:
        return self.per_class(self.expansion.outputs(self.expansion.probe(x)))

    def learn(self, x: Vector, y: int, weight: float) -> Array:
        probe = self.expansion.probe(x)
        scores = self.per_class(self.expansion.outputs(probe))
        if moves := self.corrections(scores, y):
            self.expansion.add(probe, {function: sign * weight for function, sign in moves})
        return scores

    def max_bytes(self, dim: int, classes: int) -> int:
        return self.expansion.max_bytes(dim, self.functions(classes))

    def describe(self, limit: int) -> dict[str, Any]:
        return self.expansion.describe(self.per_class(self.expansion.alphas.matrix.T), limit)
