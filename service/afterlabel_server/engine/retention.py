"""Brings one model within its limits: expires and evicts predictions, and trims history."""

import logging

from afterlabel_server.engine import checkpoints, reports
from afterlabel_server.engine.jobs import Append, Query
from afterlabel_server.engine.lanes import Lanes
from afterlabel_server.engine.slots import SECOND, now
from afterlabel_server.model import checkpoint
from afterlabel_server.model.entries import Trimmed
from afterlabel_server.model.model import Model
from afterlabel_server.model.spec import load_spec
from afterlabel_server.store.protocol import Checkpoint, Cursor, Diverged, Info, Store, Sweep

log = logging.getLogger(__name__)
MARK_SECONDS = 3600
ABANDONED_SECONDS = 600


class Keeper:
    def __init__(self, store: Store, lanes: Lanes, name: str, info: Info) -> None:
        self.name, self.info = name, info
        self._store, self._lanes = store, lanes
        self._caps = load_spec(info.spec).retention

    async def sweep(self, level: int | None = None) -> None:
        """`level` is what the store's budget leaves this model for pending predictions."""
        info, usage = self.info, self.info.usage
        caps = [cap for cap in (self._caps.pending_bytes, level) if cap is not None]
        sweep = Sweep(
            pending_before=now() - int(self._caps.pending_seconds * SECOND),
            pending_bytes=min(caps, default=None),
            marks_before=now() - MARK_SECONDS * SECOND,
            staged_before=now() - ABANDONED_SECONDS * SECOND,
            origin=info.origin,
        )
        expired = usage.oldest_pending is not None and usage.oldest_pending < sweep.pending_before
        crowded = any(usage.pending_bytes > cap for cap in caps)
        garbage = info.floor or usage.blob_bytes > sum(each.blob.size for each in info.checkpoints)
        if not (expired or crowded or garbage):
            return
        while await self._store.sweep(self.name, sweep):
            pass
        await self._look()
        if evicted := self.info.usage.evicted_early - usage.evicted_early:
            horizon = reports.horizons(self.info).pending_seconds
            log.warning(
                "Predictions were evicted early for room; their labels now need their features",
                extra={"model": self.name, "evicted": evicted, "horizon_seconds": horizon},
            )

    async def _look(self) -> None:
        info = await self._store.info(self.name)
        if info is None or info.origin != self.info.origin:
            raise Diverged
        self.info = info

    async def trim(self, level: int | None) -> None:
        """`level` is what the store's budget leaves this model for history."""
        # Bounded, since a model that is being written to may never get under its cap.
        for _ in range(16):
            usage = self.info.usage
            over_cap = usage.log_bytes > (self._caps.history_bytes or float("inf"))
            over_budget = level is not None and usage.history_bytes > level and self._worth_trimming()
            if not (over_cap or over_budget) or not await self._trim_once():
                return
            await self._look()
            await self.sweep()

    def _worth_trimming(self) -> bool:
        """A trimmed log needs two checkpoints, which may take more room than it frees."""
        kept, lane = self.info.checkpoints, self._lanes.get(self.name)
        size = kept[-1].blob.size if kept else lane.copy.nbytes if lane and lane.copy else 0
        return len(kept) > 2 or self.info.usage.log_bytes > max(2 * size, 64 << 10)

    async def _trim_once(self) -> bool:
        """To the oldest checkpoint above the floor, but never to the newest: one must be left to spare."""

        def choose(model: Model) -> Checkpoint | bool:
            ledger = model.ledger
            for kept in self.info.checkpoints[:-1]:
                above = (
                    kept.cursor.position > self.info.floor and checkpoints.version_of(kept) >= ledger.floor
                )
                if above and checkpoints.is_intact(kept, ledger):
                    return kept
            return not ledger.owed and model.version > ledger.floor

        base = await self._lanes.run(self.name, Query(choose))
        if isinstance(base, bool):
            if base:
                taken = await self._lanes.run(self.name, Query(self._snapshot, rows=1000))
                await checkpoints.save(self._store, self.name, *taken)
            return base
        if old := await checkpoints.restore(self._store, self.name, self.info, base):
            # Said in the log first, so that no edit can reach behind the new floor. A rebuild needs
            # nothing before an intact checkpoint; one that began earlier starts again from this.
            trimmed = Trimmed(old.version, old.ledger.latest)
            announce = Append(lambda model: trimmed if choose(model) == base else None)
            await self._lanes.run(self.name, announce)
            if announce.entry:
                await self._store.trim(self.name, base.blob.id)
                extra = {"model": self.name, "history_from_version": old.version}
                log.info("History was trimmed for room", extra=extra)
        return True

    def _snapshot(self, model: Model) -> tuple[Cursor, str, memoryview]:
        return self._lanes.copy(self.name).cursor, checkpoints.note(model), checkpoint.encode(model.state())
