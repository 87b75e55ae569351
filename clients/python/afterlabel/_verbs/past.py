"""What has happened to a model, and what still waits for a label."""

from tempfile import TemporaryFile
from typing import Any

import msgspec
import numpy as np

from .._files import Path, replacing
from .._inputs import scalar
from .._wire import Scope, Steps, query
from ..records import Event, History, Known, Review


def events(scope: Scope, /) -> Steps[list[Event]]:
    """What changed the model, when and by which key; and its drift alerts. Oldest first."""
    return (yield from scope.send("GET", "/events")).result(list[Event])


def review(
    scope: Scope, /, count: int = 10, *, random: float = 0.1, lease_seconds: float = 300
) -> Steps[Review]:
    """Take the pending predictions that are most worth a label. Give `feedback` for their ids.

    Args:
        count: At most this many, up to 200.
        random: The share to draw at random rather than by doubt.
        lease_seconds: How long no other call gets these items.
    """
    body = {"count": count, "random": random, "lease_seconds": lease_seconds}
    return (yield from scope.send("POST", "/review", body)).result(Review)


def look_up(scope: Scope, /, id: Any) -> Steps[Known]:
    """The answer that an id got, its metadata, and its label if it has one."""
    plain = msgspec.to_builtins(scalar(id, "id"))
    return (yield from scope.send("GET", f"/prediction{query(id=plain)}")).result(Known)


def history(
    scope: Scope, /, *, after: int = 0, source: str | None = None, features: bool = True
) -> Steps[History]:
    """The kept labels as they stand now, in memory.

    Args:
        after: Only later versions. If negative, it is counted back from the newest.
        source: Only this source's labels.
        features: Without them it is much smaller, and has no `X`.
    """
    rows: list[dict[str, Any]] = []
    vectors: list[Any] = []
    with TemporaryFile() as file:
        yield from scope.download(f"/history{query(after=after, source=source, features=features)}", file)
        file.seek(0)
        for line in file:
            rows.append(msgspec.json.decode(line))
            if features:
                vector = rows[-1].pop("features")
                vectors.append(vector if isinstance(vector, dict) else np.array(vector, np.float32))
    return History(rows, vectors if features else None)


def save_history(
    scope: Scope, /, path: Path, *, after: int = 0, source: str | None = None, features: bool = True
) -> Steps[None]:
    """Write `history` to a file as JSON Lines, in little memory. The file appears whole or not at all."""
    with replacing(path) as file:
        yield from scope.download(f"/history{query(after=after, source=source, features=features)}", file)
