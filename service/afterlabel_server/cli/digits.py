"""The demo: four learners meet handwritten digits, one at a time, through a real server."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.live import Live
from rich.table import Table
from sklearn.datasets import load_digits
from sklearn.utils import shuffle

from afterlabel import Client, ConnectionFailed, Model

LEARNERS: dict[str, Any] = {
    "Averaged perceptron": {"type": "perceptron", "average": True},
    "Winnow": "winnow",
    "Weighted Majority": "weighted_majority",
    "Kernel perceptron": "kernel_perceptron",
}
DIGITS = 800
REPORT_AT = (10, 25, 50, 100, 200, 400)
START_SECONDS = 60
NEXT = """
What to try next

  Start a server, and read its API at http://127.0.0.1:8000/docs
    scripts/run serve        (or, once installed: afterlabel serve)

  Teach it from Python
    from afterlabel import Client
    model = Client().create("pets")
    prediction = model.predict([0.1, 0.7, 0.2])
    model.feedback(prediction, "dog")
    print(model.predict([0.1, 0.6, 0.3]).label)

  The SDK's manual is docs/sdk.md."""


def run() -> None:
    """Watch four learners learn handwritten digits on a temporary server."""
    # Without this, `kill` would skip the clean-up and leave the server running.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    console = Console(highlight=False, markup=False)
    images, digits = shuffle(*load_digits(return_X_y=True), random_state=0, n_samples=DIGITS)
    console.print("Starting a temporary server...")
    with _server() as url, Client(url, api_key="") as client:
        console.print(
            f"Streaming {len(digits):,} handwritten digits (8x8 pixels; Alpaydin and Kaynak) to {url}.\n"
            "Each model answers first, and is told the true digit afterwards.\n"
        )
        models = [client.create(name, learner=learner) for name, learner in LEARNERS.items()]
        _stream(console, models, images, digits)
    console.print(NEXT)


def _stream(console: Console, models: list[Model], images: Any, digits: Any) -> None:
    right = [0] * len(models)
    history: list[list[str]] = []
    # Where the output is not a terminal, Live prints only the finished table.
    with Live(_table(history), console=console) as live:
        for seen, (image, digit) in enumerate(zip(images, digits, strict=True), start=1):
            for place, model in enumerate(models):
                prediction = model.predict(image)
                right[place] += bool(model.feedback(prediction, digit).correct)
            row = [f"{seen:,}", *(f"{count / seen:.1%}" for count in right)]
            live.update(_table([*history, row]))
            if seen in REPORT_AT:
                history.append(row)


def _table(rows: list[list[str]]) -> Table:
    table = Table(title="Share of all answers so far that were right")
    for heading in ("Digits seen", *LEARNERS):
        table.add_column(heading, justify="right")
    for row in rows:
        table.add_row(*row)
    return table


@contextmanager
def _server() -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    # The user's settings are meant for their own server, not for this one.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("AFTERLABEL_")}
    with tempfile.TemporaryDirectory(prefix="afterlabel-demo-") as folder:
        store, log = Path(folder, "demo.db"), Path(folder, "server.log")
        command = [
            sys.executable,
            "-m",
            "afterlabel_server",
            "serve",
            "--port",
            str(port),
            "--store",
            str(store),
        ]
        with (
            log.open("wb") as output,
            subprocess.Popen(command, env=environment, stdout=output, stderr=output) as process,
        ):
            try:
                url = f"http://127.0.0.1:{port}"
                if not _comes_up(url, process):
                    sys.exit(f"The demo's server did not start. Its log:\n{log.read_text(errors='replace')}")
                yield url
            finally:
                process.terminate()


def _comes_up(url: str, process: subprocess.Popen[bytes]) -> bool:
    end = time.monotonic() + START_SECONDS
    with Client(url, api_key="", retries=0) as client:
        while process.poll() is None and time.monotonic() < end:
            try:
                client.models()
            except ConnectionFailed:
                time.sleep(0.1)
            else:
                return True
    return False
