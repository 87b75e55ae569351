"""The space in which examples are compared. It is fitted by medians and ranks, so wild examples have no say."""

import numpy as np
from scipy.linalg import lu, qr

from afterlabel_server.features.vectors import Array
from afterlabel_server.learners.auto.saved import Saved
from afterlabel_server.learners.base import grown

SCALINGS = "none", "standard", "root"
RANK = 96
"""Wide examples are projected on this many principal components, which makes comparing them cheap."""
FAR = 30.0
"""Two typical examples lie 1 apart. One further out than this is drawn in, so that float32 stays exact enough."""
_SAMPLE = 256


class Lens(Saved):
    def __init__(self) -> None:
        self.scaling = "none"
        self.centre: Array = np.zeros(0)
        self.gains: Array = np.zeros(0)
        self.gain = 1.0
        self.basis: Array | None = None

    @classmethod
    def fitted(cls, rows: Array, scaling: str, seed: int | None) -> "Lens":
        """With a seed, wide rows are also projected."""
        lens = cls()
        lens.scaling = scaling
        sample = lens._shaped(rows[:: -(-len(rows) // _SAMPLE)].astype(np.float64))
        sample = sample[np.argsort(np.abs(sample).sum(axis=1), kind="stable")]
        # Trimmed, where there are enough rows to tell which are wild.
        tame = np.sort(sample, axis=0)
        cut = len(sample) // 64 + (len(sample) > 4)
        tame = sample.clip(tame[cut], tame[-1 - cut])
        lens.centre, lens.gains = tame.mean(axis=0), np.ones(rows.shape[1])
        if scaling == "standard":
            spreads = tame.std(axis=0)
            # Mostly constant columns, such as flags and border pixels, are scaled by their range instead.
            spreads = np.maximum(spreads, np.ptp(tame, axis=0) / 4)
            spreads = np.where(spreads > 0, spreads, np.ptp(sample, axis=0) / 2)
            lens.gains = np.divide(1, spreads, out=np.zeros_like(spreads), where=spreads > 1e-30)
        gaps = np.linalg.norm((sample - np.roll(sample, len(sample) // 2, axis=0)) * lens.gains, axis=1)
        gaps = np.sort(gaps[gaps > 1e-30])
        typical = gaps[(len(gaps) - 1) // 2] if len(gaps) else np.linalg.norm(sample[0] * lens.gains)
        scale = 1 / float(typical) if typical > 1e-30 else 1.0
        lens.gains *= scale
        lens.gain = 0.0 if scaling == "standard" else scale
        if seed is not None and rows.shape[1] > 1.5 * RANK:
            lens.basis = _components(lens.many(rows), seed)
        return lens

    def widen(self, width: int) -> None:
        self.centre, self.gains = grown(self.centre, width), grown(self.gains, width, fill=self.gain)
        if self.basis is not None:
            self.basis = grown(self.basis, RANK, width)

    def _shaped(self, values: Array) -> Array:
        shaped: Array = np.copysign(np.sqrt(np.abs(values)), values) if self.scaling == "root" else values
        return shaped

    def one(self, x: Array) -> Array:
        z: Array = self._shaped(x) - self.centre
        z *= self.gains
        if (length := float(z @ z)) > FAR**2:
            z *= FAR / length**0.5
        z = z.astype(np.float32)
        return z if self.basis is None else self.basis @ z

    def many(self, rows: Array) -> Array:
        z: Array = (self._shaped(rows.astype(np.float64)) - self.centre) * self.gains
        z *= FAR / np.maximum(np.linalg.norm(z, axis=1, keepdims=True), FAR)
        z = z.astype(np.float32)
        return z if self.basis is None else z @ self.basis.T


def _components(z: Array, seed: int) -> Array:
    """By subspace iteration (Halko, Martinsson and Tropp 2011), on rows cut to a typical length."""
    z = z / np.maximum(np.linalg.norm(z, axis=1, keepdims=True), 1)
    span = np.random.default_rng(seed).standard_normal((z.shape[1], RANK), np.float32)
    for _ in range(4):
        span = lu(z.T @ (z @ span), permute_l=True, check_finite=False)[0]
    return np.ascontiguousarray(qr(span, mode="economic", check_finite=False)[0].T)
