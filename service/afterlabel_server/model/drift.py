"""Alerts when the share of wrong answers rises, by the Page-Hinkley test (Page 1954)."""

from collections.abc import Sequence
from typing import Annotated, Any

from msgspec import Meta, Struct

BLOCK = 5
"""The test sees the mistakes of this many labels at a time, which keeps its cost out of sight."""
JUMP, CREEP = (0.35, 4.5), (0.04, 50.0)
"""A rise in the error rate that is tolerated, and the mistakes beyond it that raise an alert. One sees a
jump even if the learner recovers within a dozen labels. The other sees a small rise that lasts."""
FEWEST_BLOCKS = 6
CALM = 50
"""Errors go on rising for a while after one change, for instance while old predictions are labelled."""
_KEPT = 100


class Alert(Struct):
    version: int
    at: float
    labelled: int


class DriftReport(Struct):
    alerts: int
    latest: Annotated[Alert | None, Meta(description="When the error rate last rose for good.")]


class Drift:
    def __init__(self) -> None:
        self.count = 0
        self.alerts: list[Alert] = []
        self._seen = self._wrong = 0
        self._start_over()

    def _start_over(self) -> None:
        self._blocks, self._mistakes = -CALM // BLOCK, 0
        self._jump = self._creep = 0.0

    def add(self, wrong: bytes, versions: Sequence[int], at: int, labelled: Sequence[int]) -> None:
        """For each label: 1 if its answer was wrong, its version, and how many labels there are with it."""
        start = 0
        for end in range(BLOCK - self._seen % BLOCK, len(wrong) + 1, BLOCK):
            if self._rises(self._wrong + wrong.count(1, start, end)):
                self.count += 1
                alert = Alert(versions[end - 1], at / 1e6, labelled[end - 1])
                self.alerts = [*self.alerts[1 - _KEPT :], alert]
                self._start_over()
            start, self._wrong = end, 0
        self._wrong += wrong.count(1, start)
        self._seen += len(wrong)

    def _rises(self, mistakes: int) -> bool:
        self._blocks += 1
        if self._blocks <= 0:
            return False
        self._mistakes += mistakes
        excess = mistakes - self._mistakes / self._blocks
        self._jump = max(self._jump + excess - BLOCK * JUMP[0], 0.0)
        self._creep = max(self._creep + excess - BLOCK * CREEP[0], 0.0)
        return self._blocks >= FEWEST_BLOCKS and (self._jump > JUMP[1] or self._creep > CREEP[1])

    def report(self) -> DriftReport:
        return DriftReport(self.count, self.alerts[-1] if self.alerts else None)

    def state(self) -> dict[str, Any]:
        return {
            "counts": [self.count, self._seen, self._wrong, self._blocks, self._mistakes],
            "sums": [self._jump, self._creep],
            "alerts": [[alert.version, alert.at, alert.labelled] for alert in self.alerts],
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.count, self._seen, self._wrong, self._blocks, self._mistakes = state["counts"]
        self._jump, self._creep = state["sums"]
        self.alerts = [Alert(*alert) for alert in state["alerts"]]
