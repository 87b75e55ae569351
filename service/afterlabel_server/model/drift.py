"""Alerts when the share of wrong answers rises, by River's Page-Hinkley test."""

from typing import Annotated, Any

from msgspec import Meta, Struct

BLOCK = 5
"""The test sees the mistakes of this many labels at a time, which keeps its cost out of sight."""
TESTS = (0.35, 4.5), (0.04, 50.0)
"""A rise in the error rate that is tolerated, and the mistakes beyond it that raise an alert. One sees a
jump even if the learner recovers within a dozen labels. The other sees a small rise that lasts."""
_KEPT = 100
_FIELDS = "_sum_increase", "_min_increase", "_sum_decrease", "_max_decrease"


class Alert(Struct):
    version: int
    at: float
    labelled: int


class DriftReport(Struct):
    alerts: int
    latest: Annotated[Alert | None, Meta(description="When the error rate last rose for good.")]


def detectors() -> list[Any]:
    from river.drift import PageHinkley  # River takes most of a second to import

    return [
        PageHinkley(min_instances=6, delta=BLOCK * rise, threshold=mistakes, alpha=1.0, mode="up")
        for rise, mistakes in TESTS
    ]


class Drift:
    def __init__(self) -> None:
        self.count = 0
        self.alerts: list[Alert] = []
        self._seen = self._wrong = self._calm_from = 0
        self._detectors: list[Any] = []

    def add(self, wrong: bool, version: int, at: int, labelled: int) -> None:
        self._seen += 1
        self._wrong += wrong
        if self._seen % BLOCK:
            return
        mistakes, self._wrong = self._wrong, 0
        # Errors go on rising for a while after one change, for instance while old predictions are labelled.
        if self._seen <= self._calm_from + 50:
            return
        self._detectors = self._detectors or detectors()
        for detector in self._detectors:
            detector.update(mistakes)
        if any(detector.drift_detected for detector in self._detectors):
            self.count += 1
            self.alerts = [*self.alerts[1 - _KEPT :], Alert(version, at / 1e6, labelled)]
            self._detectors, self._calm_from = [], self._seen

    def report(self) -> DriftReport:
        return DriftReport(self.count, self.alerts[-1] if self.alerts else None)

    def state(self) -> dict[str, Any]:
        """The detectors' few numbers, so that nothing of River's is pickled."""
        return {
            "counts": [self.count, self._seen, self._wrong, self._calm_from],
            "alerts": [[alert.version, alert.at, alert.labelled] for alert in self.alerts],
            "tests": [
                [each._x_mean.n, each._x_mean.get(), *(getattr(each, name) for name in _FIELDS)]
                for each in self._detectors
            ],
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.count, self._seen, self._wrong, self._calm_from = state["counts"]
        self.alerts = [Alert(*alert) for alert in state["alerts"]]
        self._detectors = detectors() if state["tests"] else []
        for detector, (count, mean, *sums) in zip(self._detectors, state["tests"], strict=True):
            detector._x_mean = detector._x_mean._from_state(count, mean)
            vars(detector).update(zip(_FIELDS, sums, strict=True))
