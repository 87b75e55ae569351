"""CSV and TSV. NumPy parses the blocks that it can, and the others are read cell by cell."""

import csv
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from afterlabel_server.cli.files import text
from afterlabel_server.cli.files.cells import SWAP_MARKS
from afterlabel_server.cli.files.dialect import Dialect, detect
from afterlabel_server.cli.files.layout import Layout
from afterlabel_server.cli.files.table import BadFile, Block, Options, Table


def read(path: Path, options: Options) -> Table:
    with text.lines_of(path, options.encoding) as lines:
        dialect = detect(text.take(lines), options)
    layout = Layout(dialect.header, options, decimal=dialect.decimal)
    return Table(_blocks(path, dialect, layout), layout.columns)


def _blocks(path: Path, dialect: Dialect, layout: Layout) -> Iterator[Block]:
    with text.lines_of(path, layout.options.encoding) as lines:
        done = sum(1 for _ in islice(lines, dialect.skip))
        while taken := text.take(lines):
            block, count = _at_once(taken, done, dialect, layout), len(taken)
            if block is None:
                places, rows, count = _split(taken, lines, done, dialect.delimiter, layout)
                block = layout.block(places, rows) if rows else None
            if block:
                yield block
            done += count


def _at_once(lines: list[str], done: int, dialect: Dialect, layout: Layout) -> Block | None:
    kept = {place: line for place, line in enumerate(lines, done + 1) if not line.isspace()}
    if not kept or layout.vector is not None or any(line.count('"') % 2 for line in lines):
        return None
    swap = SWAP_MARKS if dialect.decimal == "," else {}
    texts: dict[int, list[Any]] = {each: [] for each in set(range(len(layout.names))) - set(layout.features)}

    def keeper(column: list[str]) -> Callable[[str], float]:
        def keep(cell: str) -> float:
            column.append(cell.translate(swap))
            return 0.0

        return keep

    try:
        values = np.loadtxt(
            [line.translate(swap) for line in kept.values()] if swap else list(kept.values()),
            delimiter=dialect.delimiter.translate(swap),
            converters={each: keeper(column) for each, column in texts.items()},
            quotechar='"',
            comments=None,
            ndmin=2,
        )
    except ValueError:
        return None
    # Unlike `csv`, NumPy keeps the quotes of a cell that starts with a space.
    spaced = any(cell.lstrip().startswith('"') for column in texts.values() for cell in column)
    if spaced or values.shape != (len(kept), len(layout.names)):
        return None
    places = list(kept)
    return layout.join(places, layout.matrix(places, values[:, layout.features]), texts)


def _split(
    taken: list[str], rest: Iterator[str], done: int, delimiter: str, layout: Layout
) -> tuple[list[int], list[list[str]], int]:
    """Also gives the number of lines read, since a quoted cell may run on into `rest`."""
    reader = csv.reader(chain(taken, rest), delimiter=delimiter, skipinitialspace=True, strict=True)
    places, rows, width = [], [], len(layout.names)
    needed = max(position for position, name in enumerate(layout.names, 1) if name)
    while reader.line_num < len(taken):
        place = done + reader.line_num + 1
        try:
            row = next(reader)
        except csv.Error as error:
            raise BadFile(
                f"row {place}: {error}. Look for a stray quote, or one that is not closed."
            ) from None
        if not any(map(str.strip, row)):
            continue
        if len(row) < needed or any(map(str.strip, row[width:])):
            raise BadFile(
                f"row {place} has {len(row)} cells, but there are {width} columns. "
                f"Look for a cell that is missing, or a {delimiter!r} that needs quotes."
            )
        places.append(place)
        rows.append(row + [""] * (width - len(row)))
    return places, rows, reader.line_num
