"""The Redis store. This module spells every key; each atomic change is a script in `lua/`."""

import hashlib
import random
import re
import struct
from collections.abc import Sequence
from functools import cache, lru_cache
from importlib.resources import files
from itertools import chain
from typing import Any
from urllib.parse import quote

from afterlabel_server.store import protocol
from afterlabel_server.store.protocol import (
    Blob,
    Change,
    Checkpoint,
    Cursor,
    Diverged,
    Entry,
    Info,
    Reply,
    Result,
    Slot,
    Store,
    StoreError,
    Sweep,
    Unavailable,
    Usage,
)
from afterlabel_server.store.redis_link import Link
from afterlabel_server.store.redis_setup import connect, require_durability

_PARTS = ("meta", "log", "slots", "order", "marked", "chunks", "staged", "checkpoints")
_CONSTANTS = ("TAG_BYTES", "CHUNK_BYTES", "REPLY_BYTES", "ROW_OVERHEAD", "SWEEP_ROWS")
_CHANGE = struct.Struct(">BBBIIII")
_POSITION = struct.Struct(">d")
_PENDING = _POSITION.pack(0)
_CHECKPOINT = struct.Struct(">dd")


@cache
def _script(name: str, grows: bool) -> tuple[str, str]:
    """Above `maxmemory` Redis refuses a script unless it is flagged as needing no room.

    Readers are not flagged `no-writes`, because that would let them run on a demoted primary.
    """
    folder = files(__package__) / "lua"
    source = "\n".join(
        [
            "#!lua" if grows else "#!lua flags=allow-oom",
            *(f"local {constant} = {getattr(protocol, constant)}" for constant in _CONSTANTS),
            (folder / "prelude.lua").read_text(),
            (folder / f"{name}.lua").read_text(),
        ]
    )
    return hashlib.sha1(source.encode(), usedforsecurity=False).hexdigest(), source


@lru_cache(4096)
def _keys(prefix: str, name: str) -> tuple[str, ...]:
    # Quoting keeps braces and colons in a name from ending the hash tag or reaching another model's keys.
    return tuple(f"{prefix}:{{{quote(name, safe='')}}}:{part}" for part in _PARTS)


