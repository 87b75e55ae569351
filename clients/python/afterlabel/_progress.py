"""A progress bar on standard error that appears only once work has proved long."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

QUIET_SECONDS = 2.0


@contextmanager
def bar(title: str, total: int | None, enabled: bool) -> Iterator[Callable[[int], None]]:
    """Give a function to call with the number of rows done so far."""
    started = time.monotonic()
    draw: Callable[[int], None] | None = None

    def report(done: int) -> None:
        nonlocal draw
        if draw is None and enabled and done != total and time.monotonic() - started >= QUIET_SECONDS:
            draw = _open(stack, title, total)
        if draw is not None:
            draw(done)

    with ExitStack() as stack:
        yield report


def _open(stack: ExitStack, title: str, total: int | None) -> Callable[[int], None]:
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    display = Progress(*columns, console=Console(stderr=True), redirect_stdout=False, redirect_stderr=False)
    task = stack.enter_context(display).add_task(title, total=total)
    return lambda done: display.update(task, completed=done)
