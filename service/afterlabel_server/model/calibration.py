"""Turns any learner's scores into probabilities.

A class's probability falls with a power of its score's gap to the best. The sharpness of that fall is set so
that, over the latest examples, scored before they were learned, the mean confidence equals the accuracy. Unlike
a fit of the log loss, that gives one wild example no more say than any other.
"""

import math
from collections.abc import Sequence
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from afterlabel_server.features.vectors import Array
from afterlabel_server.learners import State
from afterlabel_server.learners.base import grown

BINS = 10
_BLOCK = 64
_LOWEST, _HIGHEST = -4.0, 9.0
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
        self._scale, self._power, self._level = 0.0, 1.0, 0.0
        """The typical gap, the power, and the log of the sharpness."""
        self._seen = self._fits = 0
        self._due = 1
        self._gaps: Array = np.zeros((0, 0))
        """For each class and recent example, how far its score lay below the best."""
        self._truths: list[int] = []
        self._choices: list[int] = []
        self._waiting: list[Array] = []
        self._bins: Array = np.zeros((3, BINS))
        """Answers, their summed confidence, and those that were right."""

    @property
    def room(self) -> int:
        """How many examples `observe` may be given at once. Until the last of them, `probabilities` stays as it is."""
        return self._due - self._seen

    def probabilities(self, scores: Array) -> Array:
        """A row for each example."""
        gaps = (scores.max(axis=1, keepdims=True) - scores).T
        scale = self._scale or np.maximum(gaps.max(axis=0), 1 / _FAR)
        return self._shares(_spread(gaps, scale, self._power), self._level).T

    def _shares(self, spreads: Array, level: float) -> Array:
        """Classes run along the first axis."""
        odds: Array = np.exp(np.maximum(spreads * -math.exp(level), -200.0))
        if self._offsets is not None:
            odds = (odds.T * np.exp(grown(self._offsets, len(odds)))).T
        odds /= odds.sum(axis=0)
        return odds

    def observe(self, scores: Array, truths: Sequence[int], choices: Sequence[int]) -> None:
        """Takes in the scores that examples got before they were learned, a row for each."""
        count, classes = scores.shape
        if classes < 2 or not count:
            return
        if self._waiting and classes != self._waiting[0].shape[1]:
            self._take_waiting()
        self._waiting.append(scores)
        self._truths += truths
        self._choices += choices
        self._seen += count
        if self._seen >= self._due:
            self._take_waiting()
            self._fit()
            # Often while the scale of the scores still moves fast, and always by count, never by arrival.
            settled = min(max(self._seen // 64, _BLOCK), _window(classes) // 2)
            self._due = self._seen + max(min(self._seen // 8, settled), 1)

    def _take_waiting(self) -> None:
        scores = np.concatenate(self._waiting).T
        classes, new = scores.shape
        old = self._gaps[:, max(self._gaps.shape[1] + new - _window(classes), 0) :]
        gaps = np.full((classes, old.shape[1] + new), _FAR)
        gaps[: len(old), : old.shape[1]] = old
        gaps[:, -new:] = scores.max(axis=0) - scores
        self._gaps, self._waiting = gaps, []
        self._truths, self._choices = self._truths[-gaps.shape[1] :], self._choices[-gaps.shape[1] :]
        if self._scale:
            # These were answered with the fit that still stands.
            shares = self._shares(_spread(gaps[:, -new:], self._scale, self._power), self._level)
            confidence = shares[self._choices[-new:], np.arange(new)]
            at = np.minimum(confidence * BINS, BINS - 1).astype(np.intp)
            right = np.equal(self._truths[-new:], self._choices[-new:])
            self._bins += [np.bincount(at, weights, BINS) for weights in (None, confidence, right)]

    def _fit(self) -> None:
        latest = self._gaps[:, -16:]
        apart = np.sort(latest[(latest > 1 / _FAR) & (latest < _FAR)])
        if not len(apart):
            return
        scale = float(apart[len(apart) // 2])
        if self._scale:
            self._level += self._power * (math.log(scale) - math.log(self._scale))
        self._scale, self._level = scale, min(max(self._level, _LOWEST), _HIGHEST)
        self._fits += 1
        powers = [self._power]
        if self._fits % 8 == 0 and len(self._truths) >= 128:
            powers += [power for power in (self._power - 0.125, self._power + 0.125) if 0.5 <= power <= 1]
        spreads = {power: _spread(self._gaps, scale, power) for power in powers}
        truths = np.array(self._truths)
        if self._offsets is None:
            right = int((truths == self._choices).sum())
            fits = [
                (power, self._matched(spreads[power], (right + 1) / (len(truths) + 2))) for power in powers
            ]
        else:
            # With offsets, accuracy says little about sharpness, so the Brier score leads.
            self._match_counts(spreads[self._power], truths)
            fits = [(power, self._level + step) for power in powers for step in (0.0, -0.05, 0.05, -0.3, 0.3)]

        def brier(fit: tuple[float, float]) -> float:
            shares = self._shares(spreads[fit[0]], fit[1])
            return float((shares * shares).sum() - 2 * shares[truths, np.arange(len(truths))].sum())

        self._power, self._level = min(fits, key=brier) if len(fits) > 1 else fits[0]

    def _matched(self, spreads: Array, accuracy: float) -> float:
        """The level at which the mean confidence is this, by Newton's method within a bracket."""
        level, low, high = self._level, _LOWEST, _HIGHEST
        for _ in range(12):
            odds = np.exp(np.maximum(spreads * -math.exp(level), -40.0))
            confidence = 1 / odds.sum(axis=0)
            excess = float(confidence.mean()) - accuracy
            low, high = (low, level) if excess > 0 else (level, high)
            slope = float((confidence**2 * (odds * spreads).sum(axis=0)).mean()) * math.exp(level)
            newton = level - excess / max(slope, 1e-9)
            level = newton if low <= newton <= high else (low + high) / 2
            if abs(excess) < 0.01:
                break
        return level

    def _match_counts(self, spreads: Array, truths: Array) -> None:
        assert self._offsets is not None
        counts = np.bincount(truths, minlength=len(spreads)) + 0.5
        for _ in range(3):
            expected = self._shares(spreads, self._level).sum(axis=1) + 0.5
            self._offsets = (grown(self._offsets, len(spreads)) + np.log(counts / expected)).clip(-20, 20)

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
            "fit": [self._seen, self._due, self._fits, self._scale, self._power, self._level],
            "gaps": self._gaps,
            "answers": np.array([self._truths, self._choices], np.int16),
            "offsets": self._offsets,
            "bins": self._bins,
            "waiting": np.concatenate(self._waiting) if self._waiting else None,
        }

    def restore(self, state: State) -> None:
        self._seen, self._due, self._fits, self._scale, self._power, self._level = state["fit"]
        self._gaps = state["gaps"]
        self._truths, self._choices = state["answers"].tolist()
        self._offsets, self._bins = state["offsets"], state["bins"]
        self._waiting = [] if state["waiting"] is None else [state["waiting"]]


def _window(classes: int) -> int:
    """How many of the latest examples a fit looks at."""
    return min(1024, max(128, 8192 // classes))


def _spread(gaps: Array, scale: float | Array, power: float) -> Array:
    ratios: Array = np.minimum(gaps, 1e6 * scale) / scale
    return ratios if power == 1 else ratios**power
