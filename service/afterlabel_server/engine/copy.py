"""A worker's copy of one model: the fold of the log up to a cursor, and what it costs."""

import asyncio
import math
import time
from collections.abc import Callable
from typing import TypeVar

from afterlabel_server.engine.history import Place, Step
from afterlabel_server.model.entries import LogEntry
from afterlabel_server.model.model import Model
from afterlabel_server.model.revision import Revision
from afterlabel_server.model.teaching import Outcome
from afterlabel_server.store.protocol import Cursor, Info

T = TypeVar("T")
_INLINE_SECONDS = 0.001
_STORE_BYTES_PER_SECOND = 100e6
_ENTRY_SECONDS = 20e-6
_WAYPOINTS, _WAYPOINT_EVERY = 32, 128


class Copy:
    def __init__(self, model: Model, cursor: Cursor, info: Info) -> None:
        self.model = model
        self.cursor = cursor
        self.origin = info.origin
        self.waypoints = [Place(cursor, model.version)]
        """Where recent versions lie in the log, so that reading the latest labels need not start at a checkpoint."""
        self.saved_at = cursor.position
        self._replay_seconds = 0.0
        self._unsaved_bytes = 0
        self._measure()
        self._row_seconds = 10e-6 + self.nbytes / 5e9

    def _measure(self) -> None:
        model = self.model
        self.nbytes = model.nbytes()
        self._shape = model.schema.width, len(model.labels)
        self._measure_at = model.version + min(256, 1 + model.version // 4)

    async def compute(self, work: Callable[[], T], rows: int) -> T:
        """Short work runs at once. Long work runs in a thread, so that other models are served meanwhile."""

        def timed() -> T:
            start = time.thread_time()
            result = work()
            # One slow step, such as a learner's periodic solve, says little about the next.
            each = min((time.thread_time() - start) / max(rows, 1), 3 * self._row_seconds)
            # Quick to rise and slow to fall: planning a label is cheap even where learning it is not.
            self._row_seconds += (each - self._row_seconds) * (0.5 if each > self._row_seconds else 0.05)
            return result

        # A group of requests costs its own parsing on the loop anyway, so it may take somewhat longer.
        inline = rows * self._row_seconds <= _INLINE_SECONDS + 150e-6 * min(rows, 32)
        return timed() if inline else await asyncio.to_thread(timed)

    def apply_all(self, run: list[Step], revision: Revision | None = None) -> None:
        for step in run:
            self.apply(*step, revision)

    def apply(
        self, cursor: Cursor, entry: LogEntry, size: int, revision: Revision | None = None
    ) -> list[Outcome]:
        start = time.perf_counter()
        model = self.model
        outcomes = model.apply(entry, revision)
        self.cursor = cursor
        self._replay_seconds += time.perf_counter() - start + size / _STORE_BYTES_PER_SECOND + _ENTRY_SECONDS
        self._unsaved_bytes += size
        if model.version >= self.waypoints[-1].version + _WAYPOINT_EVERY:
            self.waypoints = [*self.waypoints[-_WAYPOINTS:], Place(cursor, model.version)]
        if model.version >= self._measure_at or self._shape != (model.schema.width, len(model.labels)):
            self._measure()
        return outcomes

    def note_checkpoint(self, position: int) -> None:
        if position > self.saved_at:
            self.saved_at = position
            self._replay_seconds, self._unsaved_bytes = 0.0, 0

    def checkpoint_soon(self) -> None:
        if self.model.honoured:
            self._replay_seconds = math.inf

    def checkpoint_due(self) -> bool:
        """Once replaying the log would take noticeably long, and ten times as long as a checkpoint."""
        cap = self.model.spec.retention.history_bytes
        if cap and self._unsaved_bytes > max(cap / 4, self.nbytes):
            return True  # history is trimmed from checkpoint to checkpoint
        return self._replay_seconds > max(0.25, 10 * self.nbytes / _STORE_BYTES_PER_SECOND)
