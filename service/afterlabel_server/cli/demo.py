"""`afterlabel demo`."""

import sys
from typing import Annotated

import typer


def demo(
    stay: Annotated[
        bool | None,
        typer.Option(
            "--stay/--no-stay",
            envvar="AFTERLABEL_STAY",
            help="Go on learning, with the dashboard up, until Ctrl-C.",
            show_default="only at a terminal",
        ),
    ] = None,
) -> None:
    """Watch five learners learn handwritten digits, meet a drift and recover."""
    from afterlabel_server.cli.digits import run

    run(sys.stdout.isatty() if stay is None else stay)
