"""Answering with the mean of all the weights so far, at no cost for examples that change nothing."""

from afterlabel_server.features.vectors import Array
from afterlabel_server.learners.base import P, Setting
from afterlabel_server.learners.margins import MarginLearner

SHORT_AVERAGE = 500
"""An average over no more examples than this soon takes in a new class."""


class AveragingLearner(MarginLearner[P]):
    """With averaging, each row is followed by the sum of its updates times the examples seen before them.

    The mean is then row - that sum / seen, so only updates write, and one product scores both.
    """

    def __init__(self, params: P, setting: Setting, average: bool) -> None:
        super().__init__(params, setting)
        self.average = average
        self.stride = 2 if average else 1
        self.seen = 0

    def rows(self, classes: int) -> int:
        return self.stride * self.functions(classes)

    def served(self, rows: Array) -> Array:
        if not self.average:
            return rows
        mean: Array = rows[::2] - rows[1::2] / float(self.seen or 1)
        return mean

    def welcome(self, classes: int, *arrays: Array) -> None:
        """In a long average a new class would go unheard for as long again, so the average starts over."""
        if self.average and classes > self.classes and self.seen > SHORT_AVERAGE:
            for rows in arrays:
                rows[::2] = self.served(rows)
                rows[1::2] = 0
            self.seen = 0
