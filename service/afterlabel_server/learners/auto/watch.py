"""Watches the stream of labels: for runs of one class, and for a change in what the labels mean."""

import math

import numpy as np

from afterlabel_server.features.vectors import Array
from afterlabel_server.learners.auto.saved import Saved
from afterlabel_server.learners.base import grown

ALARM = 12.0
"""The log-likelihood ratio of a CUSUM test. By chance it is reached about once in e¹² labels or more."""
KNOWN = 8
"""A class with fewer labels is still being learned, so mistakes on it prove nothing."""


class Watch(Saved):
    def __init__(self) -> None:
        self.counts: Array = np.zeros(0)
        self.tested: Array = np.zeros(0)
        self.errors: Array = np.zeros(0)
        self.evidence: Array = np.zeros(0)
        self.pooled = 0.0
        self.seen = 0
        self.last = -1
        self.surprise = 0.0

    def resize(self, classes: int) -> None:
        self.counts, self.evidence = grown(self.counts, classes), grown(self.evidence, classes)
        self.tested, self.errors = grown(self.tested, classes), grown(self.errors, classes)

    def in_run(self, y: int) -> bool:
        """True in a run of one class that is too long for chance, where a learner that forgets would look best."""
        share = (self.counts.item(y) + 1) / (self.seen + 2)
        self.surprise = self.surprise - math.log(share) if y == self.last else 0.0
        self.last = y
        return self.surprise > 7

    def notices_change(self, y: int, wrong: bool, in_run: bool) -> bool:
        """Tests whether half of what used to be right is now wrong, in one class or in all."""
        error = self.errors.item(y)
        self.seen += 1
        self.counts[y] += 1
        if in_run:
            return False
        self.tested[y] = count = self.tested.item(y) + 1
        self.errors[y] = error + (wrong - error) / min(count, 500)
        if count <= KNOWN:
            return False
        expected = max((error * count + 1) / (count + 2), 0.03)
        ratio = math.log((1 + expected) / (2 * expected) if wrong else 0.5)
        self.pooled = max(self.pooled + ratio, 0.0)
        self.evidence[y] = own = max(self.evidence.item(y) + ratio, 0.0)
        if max(self.pooled, own) < ALARM:
            return False
        self.tested[:] = self.evidence[:] = self.pooled = 0.0
        return True
