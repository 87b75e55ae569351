"""`afterlabel classes`."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from afterlabel_server.cli.shared import Name, Wait, Yes, command, confirm

if TYPE_CHECKING:
    from afterlabel import Client

app = typer.Typer(help="Add, rename, merge and retire classes.", no_args_is_help=True)
Label = Annotated[str, typer.Argument(help="A class's label.")]


def _described(client: "Client", name: str, label: str) -> str:
    """The class as a question shows it. The server judges whether it exists."""
    model = client.model(name)
    own = str(model.info().aliases.get(label, label)).strip()
    counts = {str(row.label): row.support for row in model.metrics().per_class}
    folded = {key.casefold(): count for key, count in counts.items()}
    return f"{label!r} ({counts.get(own, folded.get(own.casefold(), 0)):,} labels)"


@command(app)
def add(client: "Client", name: Name, label: Label, wait: Wait = True) -> Any:
    """Add a class, or bring a retired one back."""
    return client.model(name).add_class(label, wait=wait)


@command(app)
def rename(client: "Client", name: Name, label: Label, to: Label, wait: Wait = True) -> Any:
    """Answer a class under another name. The old one stays as an alias."""
    return client.model(name).rename_class(label, to, wait=wait)


@command(app)
def merge(
    client: "Client", name: Name, label: Label, into: Label, yes: Yes = False, wait: Wait = True
) -> Any:
    """Make it as if every label of one class had been of the other."""
    confirm(f"This merges {_described(client, name, label)} into {_described(client, name, into)}.", yes)
    return client.model(name).merge_classes(label, into, wait=wait)


@command(app)
def retire(client: "Client", name: Name, label: Label, yes: Yes = False, wait: Wait = True) -> Any:
    """Stop answering a class and taking its labels."""
    confirm(f"{name!r} will neither answer nor learn {_described(client, name, label)}.", yes)
    return client.model(name).retire_class(label, wait=wait)
