"""All that least squares needs to know of any number of examples: Σ w·k·kᵀ and Σ w·k·yᵀ."""

import numpy as np
from scipy.linalg import cho_solve
from scipy.linalg.blas import ssyrk

from afterlabel_server.features.vectors import Array
from afterlabel_server.learners.auto.saved import Saved
from afterlabel_server.learners.auto.tuning import factor
from afterlabel_server.learners.base import grown

BLOCK = 256
"""Examples are added this many at a time, which is ten times faster than one by one."""


class Moments(Saved):
    def __init__(self) -> None:
        self.kk: Array = np.zeros((0, 0))
        """Only its upper triangle is kept up."""
        self.ky: Array = np.zeros((0, 0))
        self.rows: Array = np.zeros((0, 0), np.float32)
        self.targets: Array = np.zeros((0, 0), np.float32)
        self.waiting = self.blocks = 0

    def start(self, size: int, classes: int) -> None:
        self.kk, self.rows = np.zeros((size, size)), np.zeros((BLOCK, size), np.float32)
        self.resize(classes)

    def resize(self, classes: int) -> None:
        if len(self.kk):
            self.ky, self.targets = grown(self.ky, len(self.kk), classes), grown(self.targets, BLOCK, classes)

    def add(self, k: Array, target: Array, weight: float) -> None:
        self.rows[self.waiting], self.targets[self.waiting] = k, target
        if weight != 1:
            self.rows[self.waiting] *= weight**0.5
            self.targets[self.waiting] *= weight**0.5
        self.waiting += 1
        if self.waiting == BLOCK:
            self.flush()

    def flush(self) -> None:
        if self.waiting:
            rows = self.rows[: self.waiting]
            self.kk += ssyrk(1.0, rows.T, lower=True).T
            self.ky += rows.T @ self.targets[: self.waiting]
            self.waiting = 0
            self.blocks += 1

    def carry(self, changed: Array, new_on_old: Array, old_on_old: Array) -> None:
        """Express them in other features. Each changed one is interpolated from its values at the old centres."""
        self.flush()
        lower = factor(old_on_old.astype(np.float64), 1e-4)
        mix = cho_solve((lower, True), new_on_old.T.astype(np.float64), check_finite=False)
        self.kk = np.triu(self.kk) + np.triu(self.kk, 1).T
        self.kk[:, changed] = self.kk @ mix
        self.kk[changed] = mix.T @ self.kk
        self.ky[changed] = mix.T @ self.ky

    def solve(self, prior: Array) -> Array:
        self.flush()
        # Blocks are summed in float32. The jitter stays well above that rounding, which grows with the root of
        # their number: a matrix that only just passes as positive would give wild coefficients.
        lower = factor(self.kk + prior, 2e-5 / self.blocks**0.5)
        return np.asarray(cho_solve((lower, True), self.ky, check_finite=False))
