"""Least squares on RBF features over a bounded dictionary of examples.

Until the dictionary is full this is exact kernel ridge regression. After that each example only adds to the
moments, from which the coefficients are solved at fixed counts. Between two solves, a label that has something
to teach joins the dictionary as a guest, with the update of an online Gaussian process (Csató and Opper 2002).
"""

from typing import Any

import numpy as np
from scipy.linalg.blas import sger

from afterlabel_server.features.vectors import Array
from afterlabel_server.learners.auto.lens import RANK, Lens
from afterlabel_server.learners.auto.moments import BLOCK, Moments
from afterlabel_server.learners.auto.saved import Saved
from afterlabel_server.learners.auto.tuning import Choice, gram, kernel, precision, squares, times, tune
from afterlabel_server.learners.base import grown, roomy

LONGEST_WAIT = 2048
STRANGE = 0.2
"""A guest whose similarity to every member is less than this lies in a region that the dictionary lacks."""
STARVED = 0.6
"""A class with less than this part of an even share of the dictionary takes places from the largest."""


class Ridge(Saved):
    """The first `settled` rows of each array are the dictionary; the guests follow, up to `count`."""

    parts = ("lens", "moments")

    def __init__(self, budget: int, seed: int) -> None:
        self.budget, self.seed = budget, seed
        self.lens, self.moments = Lens(), Moments()
        self.choice: list[Any] = list(Choice())
        self.rows: Array = np.zeros((0, 0), np.float32)
        self.labels: Array = np.zeros(0, np.int32)
        self.weights: Array = np.zeros(0)
        self.z: Array = np.zeros((0, 0), np.float32)
        self.lengths: Array = np.zeros(0, np.float32)
        self.alphas: Array = np.zeros((0, 0), np.float32)
        self.inverse: Array = np.zeros((0, 0), np.float32)
        self.starved: Array = np.zeros(0, bool)
        self.settled = self.count = self.seen = 0
        self.solve_at = self.tune_at = 1
        self.replaced = self.tuned_classes = 0

    @property
    def mature(self) -> bool:
        return self.settled == self.budget

    @property
    def room(self) -> int:
        return self.budget + max(self.budget // 6, 8)

    def resize(self, width: int, classes: int) -> None:
        self.lens.widen(width)
        self.moments.resize(classes)
        self.rows = grown(self.rows, len(self.rows), width)
        if self.lens.basis is None:
            self.z = grown(self.z, len(self.z), width)
        self.alphas = grown(self.alphas, len(self.alphas), classes)
        self.starved = self._shortfalls() > 0

    def _probe(self, x: Array) -> tuple[Array, Array, Array]:
        z, count = self.lens.one(x), self.count
        k = kernel(self.z[:count] @ z, self.lengths[:count], float(z @ z), self.choice[1])
        return z, k, (k @ self.alphas[:count]).astype(np.float64)

    def scores(self, x: Array) -> Array:
        return self._probe(x)[2]

    def learn(self, x: Array, y: int, weight: float) -> Array:
        z, k, scores = self._probe(x)
        self.seen += 1
        if not self.mature or scores.argmax() != y or self.starved[y]:
            self._host(x, z, k[: self.settled], scores, y, weight)
        else:
            # A score beyond its target is no error, so it stands as its own target.
            target = np.maximum(np.minimum(scores, 0), -1)
            target[y] = min(max(scores[y], 1), 2)
            self.moments.add(k[: self.settled], target, weight)
        if self.seen >= self.solve_at or self.count == self.room:
            self._settle()
        return scores

    def _host(self, x: Array, z: Array, k: Array, scores: Array, y: int, weight: float) -> None:
        slot = self.count
        self.count += 1
        if slot == len(self.rows):
            for name in "rows", "labels", "weights", "z", "lengths", "alphas":
                array = getattr(self, name)
                setattr(self, name, grown(array, min(roomy(self.count), self.room), *array.shape[1:]))
        self.rows[slot], self.labels[slot], self.weights[slot] = x, y, weight
        self.z[slot], self.lengths[slot] = z, z @ z
        explained = times(self.inverse, k)
        # Among copies of one example, rounding can explain more than all of it, and the steps would then grow.
        explained /= max(float(explained @ k), 1.0)
        step = -scores
        step[y] += 1
        step /= max(1 - float(explained @ k), 0.01) + self.choice[2] / weight
        self.alphas[slot] = step
        if self.settled:
            sger(-1.0, self.alphas[slot], explained, a=self.alphas[: self.settled].T, overwrite_a=True)

    def _settle(self) -> None:
        if self.mature:
            self._solve()
        else:
            self._solve_exactly()
        self.starved = self._shortfalls() > 0
        if self.mature:
            self.solve_at = self.seen + min(self.seen // 3, LONGEST_WAIT)
        else:
            self.solve_at = min(self.seen + max(self.seen // 8, 1), self.tune_at)

    def _solve_exactly(self) -> None:
        count = self.settled = self.count
        if count >= self.tune_at:
            self._tune()
            self.tune_at = min(count + 1 if count < 8 else 2 * count, self.budget)
        k = self._invert()
        targets = self._targets(slice(count))
        self.alphas[:count] = times(self.inverse, targets)
        if self.mature:
            self.moments.start(count, targets.shape[1])
            for row in zip(k, targets, self.weights[:count], strict=True):
                self.moments.add(*row)

    def _solve(self) -> None:
        size, guests = self.settled, slice(self.settled, self.count)
        self._admit()
        k = gram(self.z[guests], self.z[:size], self.choice[1])
        for row in zip(k, self._targets(guests), self.weights[guests], strict=True):
            self.moments.add(*row)
        self.count = size
        self.alphas[:size] = self.moments.solve(self.choice[2] * self._gram()).astype(np.float32)

    def _admit(self) -> None:
        """Guests of starved classes, or of a region that the dictionary lacks, replace redundant members."""
        size = self.settled
        guests = np.arange(size, self.count)
        wanted = self._shortfalls()
        strange = self._strangers(guests)
        moved = bool(strange.any())
        members = np.bincount(self.labels[:size], minlength=len(wanted))
        redundancy = self.inverse.diagonal().copy()
        swaps = {}
        for guest, is_strange in zip(guests.tolist(), strange.tolist(), strict=True):
            y = self.labels[guest]
            if wanted[y] > 0 or is_strange:
                largest = members.argmax()
                slot = int(np.where(self.labels[:size] == largest, redundancy, 0).argmax())
                swaps[slot], redundancy[slot] = guest, -1
                members[largest] -= 1
                members[y] += 1
                wanted[y] -= 1
        if not swaps:
            return
        old_on_old, old_rows, old_z = self._gram(), self.rows[:size].copy(), self.z[:size].copy()
        changed = np.array(list(swaps))
        for array in self.rows, self.labels, self.weights, self.z, self.lengths:
            array[changed] = array[list(swaps.values())]
        classes = int(np.count_nonzero(members))
        self.replaced += len(changed) * (moved or classes > self.tuned_classes)
        if 8 * self.replaced >= size:
            self._tune()
            changed, old_z = np.arange(size), self.lens.many(old_rows)
        self.moments.carry(changed, gram(self.z[changed], old_z, self.choice[1]), old_on_old)
        self._invert()

    def _strangers(self, guests: Array) -> Array:
        """Which guests are far from every member. Too few of them to show that the data have moved count as none."""
        size = self.settled
        nearest = gram(self.z[guests], self.z[:size], self.choice[1]).max(axis=1)
        far, enough = STRANGE, (self.room - size) / 4
        if (nearest < far).sum() > enough:
            # Under a narrow kernel the members are far from each other too, and swapping them would never end.
            others = self._gram()
            np.fill_diagonal(others, 0)
            far = min(far, float(np.quantile(others.max(axis=1), 0.05)))
        strange: Array = (nearest < far) & ((nearest < far).sum() > enough)
        return strange

    def _shortfalls(self) -> Array:
        classes = self.alphas.shape[1]
        members = np.bincount(self.labels[: self.settled], minlength=classes)
        share = self.budget // max(classes, 1)
        return np.where(members < int(STARVED * share), share - members, 0)

    def _tune(self) -> None:
        size, count = self.settled, self.count
        # Until then it is cheap to keep every direction, and classes yet to come may need them.
        seed = self.seed if self.mature else None
        labels = self.labels[:size]
        choice, self.lens = tune(self.rows[:size], labels, self.weights[:size], Choice(*self.choice), seed)
        self.choice = list(choice)
        z = self.lens.many(self.rows[:count])
        self.z = grown(z, len(self.rows), z.shape[1])
        self.lengths = squares(self.z)
        self.replaced, self.tuned_classes = 0, len(np.unique(labels))

    def _gram(self) -> Array:
        z = self.z[: self.settled]
        return gram(z, z, self.choice[1])

    def _invert(self) -> Array:
        k = self._gram()
        self.inverse = precision(k, self.choice[2] / self.weights[: self.settled])
        return k

    def _targets(self, slots: slice) -> Array:
        targets: Array = (self.labels[slots, None] == np.arange(self.alphas.shape[1])).astype(np.float32)
        return targets

    def max_bytes(self, width: int, classes: int) -> int:
        size = self.budget
        dictionary = self.room * (8 * width + 4 * classes + 16) + (16 + 4 * RANK) * width + classes
        return dictionary + 12 * size * size + 8 * size * classes + 4 * BLOCK * (size + classes)

    def describe(self) -> dict[str, Any]:
        projected = self.lens.basis is not None
        return Choice(*self.choice)._asdict() | {"dictionary": self.settled, "projected": projected}
