"""One thread that owns the SQLite connection, and commits all calls that wait as one transaction."""

import asyncio
import queue
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import nullcontext
from enum import Enum
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import portalocker

from afterlabel_server.store.protocol import Unavailable

T = TypeVar("T")
TIMEOUT = 3.0
"""The wait for a lock."""
DEADLINE = 4.0
"""The wait for a whole call, which may be queued behind others or behind a disk that hangs."""
_GROUP = 64
_NOW_OR_NEVER = portalocker.LOCK_EX | portalocker.LOCK_NB


class Mode(Enum):
    READ = "BEGIN"
    WRITE = "BEGIN IMMEDIATE"
    ALONE = ""
    """Under the write lock but outside a transaction, as some pragmas require."""


_MODES = tuple(Mode)


class _Call(NamedTuple):
    mode: Mode
    work: Callable[[sqlite3.Connection], Any]
    future: asyncio.Future[Any]


class _WriteLock:
    """Keeps its file open, since opening it for each write would cost a tenth of a lone request."""

    def __init__(self, path: str) -> None:
        self.file = open(path, "ab")  # noqa: SIM115

    def __enter__(self) -> None:
        deadline = time.monotonic() + TIMEOUT
        while True:
            try:
                portalocker.lock(self.file, _NOW_OR_NEVER)
                return
            except portalocker.LockException:
                if time.monotonic() > deadline:
                    raise TimeoutError(f"another process has held its write lock for {TIMEOUT:g} s") from None
                time.sleep(0.0005)

    def __exit__(self, *_: object) -> None:
        portalocker.unlock(self.file)


class Link:
    def __init__(self, path: Path) -> None:
        self._db = sqlite3.connect(path, timeout=TIMEOUT, isolation_level=None, check_same_thread=False)
        # Before 3.51.3, a write that meets another connection's WAL checkpoint can corrupt the file.
        # Checkpoints run inside COMMIT and close(), so this lock keeps the two apart.
        self._lock = _WriteLock(f"{path}.lock")
        self._calls: queue.SimpleQueue[_Call | None] = queue.SimpleQueue()
        self._loop = asyncio.get_running_loop()
        self._thread = threading.Thread(target=self._serve, name="afterlabel-sqlite", daemon=True)
        self._thread.start()

    async def call(self, mode: Mode, work: Callable[[sqlite3.Connection], T]) -> T:
        future: asyncio.Future[T] = self._loop.create_future()
        self._calls.put(_Call(mode, work, future))
        timer = self._loop.call_later(DEADLINE, _give_up, future)
        try:
            return await future
        finally:
            timer.cancel()

    async def close(self) -> None:
        self._calls.put(None)
        await asyncio.to_thread(self._thread.join)

    def _serve(self) -> None:
        while True:
            waiting = [self._calls.get()]
            while len(waiting) < _GROUP and not self._calls.empty():
                waiting.append(self._calls.get())
            calls = [call for call in waiting if call]
            for mode in _MODES:
                if group := [call for call in calls if call.mode is mode and not call.future.done()]:
                    self._loop.call_soon_threadsafe(_answer, group, self._commit(mode, group))
            if None in waiting:
                with self._lock.file as file:
                    portalocker.lock(file, portalocker.LOCK_EX)
                    self._db.close()
                    portalocker.unlock(file)
                return

    def _commit(self, mode: Mode, group: list[_Call]) -> list[Any]:
        try:
            with nullcontext() if mode is Mode.READ else self._lock:
                try:
                    outcomes = self._attempt(mode, group)
                    self._db.commit()
                finally:
                    self._db.rollback()
        except (sqlite3.Error, OSError) as error:
            return [Unavailable(f"SQLite: {error}") for _ in group]
        return outcomes

    def _attempt(self, mode: Mode, group: list[_Call]) -> list[Any]:
        """A call that raises fails alone; an error of the database fails its whole group.

        If one raises after it has written, the others are run again without it. A savepoint would be simpler,
        but inside one, each statement takes time in proportion to all that the call has changed before.
        """
        self._db.execute(mode.value)
        outcomes = []
        for number, call in enumerate(group):
            changes = self._db.total_changes
            try:
                outcomes.append(call.work(self._db))
            except sqlite3.Error:
                raise
            except Exception as error:
                if self._db.total_changes != changes:
                    self._db.rollback()
                    others = self._attempt(mode, group[:number] + group[number + 1 :])
                    return [*others[:number], error, *others[number:]]
                outcomes.append(error)
        return outcomes


def _give_up(future: asyncio.Future[Any]) -> None:
    if not future.done():
        future.set_exception(Unavailable(f"SQLite did not answer within {DEADLINE:g} s"))


def _answer(group: list[_Call], outcomes: list[Any]) -> None:
    for call, outcome in zip(group, outcomes, strict=True):
        if call.future.done():
            continue
        if isinstance(outcome, Exception):
            call.future.set_exception(outcome)
        else:
            call.future.set_result(outcome)
