"""What commands have in common."""

import inspect
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from afterlabel_server.cli.output import note, show

if TYPE_CHECKING:
    from afterlabel import Client


def option(name: str, help: str, default: str | bool = False) -> Any:
    """An option that is also an environment variable. `default` is only shown."""
    flag = "--" + name.replace("_", "-")
    return typer.Option(flag, envvar=f"AFTERLABEL_{name.upper()}", help=help, show_default=default)


# `choose_client` reads these two variables itself, since either flag must beat both of them.
Url = Annotated[
    str | None,
    typer.Option("--url", help="The service, or AFTERLABEL_URL. Its key is read from AFTERLABEL_API_KEY."),
]
Store = Annotated[
    str | None,
    typer.Option("--store", help="Work on this SQLite file or redis:// URL directly, or AFTERLABEL_STORE."),
]
Json = Annotated[bool, typer.Option("--json", help="Print the whole result as JSON.")]
Name = Annotated[str, typer.Argument(metavar="MODEL", help="The model's name.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]
Wait = Annotated[bool, typer.Option(help="End only once the change is in effect.")]


# The server words its remedies for callers over HTTP.
_REMEDIES = {
    "unauthorized": " This command reads it from AFTERLABEL_API_KEY.",
    "label_conflict": " On the command line, that is --replace.",
    "model_not_found": " On the command line, `models` lists them, and `learn` or `create` makes one.",
}


def fail(cause: str, *more_lines: str) -> NoReturn:
    for line in f"Error: {cause}", *more_lines:
        note(line)
    raise typer.Exit(1)


def choose_client(url: str | None, store: str | None) -> "Client":
    """A flag, else a variable, else the server at the default address, else the default store."""
    import socket
    from urllib.parse import urlsplit

    from afterlabel import Client
    from afterlabel._transports import DEFAULT_URL

    if url and store:
        raise typer.BadParameter("give --url or --store, not both")
    if not (url or store):
        url, store = os.environ.get("AFTERLABEL_URL"), os.environ.get("AFTERLABEL_STORE")
    if url:
        return Client(url)
    if store:
        return _local(store)
    address = urlsplit(DEFAULT_URL)
    try:
        socket.create_connection((address.hostname, address.port or 80), timeout=2).close()
    except ConnectionRefusedError:
        from afterlabel_server.store import default_path

        note(f"No server at {DEFAULT_URL}; using the store {default_path()}.")
        return _local(None)
    except TimeoutError:
        pass  # a busy server, whose models may well be in another store
    return Client(DEFAULT_URL)


def _local(store: str | None) -> "Client":
    from pydantic import ValidationError

    from afterlabel import Client
    from afterlabel_server.store.protocol import StoreError, Unavailable

    try:
        return Client.local(store)
    except ValidationError as error:
        fail(f"{error.errors()[0]['loc'][0]}: {error.errors()[0]['msg']}")
    except (StoreError, Unavailable) as error:
        fail(*f"the store cannot be used. {error}".splitlines())


@contextmanager
def connect(url: str | None, store: str | None = None, *, server_only: bool = False) -> Iterator["Client"]:
    """A client for one command. Any of its errors ends the command with a plain message and status 1."""
    from afterlabel import AfterlabelError, Client

    try:
        with Client(url) if server_only else choose_client(url, store) as client:
            yield client
    except AfterlabelError as error:
        fail(f"{error.detail}{_REMEDIES.get(error.code, '')} [{error.code}]")
    except BrokenPipeError:
        raise  # as after `| head`; Typer ends quietly
    except OSError as error:
        fail(f"{error}")


def command(
    app: typer.Typer, name: str | None = None, *, fields: str = "", json: bool = True
) -> Callable[[Callable[..., Any]], None]:
    """Register a function whose first parameter is a client. It gains `--url`, `--store` and `--json`.

    What it returns is printed; without `--json`, only the `fields`, if some are named.
    """

    def register(function: Callable[..., Any]) -> None:
        def run(url: str | None, store: str | None, as_json: bool = False, **arguments: Any) -> None:
            with connect(url, store) as client:
                result = function(client, **arguments)
            if result is not None:
                show(result, as_json, fields.split())

        added = [("url", Url, None), ("store", Store, None), *[("as_json", Json, False)] * json]
        _, *parameters = inspect.signature(function).parameters.values()
        parameters += [
            inspect.Parameter(each, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind)
            for each, kind, default in added
        ]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        app.command(name or function.__name__, help=inspect.getdoc(function))(run)

    return register


def confirm(effect: str, yes: bool) -> None:
    note(effect)
    if not yes:
        typer.confirm("Go on?", abort=True, err=True)


def parsed(text: str) -> Any:
    """An option that is JSON, or else a bare name."""
    import json

    if not text.lstrip().startswith(("{", "[")):
        return text
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise typer.BadParameter(f"{text[:60]!r} is not valid JSON: {error}") from None


Learner = Annotated[str | None, typer.Option(help="A learner's name, or JSON with `type` and parameters.")]
Spec = Annotated[
    str, typer.Option(help="Further fields as a JSON object, such as transform and class_weight.")
]


def spec_of(spec: str, learner: str | None) -> dict[str, Any]:
    fields = parsed(spec)
    if not isinstance(fields, dict) or {"name", "wait", "self"} & fields.keys():
        raise typer.BadParameter("--spec takes a JSON object of a spec's fields")
    return fields if learner is None else fields | {"learner": parsed(learner)}
