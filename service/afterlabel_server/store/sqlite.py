"""The SQLite store: one file, shared by the processes of one host."""

import shutil
import sqlite3
from collections.abc import Callable, Sequence
from importlib.resources import files
from pathlib import Path
from sqlite3 import Connection
from typing import Any, TypeVar

from afterlabel_server.store.protocol import (
    CHUNK_BYTES,
    FORMAT,
    SWEEP_ROWS,
    Blob,
    Change,
    Checkpoint,
    Cursor,
    Diverged,
    Info,
    Reply,
    Store,
    StoreError,
    Sweep,
    Usage,
)
from afterlabel_server.store.sqlite_link import Link, Mode
from afterlabel_server.store.sqlite_log import ModelRows

T = TypeVar("T")
_APPLICATION_ID = int.from_bytes(b"aflb")
_REWRITE_BYTES = 32 << 20
_MODEL = "(SELECT id FROM models WHERE name = ?)"
_DISCARD = "UPDATE blobs SET staged_at = 0, position = NULL, token = NULL"


class SqliteStore(Store):
    def __init__(self, path: Path) -> None:
        # Resolved, so that every name for the file leads to the same lock.
        self._path = path.expanduser().resolve()
        self._link: Link | None = None

    async def open(self) -> None:
        if sqlite3.sqlite_version_info < (3, 35):
            raise StoreError(f"This Python has SQLite {sqlite3.sqlite_version}; 3.35 or later is needed.")
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            if not self._path.exists():
                self._path.touch(mode=0o600)
            self._link = Link(self._path)
        except (OSError, sqlite3.Error) as error:
            raise StoreError(f"Cannot open {self._path} as a store: {error}. Name a writable file.") from None
        await self._call(Mode.ALONE, self._prepare)

    def _prepare(self, db: Connection) -> None:
        foreign = StoreError(f"{self._path} is not an afterlabel store. Name another file.")
        try:
            empty = not db.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]
        except sqlite3.DatabaseError as error:
            raise (foreign if error.sqlite_errorcode == sqlite3.SQLITE_NOTADB else error) from None
        if empty:
            db.executescript(
                "PRAGMA page_size = 8192; PRAGMA auto_vacuum = INCREMENTAL; BEGIN IMMEDIATE;"
                f"PRAGMA application_id = {_APPLICATION_ID}; PRAGMA user_version = {FORMAT};"
                f"{(files(__package__) / 'schema.sql').read_text()} COMMIT;"
            )
        if db.execute("PRAGMA application_id").fetchone() != (_APPLICATION_ID,):
            raise foreign
        if db.execute("PRAGMA user_version").fetchone() != (FORMAT,):
            raise StoreError(f"{self._path} has a format that this release cannot read; upgrade afterlabel.")
        # fullfsync matters on macOS only, whose plain fsync stops at the drive's cache.
        db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
            "PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY; PRAGMA journal_size_limit = 16777216;"
        )

    async def close(self) -> None:
        if self._link:
            await self._link.close()
            self._link = None

    async def _call(self, mode: Mode, work: Callable[[Connection], T]) -> T:
        assert self._link, "the store is not open"
        return await self._link.call(mode, work)

    async def _query(self, query: str, *values: Any, mode: Mode = Mode.READ) -> list[Any]:
        return await self._call(mode, lambda db: db.execute(query, values).fetchall())

    async def ping(self) -> None:
        await self._query("SELECT id FROM models LIMIT 1")

    async def capacities(self) -> dict[str, int]:
        # With the file's own size added, the budget does not shrink as it is spent.
        return {"": shutil.disk_usage(self._path.parent).free + self._path.stat().st_size}

    async def create(self, name: str, origin: bytes, spec: bytes) -> bytes | None:
        def work(db: Connection) -> bytes | None:
            if row := db.execute(f"SELECT spec FROM specs WHERE model = {_MODEL}", (name,)).fetchone():
                return bytes(row[0])
            made = db.execute(
                "INSERT INTO models (name, origin, token) VALUES (?, ?, ?)", (name, origin, origin)
            )
            db.execute("INSERT INTO specs VALUES (?, ?)", (made.lastrowid, spec))
            return None

        return await self._call(Mode.WRITE, work)

    async def delete(self, name: str) -> bool:
        query = "UPDATE models SET name = NULL WHERE name = ? RETURNING id"
        deleted = await self._query(query, name, mode=Mode.WRITE)
        for (model,) in deleted:
            await self._erase(model)
        return bool(deleted)

    async def _erase(self, model: int) -> None:
        def some(db: Connection) -> bool:
            tables = {"log": 32, "slots": SWEEP_ROWS, "chunks": 4, "blobs": SWEEP_ROWS, "specs": 1}
            for table, limit in tables.items():
                rows = f"SELECT rowid FROM {table} WHERE model = ? LIMIT ?"
                if db.execute(f"DELETE FROM {table} WHERE rowid IN ({rows})", (model, limit)).rowcount:
                    db.execute("PRAGMA incremental_vacuum(512)").fetchall()
                    return True
            db.execute("DELETE FROM models WHERE id = ?", (model,))
            return False

        while await self._call(Mode.WRITE, some):
            pass
        # secure_delete misses the copies that rows leave behind when SQLite moves them between pages.
        # Only rewriting the file clears those, and that holds up every other model while it lasts.
        if self._path.stat().st_size <= _REWRITE_BYTES:
            await self._query("VACUUM", mode=Mode.ALONE)
        # The write-ahead log still holds the pages as they were.
        await self._query("PRAGMA wal_checkpoint(TRUNCATE)", mode=Mode.ALONE)

    async def tidy(self, before: int) -> None:
        for (model,) in await self._query("SELECT id FROM models WHERE name IS NULL"):
            await self._erase(model)

    async def names(self, prefix: str, after: str, limit: int) -> list[str]:
        query = "SELECT name FROM models WHERE name >= max(?, ?) AND name > ? ORDER BY name LIMIT ?"
        return [
            name
            for (name,) in await self._query(query, prefix, after, after, limit)
            if name.startswith(prefix)
        ]

    async def info(self, name: str) -> Info | None:
        def work(db: Connection) -> Info | None:
            row = db.execute(
                "SELECT id, origin, spec, head, floor, summary, summary_at, pending, pending_bytes,"
                " (SELECT min(at) FROM slots WHERE slots.model = models.id AND position = 0),"
                " evicted_early, evicted_until, log_bytes, mark_bytes,"
                " (SELECT coalesce(sum(size), 0) FROM blobs WHERE blobs.model = models.id)"
                " FROM models JOIN specs ON specs.model = id WHERE name = ?",
                (name,),
            ).fetchone()
            if row is None:
                return None
            model, origin, spec, head, floor, summary, summary_at, *usage = row
            query = "SELECT position, token, id, size FROM blobs WHERE model = ? AND position IS NOT NULL"
            kept = sorted(Checkpoint(Cursor(*row[:2]), Blob(*row[2:])) for row in db.execute(query, (model,)))
            return Info(origin, spec, head, floor, kept, Usage(*usage), summary, summary_at, "")

        return await self._call(Mode.READ, work)

    async def exchange(self, name: str, cursor: Cursor, changes: Sequence[Change], now: int) -> Reply:
        def work(db: Connection) -> Reply:
            rows = ModelRows.load(db, name)
            if rows is None or not rows.on_history(cursor):
                raise Diverged
            return rows.exchange(cursor, changes, now)

        writes = any(change.content or change.pending or change.marks for change in changes)
        return await self._call(Mode.WRITE if writes else Mode.READ, work)

    async def draw_pending(self, name: str, count: int) -> list[bytes]:
        # Only the index is walked, and only about twice the wanted rows are sorted.
        rows = await self._query(
            "SELECT key FROM slots WHERE rowid IN (SELECT slots.rowid FROM models JOIN slots ON model = id"
            " WHERE name = ? AND position = 0 AND abs((random() / 2 + slots.rowid) % pending) < ?)"
            " ORDER BY random() LIMIT ?",
            *(name, 2 * count + 20, count),
        )
        return [key for (key,) in rows]

    async def list_pending(self, name: str, after: bytes, count: int) -> tuple[list[bytes], bytes | None]:
        query = f"SELECT key, position FROM slots WHERE model = {_MODEL} AND key > ? ORDER BY key LIMIT ?"
        rows = await self._query(query, name, after, count)
        return [key for key, position in rows if not position], rows[-1][0] if len(rows) == count else None

    async def stage(self, name: str, blob_id: bytes, index: int, chunks: list[bytes], now: int) -> None:
        def work(db: Connection) -> None:
            rows = ModelRows.load(db, name)
            # Chunks count only in order, so a blob that lost one is never whole.
            if rows and rows.staged_size(blob_id) == index * CHUNK_BYTES:
                numbered = [(rows.id, blob_id, *each) for each in enumerate(chunks, index)]
                db.executemany("INSERT INTO chunks VALUES (?, ?, ?, ?)", numbered)
                blob = rows.id, blob_id, index * CHUNK_BYTES + sum(map(len, chunks)), now
                db.execute("INSERT OR REPLACE INTO blobs VALUES (?, ?, ?, ?, NULL, NULL)", blob)

        await self._call(Mode.WRITE, work)

    async def chunk(self, name: str, blob_id: bytes, index: int) -> bytes | None:
        query = f"SELECT data FROM chunks WHERE model = {_MODEL} AND blob = ? AND number = ?"
        rows = await self._query(query, name, blob_id, index)
        return rows[0][0] if rows else None

    async def publish(self, name: str, checkpoint: Checkpoint) -> bool:
        cursor, blob = checkpoint

        def work(db: Connection) -> bool:
            rows = ModelRows.load(db, name)
            if rows is None or rows.staged_size(blob.id) != blob.size or not rows.on_history(cursor):
                return False
            query = "UPDATE blobs SET staged_at = NULL, position = ?, token = ? WHERE model = ? AND id = ?"
            db.execute(query, (*cursor, rows.id, blob.id))
            query = "UPDATE models SET checkpoint_at = max(checkpoint_at, ?) WHERE id = ?"
            db.execute(query, (cursor.position, rows.id))
            return True

        return await self._call(Mode.WRITE, work)

    async def discard(self, name: str, blob_id: bytes) -> None:
        floor = "(SELECT floor FROM models WHERE models.id = model)"
        query = f"{_DISCARD} WHERE model = {_MODEL} AND id = ? AND (coalesce(position, 0) = 0 OR position != {floor})"
        await self._query(query, name, blob_id, mode=Mode.WRITE)

    async def trim(self, name: str, blob_id: bytes) -> None:
        def work(db: Connection) -> None:
            query = f"SELECT position, model FROM blobs WHERE model = {_MODEL} AND id = ? AND position IS NOT NULL"
            if row := db.execute(query, (name, blob_id)).fetchone():
                db.execute("UPDATE models SET floor = ? WHERE id = ?", row)
                db.execute(f"{_DISCARD} WHERE position < ? AND model = ?", row)

        await self._call(Mode.WRITE, work)

    async def sweep(self, name: str, sweep: Sweep) -> bool:
        def work(db: Connection) -> bool:
            rows = ModelRows.load(db, name)
            return rows is not None and rows.sweep(sweep)

        return await self._call(Mode.WRITE, work)

    async def summarize(self, name: str, origin: bytes, position: int, summary: bytes) -> None:
        query = (
            "UPDATE models SET summary = ?, summary_at = ? WHERE name = ? AND origin = ? AND summary_at <= ?"
        )
        await self._query(query, summary, position, name, origin, position, mode=Mode.WRITE)

    async def records(self, kind: str) -> dict[str, bytes]:
        return dict(await self._query("SELECT key, value FROM records WHERE kind = ?", kind))

    async def record(self, kind: str, key: str) -> bytes | None:
        rows = await self._query("SELECT value FROM records WHERE kind = ? AND key = ?", kind, key)
        return rows[0][0] if rows else None

    async def set_record(self, kind: str, key: str, value: bytes | None) -> None:
        if value is None:
            await self._query("DELETE FROM records WHERE kind = ? AND key = ?", kind, key, mode=Mode.WRITE)
        else:
            await self._query(
                "INSERT OR REPLACE INTO records VALUES (?, ?, ?)", kind, key, value, mode=Mode.WRITE
            )
