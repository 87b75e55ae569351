"""Passive-aggressive (Crammer, Dekel, Keshet, Shalev-Shwartz and Singer 2006).

An example with a margin below 1 causes the smallest change that gives it that margin: w += τ·y·x, where
τ = loss / ‖x‖². With `c` it is PA-I, whose τ is at most c. It has no step size to tune and follows drift
quickly, but chases wrong labels unless it is capped or averaged.
"""

import math
from typing import Literal

from pydantic import Field

from afterlabel_server.learners.hinge import HingeLearner, HingeParams


class PassiveAggressiveParams(HingeParams):
    """A classifier that changes just enough to get each example right with a margin."""

    type: Literal["passive_aggressive"] = "passive_aggressive"
    c: float | None = Field(
        default=None, gt=0, le=1e30, description="The largest step. If null, there is no cap."
    )


class PassiveAggressive(HingeLearner[PassiveAggressiveParams]):
    Params = PassiveAggressiveParams

    def wanted(self, weight: float) -> float:
        # A step times a weight above 2 would overshoot by more than it corrects, so the margin grows instead.
        return math.sqrt(weight) if weight > 1 else 1.0

    def longest(self, weight: float) -> float:
        return math.inf if self.params.c is None else self.params.c * weight
