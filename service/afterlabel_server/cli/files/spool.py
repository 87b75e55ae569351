"""A file's examples on disk, to be read back in any order within a fixed amount of memory."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from xxhash import xxh3_64_intdigest

from afterlabel_server.cli.files.naming import named
from afterlabel_server.cli.files.progress import bar
from afterlabel_server.cli.files.table import BLOCK_CELLS, BLOCK_ROWS, BadFile, Block, Table

DENSE, SPARSE, IMAGE = range(3)


class Spool:
    """SQLite sorts on disk, and its nameless database leaves no file behind however the process ends."""

    def __init__(self) -> None:
        self.rows = 0
        self._db = sqlite3.connect("")
        self._db.executescript("""
            PRAGMA page_size = 65536; PRAGMA cache_size = -16384; PRAGMA temp_store = FILE;
            PRAGMA journal_mode = OFF;
            CREATE TABLE examples (place, id, label, form, dim, data);
        """)

    def close(self) -> None:
        self._db.close()

    def add(self, block: Block) -> None:
        blank = [None] * len(block.places)
        labels = map(msgspec.json.encode, block.labels or blank)
        rows = zip(block.places, block.ids or blank, labels, map(_pack, block.features), strict=True)
        self._db.executemany(
            "INSERT INTO examples VALUES (?, ?, ?, ?, ?, ?)", ((*row[:3], *row[3]) for row in rows)
        )
        self.rows += len(blank)

    def require_distinct_ids(self) -> None:
        self._db.create_function("digest", 1, lambda data: xxh3_64_intdigest(data) >> 1)
        clash = self._db.execute("""
            WITH brief AS MATERIALIZED (SELECT id, place, digest(data) || hex(label) AS content FROM examples)
            SELECT id, min(place), max(place) FROM brief
            GROUP BY id HAVING min(content) != max(content) LIMIT 1
        """).fetchone()
        if clash:
            raise BadFile(
                f"rows {clash[1]} and {clash[2]} have the id {clash[0]!r}, but not all rows with it are equal. "
                "Make the ids distinct, or leave their column out with --ignore."
            )

    def blocks(self, seed: int | None, epoch: int = 1, most: int = BLOCK_ROWS) -> Iterator[Block]:
        """In the file's order if `seed` is None. Otherwise the order follows from the arguments alone."""
        self._db.create_function(
            "rank", 1, lambda row: xxh3_64_intdigest(b"%d %d" % (epoch, row), seed or 0) >> 1
        )
        order = "rowid" if seed is None else "rank(rowid)"
        rows, size = [], 0
        for place, id, label, form, dim, data in self._db.execute(f"SELECT * FROM examples ORDER BY {order}"):
            rows.append((place, _unpack(form, dim, data), msgspec.json.decode(label), id))
            size += len(data) // 4
            if len(rows) == most or size >= 8 * BLOCK_CELLS:
                yield _block(rows)
                rows, size = [], 0
        if rows:
            yield _block(rows)


def _block(rows: list[tuple[Any, ...]]) -> Block:
    block = Block(*map(list, zip(*rows, strict=True)))
    if all(isinstance(each, np.ndarray) for each in block.features):
        return block._replace(features=np.array(block.features))  # the SDK sends a matrix in one piece
    return block


@contextmanager
def spooled(table: Table, check: Callable[[Block], None] | None = None) -> Iterator[Spool]:
    """The whole table, with an id for each example."""
    try:
        with closing(Spool()) as spool:
            with bar("Reading") as advance:
                for block in named(table):
                    if check:
                        check(block)
                    spool.add(block)
                    advance(len(block.places), None)
            if not spool.rows:
                raise BadFile("it holds no examples.")
            spool.require_distinct_ids()
            yield spool
    except sqlite3.OperationalError as error:
        raise BadFile(f"its temporary copy failed ({error}). Point TMPDIR at a disk with room.") from None


def _pack(features: Any) -> tuple[int, int | None, bytes]:
    if isinstance(features, Path):
        return IMAGE, None, os.fsencode(features)
    if isinstance(features, dict):
        return SPARSE, features["dim"], features["indices"].tobytes() + features["values"].tobytes()
    return DENSE, None, features.tobytes()


def _unpack(form: int, dim: int | None, data: bytes) -> Any:
    if form == IMAGE:
        return Path(os.fsdecode(data))
    values = np.frombuffer(data, "<f4")
    if form == DENSE:
        return values
    half = len(values) // 2
    return {"indices": values[:half].view("<i4"), "values": values[half:], "dim": dim}
