"""Turns any learner's scores into probabilities.

The probabilities are a softmax of the scores. Its sharpness is set so that, over the latest examples, scored
before they were learned, the mean confidence equals the accuracy. Unlike a fit of the log loss, that gives
one wild example no more say than any other.
"""

import math
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from afterlabel_server.features.vectors import Array
from afterlabel_server.learners import State
from afterlabel_server.learners.base import grown

BINS = 10
_BLOCK = 64
_FAR = 1e300
"""The gap of a class that did not exist yet."""


class Bin(Struct):
    count: int
    confidence: float
    accuracy: float


class Calibration(Struct):
    """How the confidence of answers compared with their accuracy, each taken just before its label was learned."""

    error: Annotated[float | None, Meta(description="The expected calibration error, over ten bins.")]
    bins: list[Bin]


class Calibrator:
    def __init__(self, offsets: bool = False) -> None:
        """Class weights tilt the scores. `offsets` tilts the probabilities back to how often each class occurs."""
        self._offsets: Array | None = np.zeros(0) if offsets else None
        self._truths: list[int] = []
        self._bins: Array = np.zeros((3, BINS))
        """Answers, their summed confidence, and those that were right."""
        self._seen = 0
        self._sharpness = 0.0
        self._gaps: Array = np.zeros((0, 0))
        """For each class and recent example, how far its score lay below the best."""
        self._choices: list[int] = []
        self._waiting: list[Array] = []

    def probabilities(self, scores: Array) -> Array:
        gaps = scores.max() - scores
        sharpness = self._sharpness or 1 / max(float(gaps.max()), 1 / _FAR)
        odds: Array = np.exp(np.minimum(gaps, min(700 / sharpness, _FAR)) * -sharpness)
        if self._offsets is not None:
            odds *= np.exp(grown(self._offsets, len(odds)))
        odds /= odds.sum()
        return odds

    def observe(self, scores: Array, truth: int, choice: int) -> None:
        if self._waiting and len(scores) != len(self._waiting[0]):
            self._take_waiting()
        self._waiting.append(scores)
        self._truths.append(truth)
        self._choices.append(choice)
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
        self._truths, self._choices = self._truths[-gaps.shape[1] :], self._choices[-gaps.shape[1] :]
        if self._sharpness:
            # These were scored with the sharpness that still stands.
            exponents = np.minimum(gaps[:, -new:], min(700 / self._sharpness, _FAR)) * self._sharpness
            confidence = self._shares(exponents)[self._choices[-new:], np.arange(new)]
            at = np.minimum(confidence * BINS, BINS - 1).astype(np.intp)
            right = np.equal(self._truths[-new:], self._choices[-new:])
            self._bins += [np.bincount(at, weights, BINS) for weights in (None, confidence, right)]
        self._waiting = []

    def _shares(self, exponents: Array) -> Array:
        odds: Array = np.exp(-np.minimum(exponents, 40.0))
        if self._offsets is not None:
            odds *= np.exp(grown(self._offsets, len(odds)))[:, None]
        odds /= odds.sum(axis=0)
        return odds

    def _fit(self) -> None:
        latest = self._gaps[:, -16:]
        apart = np.sort(latest[(latest > 1 / _FAR) & (latest < _FAR)])
        if not len(apart):
            return
        scale = float(apart[len(apart) // 2])
        gaps = np.minimum(self._gaps, min(1e6 * scale, _FAR)) / scale
        truths, choices = np.array(self._truths), np.array(self._choices)
        low, high = -4.0, 9.0
        level = min(max(math.log(self._sharpness) + math.log(scale), low), high) if self._sharpness else 0.0
        if self._offsets is not None:
            counts = np.bincount(truths, minlength=len(gaps)) + 0.5
            for _ in range(3):
                expected = self._shares(gaps * math.exp(level)).sum(axis=1) + 0.5
                self._offsets = (grown(self._offsets, len(gaps)) + np.log(counts / expected)).clip(-20, 20)
            self._fit_tilted(gaps, truths, level, scale)
            return
        target = ((truths == choices).sum() + 1) / (len(truths) + 2)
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

    def _fit_tilted(self, gaps: Array, truths: Array, level: float, scale: float) -> None:
        """With offsets, accuracy says little about sharpness, so this steps toward a lower Brier score."""

        def loss(at: float) -> float:
            shares = self._shares(gaps * math.exp(at))
            return float((shares * shares).sum() - 2 * shares[truths, np.arange(len(truths))].sum())

        level = min((level + step for step in (0.0, -0.05, 0.05, -0.3, 0.3)), key=loss)
        self._sharpness = min(math.exp(level) / scale, _FAR)

    def report(self) -> Calibration:
        total = self._bins[0].sum()
        bins = [
            Bin(int(count), confidence / count, right / count)
            for count, confidence, right in self._bins.T.tolist()
            if count
        ]
        return Calibration(
            float(np.abs(self._bins[1] - self._bins[2]).sum() / total) if total else None, bins
        )

    def state(self) -> State:
        return {
            "seen": self._seen,
            "sharpness": self._sharpness,
            "gaps": self._gaps,
            "answers": np.array([self._truths, self._choices], np.int16),
            "offsets": self._offsets,
            "bins": self._bins,
            "waiting": np.array(self._waiting),
        }

    def restore(self, state: State) -> None:
        self._seen, self._sharpness, self._gaps = state["seen"], state["sharpness"], state["gaps"]
        self._truths, self._choices = state["answers"].tolist()
        self._offsets, self._bins = state["offsets"], state["bins"]
        self._waiting = list(state["waiting"])
