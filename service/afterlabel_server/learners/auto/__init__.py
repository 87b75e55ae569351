"""`auto`, the default: three unlike learners that vote, and a fresh start held ready for when labels change."""

from typing import Any, Literal

import numpy as np
from pydantic import Field

from afterlabel_server.features.vectors import Array, Vector
from afterlabel_server.learners.auto.committee import Committee
from afterlabel_server.learners.auto.watch import Watch
from afterlabel_server.learners.base import Learner, Params, Setting, State

TRIAL = 2048
"""The labels for which a fresh start runs beside the old committee."""


class AutoParams(Params):
    """Needs no settings. It finds the scaling, the kernel and the mix of learners from the labels."""

    type: Literal["auto"] = "auto"
    budget: int = Field(
        default=1024, ge=16, le=4096, description="The most examples that its kernel learner compares with."
    )


class Auto(Learner[AutoParams]):
    Params = AutoParams
    learned = ("lead", "recent_lead", "disputes", "restarts")
    parts = ("committee", "watch")

    def __init__(self, params: AutoParams, setting: Setting) -> None:
        super().__init__(params, setting)
        self.committee = self._new_committee()
        self.watch = Watch()
        self.fresh: Committee | None = None
        self.lead = 0
        """The mistakes that the fresh start has saved."""
        self.recent_lead = 0.0
        self.disputes = 0
        self.restarts = 0

    def _new_committee(self) -> Committee:
        return Committee(self.params.budget, self.setting.seed)

    def resize(self, dim: int, classes: int) -> None:
        super().resize(dim, classes)
        self.watch.resize(classes)
        for committee in filter(None, (self.committee, self.fresh)):
            committee.resize(dim, classes)

    def scores(self, x: Vector) -> Array:
        return (self.fresh if self.fresh and self.recent_lead > 1 else self.committee).scores(x)

    def learn(self, x: Vector, y: int, weight: float) -> Array:
        in_run = self.watch.in_run(y)
        scores = self.committee.learn(x, y, weight, in_run)
        if self.fresh:
            old, new = scores, self.fresh.learn(x, y, weight, in_run)
            scores = new if self.recent_lead > 1 else old
            saved = 0 if in_run else int(new.argmax() == y) - int(old.argmax() == y)
            self.lead += saved
            self.disputes += abs(saved)
            # It knows nothing at first, so its early losses are soon forgiven.
            self.recent_lead = max(0.99 * self.recent_lead + saved, -4.0)
        changed = self.watch.notices_change(y, int(scores.argmax()) != y, in_run)
        if self.fresh and (changed or self.fresh.seen >= TRIAL):
            if self.recent_lead > 1 and self.lead > 3 * np.sqrt(self.disputes):
                self.committee = self.fresh
                self.restarts += 1
            self.fresh = None
        if changed:
            self.fresh = self._new_committee()
            self.fresh.resize(self.dim, self.classes)
            self.lead, self.recent_lead, self.disputes = 0, 0.0, 0
        return scores

    def max_bytes(self, dim: int, classes: int) -> int:
        return 2 * self.committee.max_bytes(dim, classes) + 64 * classes

    def describe(self, limit: int) -> dict[str, Any]:
        return self.committee.describe() | {"restarts": self.restarts, "on_trial": self.fresh is not None}

    def state(self) -> State:
        return super().state() | {"fresh": self.fresh and self.fresh.state()}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.fresh = self._new_committee() if state["fresh"] else None
        if self.fresh:
            self.fresh.restore(state["fresh"])
