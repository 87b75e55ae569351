"""Functions of the form Σ αₜ·K(xₜ, x) over a bounded dictionary: storage and scoring for kernel learners."""

from typing import Any, NamedTuple

import numpy as np
from scipy.linalg.lapack import dposv

from afterlabel_server.features.vectors import Array, Sparse, Vector, values
from afterlabel_server.learners import dictionary
from afterlabel_server.learners.base import State
from afterlabel_server.learners.kernels import Kernel, KernelParams
from afterlabel_server.learners.similarities import pairwise
from afterlabel_server.learners.weights import Weights

NEIGHBOURS = 24
"""A projection uses only the nearest support vectors, so it needs no budget × budget matrix."""

RIDGE = 1e-3
NOVEL = 0.9
"""An example earns a slot in a full dictionary if its projection misses more than this share of it."""


class Probe(NamedTuple):
    """An example, and how it compares with each support vector."""

    x: Vector
    norm: float
    similarities: Array
    k: Array


class Expansion:
    def __init__(self, params: KernelParams) -> None:
        self.budget = params.budget
        self.kernel = Kernel(params)
        self.examples: dictionary.Dictionary = dictionary.Matrix(params.budget)
        self.norms: Array = np.zeros(0)
        self.alphas = Weights()

    def resize(self, dim: int, functions: int) -> None:
        self.examples = dictionary.widened(self.examples, dim)
        self.alphas.resize(functions, len(self.norms))

    def probe(self, x: Vector) -> Probe:
        return self._probe(self.kernel.prepare(x))

    def _probe(self, x: Vector) -> Probe:
        norm = self.kernel.norm(x)
        similarities = self.examples.compare(self.kernel.similarity, x)
        return Probe(x, norm, similarities, self.kernel(similarities, self.norms, norm))

    def outputs(self, probe: Probe) -> Array:
        sums: Array = self.alphas.matrix @ probe.k
        return sums

    def square(self, probe: Probe) -> float:
        """K(x, x)."""
        return 1.0 if self.kernel.radial else float(self._lengths(np.array([probe.norm]))[0]) ** 2

    def add(self, probe: Probe, steps: dict[int, float]) -> None:
        """Add step·K(x, ·) to each of these functions: exactly while there is room, then by projection."""
        count = len(self.norms)
        fits = self.examples.fits(probe.x)
        if fits and count < self.budget:
            self.norms = np.append(self.norms, 0.0)
            self.alphas.resize(len(self.alphas.matrix), count + 1)
            self._store(count, probe, steps)
            return
        slots, shares, missed = self._project(probe)
        if fits and missed > NOVEL:
            self._store(self._evict(), probe, steps)
            return
        for function, step in steps.items():
            self.alphas.matrix[function, slots] += step * shares

    def _store(self, slot: int, probe: Probe, steps: dict[int, float]) -> None:
        self.kernel.observe(probe.similarities, self.norms[: len(probe.similarities)], probe.norm)
        self.examples.put(slot, probe.x)
        self.norms[slot] = probe.norm
        for function, step in steps.items():
            self.alphas.matrix[function, slot] = step

    def _evict(self) -> int:
        """Free the slot that matters least, and hand its coefficients to its neighbours."""
        alphas = self.alphas.matrix
        slot = int((np.einsum("fs,fs->s", alphas, alphas) * self._lengths(self.norms) ** 2).argmin())
        slots, shares, _ = self._project(self._probe(self.examples.get(slot)), without=slot)
        alphas[:, slots] += np.outer(alphas[:, slot], shares)
        alphas[:, slot] = 0
        return slot

    def _project(self, probe: Probe, without: int | None = None) -> tuple[Array, Array, float]:
        """The mix of nearby support vectors that comes closest to K(x, ·), and the share it misses."""
        lengths = self._lengths(self.norms)
        length = float(self._lengths(np.array([probe.norm]))[0])
        # Cosines keep the system well conditioned when lengths differ by orders of magnitude.
        cosines = (probe.k / (lengths * length)).clip(-1, 1)
        nearness = np.abs(cosines)
        if without is not None:
            nearness[without] = -1
        count = min(NEIGHBOURS, len(cosines) - (without is not None))
        slots = np.sort(np.argpartition(-nearness, count - 1)[:count])
        if not count:
            return slots, np.zeros(0), 1.0
        norms, lengths, cosines = self.norms[slots], lengths[slots], cosines[slots]
        gram = self.kernel(
            pairwise(self.kernel.similarity, self.examples.block(slots)), norms, norms[:, None]
        )
        gram /= lengths * lengths[:, None]
        np.fill_diagonal(gram, 1 + RIDGE)
        shares = _solve(gram, cosines)
        return slots, shares * (length / lengths), 1 - float(shares @ cosines)

    def _lengths(self, norms: Array) -> Array:
        """√K(x, x), kept off zero so that it can divide."""
        if self.kernel.radial:
            return np.ones(len(norms))
        lengths: Array = np.sqrt(np.maximum(self.kernel(norms, norms, norms), 1e-60))
        return lengths

    def max_bytes(self, dim: int, functions: int) -> int:
        return (
            dictionary.max_bytes(self.budget, dim)
            + Weights.max_bytes(functions, self.budget)
            + 8 * self.budget
        )

    def describe(self, alphas: Array, limit: int) -> dict[str, Any]:
        """The support vectors that matter most and fit in `limit`. `alphas` has a row for each."""
        listed = []
        for slot in np.argsort(-np.abs(alphas).sum(axis=1), kind="stable").tolist():
            x = self.examples.get(slot)
            stored = values(x)
            limit -= alphas.shape[1] + len(stored) * (2 if isinstance(x, Sparse) else 1)
            if limit < 0:
                break
            features: Any = self.kernel.original(stored).tolist()
            if isinstance(x, Sparse):
                features = {"indices": x.indices.tolist(), "values": features}
            listed.append({"coefficients": alphas[slot].tolist(), "features": features})
        return {
            "support_vectors": len(self.norms),
            "budget": self.budget,
            "gamma": self.kernel.gamma if self.kernel.has_gamma else None,
            "strongest": listed,
        }

    def state(self) -> State:
        return {
            "kernel": self.kernel.state(),
            "examples": self.examples.state(),
            "norms": self.norms,
            "alphas": self.alphas.state(),
        }

    def restore(self, state: State) -> None:
        self.kernel.restore(state["kernel"])
        self.examples = dictionary.restored(state["examples"], self.budget)
        self.norms = state["norms"]
        self.alphas.restore(state["alphas"])


def _solve(gram: Array, cosines: Array) -> Array:
    """The least-squares shares, or only the nearest one's if rounding has left `gram` no Gram matrix."""
    _, shares, failed = dposv(gram, cosines)
    # A projection is never longer than what was projected.
    if failed or not shares @ cosines <= 1 + RIDGE:
        shares = np.where(np.arange(len(cosines)) == np.abs(cosines).argmax(), cosines, 0.0)
    return np.asarray(shares)
