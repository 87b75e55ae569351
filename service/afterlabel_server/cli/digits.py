"""The demo: five learners meet handwritten digits, one at a time, through a real server."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import webbrowser
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import count, pairwise
from pathlib import Path
from typing import Any

import numpy as np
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
    "auto": "auto",
}
DIGITS = 800
REPORT_AT = (10, 25, 50, 100, 200, 400)
DRIFT_STEPS = (0, 25, 100, 400, 900)
START_SECONDS = 60
NEXT = """
What to try next

  Start a server, and open its dashboard at http://127.0.0.1:8000/
    scripts/run serve        (or, once installed: afterlabel serve)

  Teach it from Python
    from afterlabel import Client
    model = Client().create("pets")
    prediction = model.predict([0.1, 0.7, 0.2])
    model.feedback(prediction, "dog")
    print(model.predict([0.1, 0.6, 0.3]).label)

  The SDK's manual is docs/sdk.md."""


def run(stay: bool) -> None:
    # Without this, `kill` would skip the clean-up and leave the server running.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    console = Console(highlight=False, markup=False)
    images, digits = shuffle(*load_digits(return_X_y=True), random_state=0)
    shifted = (digits + 1) % 10
    console.print("Starting a temporary server...")
    with _server() as url, Client(url, api_key="") as client:
        console.print(
            f"Streaming {DIGITS:,} handwritten digits (8x8 pixels; Alpaydin and Kaynak) to {url}.\n"
            "Each model answers first, and is told the true digit afterwards.\n"
        )
        models = [client.create(name, learner=learner) for name, learner in LEARNERS.items()]
        _stream(console, models, images[:DIGITS], digits[:DIGITS])
        _drift(console, models, images[DIGITS:], shifted[DIGITS:])
        if stay:
            with suppress(KeyboardInterrupt):
                console.print(
                    f"\nThe dashboard is at {url}/\n"
                    "The models go on learning, from digits that repeat with noise. Ctrl-C ends the demo."
                )
                _open_browser(url)
                _keep_learning(models, images, shifted)
        else:
            console.print("\nWith --stay, the demo goes on and shows these models on the dashboard.")
    console.print(NEXT)


def _drift(console: Console, models: list[Model], images: Any, digits: Any) -> None:
    console.print("\nNow a drift: without warning, every 0 is labelled 1, every 1 is 2, and so on.\n")
    table = _table("Share of right answers after the drift", "Digits since", [])
    for start, end in pairwise(DRIFT_STEPS):
        mistakes = [model.learn_many(images[start:end], digits[start:end]).mistakes for model in models]
        table.add_row(f"{start + 1}-{end}", *(f"{1 - wrong / (end - start):.1%}" for wrong in mistakes))
    table.add_row("Drift alerts", *(str(model.metrics().drift.alerts) for model in models))
    console.print(table)
    console.print("An average over all time is slow to forget. The others follow the change.")


def _open_browser(url: str) -> None:
    # With no display, Python would start a text browser in this terminal.
    display = sys.platform != "linux" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if sys.stdout.isatty() and display:
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()


def _keep_learning(models: list[Model], images: Any, digits: Any) -> None:
    rng = np.random.default_rng(0)
    for seen in count():
        at = rng.integers(len(digits))
        image = (images[at] + rng.normal(0, 1.5, 64)).clip(0, 16).round()
        for model in models:
            if seen % 25:
                model.feedback(model.predict(image), digits[at], source="demo")
            else:
                model.predict(image, metadata={"label": int(digits[at])})  # left for the review queue
        time.sleep(0.1)


def _stream(console: Console, models: list[Model], images: Any, digits: Any) -> None:
    right = [0] * len(models)
    history: list[list[str]] = []
    table = partial(_table, "Share of all answers so far that were right", "Digits seen")
    # Where the output is not a terminal, Live prints only the finished table.
    with Live(table(history), console=console) as live:
        for seen, (image, digit) in enumerate(zip(images, digits, strict=True), start=1):
            for place, model in enumerate(models):
                prediction = model.predict(image)
                right[place] += bool(model.feedback(prediction, digit).correct)
            row = [f"{seen:,}", *(f"{hits / seen:.1%}" for hits in right)]
            live.update(table([*history, row]))
            if seen in REPORT_AT:
                history.append(row)


def _table(title: str, first: str, rows: list[list[str]]) -> Table:
    table = Table(title=title)
    for heading in (first, *LEARNERS):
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
