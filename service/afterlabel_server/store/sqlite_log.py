"""One model's log and slots in SQLite, inside a transaction that the caller holds."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from sqlite3 import Connection

from afterlabel_server.store.protocol import (
    ABSENT,
    REPLY_BYTES,
    ROW_OVERHEAD,
    SWEEP_ROWS,
    TAG_BYTES,
    Blob,
    Change,
    Cursor,
    Entry,
    Reply,
    Result,
    Slot,
    Sweep,
    slot_bytes,
)

_COUNTERS = (
    "head",
    "token",
    "schema_at",
    "pending",
    "pending_bytes",
    "evicted_early",
    "evicted_until",
    "log_bytes",
    "mark_bytes",
)
_LOAD = f"SELECT id, origin, floor, checkpoint_at, {', '.join(_COUNTERS)} FROM models WHERE name = ?"
_SAVE = f"UPDATE models SET {', '.join(f'{name} = ?' for name in _COUNTERS)} WHERE id = ?"


@dataclass(slots=True)
class ModelRows:
    db: Connection
    id: int
    origin: bytes
    floor: int
    checkpoint_at: int
    head: int
    token: bytes
    schema_at: int
    pending: int
    pending_bytes: int
    evicted_early: int
    evicted_until: int
    log_bytes: int
    mark_bytes: int
    _room: int = REPLY_BYTES

    @classmethod
    def load(cls, db: Connection, name: str) -> "ModelRows | None":
        row = db.execute(_LOAD, (name,)).fetchone()
        return cls(db, *row) if row else None

    def _save(self) -> None:
        self.db.execute(_SAVE, [*(getattr(self, name) for name in _COUNTERS), self.id])

    def on_history(self, cursor: Cursor) -> bool:
        if cursor.position == self.head:
            return cursor.token == self.token
        query = "SELECT previous FROM log WHERE model = ? AND position = ?"
        following = self.db.execute(query, (self.id, cursor.position + 1)).fetchone()
        return cursor.position >= self.floor and following == (cursor.token,)

    def staged_size(self, blob_id: bytes) -> int:
        query = "SELECT size FROM blobs WHERE model = ? AND id = ? AND position IS NULL"
        row = self.db.execute(query, (self.id, blob_id)).fetchone()
        return int(row[0]) if row else 0

    def exchange(self, cursor: Cursor, changes: Sequence[Change], now: int) -> Reply:
        tail = self._tail(cursor.position) if cursor.position < self.head else []
        if cursor.position + len(tail) < self.head:
            return Reply(tail, None, self.checkpoint_at)
        results = []
        written = False
        for change in changes:
            checked, found = self._compare(change.expect)
            holds = (
                checked == len(change.expect)
                and not found
                and not (change.strict and tail)
                and not ((change.schema or change.guarded) and self.schema_at > cursor.position)
                and not (isinstance(blob := change.content, Blob) and self.staged_size(blob.id) != blob.size)
            )
            if holds and (change.content or change.pending or change.marks):
                self._write(change, now)
                written = True
            results.append(Result(holds, self.head if holds and change.content else 0, checked, found))
        if written:
            self._save()
        return Reply(tail, results, self.checkpoint_at)

    def _tail(self, after: int) -> list[Entry]:
        query = (
            "SELECT position, token, size, blob, data FROM log WHERE model = ? AND position > ? ORDER BY 1"
        )
        tail, room = [], REPLY_BYTES
        with closing(self.db.execute(query, (self.id, after))) as rows:
            for position, token, size, blob_id, data in rows:
                tail.append(Entry(Cursor(position, token), Blob(blob_id, size) if blob_id else data))
                room -= size + ROW_OVERHEAD
                if room <= 0:
                    break
        return tail

    def _compare(self, expect: dict[bytes, bytes]) -> tuple[int, dict[bytes, Slot | None]]:
        found: dict[bytes, Slot | None] = {}
        for checked, (key, tag) in enumerate(expect.items()):
            if self._room <= 0:
                return checked, found
            query = "SELECT position, value FROM slots WHERE model = ? AND key = ?"
            row = self.db.execute(query, (self.id, key)).fetchone()
            if (row[1][:TAG_BYTES] if row else ABSENT) != tag:
                found[key] = Slot(*row) if row else None
                self._room -= len(row[1]) if row else 0
        return len(expect), found

    def _write(self, change: Change, now: int) -> None:
        if content := change.content:
            data, blob_id, size = (
                (b"", *content) if isinstance(content, Blob) else (content, b"", len(content))
            )
            self.head += 1
            row = (self.id, self.head, change.token, self.token, size, blob_id, data)
            self.db.execute("INSERT INTO log VALUES (?, ?, ?, ?, ?, ?, ?)", row)
            self.token = change.token
            self.log_bytes += size + ROW_OVERHEAD
            if change.schema:
                self.schema_at = self.head
            if blob_id:
                self.db.execute("DELETE FROM blobs WHERE model = ? AND id = ?", (self.id, blob_id))
        for position, slots in (0, change.pending), (self.head, change.marks):
            for key, value in slots.items():
                if change.expect.get(key) != ABSENT:
                    self._remove(key)
                self.db.execute(
                    "INSERT INTO slots VALUES (?, ?, ?, ?, ?)", (self.id, key, position, now, value)
                )
                self._count(key, position, len(value), +1)

    def _remove(self, key: bytes) -> None:
        query = "DELETE FROM slots WHERE model = ? AND key = ? RETURNING position, length(value)"
        for position, size in self.db.execute(query, (self.id, key)).fetchall():
            self._count(key, position, size, -1)

    def _count(self, key: bytes, position: int, size: int, sign: int) -> None:
        if position:
            self.mark_bytes += sign * slot_bytes(key, size)
        else:
            self.pending += sign
            self.pending_bytes += sign * slot_bytes(key, size)

    def sweep(self, sweep: Sweep) -> bool:
        if sweep.origin not in (b"", self.origin):
            return False
        changes = self.db.total_changes
        more = [
            self._sweep_pending(sweep),
            self._sweep_log(),
            self._sweep_marks(sweep),
            self._sweep_blob(sweep),
        ]
        if self.db.total_changes != changes:
            self._save()
            self.db.execute("PRAGMA incremental_vacuum(512)").fetchall()
        return any(more)

    def _sweep_pending(self, sweep: Sweep) -> bool:
        query = "SELECT key, at FROM slots WHERE model = ? AND position = 0 ORDER BY at LIMIT ?"
        oldest = self.db.execute(query, (self.id, SWEEP_ROWS)).fetchall()
        for key, at in oldest:
            if at >= sweep.pending_before:
                if sweep.pending_bytes is None or self.pending_bytes <= sweep.pending_bytes:
                    return False
                self.evicted_early += 1
                self.evicted_until = at
            self._remove(key)
        return len(oldest) == SWEEP_ROWS

    def _sweep_log(self) -> bool:
        query = "SELECT position, size, blob FROM log WHERE model = ? AND position <= ? ORDER BY 1 LIMIT ?"
        trimmed = self.db.execute(query, (self.id, self.floor, SWEEP_ROWS)).fetchall()
        room = REPLY_BYTES
        for position, size, blob_id in trimmed:
            self.db.execute("DELETE FROM log WHERE model = ? AND position = ?", (self.id, position))
            if blob_id:
                self.db.execute("INSERT INTO blobs VALUES (?, ?, ?, 0, NULL, NULL)", (self.id, blob_id, size))
            self.log_bytes -= size + ROW_OVERHEAD
            room -= size
            if room <= 0:
                return True
        return len(trimmed) == SWEEP_ROWS

    def _sweep_marks(self, sweep: Sweep) -> bool:
        query = (
            "SELECT key, at FROM slots WHERE model = ? AND position BETWEEN 1 AND ? ORDER BY position LIMIT ?"
        )
        marks = self.db.execute(query, (self.id, self.floor, SWEEP_ROWS)).fetchall()
        for key, at in marks:
            if at >= sweep.marks_before:
                return False
            self._remove(key)
        return len(marks) == SWEEP_ROWS

    def _sweep_blob(self, sweep: Sweep) -> bool:
        query = "SELECT id FROM blobs WHERE model = ? AND staged_at < max(?, 1) LIMIT 1"
        row = self.db.execute(query, (self.id, sweep.staged_before)).fetchone()
        if row is None:
            return False
        blob = self.id, row[0]
        freed = self.db.execute(
            "DELETE FROM chunks WHERE rowid IN"
            " (SELECT rowid FROM chunks WHERE model = ? AND blob = ? ORDER BY number DESC LIMIT 4)"
            " RETURNING length(data)",
            blob,
        ).fetchall()
        if freed:
            query = "UPDATE blobs SET size = size - ?, staged_at = 0 WHERE model = ? AND id = ?"
            self.db.execute(query, (sum(size for (size,) in freed), *blob))
        else:
            self.db.execute("DELETE FROM blobs WHERE model = ? AND id = ?", blob)
        return True
