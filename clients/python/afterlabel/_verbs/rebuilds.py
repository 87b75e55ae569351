"""Send an edit, and follow the rebuild that it causes."""

from typing import Any

from .._progress import bar
from .._wire import Scope, Steps
from ..records import Change, Rebuild

POLL_SECONDS = 1.0


def status(scope: Scope, /) -> Steps[Rebuild]:
    """Whether edits wait for a rebuild, and how far that has come."""
    return (yield from scope.send("GET", "/rebuild")).result(Rebuild)


def wait(scope: Scope, /, version: int | None = None, *, progress: bool = True) -> Steps[Rebuild]:
    """Return once the edits up to `version` are in effect; by default, all that there are now."""
    query = f"/rebuild?wait={min(POLL_SECONDS, scope.timeout / 2):f}"
    with bar("Rebuilding", 100, progress) as report:
        while True:
            target = "" if version is None else f"&version={int(version)}"
            state = (yield from scope.send("GET", query + target)).result(Rebuild)
            version = state.version if version is None else version
            if not state.rebuilding or state.honoured_version >= version:
                report(100)
                return state
            report(int(100 * (state.progress or 0)))


def edit(scope: Scope, method: str, route: str, body: Any = None, waits: bool = True) -> Steps[Change]:
    # Short polls can show progress and fit any `timeout`, which one long request would not.
    change = (yield from scope.send(method, f"{route}?wait=false", body, once=True)).result(Change)
    if change.rebuilding and waits:
        yield from wait(scope, change.version)
        change.rebuilding = False
    return change
