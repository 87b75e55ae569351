"""Retention: expires predictions, and keeps each model under its caps and the store under its budget.

Every worker runs a janitor, and none leads. Each works toward a size, never by an amount, so two at once
remove no more than one would.
"""

import asyncio
import logging
from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

from afterlabel_server.engine import checkpoints, reports
from afterlabel_server.engine.jobs import Query
from afterlabel_server.engine.lanes import Lanes
from afterlabel_server.engine.slots import SECOND, Guesses, now
from afterlabel_server.model import checkpoint
from afterlabel_server.model.spec import load_spec
from afterlabel_server.problems import Problem
from afterlabel_server.store.protocol import Cursor, Diverged, Info, Store, Sweep, Unavailable

log = logging.getLogger(__name__)
PERIOD = 1.0
MARK_SECONDS = 3600
_ABANDONED_SECONDS = 600
_VISITS = 64
"""Each pass looks at this many of the models that grew most, and this many of the rest, in turn."""


class _Held(NamedTuple):
    node: str
    pending: int
    history: int


def level(sizes: list[int], allowed: float) -> int | None:
    """The size to which the largest must be cut for the sum to be `allowed`; None if it already is."""
    for count, size in zip(range(len(sizes), 0, -1), sorted(sizes), strict=True):
        if size * count > allowed:
            return int(allowed / count)
        allowed -= size
    return None


def levels(pending: list[int], history: list[int], budget: int) -> tuple[int | None, int | None]:
    """Each kind may count on half of the budget, and use what the other leaves."""
    return (
        level(pending, max(budget / 2, budget - sum(history))),
        level(history, max(budget / 2, budget - sum(pending))),
    )


