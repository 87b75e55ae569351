"""The service with a guarantee taken out, for the checker to catch: python -m tests.faults.flawed FLAW[+FLAW] serve"""

import asyncio
import sys

from afterlabel_server.cli import app
from afterlabel_server.engine import checkpoints, settle, slots
from afterlabel_server.engine.predict import Predict
from afterlabel_server.store.redis import RedisStore
from afterlabel_server.store.sqlite import SqliteStore
from tests.faults.history import COPIED


def slow_trim():
    """No flaw, only a slow worker. A checkpoint may lie at the head of the log, so a trim to it waits until the run
    has copied those entries for its checker."""
    for store in RedisStore, SqliteStore:

        async def later(self, name, blob_id, trim=store.trim):
            kept = (await self.info(name)).checkpoints
            floor = max((each.cursor.position for each in kept if each.blob.id == blob_id), default=0)
            while int(await self.record(COPIED, name) or 0) < floor:
                await asyncio.sleep(0.05)
            await trim(self, name, blob_id)

        store.trim = later


def no_deduplication():
    """Labelled ids and used idempotency keys look unused."""
    read = slots.read
    slots.read = lambda *given: record if isinstance(record := read(*given), slots.Pending) else None


def no_catching_up():
    """A prediction counts even if the copy that made it was behind."""
    plan = Predict.plan

    def lax(self, model):
        change = plan(self, model)
        change.strict = False
        return change

    Predict.plan = lax


def no_settling():
    """A rebuild leaves the ids' records as they were."""
    settle.Settler.jobs = lambda *_: []


def no_outdating():
    """A rebuild starts from the newest checkpoint, even if that has learned the label that was edited."""
    checkpoints.is_intact = lambda *_: True


if __name__ == "__main__":
    for name in sys.argv.pop(1).split("+"):
        globals()[name]()
    app()
