"""How a delimited file is written: its delimiter, decimal mark, header, and what stands above that."""

import csv
import re
from collections import Counter
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from afterlabel_server.cli.files import duck
from afterlabel_server.cli.files.cells import number
from afterlabel_server.cli.files.table import BadFile, Options
from afterlabel_server.cli.output import note

SAMPLE_ROWS = 200
_COMMA = re.compile(r"[+-]?\d*,\d+([eE][+-]?\d+)?")
_POINT = re.compile(r"[+-]?\d*\.\d+([eE][+-]?\d+)?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


class Dialect(NamedTuple):
    delimiter: str
    decimal: str
    header: list[str] | int
    """The names, or only their number."""
    skip: int
    """The lines before the first example."""


def detect(lines: list[str], options: Options) -> Dialect:
    delimiter = (options.delimiter or _sniff(lines)).replace("\\t", "\t")
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise BadFile("--delimiter takes one character, or \\t.")
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows: list[tuple[int, list[str]]] = []
    before = 0
    try:
        for row in reader:
            if any(row := [cell.strip() for cell in row]):
                rows.append((before, row))
            before = reader.line_num
            if len(rows) == SAMPLE_ROWS:
                break
    except csv.Error as error:
        raise BadFile(f"row {before + 1}: {error}. Look for a quote that is not closed.") from None
    if not rows:
        raise BadFile("it holds no rows.")
    start = _start([row for _, row in rows], options)
    if start:
        note(f"The table starts in row {rows[start][0] + 1}; what stands above it is taken for a title.")
    first, *body = [row for _, row in rows[start:]]
    has_header = _is_header(first, body, options) if options.header is None else options.header
    decimal = options.decimal or _decimal(body if has_header else [first, *body], delimiter)
    if has_header:
        return Dialect(delimiter, decimal, first, rows[start + 1][0] if body else before)
    return Dialect(delimiter, decimal, len(first), rows[start][0])


def _sniff(lines: list[str]) -> str:
    sample = list(islice((line for line in lines if re.search(r"[,;\t|]", line)), SAMPLE_ROWS))
    if not sample:
        return " "
    # DuckDB would take a title for the header of one column.
    sample = sample[-max(2, len(sample) // 2) :]
    # With decimal commas, a comma would split the rows evenly too. So digits are joined across it first.
    if sum(";" in line or "\t" in line for line in sample) > len(sample) / 2:
        sample = [re.sub(r"(?<![\d,])([+-]?\d+),(\d+)(?![\d,])", r"\1\2", line) for line in sample]
    with TemporaryDirectory() as folder:
        path = Path(folder, "sample.csv")
        path.write_text("".join(sample), "utf-8")
        sql = "SELECT Delimiter FROM sniff_csv(?, ignore_errors = true, all_varchar = true, max_line_size = 67108864)"
        with duck.query(sql, path) as result:
            return str(result.fetchall()[0][0])


def _names_a_role(row: list[str], options: Options) -> bool:
    roles = {name.casefold() for name in ("label", options.label) if name and not name.isdecimal()}
    if options.remembered and set(options.remembered) <= set(row):
        return True
    return len(row) > 1 and any(cell.casefold() in roles for cell in row)


def _start(rows: list[list[str]], options: Options) -> int:
    """The header, or else the first example: past any title."""
    width = Counter(sum(map(bool, row)) for row in reversed(rows)).most_common(1)[0][0]
    for index, row in enumerate(rows):
        if _names_a_role(row, options) and sum(map(bool, row)) >= width - 1:
            return index
        if sum(map(bool, row)) >= width and any(map(_is_number, row)):
            break  # below an example, "label" is only a word
    for index, row in enumerate(rows):
        filled = [cell for cell in row if cell]
        if len(filled) >= max(width - 1, min(width, 2)) or any(map(_is_number, filled[:1])):
            return index
    return 0


def _is_number(cell: str) -> bool:
    return number(cell) is not None or number(cell, ",") is not None


def _is_header(first: list[str], body: list[list[str]], options: Options) -> bool:
    if _names_a_role(first, options) or "id" in map(str.casefold, first):
        return True
    above = [cell for cell, below in zip(first, body[0], strict=False) if _is_number(below)] if body else []
    above = above or first
    return sum(not _is_number(cell) for cell in above) > len(above) / 2


def _decimal(rows: list[list[str]], delimiter: str) -> str:
    cells = [cell for row in rows for cell in row]
    commas = list(filter(_COMMA.fullmatch, cells))
    if len(commas) <= sum(1 for _ in filter(_POINT.fullmatch, cells)):
        return "."
    # Only beside semicolons is 1,234 surely not a thousand.
    return "," if delimiter == ";" or not all(map(_THOUSANDS.fullmatch, commas)) else "."