class Janitor:
    def __init__(self, store: Store, lanes: Lanes, guesses: Guesses, budget: int | None) -> None:
        self._store, self._lanes, self._guesses, self._budget = store, lanes, guesses, budget
        self._held: dict[str, _Held] = {}
        self._levels: dict[str, tuple[int | None, int | None]] = {}
        self._after = ""
        self._unseen: set[str] = set()

    async def run(self) -> None:
        while True:
            await asyncio.sleep(PERIOD)
            try:
                await self.tend()
            except Unavailable as error:
                log.warning("Retention waits for the store: %s", error)
            except Exception:
                log.exception("Retention failed")

    async def tend(self) -> None:
        grown = [name for name, _ in self._lanes.written.most_common(_VISITS)]
        for name in grown:
            del self._lanes.written[name]
        infos = {
            name: await self._look(name) for name in dict.fromkeys([*grown, *await self._next_in_turn()])
        }
        for name in await self._over_budget():
            infos[name] = infos.get(name) or await self._look(name)
        for name, info in infos.items():
            if info:
                # The model may be deleted, busy or damaged; the next pass sees it again.
                with suppress(Problem, Diverged):
                    await self._tend(name, info)
        await self._store.tidy(now() - _ABANDONED_SECONDS * SECOND)

    async def _next_in_turn(self) -> list[str]:
        names = await self._store.names("", self._after, _VISITS)
        self._unseen.difference_update(names)
        if len(names) == _VISITS:
            self._after = names[-1]
            return names
        # A whole turn did not list these, so they are probably deleted.
        names += self._unseen
        self._after, self._unseen = "", {*self._held, *self._lanes.names()}
        return names

    async def _look(self, name: str) -> Info | None:
        info = await self._store.info(name)
        lane = self._lanes.get(name)
        if lane and lane.copy and (info is None or info.origin != lane.copy.origin):
            self._lanes.drop(name)
            self._guesses.forget(name)
        if info is None:
            self._held.pop(name, None)
        else:
            self._held[name] = _Held(info.node, info.usage.pending_bytes, info.usage.history_bytes)
        return info

    async def budgets(self) -> dict[str, int]:
        """For each node of the store. One that was set by hand is shared out evenly."""
        capacities = await self._store.capacities()
        return {
            node: self._budget // len(capacities) if self._budget else capacity // 2
            for node, capacity in capacities.items()
        }

    async def _over_budget(self) -> list[str]:
        by_node: defaultdict[str, list[_Held]] = defaultdict(list)
        for held in self._held.values():
            by_node[held.node].append(held)
        self._levels = {}
        for node, budget in (await self.budgets()).items():
            pending, history = (
                [held.pending for held in by_node[node]],
                [held.history for held in by_node[node]],
            )
            if sum(pending) + sum(history) > budget:
                self._levels[node] = levels(pending, history, budget)
        if not self._levels:
            return []
        excess = {name: self._excess(held) for name, held in self._held.items()}
        return sorted(filter(excess.get, excess), key=excess.__getitem__)[-4 * _VISITS :]

    def _excess(self, held: _Held) -> int:
        pairs = zip((held.pending, held.history), self._levels.get(held.node, (None, None)), strict=True)
        return sum(size - most for size, most in pairs if most is not None and size > most)

    async def _tend(self, name: str, info: Info) -> None:
        retention = load_spec(info.spec).retention
        pending_level, history_level = self._levels.get(info.node, (None, None))
        caps = [cap for cap in (retention.pending_bytes, pending_level) if cap is not None]
        sweep = Sweep(
            pending_before=now() - int(retention.pending_seconds * SECOND),
            pending_bytes=min(caps, default=None),
            marks_before=now() - MARK_SECONDS * SECOND,
            staged_before=now() - _ABANDONED_SECONDS * SECOND,
        )
        usage = info.usage
        expired = usage.oldest_pending is not None and usage.oldest_pending < sweep.pending_before
        crowded = any(usage.pending_bytes > cap for cap in caps)
        if (
            expired
            or crowded
            or info.floor
            or usage.blob_bytes > sum(each.blob.size for each in info.checkpoints)
        ):
            info = await self._sweep(name, sweep)
        if info.usage.evicted_early > usage.evicted_early:
            log.warning(
                "Predictions were evicted early for room; their labels now need their features",
                extra={
                    "model": name,
                    "evicted": info.usage.evicted_early - usage.evicted_early,
                    "horizon_seconds": reports.horizons(info).pending_seconds,
                },
            )
        # Bounded, since a model that is being written to may never get under its cap.
        for _ in range(16):
            over_cap = info.usage.log_bytes > (retention.history_bytes or float("inf"))
            over_budget = history_level is not None and info.usage.history_bytes > history_level
            # Trimming a log that is smaller than a checkpoint would take room, not free it.
            if not (over_cap or (over_budget and self._worth_trimming(name, info))):
                break
            await self._trim(name, info)
            info = await self._sweep(name, sweep)
        if self._lanes.get(name):
            await reports.summary(self._store, self._lanes, name, info)

    def _worth_trimming(self, name: str, info: Info) -> bool:
        lane = self._lanes.get(name)
        sizes = [each.blob.size for each in info.checkpoints[-1:]] or [
            lane.copy.nbytes if lane and lane.copy else 0
        ]
        return len(info.checkpoints) > 2 or info.usage.log_bytes > max(2 * sizes[0], 64 << 10)

    async def _sweep(self, name: str, sweep: Sweep) -> Info:
        while await self._store.sweep(name, sweep):
            pass
        info = await self._look(name)
        if info is None:
            raise Diverged
        return info

    async def _trim(self, name: str, info: Info) -> None:
        """Trim to the oldest checkpoint above the floor, but never to the newest: one must be left to spare."""
        candidates = [each for each in info.checkpoints[:-1] if each.cursor.position > info.floor]
        if not candidates:
            await self._checkpoint(name, info)
        elif await checkpoints.read(self._store, name, candidates[0]):
            await self._store.trim(name, candidates[0].blob.id)
            version = checkpoints.version_of(candidates[0])
            log.info("History was trimmed for room", extra={"model": name, "history_from_version": version})

    async def _checkpoint(self, name: str, info: Info) -> None:
        def snapshot(_: object) -> tuple[Cursor, int, memoryview]:
            lane = self._lanes.get(name)
            assert lane
            assert lane.copy
            return lane.copy.cursor, lane.copy.model.version, checkpoint.encode(lane.copy.model.state())

        await checkpoints.save(self._store, name, *await self._lanes.run(name, Query(snapshot, rows=1000)))
