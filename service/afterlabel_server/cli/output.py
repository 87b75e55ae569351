"""Results for people and for programs. Users' text never acts as markup, an escape or a formula."""

import json
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

import typer

_TIMES = ("at", "lease_until")


def plain(text: str) -> str:
    """With control characters spelt out, so that a terminal shows them and does not obey them."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def note(text: str) -> None:
    typer.echo(plain(text), err=True)


def csv_cell(value: Any) -> Any:
    """Text that a spreadsheet would run gets a leading apostrophe. Numbers stay numbers."""
    if isinstance(value, dict | list):
        return json.dumps(value)
    if not isinstance(value, str):
        return value
    text = plain(value)
    return f"'{text}" if text.lstrip().startswith(tuple("=+-@＝＋－＠")) else text


def show(result: Any, as_json: bool, fields: Sequence[str] = ()) -> None:
    """`fields` may be paths, such as `recent.accuracy`."""
    import msgspec

    data = msgspec.to_builtins(result)
    if as_json:
        typer.echo(json.dumps(data))
    elif isinstance(data, list):
        _records(data, fields)
    else:
        pairs = {field: _pick(data, field) for field in fields or data}
        tables = {field: value for field, value in pairs.items() if _is_table(value)}
        table([[field, _cell(field, value)] for field, value in pairs.items() if field not in tables])
        for field, rows in tables.items():
            typer.echo(f"\n{field}")
            _records(rows, ())


def table(rows: Sequence[Sequence[str]]) -> None:
    """Never cut or wrapped, so that each row stays one line for grep."""
    cells = [[plain(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        typer.echo("  ".join(map(str.ljust, row, widths)).rstrip())


def _records(rows: list[dict[str, Any]], fields: Sequence[str]) -> None:
    if not rows:
        return note("None.")
    names = fields or list(dict.fromkeys(name for row in rows for name in row))
    body = [[_cell(name, _pick(row, name)) for name in names] for row in rows]
    return table([[name.upper() for name in names], *body])


def _is_table(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _pick(data: Any, path: str) -> Any:
    for step in path.split("."):
        data = data and data.get(step)
    return data


def _cell(field: str, value: Any) -> str:
    if value is None or value in ([], {}):
        return "-"
    if isinstance(value, float):
        if field.rpartition(".")[2] in _TIMES:
            return f"{datetime.fromtimestamp(value, UTC):%Y-%m-%dT%H:%M:%SZ}"
        return f"{value:.0f}" if abs(value) >= 1e4 else f"{value:.4g}"
    if isinstance(value, dict):
        return " ".join(_pairs(value))
    if isinstance(value, list | tuple):
        return ", ".join(_cell("", each) for each in value)
    return json.dumps(value) if isinstance(value, bool) else str(value)


def _pairs(value: dict[str, Any]) -> Iterator[str]:
    return (f"{name}={_cell('', each)}" for name, each in value.items() if each is not None)
