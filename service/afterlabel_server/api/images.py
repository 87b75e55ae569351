"""Lets an image stand where a route takes features."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import msgspec

from afterlabel_server.engine.engine import Engine
from afterlabel_server.engine.pictures import Picture
from afterlabel_server.model.entries import Attached
from afterlabel_server.problems import Problem

T = TypeVar("T")


async def seen(
    engine: Engine, name: str, rows: list[Any], keep: bool, then: Callable[[list[Any]], Awaitable[T]]
) -> T:
    """Each row is a Problem, or a list with a Picture in it and its attachments last."""
    good = [row for row in rows if not isinstance(row, Problem)]
    places = [next(at for at, cell in enumerate(row) if isinstance(cell, Picture)) for row in good]
    found = await engine.pictures.see(name, [row[at] for row, at in zip(good, places, strict=True)], keep)

    def filled(row: Any, at: int, sight: Any) -> Any:
        if isinstance(sight, Problem):
            return sight
        cells = [*row[:at], sight.features, *row[at + 1 :]]
        if sight.thumbnail:
            cells[-1] = msgspec.structs.replace(cells[-1] or Attached(), thumbnail=sight.thumbnail)
        return row._make(cells) if hasattr(row, "_make") else tuple(cells)

    done = map(filled, good, places, found)
    return await then([row if isinstance(row, Problem) else next(done) for row in rows])


def only(rows: list[T | Problem]) -> T:
    (row,) = rows
    if isinstance(row, Problem):
        raise row
    return row
