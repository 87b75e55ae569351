"""Weighted Majority (Littlestone and Warmuth 1994).

Every expert starts with weight 1, and each of its mistakes multiplies that by β. The answer is the class
with the most weight behind it, or, when randomized, that of one expert drawn by weight. Whatever the
stream, it makes not many more mistakes than the best expert, so use it when you cannot pick in advance.
"""

import math
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import Discriminator, Field, Tag
from xxhash import xxh3_64_intdigest

from afterlabel_server.features.vectors import Array, Sparse, Vector, dense, values
from afterlabel_server.learners.base import Learner, Params, Setting, State, grown
from afterlabel_server.learners.kernel_perceptron import KernelPerceptronParams
from afterlabel_server.learners.perceptron import PerceptronParams
from afterlabel_server.learners.spec import one_of
from afterlabel_server.learners.table import SINGLE
from afterlabel_server.learners.winnow import WinnowParams
from afterlabel_server.problems import Problem

if TYPE_CHECKING:
    Expert = Params
else:
    Expert = one_of(SINGLE)

# Choosing the branch first gives one error about what was meant, not one for each branch.
Experts = Annotated[
    Annotated[list[Expert], Field(min_length=1, max_length=32), Tag("list")]
    | Annotated[Literal["features"], Tag("name")],
    Discriminator(lambda given: "name" if isinstance(given, str) else "list"),
]


class WeightedMajorityParams(Params):
    """A vote among experts that does nearly as well as the best of them."""

    type: Literal["weighted_majority"] = "weighted_majority"
    beta: float = Field(
        default=0.5, ge=1e-9, le=0.999999, description="What a wrong expert's weight is multiplied by."
    )
    randomized: bool = Field(default=False, description="Follow one expert, drawn by weight.")
    experts: Experts = Field(
        default=[PerceptronParams(average=True), WinnowParams(), KernelPerceptronParams()],
        description='Other learners, or "features" if each feature is a vote: ±1, or an index into classes.',
    )

    @property
    def needs_classes(self) -> bool:
        return self.experts == "features"

    @property
    def opaque(self) -> bool:
        return not isinstance(self.experts, str) and any(expert.opaque for expert in self.experts)


class WeightedMajority(Learner[WeightedMajorityParams]):
    """Keeps each expert's mistakes, which are its log-weight to base β. A mistake counts its weight."""

    Params = WeightedMajorityParams
    learned = ("losses", "mistakes", "silent_loss", "heaviest", "seen")

    def __init__(self, params: WeightedMajorityParams, setting: Setting) -> None:
        super().__init__(params, setting)
        specs = [] if isinstance(params.experts, str) else params.experts
        self.experts = [SINGLE[spec.type](spec, setting) for spec in specs]
        self.losses: Array = np.zeros(len(specs))
        self.mistakes = 0.0
        self.silent_loss = 0.0  # of a feature that has been 0 so far, and so has voted for class 0
        self.heaviest = 0.0
        self.seen = 0

    def resize(self, dim: int, classes: int) -> None:
        super().resize(dim, classes)
        for expert in self.experts:
            expert.resize(dim, classes)
        if not self.experts:
            self.losses = grown(self.losses, dim, fill=self.silent_loss)

    def check(self, x: Vector, classes: int) -> None:
        for expert in self.experts:
            expert.check(x, classes)
        if self.experts:
            return
        votes = values(x)
        illegal = (votes < (-1 if classes == 2 else 0)) | (votes >= classes) | (votes != np.floor(votes))
        if illegal.any():
            at = int(illegal.argmax())
            position = x.indices[at] if isinstance(x, Sparse) else at
            legal = f"{'-1, +1 or ' if classes == 2 else ''}an index into classes, from 0 to {classes - 1}"
            raise Problem(
                "invalid_features", f"features[{position}] is {votes[at]:g}, which is no vote; send {legal}"
            )

    def scores(self, x: Vector) -> Array:
        return self._tally(self._votes(x, [expert.scores(x) for expert in self.experts]))

    def learn(self, x: Vector, y: int, weight: float) -> Array:
        votes = self._votes(x, [expert.learn(x, y, weight) for expert in self.experts])
        scores = self._tally(votes)
        self.losses[votes != y] += weight
        self.mistakes += weight * (self.choose(scores) != y)
        self.silent_loss += weight * (y != 0)
        self.heaviest = max(self.heaviest, weight)
        self.seen += 1
        return scores

    def _votes(self, x: Vector, scores: list[Array]) -> Array:
        if not self.experts:
            return np.maximum(dense(x, self.dim), 0).astype(np.intp)
        return np.array([expert.choose(own) for expert, own in zip(self.experts, scores, strict=True)])

    def _weights(self) -> Array:
        """Relative to the best expert's, so that they never all round to zero."""
        weights: Array = self.params.beta ** (self.losses - self.losses.min())
        return weights

    def _tally(self, votes: Array) -> Array:
        """Each class's share of the weight. A drawn expert's class gets 2 more, so that it wins."""
        weights = self._weights()
        shares: Array = np.bincount(votes, weights, self.classes) / weights.sum()
        if self.params.randomized:
            draw = xxh3_64_intdigest(f"{self.setting.seed} {self.seen}".encode()) / 2**64
            reach = weights.cumsum()
            shares[votes[reach.searchsorted(draw * reach[-1])]] += 2
        return shares

    def bound(self) -> float:
        """The most mistakes that the theorem allows so far; when randomized, on average over the draws."""
        beta, unit = self.params.beta, max(self.heaviest, 1.0)
        lost = math.log(len(self.losses)) - float(self.losses.min()) * math.log(beta)
        # Each mistake takes at least this much off the log of the total weight, for each unit it weighs.
        toll: float = 1 - beta**unit if self.params.randomized else math.log(2 / (1 + beta**unit))
        return lost * unit / toll

    def max_bytes(self, dim: int, classes: int) -> int:
        return 8 * (len(self.experts) or dim) + sum(e.max_bytes(dim, classes) for e in self.experts)

    def describe(self, limit: int) -> dict[str, Any]:
        if not len(self.losses):
            return {"experts": [], "mistakes": 0.0, "regret": 0.0, "bound": 0.0}
        weights = self._weights()
        weights /= weights.sum()
        best = np.argsort(self.losses, kind="stable")[: max(limit // 3, len(self.experts), 1)]
        experts = [
            {
                "index": index,
                "type": self.experts[index].params.type if self.experts else "feature",
                "weight": float(weights[index]),
                "mistakes": float(self.losses[index]),
            }
            for index in sorted(best.tolist())
        ]
        regret = self.mistakes - float(self.losses.min())
        return {"experts": experts, "mistakes": self.mistakes, "regret": regret, "bound": self.bound()}

    def state(self) -> State:
        return super().state() | {"experts": [expert.state() for expert in self.experts]}

    def restore(self, state: State) -> None:
        super().restore(state)
        for expert, own in zip(self.experts, state["experts"], strict=True):
            expert.restore(own)
