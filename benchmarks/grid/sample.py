"""The rate of each learner, and of cells that between them hold every value of every other axis."""

import time
from collections.abc import Iterator, Sequence
from functools import partial

from afterlabel import Client
from benchmarks.grid.cell import Cell, teach, unless_refused
from benchmarks.report import Figure, progress
from benchmarks.service import Running

WIDE = {"dim": 1_000_000, "sparse": True}
CELLS = [
    Cell("perceptron", "JSON", "Redis", 16, 2, 32),
    Cell("perceptron", "JSON", "SQLite", 8192, 10, 1),
    Cell("perceptron", "binary", "SQLite", 784, 1000, 32),
    Cell("perceptron", "async SDK", "Redis", 784, 10, 32),
    Cell("perceptron", "local SDK", "SQLite", 784, 10),
    Cell("perceptron", "command line", "SQLite", 784, 10, rows=2000),
    Cell("perceptron", "sync SDK", "Redis", classes=1000, **WIDE),
    Cell("logistic", "JSON", "Redis", classes=2, connections=32, **WIDE),
    Cell("winnow", "async SDK", "SQLite", 8192, 2),
    Cell("svm", "local SDK", "Redis", **WIDE),
    Cell("auto", "binary", "Redis", 8192, 10, 32),
    Cell("auto", "sync SDK", "SQLite", 16, 1000),
    Cell("auto", "sync SDK", "SQLite", classes=2, **WIDE),
]
BLOCK = 50


def _measure(cell: Cell, server: Running, quick: bool) -> Figure:
    """A model first learns 1,100 labels, or as many as it can in a second."""
    progress(f"grid: {cell}")
    warm, age = cell.examples(BLOCK if quick else 1100), 0
    with Client(server.url) as client, cell.model(client) as model:
        deadline = time.perf_counter() + 1
        while age < len(warm) and (not age or time.perf_counter() < deadline):
            teach(model, warm[age : age + BLOCK])
            age += BLOCK
        rate = cell.rate(server, 0.3 if quick else 0.5)
    return Figure(str(cell), rate, ",.0f", note=f"{'rows' if cell.rows else 'rounds'}/s after {age:,} labels")


def run(servers: dict[str, Running], learners: Sequence[str], quick: bool) -> Iterator[Figure]:
    for cell in [*(Cell(learner, "sync SDK") for learner in learners), *CELLS]:
        if cell.learner in learners:
            yield unless_refused(str(cell), partial(_measure, cell, servers[cell.store], quick))
