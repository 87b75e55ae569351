"""A job is one request's part in a group commit: it decides, the store checks what it assumed, it answers."""

import time
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Any, Generic, TypeVar

from afterlabel_server import limits
from afterlabel_server.engine import slots
from afterlabel_server.engine.messages import RowError
from afterlabel_server.model.entries import LogEntry
from afterlabel_server.model.model import Model
from afterlabel_server.model.teaching import Outcome
from afterlabel_server.problems import Problem
from afterlabel_server.store.protocol import ABSENT, TAG_BYTES, Change, Result, Slot

T = TypeVar("T")
FEW_ROWS = 256
"""Up to this many rows, a job is cheap enough to plan on a guess, and to write in one piece."""


class Job(Generic[T]):
    """Until a job is `fresh`, its model and slots may be out of date, so a refusal is not yet final."""

    def __init__(self, keys: Iterable[bytes] = (), rows: int = 1, size: int = 0) -> None:
        self.rows = rows
        self.size = size
        """The bytes that it carries, which bound a group."""
        self.crowd: set[Job[Any]] = set()
        """The worker's batches in flight. A short list of ids can stand for many features."""
        self.arrived = time.monotonic()
        self.slots: dict[bytes, Slot | None] = dict.fromkeys(keys)
        self.entry: LogEntry | None = None
        """What the last plan appends."""
        self.doubt()

    def doubt(self) -> None:
        self._unread = dict.fromkeys(self.slots)
        self._synced = False

    @property
    def fresh(self) -> bool:
        return self._synced and not self._unread

    def may_guess(self, contended: bool) -> bool:
        """Whether to plan before it is fresh. `contended` says that other workers are appending."""
        return self.rows <= FEW_ROWS

    def plan(self, model: Model) -> Change:
        """Decide, without changing the model. May be called again after the store refused the change."""
        return Change()

    def finish(self, model: Model, outcomes: list[Outcome]) -> T:
        """Answer, once the change is durable and the model has caught up."""
        raise NotImplementedError

    def expectations(self, keys: Iterable[bytes]) -> dict[bytes, bytes]:
        return {key: slot.value[:TAG_BYTES] if (slot := self.slots[key]) else ABSENT for key in keys}

    def read(self) -> Change:
        return Change(self.expectations(islice(self._unread, 4 * FEW_ROWS)))

    def note(self, change: Change, result: Result) -> None:
        """Take in what the store said of a read, or of a change that it refused."""
        self._synced = True
        self.slots.update(result.found)
        for index, key in enumerate(change.expect):
            if index < result.checked:
                self._unread.pop(key, None)
            else:
                self._unread[key] = None
        self.size += sum(len(slot.value) for slot in result.found.values() if slot)
        if self.size > limits.BATCH_BYTES:
            raise Problem(
                "too_large",
                f"The predictions of these ids hold over {limits.BATCH_BYTES // limits.MIB} MiB; send fewer at once.",
            )
        if self.size > limits.MIB and sum(job.size for job in list(self.crowd)) > 2 * limits.BATCH_BYTES:
            raise Problem("overloaded", "This worker holds as many large batches as it can. Retry shortly.")


class Query(Job[T]):
    """Reads a model that has every label acknowledged before the query arrived."""

    def __init__(self, look: Callable[[Model], T], rows: int = 1) -> None:
        super().__init__(rows=rows)
        self._look = look

    def may_guess(self, contended: bool) -> bool:
        return True

    def finish(self, model: Model, outcomes: list[Outcome]) -> T:
        return self._look(model)


class Lookup(Job[T]):
    """Reads slots, together with a model that is at least as new."""

    def __init__(self, keys: list[bytes], look: Callable[[Model, list[slots.Record | None]], T]) -> None:
        super().__init__(keys, max(len(keys), 1))
        self._keys, self._look = keys, look

    def may_guess(self, contended: bool) -> bool:
        return False

    def finish(self, model: Model, outcomes: list[Outcome]) -> T:
        return self._look(model, [slots.read(self.slots[key], model.spec) for key in self._keys])


class Append(Job[Any]):
    """Appends the note that `decide` makes of an up-to-date model, if no other edit or note gets there first."""

    def __init__(
        self, decide: Callable[[Model], Any], then: Callable[[Model], Any] = bool, keys: Iterable[bytes] = ()
    ) -> None:
        super().__init__(keys)
        self._decide, self._then = decide, then

    def may_guess(self, contended: bool) -> bool:
        return False

    def plan(self, model: Model) -> Change:
        self.entry = self._decide(model)
        if self.entry:
            self.entry.at = slots.now()
        return Change(self.expectations(self.slots), schema=self.entry is not None)

    def finish(self, model: Model, outcomes: list[Outcome]) -> Any:
        return self._then(model)


def row_errors(faults: dict[int, Problem]) -> list[RowError]:
    return [RowError(row, faults[row].code, faults[row].detail) for row in sorted(faults)]


def require_sound(faults: dict[int, Problem]) -> None:
    """Refuses a batch if any of its rows is at fault."""
    if errors := row_errors(faults):
        first = errors[0]
        others = f" {len(errors) - 1} more rows are at fault; see `errors`." if len(errors) > 1 else ""
        raise Problem(
            first.code, f"Row {first.row}: {first.detail}{others} Nothing was changed.", errors=errors
        )
