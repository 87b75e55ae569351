"""The bar on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn


@contextmanager
def bar(
    title: str, total: int | None = None, shown: bool = True
) -> Iterator[Callable[[int, float | None], None]]:
    """Gives a function to call with the rows just done, and the accuracy so far."""
    console = Console(stderr=True)
    columns = TextColumn(title), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), "{task.description}"
    hidden = not (shown and console.is_terminal)
    with Progress(
        *columns, console=console, transient=True, redirect_stdout=False, disable=hidden
    ) as display:
        task = display.add_task("", total=total)
        yield lambda rows, accuracy: display.update(
            task, advance=rows, description="" if accuracy is None else f"accuracy {accuracy:.1%}"
        )
