"""Parquet, through DuckDB."""

from collections.abc import Iterator
from pathlib import Path

from afterlabel_server.cli.files import duck
from afterlabel_server.cli.files.layout import Layout
from afterlabel_server.cli.files.table import BadFile, Block, Options, Table, rows_per_block

# A folder named key=value would otherwise add a column.
_ROWS = "FROM read_parquet(?, hive_partitioning = false)"


def read(path: Path, options: Options) -> Table:
    with duck.query(f"{_ROWS} LIMIT 1", path) as result:
        # pandas stores its index under such a name.
        names = ["" if name.startswith("__index_level_") else name for name, *_ in result.description]
        first = result.fetchone()
    if first is None:
        raise BadFile("it holds no rows.")
    layout = Layout(names, options, first)
    width = sum(len(cell) if isinstance(cell, list | tuple) else 1 for cell in first)
    return Table(_blocks(path, layout, rows_per_block(width)), layout.columns)


def _blocks(path: Path, layout: Layout, size: int) -> Iterator[Block]:
    with duck.query(_ROWS, path) as result:
        place = 1
        while rows := result.fetchmany(size):
            yield layout.block(range(place, place + len(rows)), rows)
            place += len(rows)
