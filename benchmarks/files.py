"""`afterlabel learn` on every table, and its memory and speed on a large CSV file."""

import io
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import psutil

from benchmarks.data import Data
from benchmarks.report import Figure, progress
from benchmarks.service import sqlite_store
from tests.servers import Server

COLUMNS = 784
MB = 10**6


class Run(NamedTuple):
    report: dict[str, Any]
    command_bytes: int
    server_bytes: int


def run(data: Data, quick: bool) -> Iterator[Figure]:
    yield from _tables(data, quick)
    runs = []
    for size in (2, 20) if quick else (200, 2000):
        progress(f"files: {size:,} MB of CSV")
        with TemporaryDirectory() as folder, sqlite_store() as store, Server(store) as server:
            path = _write(Path(folder, "large.csv"), size * MB)
            runs.append(done := _learn(server, "large", path, "--learner", "perceptron"))
        rows, seconds = done.report["learned"], done.report["seconds"]
        yield Figure(f"{size:,} MB CSV, rows/s", rows / seconds, ",.0f", note=f"{rows:,} rows of {COLUMNS}")
        yield Figure(f"{size:,} MB CSV, peak MB of the command", done.command_bytes / MB, ",.0f")
        yield Figure(f"{size:,} MB CSV, peak MB of the server", done.server_bytes / MB, ",.0f")
    small, large = runs
    yield Figure(
        "Command's memory, large / small", large.command_bytes / small.command_bytes, ".2f", at_most=1.5
    )
    yield Figure(
        "Server's memory, large / small", large.server_bytes / small.server_bytes, ".2f", at_most=1.5
    )


def _tables(data: Data, quick: bool) -> Iterator[Figure]:
    paths = sorted(data.unpacked("tables").iterdir(), key=lambda path: path.stat().st_size)
    with sqlite_store() as store, Server(store) as server:
        for path in paths[: 1 if quick else None]:
            progress(f"files: {path.name}")
            options = ("--label", "last") if path.name.startswith("optdigits") else ()
            report = _learn(server, path.name, path, *options).report
            rows = sum(
                bool(line.strip()) and not line.startswith("Block") for line in path.read_text().split("\n")
            )
            note = f"running accuracy {report['accuracy']:.3f}, {report['seconds']:.1f} s"
            yield Figure(f"{path.name}, rows learned", report["learned"], ",.0f", rows, rows, note)


def _write(path: Path, size: int) -> Path:
    """Sorted by class. Each class repeats a few hundred rows, which is quick to write and no quicker to learn."""
    random = np.random.default_rng(0)
    with path.open("w") as file:
        file.write(",".join([*(f"x{column}" for column in range(COLUMNS)), "label\n"]))
        for label in range(10):
            text = io.StringIO()
            rows = random.normal(random.normal(0, 0.1, COLUMNS), 1, (min(300, size // 10**5), COLUMNS))
            np.savetxt(text, rows, "%.5f", ",", newline=f",{label}\n")
            while file.tell() < size * (label + 1) // 10:
                file.write(text.getvalue())
    return path


def _learn(server: Server, name: str, path: Path, *options: str) -> Run:
    command = [sys.executable, "-m", "afterlabel_server", "learn", name, str(path), *options]
    peaks = [0, 0]
    with subprocess.Popen([*command, "--json", "--url", server.url], stdout=subprocess.PIPE) as process:
        while process.poll() is None:
            peaks = list(map(max, peaks, map(_resident, (process.pid, server.process.pid))))
            time.sleep(0.05)
        if process.returncode:
            raise SystemExit(f"files: learning {path.name} failed")
        return Run(json.loads(process.communicate()[0]), *peaks)


def _resident(pid: int) -> int:
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        return sum(each.memory_info().rss for each in (root, *root.children(recursive=True)))
    return 0
