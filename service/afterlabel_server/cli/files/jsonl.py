"""JSON Lines: an object a line. The first one's keys are the columns."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from afterlabel_server.cli.files import text
from afterlabel_server.cli.files.layout import Layout
from afterlabel_server.cli.files.table import BadFile, Block, Options, Table, listing
from afterlabel_server.cli.output import note


def read(path: Path, options: Options) -> Table:
    for lines in text.numbered(path, options.encoding):
        first = _record(*lines[0])
        layout = Layout(list(first), options, list(first.values()))
        return Table(_blocks(path, list(first), layout), layout.columns)
    raise BadFile("it holds no rows.")


def _blocks(path: Path, keys: list[str], layout: Layout) -> Iterator[Block]:
    known, told = set(keys), False
    for lines in text.numbered(path, layout.options.encoding):
        rows = []
        for place, line in lines:
            record = _record(place, line)
            if not told and (others := record.keys() - known):
                note(
                    f"Keys not used, since the first row lacks them: {listing(sorted(others))} in row {place}."
                )
                told = True
            rows.append(list(map(record.get, keys)))
        yield layout.block([place for place, _ in lines], rows)


def _record(place: int, line: str) -> dict[str, Any]:
    try:
        record = json.loads(line)
        if "\\ud" in line.lower():
            json.dumps(record, ensure_ascii=False).encode()  # refuses a lone surrogate
    except (ValueError, RecursionError) as error:
        cause = (
            f"{error.msg} at character {error.pos + 1}" if isinstance(error, json.JSONDecodeError) else error
        )
        raise BadFile(f"row {place} is not JSON ({cause}). Write one whole object on each line.") from None
    if not isinstance(record, dict):
        raise BadFile(f"row {place} is not a JSON object. Write one on each line, with no list around them.")
    return record
