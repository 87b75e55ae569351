"""Changes to a model other than labels. Each is one entry of the log."""

from collections.abc import Callable

from afterlabel_server.engine.jobs import Job
from afterlabel_server.engine.slots import now
from afterlabel_server.model.entries import LogEntry, Threshold, Thresholded
from afterlabel_server.model.labels import Label
from afterlabel_server.model.model import Model, Outcome
from afterlabel_server.store.protocol import Change


class Edit(Job[int]):
    """Appends what `decide` makes of an up-to-date model, if anything, and answers the version."""

    def __init__(self, decide: Callable[[Model], LogEntry | None]) -> None:
        super().__init__()
        self._decide = decide

    def may_guess(self, contended: bool) -> bool:
        return False

    def plan(self, model: Model) -> Change:
        self.entry = self._decide(model)
        return Change(schema=self.entry is not None)

    def finish(self, model: Model, outcomes: list[Outcome]) -> int:
        return model.version


def set_threshold(wanted: tuple[Label, float] | None) -> Edit:
    def decide(model: Model) -> LogEntry | None:
        threshold = wanted and Threshold(model.labels[model.schema.known(wanted[0])], wanted[1])
        return None if repr(threshold) == repr(model.threshold) else Thresholded(now(), threshold)

    return Edit(decide)
