"""What a fault run records: what clients were told, and the log as the store had it."""

import asyncio
from dataclasses import dataclass, field
from typing import NamedTuple

from afterlabel_server.engine import blobs
from afterlabel_server.model.entries import decode_entry
from afterlabel_server.store.protocol import Blob, Cursor, Diverged, Unavailable

COPIED = "copied"
"""The store's records of how far each log has been copied."""


class Write(NamedTuple):
    """An acknowledged change. Times are ticks of one counter, so no two are equal."""

    at: int
    effects: list
    """What it must have put in the log, in the form that `checker.effects` gives."""
    version: int
    new: bool
    """False if the answer called it a duplicate."""


class Read(NamedTuple):
    began: int
    rows: list[bytes]
    version: int
    scores: list[dict]
    """For each row, the score of each class."""


@dataclass
class Life:
    """One model, from its making to its deletion or the end of the run."""

    name: str
    spec: dict
    writes: list[Write] = field(default_factory=list)
    reads: list[Read] = field(default_factory=list)
    last_reads: list[Read] = field(default_factory=list)
    """One from each worker, after the last write."""
    records: dict = field(default_factory=dict)
    """For ids of an edited model, the label that the service has for each at the end, or None."""
    surprises: list[str] = field(default_factory=list)
    stored_spec: bytes = b""
    log: list = field(default_factory=list)
    cursor: Cursor | None = None
    floor: int = 0
    told: int = 0
    deleted: bool = False

    async def copy_log(self, store):
        """Appends the entries that are new. Raises `Diverged` if those copied before left the history."""
        info = await patiently(store.info, self.name)
        self.stored_spec, self.floor = info.spec, info.floor
        self.cursor = self.cursor or Cursor(0, info.origin)
        while self.cursor.position < info.head:
            try:
                tail = (await patiently(store.exchange, self.name, self.cursor, [], 0)).tail
            except Diverged as error:
                now = await patiently(store.info, self.name)
                error.add_note(
                    f"{self.name}: copied to {self.cursor.position}; kept {now.floor} to {now.head}"
                )
                raise
            for cursor, content in tail:
                if isinstance(content, Blob):
                    content = await patiently(blobs.download, store, self.name, content)
                self.log.append(decode_entry(content))
                self.cursor = cursor
        # Only now and then, since each is a write.
        if (due := max((each.cursor.position for each in info.checkpoints), default=0)) > self.told:
            await patiently(store.set_record, COPIED, self.name, b"%d" % self.cursor.position)
            self.told = due


async def patiently(call, *arguments):
    async with asyncio.timeout(90):
        while True:
            try:
                return await call(*arguments)
            except Unavailable:
                await asyncio.sleep(0.02)
