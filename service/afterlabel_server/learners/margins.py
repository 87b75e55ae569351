"""How one rule serves two classes and many."""

import numpy as np

from afterlabel_server.features.vectors import Array
from afterlabel_server.learners.base import Learner, P

Moves = tuple[tuple[int, float], ...]
"""The functions to change, each with the sign of its change."""

_SIGNS = np.array([-1.0, 1.0])


class MarginLearner(Learner[P]):
    """Learns one function whose sign is the answer under the two-class rule, and otherwise one a class."""

    def functions(self, classes: int) -> int:
        return 1 if self.setting.binary else classes

    def per_class(self, outputs: Array) -> Array:
        """Spread the functions, along the last axis, over the classes."""
        return outputs * _SIGNS if self.setting.binary else outputs

    def corrections(self, scores: Array, y: int) -> Moves:
        """Nothing if the answer was right. Otherwise raise the true class and lower the one that won."""
        answer = self.choices(scores)
        if answer == y:
            return ()
        if self.setting.binary:
            return ((0, 1.0 if y else -1.0),)
        return ((y, 1.0), (answer, -1.0))
