"""The soft-margin support vector machine: it minimises λ/2·‖w‖² + the mean hinge loss.

After t labels w is Σ αᵢ·yᵢ·xᵢ / (λ·t), as in Pegasos. Each α, between 0 and 1, is the one that gains most in
the dual when its example arrives (Shalev-Shwartz and Zhang 2013). Use it for noisy labels that do not drift.
"""

from typing import Literal

import numpy as np
from pydantic import Field

from afterlabel_server.features.vectors import Array, Vector
from afterlabel_server.learners.base import Setting
from afterlabel_server.learners.hinge import HingeLearner, HingeParams


class SvmParams(HingeParams):
    """A classifier that seeks the widest margin, and lets some examples fall inside it."""

    type: Literal["svm"] = "svm"
    average: bool = Field(default=True, description="Answer with the mean of all the weights so far.")
    regularization: float = Field(
        default=1e-4, ge=1e-12, le=1e6, description="λ, as a share of the typical K(x, x). Higher is softer."
    )


class Svm(HingeLearner[SvmParams]):
    """Stores t·w, so that shrinking w touches no weight. `mass` is t, in a row that is averaged like the rest."""

    Params = SvmParams
    learned = (*HingeLearner.learned, "mass")

    def __init__(self, params: SvmParams, setting: Setting) -> None:
        super().__init__(params, setting)
        self.mass: Array = np.array([1.0, 0.0])

    def wanted(self, weight: float) -> float:
        return float(self.mass.item(0)) + weight

    def longest(self, weight: float) -> float:
        return weight / (self.params.regularization * self.typical.value)

    def learn(self, x: Vector, y: int, weight: float) -> Array:
        seen = self.seen
        scores = super().learn(x, y, weight)
        self.mass[0] += weight
        if self.average:
            self.mass[1] += weight * seen
        return scores

    def divisor(self) -> float:
        return float(self.mass.item(0) - self.mass.item(1) / (self.seen or 1))

    def averaged(self) -> tuple[Array, ...]:
        return *super().averaged(), self.mass

    def max_bytes(self, dim: int, classes: int) -> int:
        return super().max_bytes(dim, classes) + self.mass.nbytes
