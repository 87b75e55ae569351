"""`afterlabel serve`: its options."""

from typing import Annotated

import typer

from afterlabel_server.cli.shared import option


def serve(
    context: typer.Context,
    host: Annotated[
        str | None, option("host", "Any but a loopback address needs a key.", "127.0.0.1")
    ] = None,
    port: Annotated[int | None, option("port", "The port to listen on.", "8000")] = None,
    workers: Annotated[int | None, option("workers", "Processes; one for each core at most.", "1")] = None,
    store: Annotated[
        str | None, option("store", "A SQLite file, or a redis:// URL.", "a file in your data folder")
    ] = None,
    api_key: Annotated[
        str | None, option("api_key", "The admin key. Prefer the variable: other users can see arguments.")
    ] = None,
    key_prefix: Annotated[str | None, option("key_prefix", "Starts every Redis key.", "afterlabel")] = None,
    accept_label_loss: Annotated[
        bool | None, option("accept_label_loss", "Run on a Redis that could lose acknowledged labels.")
    ] = None,
    wait_replicas: Annotated[
        int | None, option("wait_replicas", "Redis replicas that must confirm a write first.", "0")
    ] = None,
    worker_budget: Annotated[
        str | None, option("worker_budget", "Memory for each worker's copies of models.", "1GiB")
    ] = None,
    store_budget: Annotated[
        str | None,
        option("store_budget", "Past this size the oldest data goes.", "half of the store's room"),
    ] = None,
    metrics_models: Annotated[
        int | None, option("metrics_models", "The most models that /metrics lists.", "1000")
    ] = None,
    log_level: Annotated[str | None, option("log_level", "debug, info, warning or error.", "info")] = None,
) -> None:
    """Run the service."""
    from afterlabel_server.cli.launch import run

    run({name: value for name, value in context.params.items() if value is not None})
