"""`afterlabel keys`: limited API keys, managed with the admin key."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated

import typer

from afterlabel_server.cli.shared import Url, connect

app = typer.Typer(help="Issue, list and revoke limited API keys.", no_args_is_help=True)


class Permission(StrEnum):
    predict = "predict"
    feedback = "feedback"
    read = "read"


@app.command()
def issue(
    permissions: Annotated[list[Permission], typer.Argument(help="What the key may do.")],
    prefix: Annotated[str, typer.Option(help="Only models whose names start with this.")] = "",
    name: Annotated[str, typer.Option(help="Who or what holds the key.")] = "",
    url: Url = None,
) -> None:
    """Make a key, and print its secret alone on standard output."""
    with connect(url, server_only=True) as client:
        issued = client.issue_key([each.value for each in permissions], prefix=prefix, name=name)
    typer.echo(f"Issued key {issued.id}. Its secret cannot be shown again.", err=True)
    typer.echo(issued.key)


@app.command("list")
def list_keys(url: Url = None) -> None:
    """Show the issued keys, without their secrets."""
    from rich.console import Console
    from rich.table import Table

    table = Table("ID", "NAME", "PREFIX", "PERMISSIONS", "CREATED (UTC)", box=None, pad_edge=False)
    with connect(url, server_only=True) as client:
        for key in client.keys():  # noqa: SIM118
            created = datetime.fromtimestamp(key.created, UTC)
            table.add_row(
                key.id, key.name, key.prefix, ",".join(key.permissions), f"{created:%Y-%m-%d %H:%M}"
            )
    # Wide enough that no key is cut or wrapped: each stays one line for grep.
    Console(markup=False, emoji=False, highlight=False, width=1000).print(table)


@app.command()
def revoke(id: Annotated[str, typer.Argument(help="As `keys list` shows it.")], url: Url = None) -> None:
    """Withdraw a key. Once this ends, no server accepts it."""
    with connect(url, server_only=True) as client:
        client.revoke_key(id)
    typer.echo(f"Revoked key {id}.", err=True)
