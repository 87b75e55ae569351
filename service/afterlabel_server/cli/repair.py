"""Commands that correct and retract labels, and go back to earlier versions."""

from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from afterlabel_server.cli.output import note
from afterlabel_server.cli.shared import Name, Wait, Yes, command, confirm

if TYPE_CHECKING:
    from afterlabel import Client

app = typer.Typer()
snapshots = typer.Typer(help="Name versions to roll back to.", no_args_is_help=True)
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only count the labels.")]
Title = Annotated[str, typer.Argument(metavar="SNAPSHOT", help="The snapshot's name.")]


def _time(text: str | None) -> datetime | None:
    try:
        return None if text is None else datetime.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter(
            f"{text!r} is not a time such as 2025-03-01T14:30 or 2025-03-01T14:30Z"
        ) from None


@command(app, fields="id status label predicted version")
def feedback(
    client: "Client",
    name: Name,
    id: Annotated[str, typer.Argument(help="The prediction's id.")],
    label: Annotated[str, typer.Argument(help="Its true label.")],
    replace: Annotated[bool, typer.Option("--replace", help="Correct the label that it has.")] = False,
    source: Annotated[str | None, typer.Option(help="Who or what gave the label.")] = None,
    wait: Wait = True,
) -> Any:
    """Label one prediction, or correct its label."""
    from afterlabel import Model

    return Model(client, name).feedback(id, label, source=source, replace=replace, wait=wait)


@command(app)
def retract(
    client: "Client",
    name: Name,
    ids: Annotated[list[str] | None, typer.Option("--id", help="This id's label; repeat it.")] = None,
    source: Annotated[str | None, typer.Option(help="This source's labels.")] = None,
    from_version: Annotated[int | None, typer.Option(help="The first version.")] = None,
    to_version: Annotated[int | None, typer.Option(help="The last version.")] = None,
    since: Annotated[str | None, typer.Option(help="ISO 8601; local time if it has no zone.")] = None,
    until: Annotated[str | None, typer.Option(help="Likewise.")] = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    wait: Wait = True,
) -> Any:
    """Take back the labels that meet every given condition."""
    from afterlabel import Model

    chosen = partial(
        Model(client, name).retract,
        ids or None,
        source=source,
        from_version=from_version,
        since=_time(since),
        until=_time(until),
    )
    preview = chosen(to_version=to_version, dry_run=True)
    if dry_run or not preview.labels:
        return preview
    confirm(f"This takes back {preview.labels:,} labels of {name!r}.", yes)
    # Labels that came while the question stood were not agreed to.
    return chosen(to_version=min(preview.version, to_version or preview.version), wait=wait)


@command(app)
def rollback(
    client: "Client",
    name: Name,
    to: Annotated[str | None, typer.Argument(help="A version, or a snapshot's name.")] = None,
    snapshot: Annotated[
        bool, typer.Option("--snapshot", help="TO is a name, although it is all digits.")
    ] = False,
    undo: Annotated[bool, typer.Option("--undo", help="Go to just before the last rollback.")] = False,
    dry_run: DryRun = False,
    yes: Yes = False,
    wait: Wait = True,
) -> Any:
    """Make a model what it was, or undo that."""
    if undo == (to is not None):
        raise typer.BadParameter("give a version, a snapshot's name or --undo, and only one of them")
    model = client.model(name)
    target = int(to) if to and to.isdecimal() and not snapshot else to
    go = model.undo_rollback if target is None else partial(model.rollback, target)
    preview = go(dry_run=True)
    if dry_run:
        return preview
    effect = (
        f"restores what the last rollback of {name!r} took back"
        if undo
        else f"returns {name!r} to {target!r}"
    )
    confirm(f"This {effect}, and takes back {preview.labels:,} labels and any edits since.", yes)
    return go(wait=wait)


@command(app)
def rebuild(
    client: "Client",
    name: Name,
    wait: Annotated[bool, typer.Option("--wait", help="Wait for it to end.")] = False,
) -> Any:
    """Show how far a rebuild has come."""
    model = client.model(name)
    return model.wait_for_rebuild() if wait else model.rebuild_status()


@command(snapshots)
def save(
    client: "Client",
    name: Name,
    title: Title,
    version: Annotated[int | None, typer.Option(help="By default the newest.")] = None,
) -> Any:
    """Give a version a name."""
    return client.model(name).snapshot(title, version)


@command(snapshots, "list")
def list_snapshots(client: "Client", name: Name) -> Any:
    """Show the named versions."""
    return client.model(name).snapshots()


@command(snapshots, json=False)
def delete(client: "Client", name: Name, title: Title) -> None:
    """Forget a name. Its version stays in the history."""
    model = client.model(name)
    versions = {each.name: each.version for each in model.snapshots()}
    model.delete_snapshot(title)
    note(f"Deleted the name {title!r} of version {versions.get(title)}.")
