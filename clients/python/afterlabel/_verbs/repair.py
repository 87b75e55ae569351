"""Take labels back, change classes, and return to an earlier version."""

from collections.abc import Iterable
from datetime import datetime
from typing import Any

from .._inputs import scalar
from .._wire import Scope, Steps, invalid, segment
from ..records import Change, Snapshot
from ..results import Prediction, Predictions
from .past import events
from .rebuilds import edit


def retract(
    scope: Scope,
    /,
    ids: Any = None,
    *,
    source: str | None = None,
    from_version: int | None = None,
    to_version: int | None = None,
    since: datetime | float | None = None,
    until: datetime | float | None = None,
    dry_run: bool = False,
    wait: bool = True,
) -> Steps[Change]:
    """Make it as if the labels that meet every given condition had never come. Ranges include both ends.

    Args:
        ids: One id or `Prediction`, or up to 10,000.
        source: Who or what gave the labels.
        from_version: The first version.
        to_version: The last version.
        since: Unix time, or a datetime. One with no zone is in this machine's.
        until: Likewise.
        dry_run: Only count them.
        wait: Return only once the change is in effect.
    """
    conditions = {
        "ids": None if ids is None else _ids(ids),
        "source": source,
        "from_version": from_version,
        "to_version": to_version,
        "since": since.timestamp() if isinstance(since, datetime) else since,
        "until": until.timestamp() if isinstance(until, datetime) else until,
    }
    for name in "from_version", "to_version", "since", "until":
        # NaN would travel as null, and so widen the retraction.
        if conditions[name] is not None:
            conditions[name] = scalar(conditions[name], name)
    return edit(scope, "POST", "/retract", conditions | {"dry_run": dry_run}, wait)


def _ids(ids: Any) -> list[Any]:
    if isinstance(ids, Predictions):
        ids = ids.ids
    many = ids if isinstance(ids, Iterable) and not isinstance(ids, str | bytes) else [ids]
    return [scalar(each.id if isinstance(each, Prediction) else each, "id") for each in many]


def _classes(scope: Scope, verb: str, wait: bool, **labels: Any) -> Steps[Change]:
    body = {name: scalar(label, name) for name, label in labels.items()}
    return edit(scope, "POST", f"/classes/{verb}", body, wait)


def add_class(scope: Scope, /, label: Any, *, wait: bool = True) -> Steps[Change]:
    """Add a class, also where new ones are refused, or bring a retired one back."""
    return _classes(scope, "add", wait, label=label)


def rename_class(scope: Scope, /, label: Any, to: Any, *, wait: bool = True) -> Steps[Change]:
    """Answer a class under another name. The old one stays as an alias."""
    return _classes(scope, "rename", wait, label=label, to=to)


def merge_classes(scope: Scope, /, label: Any, into: Any, *, wait: bool = True) -> Steps[Change]:
    """Make it as if every label of one class had been of the other. The old name stays as an alias."""
    return _classes(scope, "merge", wait, label=label, into=into)


def retire_class(scope: Scope, /, label: Any, *, wait: bool = True) -> Steps[Change]:
    """Stop answering a class and taking its labels. Its history stays."""
    return _classes(scope, "retire", wait, label=label)


def snapshot(scope: Scope, /, name: str, version: int | None = None) -> Steps[Snapshot]:
    """Name a version, by default the newest. A name that is taken keeps its version."""
    reply = yield from scope.send("PUT", f"{_snapshot(name)}?wait=false", {"version": version}, once=True)
    return reply.result(Snapshot)


def snapshots(scope: Scope, /) -> Steps[list[Snapshot]]:
    """The named versions."""
    return (yield from scope.send("GET", "/snapshots")).result(list[Snapshot])


def delete_snapshot(scope: Scope, /, name: str) -> Steps[None]:
    """Forget a name. Its version stays in the history."""
    (yield from scope.send("DELETE", f"{_snapshot(name)}?wait=false", once=True)).check()


def _snapshot(name: str) -> str:
    return f"/snapshots/{segment(name, 'snapshot')}"


def rollback(
    scope: Scope, /, to: int | str | Snapshot, *, dry_run: bool = False, wait: bool = True
) -> Steps[Change]:
    """Make the model what it was at a version or a snapshot. `dry_run` only counts the labels since then."""
    body = {"to": to.version if isinstance(to, Snapshot) else to, "dry_run": dry_run}
    return edit(scope, "POST", "/rollback", body, wait)


def undo_rollback(scope: Scope, /, *, dry_run: bool = False, wait: bool = True) -> Steps[Change]:
    """Roll back to the version just before the last rollback. That takes back what was learned since."""
    versions = [event.version for event in (yield from events(scope)) if event.kind == "rolled_back"]
    if not versions:
        raise invalid("this model's events hold no rollback to undo; roll back to a version instead")
    return (yield from rollback(scope, versions[-1] - 1, dry_run=dry_run, wait=wait))
