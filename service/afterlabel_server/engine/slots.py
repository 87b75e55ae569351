"""What the engine keeps in a store's slots. An id's slot is first `Pending`, then a `Mark`."""

import os
import random
import time
from collections import OrderedDict

import msgspec

from afterlabel_server.engine.messages import RowError
from afterlabel_server.features.packed import Packed
from afterlabel_server.model.entries import Attached, Example, Id
from afterlabel_server.model.labels import Label
from afterlabel_server.model.spec import Spec
from afterlabel_server.problems import Problem
from afterlabel_server.store.protocol import TAG_BYTES, Slot, slot_bytes

SECOND = 1_000_000


class Pending(msgspec.Struct, array_like=True, tag=0, gc=False):
    at: int
    served: Label | None
    features: Packed
    attached: Attached | None = None
    joined: bool = True
    """False if it is here only because its label, which came with no prediction, was taken back."""


class Mark(msgspec.Struct, array_like=True, tag=1, gc=False):
    """An id that has its label."""

    since: int
    """Its label came after this version."""
    digest: int
    label: Label
    joined: bool
    served: Label | None
    metadata: bytes = b""
    settled: int = 0
    """If a rebuild wrote this, the position at which that began."""
    exact: bool = False
    """Whether its label came right after `since`. Only a rebuild knows that."""


class Receipt(msgspec.Struct, array_like=True, tag=2, gc=False):
    """An idempotency key that was used, with what a repeat of its request must be told."""

    fingerprint: int
    first: tuple[Id, Mark] | None
    """For a single label, its id and what that was marked with."""
    skipped: list[RowError]


class Done(msgspec.Struct, array_like=True, tag=3, gc=False):
    """The same for an edit."""

    fingerprint: int
    labels: int
    version: int = 0


Record = Pending | Mark | Receipt | Done

_tags = random.Random()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_tags.seed)
_encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(Record).decode


def now() -> int:
    return time.time_ns() // 1000


def new_id() -> str:
    # Time first, so that an index on ids grows at one end.
    return f"{now():014x}{os.urandom(9).hex()}"


def id_key(id: Id) -> bytes:
    return f"i{id}".encode()


def id_of(key: bytes) -> str:
    return key[1:].decode()


def mark_of(example: Example, since: int, label: Label, settled: int = 0) -> Mark:
    metadata = example.attached.metadata if example.attached else b""
    return Mark(
        since,
        example.features.digest(),
        label,
        example.joined,
        example.served,
        metadata,
        settled,
        settled > 0,
    )


def key_reused() -> Problem:
    return Problem(
        "idempotency_conflict",
        "This Idempotency-Key was used for another request. Make a new key for each new request.",
    )


def receipt_key(key: str) -> bytes:
    return f"k{key}".encode()


def new_tag() -> bytes:
    """Tags and tokens need only differ, so they spare the system call of a secure source."""
    return _tags.randbytes(TAG_BYTES)


def write(record: Record) -> bytes:
    return new_tag() + _encode(record)


def read(slot: Slot | None, spec: Spec) -> Record | None:
    """An expired prediction counts as gone, whether or not it has been swept."""
    if slot is None:
        return None
    record: Record = _decode(memoryview(slot.value)[TAG_BYTES:])
    if isinstance(record, Pending) and now() - record.at > spec.retention.pending_seconds * SECOND:
        return None
    return record


class Guesses:
    """This worker's latest predictions, which spare a prompt label one trip to the store.

    They are only guesses: the store compares each one's tag before it writes.
    """

    def __init__(self, budget: int = 16 << 20) -> None:
        self._values: OrderedDict[tuple[str, bytes], bytes] = OrderedDict()
        self._room = budget

    def keep(self, name: str, values: dict[bytes, bytes]) -> None:
        for key, value in values.items():
            if (name, key) in self._values:
                self.take(name, key)
            self._values[name, key] = value
            self._room -= slot_bytes(key, len(value))
        while self._room < 0:
            self.take(*next(iter(self._values)))

    def take(self, name: str, key: bytes) -> Slot | None:
        value = self._values.pop((name, key), None)
        if value is None:
            return None
        self._room += slot_bytes(key, len(value))
        return Slot(0, value)

    def forget(self, name: str) -> None:
        for key in [key for model, key in self._values if model == name]:
            self.take(name, key)