class RedisStore(Store):
    _link: Link

    def __init__(
        self, url: str, prefix: str = "afterlabel", accept_label_loss: bool = False, wait_replicas: int = 0
    ) -> None:
        if not re.fullmatch(r"[\w.:-]+", prefix):
            raise StoreError("The key prefix may hold only letters, digits and _ . : -")
        self._url, self._wait_replicas = url, wait_replicas
        self._prefix = prefix
        self._accept_label_loss = accept_label_loss
        # In a Cluster the index lies on another node than the model, so the two cannot change together.
        # A member is "name NUL origin": deleting one model never unlists a later one of the same name.
        self._index = f"{prefix}:models"
        self._tidied = b"-"
        self._capacities: dict[str, int] = {}

    async def _run(
        self, script: str, name: str, *arguments: Any, grows: bool = False, replicate: bool = False
    ) -> Any:
        keys = _keys(self._prefix, name)
        return await self._link.script(
            *_script(script, grows), len(keys), *keys, *arguments, replicate=replicate
        )

    async def open(self) -> None:
        self._link = await connect(self._url, self._wait_replicas)
        if not self._accept_label_loss:
            await require_durability(self._link)
        key = f"{self._prefix}:format"
        found = await self._link.call("GET", key)
        if found is None:
            await self._link.call("SET", key, protocol.FORMAT, "NX")
        elif found != b"%d" % protocol.FORMAT:
            raise StoreError(
                f"The key {key} shows a format that this release cannot read; upgrade afterlabel."
            )

    async def close(self) -> None:
        if hasattr(self, "_link"):
            await self._link.close()

    async def ping(self) -> None:
        await self._link.ping()

    async def capacities(self) -> dict[str, int]:
        nodes = await self._link.on_primaries("INFO", "memory")
        # A node that is away keeps its share of the budget, so that the others' shares stay as they were.
        self._capacities = {node: size for node, size in self._capacities.items() if node in nodes} | {
            node: memory["maxmemory"] or memory["total_system_memory"]
            for node, memory in nodes.items()
            if not isinstance(memory, Unavailable)
        }
        return self._capacities

    async def create(self, name: str, origin: bytes, spec: bytes) -> bytes | None:
        if stored := await self._link.call("HGET", _keys(self._prefix, name)[0], "spec", replicate=True):
            return bytes(stored)
        # Listed first, so that no kill can leave a model that the index does not know.
        await self._link.call("ZADD", self._index, 0, _member(name, origin), replicate=True)
        existing: bytes | None = await self._run("create", name, origin, spec, grows=True, replicate=True)
        if existing is not None:
            await self._link.call("ZREM", self._index, _member(name, origin))
        return existing

    async def delete(self, name: str) -> bool:
        origin = await self._run("delete", name, replicate=True)
        if origin is not None:
            await self._link.call("ZREM", self._index, _member(name, origin))
        return origin is not None

    async def tidy(self, before: int) -> None:
        members = await self._link.call("ZRANGEBYLEX", self._index, self._tidied, "+", "LIMIT", 0, 16)
        self._tidied = b"(" + members[-1] if members else b"-"
        for member in members:
            name, _, origin = member.partition(b"\0")
            key = _keys(self._prefix, name.decode())[0]
            if protocol.made_at(origin) < before and await self._link.call("HGET", key, "origin") != origin:
                await self._link.call("ZREM", self._index, member)

    async def names(self, prefix: str, after: str, limit: int) -> list[str]:
        start = max(prefix.encode(), after.encode() + b"\1")
        end = prefix.encode() + b"\xff"
        names: dict[str, None] = {}
        while len(names) < limit:
            members = await self._link.call(
                "ZRANGEBYLEX", self._index, b"[" + start, b"(" + end, "LIMIT", 0, limit - len(names)
            )
            if not members:
                break
            names |= dict.fromkeys(member.partition(b"\0")[0].decode() for member in members)
            start = members[-1].partition(b"\0")[0] + b"\1"
        return list(names)

    async def info(self, name: str) -> Info | None:
        flat, kept, pending, *oldest = await self._run("info", name)
        if not flat:
            return None
        meta = {field.decode(): value for field, value in _pairs(flat)}
        checkpoints = []
        for blob_id, packed in _pairs(kept):
            position, size = _CHECKPOINT.unpack_from(packed)
            cursor = Cursor(int(position), packed[_CHECKPOINT.size :])
            checkpoints.append(Checkpoint(cursor, Blob(blob_id, int(size))))
        counters = (
            "pending_bytes",
            "evicted_early",
            "evicted_until",
            "log_bytes",
            "mark_bytes",
            "blob_bytes",
        )
        usage = Usage(
            pending=pending,
            oldest_pending=int(float(oldest[0])) if oldest else None,
            **{counter: int(meta.get(counter, 0)) for counter in counters},
        )
        return Info(
            meta["origin"],
            meta["spec"],
            int(meta["head"]),
            int(meta["floor"]),
            sorted(checkpoints),
            usage,
            meta.get("summary", b""),
            int(meta.get("summary_at", 0)),
            self._link.node(_keys(self._prefix, name)[0]),
        )

    async def exchange(self, name: str, cursor: Cursor, changes: Sequence[Change], now: int) -> Reply:
        parts: list[bytes] = []
        values: list[bytes] = []
        grows = False
        for change in changes:
            content = change.content
            data, blob_id, size = (
                (b"", *content) if isinstance(content, Blob) else (content, b"", len(content))
            )
            counts = len(change.expect), len(change.pending), len(change.marks), size
            parts += (
                _CHANGE.pack(change.strict, change.schema, change.guarded, *counts),
                change.token,
                blob_id,
            )
            parts += chain(*change.expect.items(), change.pending, *change.marks.items())
            if data:
                values.append(data)
            for value in change.pending.values():
                values.append(_PENDING + value)
            grows = grows or bool(size or change.pending or change.marks)
        # The client pays for each argument, and Lua for each byte that it copies. So the many small parts
        # travel as one argument, and the features each as their own.
        lengths = struct.pack(f">{len(parts)}I", *map(len, parts))
        reply = await self._run(
            "exchange", name, *cursor, now, lengths, b"".join(parts), *values, grows=grows, replicate=True
        )
        if reply is None:
            raise Diverged
        checkpoint, tail, *results = reply
        entries = [
            Entry(Cursor(position, token), Blob(blob_id, size) if blob_id else data)
            for position, (token, data, blob_id, size) in enumerate(tail, cursor.position + 1)
        ]
        return Reply(entries, list(map(_result, results[0], changes)) if results else None, checkpoint)

    async def draw_pending(self, name: str, count: int) -> list[bytes]:
        keys: list[bytes] = await self._run("draw", name, count)
        random.shuffle(keys)
        return keys

    async def list_pending(self, name: str, after: bytes, count: int) -> tuple[list[bytes], bytes | None]:
        after, flat = await self._run("scan", name, after or 0, count)
        return flat[::2], None if after == b"0" else after

    async def stage(self, name: str, blob_id: bytes, index: int, chunks: list[bytes], now: int) -> None:
        await self._run("stage", name, blob_id, index, now, *chunks, grows=True)

    async def chunk(self, name: str, blob_id: bytes, index: int) -> bytes | None:
        key = _keys(self._prefix, name)[_PARTS.index("chunks")]
        chunk: bytes | None = await self._link.call("HGET", key, b"%s:%d" % (blob_id, index))
        return chunk

    async def publish(self, name: str, checkpoint: Checkpoint) -> bool:
        return bool(await self._run("publish", name, *checkpoint.blob, *checkpoint.cursor))

    async def discard(self, name: str, blob_id: bytes) -> None:
        await self._run("discard", name, blob_id)

    async def trim(self, name: str, blob_id: bytes) -> None:
        await self._run("trim", name, blob_id)

    async def sweep(self, name: str, sweep: Sweep) -> bool:
        return bool(await self._run("sweep", name, *("" if value is None else value for value in sweep)))

    async def summarize(self, name: str, origin: bytes, position: int, summary: bytes) -> None:
        await self._run("summarize", name, origin, position, summary)

    async def records(self, kind: str) -> dict[str, bytes]:
        found = await self._link.call("HGETALL", f"{self._prefix}:records:{kind}")
        return {key.decode(): value for key, value in found.items()}

    async def record(self, kind: str, key: str) -> bytes | None:
        value: bytes | None = await self._link.call("HGET", f"{self._prefix}:records:{kind}", key)
        return value

    async def set_record(self, kind: str, key: str, value: bytes | None) -> None:
        table = f"{self._prefix}:records:{kind}"
        command = ("HDEL", table, key) if value is None else ("HSET", table, key, value)
        await self._link.call(*command, replicate=True)


def _member(name: str, origin: bytes) -> bytes:
    return name.encode() + b"\0" + origin


def _pairs(flat: list[Any]) -> "zip[tuple[Any, Any]]":
    return zip(flat[::2], flat[1::2], strict=True)


def _result(reply: int | list[Any], change: Change) -> Result:
    if isinstance(reply, int):
        return Result(True, reply, len(change.expect), {})
    found = {
        key: Slot(int(_POSITION.unpack_from(stored)[0]), stored[_POSITION.size :]) if stored else None
        for key, stored in _pairs(reply[1:])
    }
    return Result(False, 0, reply[0], found)
