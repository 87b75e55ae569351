"""The six kernels, and a γ found from the data."""

from statistics import median_low
from typing import Literal

import numpy as np
from pydantic import Field

from afterlabel_server.features.vectors import Array, Sparse, Vector, values
from afterlabel_server.learners.base import Params, State
from afterlabel_server.learners.similarities import harmonic, norm, overlap, product

SAMPLE = 64
"""How many of the first support vectors settle γ."""

WIDTH = 4.0
"""γ times the median squared (or χ²) distance between examples."""

WILD = 16.0
"""With a γ from the data, the polynomial kernel shortens an example until γ·‖x‖² is at most this."""


KernelName = Literal["rbf", "linear", "polynomial", "intersection", "chi2", "hellinger"]


class KernelParams(Params):
    """What every kernel learner can be told."""

    kernel: KernelName = Field(
        default="rbf", description="The similarity of two examples. The last three suit histograms."
    )
    gamma: float | None = Field(
        default=None,
        gt=0,
        le=1e30,
        description="The scale of rbf, chi2 and polynomial. If null, it is found from the first examples.",
    )
    degree: int = Field(default=2, ge=1, le=10, description="The power of the polynomial kernel.")
    coef0: float = Field(default=1.0, ge=0, le=1e6, description="The constant of the polynomial kernel.")
    budget: int = Field(default=1000, ge=1, le=100_000, description="The most support vectors to keep.")


class Kernel:
    """K(z, x) as a function of the similarities s(z, x), s(z, z) and s(x, x). The last two are "norms"."""

    def __init__(self, params: KernelParams) -> None:
        self.params = params
        self.similarity = {"intersection": overlap, "chi2": harmonic}.get(params.kernel, product)
        self.radial = params.kernel in ("rbf", "chi2")
        self.has_gamma = self.radial or params.kernel == "polynomial"
        self.gamma = params.gamma or 1.0
        self.spreads: list[float] = []

    def prepare(self, x: Vector) -> Vector:
        """x as it is stored and compared."""
        if self.params.kernel != "hellinger":
            return x
        roots: Array = np.copysign(np.sqrt(np.abs(values(x))), values(x))
        return Sparse(x.indices, roots) if isinstance(x, Sparse) else roots

    def original(self, stored: Array) -> Array:
        """Undo `prepare`."""
        return stored * np.abs(stored) if self.params.kernel == "hellinger" else stored

    def norm(self, x: Vector) -> float:
        return norm(self.similarity, values(x))

    def __call__(self, similarities: Array, norms: Array, norm: Array | float) -> Array:
        k = similarities.astype(np.float64)
        if self.radial:
            k = np.exp(np.minimum(2 * k - norms - norm, 0) * self.gamma)
        elif self.params.kernel == "polynomial":
            k *= self.gamma
            if self.params.gamma is None:
                k *= self._shortening(norms) * self._shortening(norm)
            limit = 10 ** (100 / self.params.degree)
            k = (k + self.params.coef0).clip(-limit, limit) ** self.params.degree
        return k

    def _shortening(self, norms: Array | float) -> Array:
        factors: Array = np.sqrt(WILD / np.maximum(self.gamma * norms, WILD))
        return factors

    def observe(self, similarities: Array, norms: Array, norm: float) -> None:
        """Let a new support vector move γ. Medians keep a wild one from having a say."""
        if self.params.gamma is not None or not self.has_gamma or len(self.spreads) >= SAMPLE:
            return
        spread = norm
        if self.radial:
            distances = norms + norm - 2 * similarities
            # What is left between two equal examples is rounding, not a distance.
            distances = distances[distances > 8 * float(np.finfo(similarities.dtype).eps) * norm]
            spread = median_low(distances.tolist() or [0.0]) / WIDTH
        if spread > 0:
            self.spreads.append(spread)
            self.gamma = 1 / median_low(self.spreads)

    def state(self) -> State:
        return {"gamma": self.gamma, "spreads": list(self.spreads)}

    def restore(self, state: State) -> None:
        self.gamma, self.spreads = state["gamma"], list(state["spreads"])
