"""A bounded set of labelled examples that forgets no class, in whatever order the classes come."""

import numpy as np

from afterlabel_server.features.vectors import Array, Vector
from afterlabel_server.learners import dictionary
from afterlabel_server.learners.base import State, Stateful, grown

RARE = 0.25
"""However rare a class is, it is due as much room as one with this share of an average class's labels."""


class Sample(Stateful):
    """Each class keeps its newest examples, and is due room in proportion to all the labels it ever had."""

    learned = ("seen", "labels", "weights", "born", "offered", "held")

    def __init__(self, budget: int) -> None:
        self.budget = budget
        self.examples: dictionary.Dictionary = dictionary.Matrix(budget)
        self.seen = 0
        self.labels: Array = np.zeros(0, np.int64)
        self.weights: Array = np.zeros(0)
        self.born: Array = np.zeros(0, np.int64)
        self.offered: Array = np.zeros(0)
        self.held: Array = np.zeros(0)

    def __len__(self) -> int:
        return len(self.labels)

    def resize(self, dim: int, classes: int) -> None:
        self.examples = dictionary.widened(self.examples, dim)
        self.offered, self.held = grown(self.offered, classes), grown(self.held, classes)

    def add(self, x: Vector, y: int, weight: float) -> int | None:
        """Returns the slot, or None for a wide example that has no room even in place of another."""
        self.seen += 1
        self.offered[y] += 1
        slot = len(self)
        if slot < self.budget and self.examples.fits(x):
            self.labels, self.weights, self.born = (
                grown(column, slot + 1) for column in (self.labels, self.weights, self.born)
            )
        else:
            due = np.maximum(self.offered, RARE * self.seen / len(self.offered))
            crowded = (self.held / due).argmax()
            slot = int(np.where(self.labels == crowded, self.born, self.seen).argmin())
            if not self.examples.fits(x, instead_of=slot):
                return None
            self.held[crowded] -= 1
        self.examples.put(slot, x)
        self.labels[slot], self.weights[slot], self.born[slot] = y, weight, self.seen
        self.held[y] += 1
        return slot

    def max_bytes(self, dim: int, classes: int) -> int:
        return dictionary.max_bytes(self.budget, dim) + 24 * self.budget + 16 * classes

    def restore(self, state: State) -> None:
        super().restore(state)
        self.examples = dictionary.restored(state["examples"], self.budget)

    def state(self) -> State:
        return super().state() | {"examples": self.examples.state()}
