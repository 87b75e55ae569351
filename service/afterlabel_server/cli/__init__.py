"""The command line. Each command imports what it needs, so that `--help` stays quick."""

from typing import Annotated, Any

import typer

app = typer.Typer(
    name="afterlabel",
    help="Predict now, and learn when the label arrives.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _option(name: str, help: str, default: str | bool = False) -> Any:
    flag = "--" + name.replace("_", "-")
    return typer.Option(flag, envvar=f"AFTERLABEL_{name.upper()}", help=help, show_default=default)


@app.command()
def serve(
    context: typer.Context,
    host: Annotated[
        str | None, _option("host", "Any but a loopback address needs a key.", "127.0.0.1")
    ] = None,
    port: Annotated[int | None, _option("port", "The port to listen on.", "8000")] = None,
    workers: Annotated[int | None, _option("workers", "Processes; one for each core at most.", "1")] = None,
    store: Annotated[
        str | None, _option("store", "A SQLite file, or a redis:// URL.", "a file in your data folder")
    ] = None,
    api_key: Annotated[
        str | None, _option("api_key", "The admin key. Prefer the variable: other users can see arguments.")
    ] = None,
    key_prefix: Annotated[str | None, _option("key_prefix", "Starts every Redis key.", "afterlabel")] = None,
    accept_label_loss: Annotated[
        bool | None, _option("accept_label_loss", "Run on a Redis that could lose acknowledged labels.")
    ] = None,
    wait_replicas: Annotated[
        int | None, _option("wait_replicas", "Redis replicas that must confirm a write first.", "0")
    ] = None,
    worker_budget: Annotated[
        str | None, _option("worker_budget", "Memory for each worker's copies of models.", "1GiB")
    ] = None,
    store_budget: Annotated[
        str | None,
        _option("store_budget", "Past this size the oldest data goes.", "half of the store's room"),
    ] = None,
    metrics_models: Annotated[
        int | None, _option("metrics_models", "The most models that /metrics lists.", "1000")
    ] = None,
    log_level: Annotated[str | None, _option("log_level", "debug, info, warning or error.", "info")] = None,
) -> None:
    """Run the service."""
    from afterlabel_server.cli.serve import run

    run({name: value for name, value in context.params.items() if value is not None})


@app.command()
def demo() -> None:
    """Watch four learners learn handwritten digits through a running service."""
    from afterlabel_server.cli.demo import run

    run()
