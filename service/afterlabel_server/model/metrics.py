"""Counts of right and wrong answers, in bounded memory, and the reports made from them."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Any

import numpy as np
from msgspec import Meta, Struct

from afterlabel._interval import wilson
from afterlabel_server.learners import State
from afterlabel_server.model.labels import Label

NO_ANSWER = -1
RECENT = 1000
_CELLS = 65_536
_POINTS = 256


class ClassFigures(Struct):
    label: Label
    support: int
    predicted: int
    precision: float | None
    recall: float | None
    f1: float | None


class Cell(Struct):
    label: Label
    predicted: Label | None
    count: int


class Score(Struct):
    labelled: int
    mistakes: int
    accuracy: float | None


class Point(Score):
    recent_accuracy: Annotated[float, Meta(description="Since the point before.")]


class Evaluation(Score):
    accuracy_interval: Annotated[tuple[float, float] | None, Meta(description="Wilson's 95% interval.")]
    balanced_accuracy: Annotated[float | None, Meta(description="The mean recall of the labelled classes.")]
    baseline_accuracy: Annotated[float | None, Meta(description="Of always answering the commonest class.")]
    per_class: list[ClassFigures]
    confusion: Annotated[list[Cell], Meta(description=f"The first {_CELLS:,} pairs that occurred.")]
    version: int


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


class Tally:
    """Answers against labels, by class."""

    def __init__(self) -> None:
        self.labelled = 0
        self.mistakes = 0
        self._support: list[int] = []
        self._answered: list[int] = []
        self._hits: list[int] = []
        self._cells: dict[tuple[int, int], int] = {}

    @property
    def baseline(self) -> float | None:
        return ratio(max(self._support, default=0), self.labelled)

    def resize(self, classes: int) -> None:
        for counts in self._support, self._answered, self._hits:
            counts += [0] * (classes - len(counts))

    def add(self, truths: Sequence[int], answers: Sequence[int]) -> None:
        self.labelled += len(truths)
        for cell, count in Counter(zip(truths, answers, strict=True)).items():
            truth, answer = cell
            self._support[truth] += count
            if answer != NO_ANSWER:
                self._answered[answer] += count
            if answer == truth:
                self._hits[truth] += count
                continue
            self.mistakes += count
            if cell in self._cells or len(self._cells) < _CELLS:
                self._cells[cell] = self._cells.get(cell, 0) + count

    def figures(self, labels: list[Label]) -> dict[str, Any]:
        """The fields of an `Evaluation`, but for its version."""
        per_class = [
            ClassFigures(
                label,
                support,
                answered,
                ratio(hits, answered),
                ratio(hits, support),
                ratio(2 * hits, support + answered),
            )
            for label, support, answered, hits in zip(
                labels, self._support, self._answered, self._hits, strict=True
            )
        ]
        recalls = [figures.recall for figures in per_class if figures.recall is not None]
        cells = {(index, index): hits for index, hits in enumerate(self._hits) if hits} | self._cells
        return {
            "labelled": self.labelled,
            "mistakes": self.mistakes,
            "accuracy": ratio(self.labelled - self.mistakes, self.labelled),
            "accuracy_interval": wilson(self.labelled - self.mistakes, self.labelled),
            "balanced_accuracy": ratio(sum(recalls), len(recalls)),
            "baseline_accuracy": self.baseline,
            "per_class": per_class,
            "confusion": [
                Cell(labels[truth], None if answer == NO_ANSWER else labels[answer], count)
                for (truth, answer), count in sorted(cells.items())
            ],
        }

    def state(self) -> State:
        return {
            "classes": np.array([self._support, self._answered, self._hits], np.int64),
            "cells": np.array([(*cell, count) for cell, count in self._cells.items()], np.int64),
        }

    def restore(self, state: State) -> None:
        self._support, self._answered, self._hits = state["classes"].tolist()
        self._cells = {(truth, answer): count for truth, answer, count in state["cells"].tolist()}
        self.labelled = sum(self._support)
        self.mistakes = self.labelled - sum(self._hits)


class Progress:
    """Mistakes over time: the latest exactly, and all of them as a curve that grows coarser."""

    def __init__(self) -> None:
        self._labelled = 0
        self._mistakes = 0
        self._recent = b""
        self._step = 1
        self._curve: list[int] = []
        """The mistakes so far after each `_step` labels."""

    def add(self, wrong: bytes) -> None:
        """Each byte is 1 for a wrong answer, and 0 for a right one."""
        while (end := (len(self._curve) + 1) * self._step - self._labelled) <= len(wrong):
            self._curve.append(self._mistakes + wrong.count(1, 0, end))
            if len(self._curve) == _POINTS:
                self._curve = self._curve[1::2]
                self._step *= 2
        self._labelled += len(wrong)
        self._mistakes += wrong.count(1)
        self._recent = (self._recent + wrong)[-RECENT:]

    def recent(self) -> Score:
        labelled, mistakes = len(self._recent), self._recent.count(1)
        return Score(labelled, mistakes, ratio(labelled - mistakes, labelled))

    def curve(self) -> list[Point]:
        marks = {number * self._step: mistakes for number, mistakes in enumerate([0, *self._curve])}
        marks[self._labelled] = self._mistakes
        return [
            Point(labelled, mistakes, 1 - mistakes / labelled, 1 - (mistakes - earlier) / (labelled - start))
            for (start, earlier), (labelled, mistakes) in pairwise(marks.items())
        ]

    def state(self) -> State:
        return {
            "counts": [self._labelled, self._mistakes, self._step],
            "recent": np.frombuffer(self._recent, np.uint8),
            "curve": np.array(self._curve, np.int64),
        }

    def restore(self, state: State) -> None:
        self._labelled, self._mistakes, self._step = state["counts"]
        self._recent = state["recent"].tobytes()
        self._curve = state["curve"].tolist()
