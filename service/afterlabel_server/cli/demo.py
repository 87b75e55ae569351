"""`afterlabel demo`."""


def demo() -> None:
    """Watch four learners learn handwritten digits through a running service."""
    from afterlabel_server.cli.digits import run

    run()
