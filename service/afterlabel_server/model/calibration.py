"""Turns any learner's scores into probabilities.

The probabilities are a softmax of the scores. Its sharpness is set so that, over the latest examples, scored
before they were learned, the mean confidence equals the accuracy. Unlike a fit of the log loss, that gives
one wild example no more say than any other.
"""

import math

import numpy as np

from afterlabel_server.features.vectors import Array
from afterlabel_server.learners import State

_BLOCK = 64
_FAR = 1e300
"""The gap of a class that did not exist yet."""


class Calibrator:
    def __init__(self) -> None:
        self._seen = 0
        self._sharpness = 0.0
        self._gaps: Array = np.zeros((0, 0))
        """For each class and recent example, how far its score lay below the best."""
        self._right: list[bool] = []
        self._waiting: list[Array] = []

    def probabilities(self, scores: Array) -> Array:
        gaps = scores.max() - scores
        sharpness = self._sharpness or 1 / max(float(gaps.max()), 1 / _FAR)
        odds: Array = np.exp(np.minimum(gaps, min(700 / sharpness, _FAR)) * -sharpness)
        odds /= odds.sum()
        return odds

    def observe(self, scores: Array, right: bool) -> None:
        if self._waiting and len(scores) != len(self._waiting[0]):
            self._take_waiting()
        self._waiting.append(scores)
        self._right.append(right)
        self._seen += 1
        # Often while the scale of the scores still moves fast, and always by count, never by arrival.
        if len(self._waiting) >= min(_BLOCK, self._seen // 8):
            self._take_waiting()
            self._fit()

    def _take_waiting(self) -> None:
        scores = np.array(self._waiting).T
        classes, new = scores.shape
        window = min(1024, max(128, 8192 // classes))
        old = self._gaps[:, new - window :]
        gaps = np.full((classes, old.shape[1] + new), _FAR)
        gaps[: len(old), : old.shape[1]] = old
        gaps[:, -new:] = scores.max(axis=0) - scores
        self._gaps = gaps
        self._right = self._right[-gaps.shape[1] :]
        self._waiting = []

    def _fit(self) -> None:
        latest = self._gaps[:, -16:]
        apart = np.sort(latest[(latest > 1 / _FAR) & (latest < _FAR)])
        if not len(apart):
            return
        scale = float(apart[len(apart) // 2])
        gaps = np.minimum(self._gaps, min(1e6 * scale, _FAR)) / scale
        target = (sum(self._right) + 1) / (len(self._right) + 2)
        low, high = -4.0, 9.0
        level = min(max(math.log(self._sharpness) + math.log(scale), low), high) if self._sharpness else 0.0
        for _ in range(12):
            odds = np.exp(np.maximum(gaps * -math.exp(level), -40.0))
            confidence = 1 / odds.sum(axis=0)
            excess = float(confidence.mean()) - target
            low, high = (low, level) if excess > 0 else (level, high)
            slope = float((confidence**2 * (odds * gaps).sum(axis=0)).mean()) * math.exp(level)
            newton = level - excess / max(slope, 1e-9)
            level = newton if low <= newton <= high else (low + high) / 2
            if abs(excess) < 0.01:
                break
        self._sharpness = min(math.exp(level) / scale, _FAR)

    def state(self) -> State:
        return {
            "seen": self._seen,
            "sharpness": self._sharpness,
            "gaps": self._gaps,
            "right": np.array(self._right, bool),
            "waiting": np.array(self._waiting),
        }

    def restore(self, state: State) -> None:
        self._seen, self._sharpness, self._gaps = state["seen"], state["sharpness"], state["gaps"]
        self._right = state["right"].tolist()
        self._waiting = list(state["waiting"])
