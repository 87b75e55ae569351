"""What commands have in common."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from afterlabel import Client


def option(name: str, help: str, default: str | bool = False) -> Any:
    """An option that is also an environment variable. `default` is only shown."""
    flag = "--" + name.replace("_", "-")
    return typer.Option(flag, envvar=f"AFTERLABEL_{name.upper()}", help=help, show_default=default)


Url = Annotated[
    str | None,
    option("url", "The service. Its key is read from AFTERLABEL_API_KEY.", "http://127.0.0.1:8000"),
]


@contextmanager
def connect(url: str | None) -> Iterator["Client"]:
    """A client for one command. Any of its errors ends the command with a plain message and status 1."""
    from afterlabel import AfterlabelError, Client

    try:
        with Client(url) as client:
            yield client
    except AfterlabelError as error:
        remedy = " This command reads it from AFTERLABEL_API_KEY." if error.code == "unauthorized" else ""
        sys.exit(f"Error: {error.detail}{remedy} [{error.code}]")
