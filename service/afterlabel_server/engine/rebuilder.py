"""The one mechanism behind corrections, retractions, merges, rollbacks, challengers and imports.

An edit is an entry of the log, and leaves a rebuild owed. Any worker that sees one claims it in the log, learns
the revised history beside the serving copy, and announces the result. A claim that is not renewed is taken over.
"""

import asyncio
import logging
import os
import time
from contextlib import suppress
from typing import Annotated, NamedTuple

import msgspec

from afterlabel_server.engine import blobs, checkpoints, history, replay
from afterlabel_server.engine.copy import Copy
from afterlabel_server.engine.history import Place, Step
from afterlabel_server.engine.jobs import Append, Query
from afterlabel_server.engine.lanes import Lanes
from afterlabel_server.engine.settle import Overtaken, Settler
from afterlabel_server.engine.slots import SECOND, now
from afterlabel_server.model import checkpoint
from afterlabel_server.model.entries import Claimed, Rebuilt
from afterlabel_server.model.ledger import Ledger
from afterlabel_server.model.model import Model
from afterlabel_server.model.revision import Revision
from afterlabel_server.problems import Problem
from afterlabel_server.store.protocol import Diverged, Store, Unavailable

log = logging.getLogger(__name__)
HEARTBEAT = 1.0
LEASE = 4.0
LONGEST_WAIT = 15.0
_AT_ONCE = 2
_REST_BYTES_PER_SECOND = 40e6


class Rebuild(msgspec.Struct):
    rebuilding: bool
    progress: Annotated[float | None, msgspec.Meta(description="From 0 to 1; null unless a worker is at it.")]
    honoured_version: Annotated[int, msgspec.Meta(description="Every edit up to here is in effect.")]
    version: int


def status(model: Model) -> Rebuild:
    ledger = model.ledger
    progress = ledger.claim.progress if ledger.claim and ledger.owed else None
    return Rebuild(ledger.owed, progress, ledger.announced if ledger.owed else ledger.version, ledger.version)


class _Claim(NamedTuple):
    ledger: Ledger
    position: int
    origin: bytes


class Rebuilder:
    def __init__(self, store: Store, lanes: Lanes) -> None:
        self._store, self._lanes = store, lanes
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._turn = asyncio.Semaphore(_AT_ONCE)
        self._closed = False
        lanes.on_owed = self.ensure

    def ensure(self, name: str) -> None:
        if name not in self._tasks and not self._closed:
            self._tasks[name] = asyncio.create_task(self._pursue(name))

    async def close(self) -> None:
        self._closed = True
        tasks = list(self._tasks.values())
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def wait(self, name: str, version: int | None, seconds: float) -> Rebuild:
        """Until the edits up to `version` are in effect; by default, all that there are now."""
        start = time.monotonic()
        while True:
            state = await self._lanes.run(name, Query(status))
            version = state.version if version is None else version
            waited = time.monotonic() - start
            if state.honoured_version >= version or not state.rebuilding or waited >= seconds:
                return state
            await asyncio.sleep(min(0.002 + waited / 20, 0.2))

    async def _pursue(self, name: str) -> None:
        worker = os.urandom(8)
        try:
            while True:
                try:
                    async with self._turn:
                        if not (await self._lanes.run(name, Query(status))).rebuilding:
                            return
                        await self._attempt(name, worker)
                except (Overtaken, Diverged):
                    await asyncio.sleep(0.1)
                except Exception as error:
                    if isinstance(error, Problem) and error.code == "model_not_found":
                        return
                    expected = isinstance(error, Problem | Unavailable)
                    log.warning("A rebuild failed: %s", error, extra={"model": name}, exc_info=not expected)
                    await asyncio.sleep(0.5 if isinstance(error, Unavailable) else LEASE)
        finally:
            del self._tasks[name]

    async def _attempt(self, name: str, worker: bytes) -> None:
        def claim(model: Model) -> Claimed:
            held = model.ledger.claim
            if not model.ledger.owed or (held and held.worker != worker and now() - held.at < LEASE * SECOND):
                raise Overtaken
            # Every worker loads each result. A stream of edits must leave them time to serve in between.
            last = model.ledger.rebuilt
            if last and 0 <= now() - last.at < last.size / _REST_BYTES_PER_SECOND * SECOND:
                raise Overtaken
            return Claimed(worker, 0.0)

        def claimed(model: Model) -> _Claim:
            copy = self._lanes.copy(name)
            ledger = checkpoint.unpacked(checkpoint.packed(model.ledger), Ledger)
            return _Claim(ledger, copy.cursor.position, copy.origin)

        ledger, position, origin = await self._lanes.run(name, Append(claim, claimed))
        settler = Settler(worker, position, ledger.intact(ledger.announced))
        progress = 0.0

        def if_still_mine(model: Model, entry: Claimed | Rebuilt) -> Claimed | Rebuilt:
            if model.ledger.claim is None or model.ledger.claim.worker != worker:
                raise Overtaken
            return entry

        async def renew() -> None:
            while True:
                await asyncio.sleep(HEARTBEAT)
                with suppress(Problem, Unavailable):
                    await self._lanes.run(
                        name, Append(lambda model: if_still_mine(model, Claimed(worker, progress)))
                    )

        async def watch(copy: Copy, revision: Revision, run: list[tuple[int, Step]], done: float) -> None:
            nonlocal progress
            progress = done
            if renewing.done() or copy.origin != origin:
                raise Overtaken
            for job in await asyncio.to_thread(settler.jobs, revision, run):
                await self._lanes.run(name, job)

        renewing = asyncio.create_task(renew())
        try:
            copy = await replay.build(self._store, name, ledger.last_edit, ledger, watch)
            await self._catch_up(name, copy)
            data = await asyncio.to_thread(lambda: checkpoint.encode(copy.model.state()))
            blob = await blobs.upload(self._store, name, data, checkpoints.note(copy.model))
            rebuilt = Rebuilt(ledger.last_edit, *copy.cursor, *blob)
            await self._lanes.run(name, Append(lambda model: if_still_mine(model, rebuilt)))
        finally:
            renewing.cancel()
            await asyncio.gather(renewing, return_exceptions=True)
        await self._store.publish(name, replay.announced_checkpoint(rebuilt))
        await checkpoints.tidy(self._store, name, ledger, origin)

    async def _catch_up(self, name: str, copy: Copy) -> None:
        """So that the workers, which serve nothing meanwhile, have little left to apply."""
        for _ in range(4):
            end = await self._lanes.run(name, Query(lambda model: model.version))
            behind = end - copy.model.version
            async for run in history.runs(self._store, name, Place(copy.cursor, copy.model.version), end):
                await asyncio.to_thread(copy.apply_all, [step for _, step in run])
            if behind < 256:
                return
