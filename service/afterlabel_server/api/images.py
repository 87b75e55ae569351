"""Lets an image stand where a route takes features."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import msgspec

from afterlabel_server.engine.engine import Engine
from afterlabel_server.model.entries import Attached
from afterlabel_server.problems import Problem

T = TypeVar("T")


async def seen(
    engine: Engine, name: str, rows: list[Any], keep: bool, then: Callable[[list[Any]], Awaitable[T]]
) -> T:
    """Each row that is not a Problem has a Picture as its `features`."""
    good = [row for row in rows if not isinstance(row, Problem)]
    found = await engine.pictures.see(name, [row.features for row in good], keep)

    def filled(row: Any, sight: Any) -> Any:
        if isinstance(sight, Problem):
            return sight
        attached = row.attached
        if sight.thumbnail:
            attached = msgspec.structs.replace(attached or Attached(), thumbnail=sight.thumbnail)
        return row._replace(features=sight.features, attached=attached)

    done = map(filled, good, found)
    return await then([row if isinstance(row, Problem) else next(done) for row in rows])


def only(rows: list[T | Problem]) -> T:
    (row,) = rows
    if isinstance(row, Problem):
        raise row
    return row
