"""What a store offers: atomic primitives on opaque bytes. What they mean is the engine's business.

For each model a store keeps

- a **log** of entries at consecutive positions from 1, each with a random token;
- **slots** by key: a *pending* value that expires, or a *mark* that lives as long as its log entry;
- **blobs**, staged in chunks and then published by one small write, as a checkpoint or as a large entry.

Times are microseconds since the epoch.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

FORMAT = 1
TAG_BYTES = 8
"""A slot's value starts with a random tag, so that comparing tags tells whether the slot was rewritten."""
ABSENT = b""
CHUNK_BYTES = 256 << 10
REPLY_BYTES = 1 << 20
"""An exchange stops reading the log, and likewise slots, once it has this much to send back."""
ROW_OVERHEAD = 160
"""What a store spends around each slot or entry, roughly. Budgets count it."""
SWEEP_ROWS = 256


class StoreError(Exception):
    """The store cannot be used as it is set up. The message says what to change."""


class Unavailable(Exception):
    """The store is away, slow or full. A write may or may not have happened."""


class Diverged(Exception):
    """The cursor is not on the store's history: the model is gone, remade, rewound or trimmed past it."""


class Cursor(NamedTuple):
    """A place in one history. At position 0 the token is the model's origin."""

    position: int
    token: bytes


class Blob(NamedTuple):
    id: bytes
    size: int

    @property
    def chunks(self) -> int:
        return -(-self.size // CHUNK_BYTES)


class Entry(NamedTuple):
    cursor: Cursor
    content: bytes | Blob


class Slot(NamedTuple):
    position: int
    """The entry that a mark belongs to; 0 for a pending value."""
    value: bytes


class Checkpoint(NamedTuple):
    cursor: Cursor
    blob: Blob


@dataclass(slots=True)
class Change:
    """Writes that happen together if every condition holds. With no writes, it is a read."""

    expect: dict[bytes, bytes] = field(default_factory=dict)
    """The tag that each slot must have, or `ABSENT`."""
    pending: dict[bytes, bytes] = field(default_factory=dict)
    marks: dict[bytes, bytes] = field(default_factory=dict)
    content: bytes | Blob = b""
    """The entry to append, if any. A blob must be staged whole."""
    token: bytes = b""
    strict: bool = False
    """Hold only if the cursor was the head of the log when the exchange began."""
    schema: bool = False
    """Hold only if no other entry with this flag lies after the cursor."""
    guarded: bool = False
    """Hold on that same condition, without being such an entry."""


class Result(NamedTuple):
    applied: bool
    position: int
    """Where the entry went; 0 if there was none."""
    checked: int
    """How many keys of `expect` were looked at, from the first, before the reply was full."""
    found: dict[bytes, Slot | None]
    """Those of them that were not as expected."""


class Reply(NamedTuple):
    tail: list[Entry]
    """The entries after the cursor, without those that this exchange appended."""
    results: list[Result] | None
    """None if the tail was too long for one reply. Then nothing was tried."""
    checkpoint: int
    """The position of the newest checkpoint."""


class Usage(NamedTuple):
    pending: int
    pending_bytes: int
    oldest_pending: int | None
    evicted_early: int
    evicted_until: int
    """When the newest pending value that was evicted early had been written."""
    log_bytes: int
    mark_bytes: int
    blob_bytes: int
    """Checkpoints, and blobs that are staged or wait to be swept."""

    @property
    def history_bytes(self) -> int:
        return self.log_bytes + self.mark_bytes + self.blob_bytes


class Info(NamedTuple):
    origin: bytes
    spec: bytes
    head: int
    floor: int
    """Entries up to this position are trimmed."""
    checkpoints: list[Checkpoint]
    """Oldest first."""
    usage: Usage
    summary: bytes
    summary_at: int
    node: str
    """Which of the store's `capacities` this model draws on."""


class Sweep(NamedTuple):
    """What may go. Trimmed entries and discarded blobs always may."""

    pending_before: int = 0
    pending_bytes: int | None = None
    """Evict the oldest pending values, early, down to this."""
    marks_before: int = 0
    """Applies to the marks of trimmed entries only."""
    staged_before: int = 0
    origin: bytes = b""
    """If given, a model of another origin is left alone: these limits were not its own."""


class Store(Protocol):
    """Every call is atomic, and durable once it returns. Any call may raise `Unavailable`."""

    async def open(self) -> None:
        """Connect and check the set-up; raise `StoreError` if it is unfit."""

    async def close(self) -> None: ...

    async def ping(self) -> None: ...

    async def capacities(self) -> dict[str, int]:
        """For each node, the most bytes that it could hold."""

    async def create(self, name: str, origin: bytes, spec: bytes) -> bytes | None:
        """Make the model if it is absent. Otherwise return the spec that it has."""

    async def delete(self, name: str) -> bool: ...

    async def names(self, prefix: str, after: str, limit: int) -> list[str]:
        """In the order of their UTF-8 bytes. May name a model that `info` no longer finds."""

    async def info(self, name: str) -> Info | None: ...

    async def exchange(self, name: str, cursor: Cursor, changes: Sequence[Change], now: int) -> Reply:
        """Read the log after `cursor`, then try each change alone, in order. Raises `Diverged`."""

    async def draw_pending(self, name: str, count: int) -> list[bytes]:
        """The keys of up to `count` pending values, drawn evenly and in random order."""

    async def list_pending(self, name: str, after: bytes, count: int) -> tuple[list[bytes], bytes | None]:
        """About `count` keys of pending values, and what to give as `after` for more. A key may come twice."""

    async def stage(self, name: str, blob_id: bytes, index: int, chunks: list[bytes], now: int) -> None:
        """Add chunks from this index on to an unpublished blob. Does nothing if the model is gone."""

    async def chunk(self, name: str, blob_id: bytes, index: int) -> bytes | None: ...

    async def publish(self, name: str, checkpoint: Checkpoint) -> bool:
        """Keep a blob as a checkpoint, if it is staged whole and its cursor is on the kept history."""

    async def discard(self, name: str, blob_id: bytes) -> None:
        """Give up a staged blob or a checkpoint, but never one at the floor of a trimmed log."""

    async def trim(self, name: str, blob_id: bytes) -> None:
        """Raise the floor to this checkpoint, if it is still kept, and discard those before it."""

    async def sweep(self, name: str, sweep: Sweep) -> bool:
        """Free a bounded amount. True if there may be more."""

    async def summarize(self, name: str, origin: bytes, position: int, summary: bytes) -> None:
        """Keep a few figures where listings can read them, unless later ones are there."""

    async def tidy(self, before: int) -> None:
        """Finish what a killed process left of making or deleting a model."""

    async def records(self, kind: str) -> dict[str, bytes]:
        """Small values that belong to no model."""

    async def record(self, kind: str, key: str) -> bytes | None: ...

    async def set_record(self, kind: str, key: str, value: bytes | None) -> None:
        """None deletes."""


def slot_bytes(key: bytes, value_bytes: int) -> int:
    # The key stands twice: in the table, and in the order of expiry.
    return 2 * len(key) + value_bytes + ROW_OVERHEAD


def new_origin(now: int, seeded: bool = False) -> bytes:
    """What tells a model from an earlier one of the same name."""
    return now.to_bytes(8) + os.urandom(7) + bytes([seeded])


def is_seeded(origin: bytes) -> bool:
    """Whether the model starts from a checkpoint, and not from nothing."""
    return origin[-1] == 1


def made_at(origin: bytes) -> int:
    return int.from_bytes(origin[:8])
