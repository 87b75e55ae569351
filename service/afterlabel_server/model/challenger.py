"""Another recipe that learns beside the champion, and the paired test between the two."""

from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta, Struct
from scipy.special import bdtr

from afterlabel_server.features.vectors import Array, Vector
from afterlabel_server.learners import Setting, State
from afterlabel_server.model.labels import Label
from afterlabel_server.model.metrics import RECENT, ratio
from afterlabel_server.model.pipeline import Pipeline
from afterlabel_server.model.recipe import load_recipe
from afterlabel_server.problems import Problem

SIGNIFICANT = 0.01
"""Stricter than the usual 0.05, since people look again and again."""
_SWAPPED = [0, 2, 1, 3]


class Comparison(Struct):
    labelled: int
    champion_accuracy: float | None
    challenger_accuracy: float | None
    wins: Annotated[int, Meta(description="Examples on which only the challenger was right.")]
    losses: int
    p_value: Annotated[float, Meta(description="Of McNemar's exact test, two-sided.")]
    verdict: Literal["better", "worse", "undecided"]


class Standing(Struct):
    name: str
    recipe: dict[str, Any]
    status: Literal["learning_history", "live", "failed"]
    failure: str | None
    overall: Comparison
    recent: Annotated[Comparison, Meta(description=f"The latest {RECENT:,} labels.")]


def _compare(counts: Array) -> Comparison:
    neither, losses, wins, both = counts.tolist()
    total = neither + losses + wins + both
    p_value = min(2 * float(bdtr(min(wins, losses), wins + losses, 0.5)), 1.0) if wins + losses else 1.0
    verdict: Any = "undecided" if p_value >= SIGNIFICANT else "better" if wins > losses else "worse"
    return Comparison(
        total, ratio(both + losses, total), ratio(both + wins, total), wins, losses, p_value, verdict
    )


class Challenger:
    def __init__(self, name: str, recipe: bytes, setting: Setting, started: bool) -> None:
        """Until a rebuild has started it at the beginning of the kept history, it only holds its name."""
        self.name, self.started = name, started
        self.pipeline = Pipeline(load_recipe(recipe), setting)
        self.failure: str | None = None
        self._counts: Array = np.zeros(4, np.int64)
        """By who was right: neither, the champion, the challenger, both."""
        self._recent: Array = np.zeros(RECENT, np.uint8)

    @property
    def live(self) -> bool:
        return self.started and self.failure is None

    def resize(self, dim: int | None, width: int, labels: list[Label]) -> None:
        """What it cannot hold ends the challenger, and never a label."""
        try:
            self.pipeline.require_room(dim, width, len(labels))
        except Problem as problem:
            self.failure = problem.detail
        else:
            self.pipeline.resize(width, labels)

    def learn(self, x: Vector, truth: int, weight: float, champion_right: bool | None) -> None:
        pipeline = self.pipeline
        try:
            pipeline.check(x, pipeline.learner.classes)
        except Problem as problem:
            self.failure = problem.detail
            return
        scores, _ = pipeline.learn([x], [truth], [weight])
        if champion_right is not None:
            choices = pipeline.learner.choices(scores).tolist()
            pipeline.calibrator.observe(scores, [truth], choices)
            right = choices == [truth]
            self._recent[self._counts.sum() % RECENT] = outcome = champion_right + 2 * right
            self._counts[outcome] += 1

    def swap(self, champion: Pipeline) -> Pipeline:
        """Change places, so that a promotion can be taken back by another."""
        self._counts, self._recent = self._counts[_SWAPPED], np.array(_SWAPPED, np.uint8)[self._recent]
        promoted, self.pipeline = self.pipeline, champion
        return promoted

    def standing(self) -> Standing:
        status: Any = "live" if self.live else "failed" if self.started else "learning_history"
        recent = np.bincount(self._recent[: self._counts.sum()], minlength=4)
        recipe = self.pipeline.recipe.model_dump(mode="json")
        return Standing(self.name, recipe, status, self.failure, _compare(self._counts), _compare(recent))

    def state(self) -> State:
        own = {"name": self.name, "started": self.started, "failure": self.failure}
        return own | {"counts": self._counts, "recent": self._recent, "pipeline": self.pipeline.state()}

    @classmethod
    def restored(cls, state: State, setting: Setting) -> "Challenger":
        challenger = cls(state["name"], state["pipeline"]["recipe"].encode(), setting, state["started"])
        challenger.pipeline.restore(state["pipeline"])
        challenger.failure, challenger._counts, challenger._recent = (
            state["failure"],
            state["counts"],
            state["recent"],
        )
        return challenger
