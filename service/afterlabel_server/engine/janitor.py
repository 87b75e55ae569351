"""Retention: expires predictions, and keeps each model under its caps and the store under its budget.

Every worker runs a janitor, and none leads. Each works toward a size, never by an amount, so two at once
remove no more than one would.
"""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from afterlabel_server.engine import reports
from afterlabel_server.engine.lanes import Lanes
from afterlabel_server.engine.retention import ABANDONED_SECONDS, Keeper
from afterlabel_server.engine.slots import SECOND, Guesses, now
from afterlabel_server.problems import Problem
from afterlabel_server.store.protocol import Diverged, Info, Store, Unavailable

log = logging.getLogger(__name__)
PERIOD = 1.0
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
        self._outage: Unavailable | None = None

    async def run(self) -> None:
        away = False
        while True:
            await asyncio.sleep(PERIOD)
            try:
                await self.tend()
                away = False
            except Unavailable as error:
                if not away:
                    log.warning("Retention waits for the store: %s", error)
                away = True
            except Exception:
                log.exception("Retention failed")

    async def tend(self) -> None:
        grown = [name for name, _ in self._lanes.written.most_common(_VISITS)]
        for name in grown:
            del self._lanes.written[name]
        self._outage = None
        infos: dict[str, Info | None] = {}
        for name in dict.fromkeys([*grown, *await self._next_in_turn()]):
            with self._despite_faults():
                infos[name] = await self._look(name)
        with self._despite_faults():
            for name in await self._over_budget():
                with self._despite_faults():
                    infos[name] = infos.get(name) or await self._look(name)
        keepers = [Keeper(self._store, self._lanes, name, info) for name, info in infos.items() if info]
        # Every sweep comes first: a full store takes no checkpoint until some room is freed.
        for keeper in keepers:
            with self._despite_faults():
                await keeper.sweep(self._level(keeper.info.node)[0])
        for keeper in keepers:
            with self._despite_faults():
                await keeper.trim(self._level(keeper.info.node)[1])
                if self._lanes.get(keeper.name):
                    await reports.summary(self._store, self._lanes, keeper.name, keeper.info)
            self._hold(keeper.name, keeper.info)
        if self._outage:
            raise self._outage
        await self._store.tidy(now() - ABANDONED_SECONDS * SECOND)

    @contextmanager
    def _despite_faults(self) -> Iterator[None]:
        """One model or one node of the store must not stop the pass. The next pass sees it again."""
        try:
            yield
        except Unavailable as error:
            self._outage = error
        except (Problem, Diverged):
            pass

    def _level(self, node: str) -> tuple[int | None, int | None]:
        return self._levels.get(node, (None, None))

    def _hold(self, name: str, info: Info) -> None:
        self._held[name] = _Held(info.node, info.usage.pending_bytes, info.usage.history_bytes)

    async def _next_in_turn(self) -> list[str]:
        try:
            names = await self._store.names("", self._after, _VISITS)
        except Unavailable as error:
            self._outage = error
            known = {*self._held, *self._lanes.names()}
            names = sorted(name for name in known if name > self._after)[:_VISITS]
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
            self._hold(name, info)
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
        pairs = zip((held.pending, held.history), self._level(held.node), strict=True)
        return sum(size - most for size, most in pairs if most is not None and size > most)
