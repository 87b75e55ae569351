"""What passive-aggressive and the SVM share: a step against the hinge loss, linear or with a kernel."""

from abc import abstractmethod
from typing import Any, ClassVar, TypeVar

import numpy as np
from pydantic import Field

from afterlabel_server.features.vectors import Array, Vector
from afterlabel_server.learners.averaging import AveragingLearner
from afterlabel_server.learners.base import Setting, grown
from afterlabel_server.learners.expansion import Expansion
from afterlabel_server.learners.kernels import KernelName, KernelParams
from afterlabel_server.learners.margins import Moves
from afterlabel_server.learners.typical import Typical
from afterlabel_server.learners.weights import Weights, entries, listing

BIAS_SHARE = 0.1
"""The offset acts as a constant feature whose square is this share of the typical K(x, x)."""

NEGLIGIBLE = 1e-50
"""An example with a smaller K(x, x) counts as zero, since the step is divided by it."""


class HingeParams(KernelParams):
    kernel: KernelName = Field(
        default="linear",
        description="The similarity of two examples. `linear` keeps weights and needs no budget.",
    )
    bias: bool = Field(default=True, description="Learn an offset for each class.")
    average: bool = Field(default=False, description="Answer with the mean of all the weights so far.")


class Linear(Weights):
    """Weights that are used as an `Expansion` is."""

    def probe(self, x: Vector) -> tuple[Array | slice, Array]:
        return entries(x)

    def outputs(self, probe: tuple[Array | slice, Array]) -> Array:
        columns, values = probe
        sums: Array = (self.matrix if isinstance(columns, slice) else self.matrix[:, columns]) @ values
        return sums

    def square(self, probe: tuple[Array | slice, Array]) -> float:
        return float(probe[1].dot(probe[1]))

    def add(self, probe: tuple[Array | slice, Array], steps: dict[int, float]) -> None:
        for row, step in steps.items():
            self.add_to(row, *probe, step)


H = TypeVar("H", bound=HingeParams)


class HingeLearner(AveragingLearner[H]):
    """With many classes, the margin is the true class's lead over its best rival (Crammer and Singer 2001)."""

    learned: ClassVar[tuple[str, ...]] = ("bias", "seen")
    parts = ("body", "typical")

    def __init__(self, params: H, setting: Setting) -> None:
        super().__init__(params, setting, params.average)
        self.linear = params.kernel == "linear"
        # Each kind takes back only the probes that it made, which a union cannot say.
        self.body: Any = Linear() if self.linear else Expansion(params)
        self.bias: Array = np.zeros(0)
        self.typical = Typical()

    @abstractmethod
    def wanted(self, weight: float) -> float:
        """The margin below which an example causes an update."""

    @abstractmethod
    def longest(self, weight: float) -> float:
        """The cap on a step."""

    def divisor(self) -> float:
        """How many times larger than the served weights the stored ones are."""
        return 1.0

    def averaged(self) -> tuple[Array, ...]:
        return (self.body if self.linear else self.body.alphas).matrix, self.bias

    def resize(self, dim: int, classes: int) -> None:
        self.welcome(classes, *self.averaged())
        super().resize(dim, classes)
        rows = self.rows(classes)
        self.body.resize(*((rows, dim) if self.linear else (dim, rows)))
        self.bias = grown(self.bias, rows)

    def scores(self, x: Vector) -> Array:
        return self._scores(self.body.outputs(self.body.probe(x)) + self.bias)

    def _scores(self, outputs: Array) -> Array:
        if not self.setting.binary:
            return self.served(outputs) / self.divisor()
        # For one function, Python's floats are several times quicker than arrays.
        late = outputs.item(1) / (self.seen or 1) if self.average else 0.0
        score = (outputs.item(0) - late) / self.divisor()
        return np.array((-score, score))

    def learn(self, x: Vector, y: int, weight: float) -> Array:
        probe = self.body.probe(x)
        outputs = self.body.outputs(probe) + self.bias
        scores = self._scores(outputs)
        if self.classes > 1:
            margin, moves = self._margin(outputs[:: self.stride], y)
            loss = self.wanted(weight) - margin
            if loss > 0:
                self._step(probe, moves, loss, weight)
        self.seen += 1
        return scores

    def _margin(self, outputs: Array, y: int) -> tuple[float, Moves]:
        if self.setting.binary:
            sign = 1.0 if y else -1.0
            return sign * outputs.item(0), ((0, sign),)
        others = outputs.copy()
        others[y] = -np.inf
        rival = int(others.argmax())
        return outputs.item(y) - outputs.item(rival), ((y, 1.0), (rival, -1.0))

    def _step(self, probe: Any, moves: Moves, loss: float, weight: float) -> None:
        """Never further than removes the loss, so that a huge example does no more than any other."""
        square = self.body.square(probe)
        constant = BIAS_SHARE * self.typical.observe(square if square > NEGLIGIBLE else 0) * self.params.bias
        if square + constant <= NEGLIGIBLE:
            return
        size = min(min(weight, 1.0) * loss / (len(moves) * (square + constant)), self.longest(weight))
        steps = {}
        for function, sign in moves:
            steps[self.stride * function] = sign * size
            if self.average:
                steps[2 * function + 1] = sign * size * self.seen
        self.body.add(probe, steps)
        for row, step in steps.items():
            self.bias[row] += step * constant

    def max_bytes(self, dim: int, classes: int) -> int:
        rows = self.rows(classes)
        return 8 * rows + (
            Weights.max_bytes(rows, dim) if self.linear else int(self.body.max_bytes(dim, rows))
        )

    def describe(self, limit: int) -> dict[str, Any]:
        matrix, bias = (self.per_class(self.served(rows).T / self.divisor()) for rows in self.averaged()[:2])
        shown = {"weights": listing(matrix.T, limit)} if self.linear else self.body.describe(matrix, limit)
        return shown | {"bias": bias.tolist()}
