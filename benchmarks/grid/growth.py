"""Pairs of cells ten times apart. Time may grow as the work does, and by a fifth more for noise."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from afterlabel import Client
from benchmarks import service
from benchmarks.grid.cell import Cell, teach, unless_refused
from benchmarks.report import Figure, progress
from benchmarks.turns import in_turn, ratio, timed

TENFOLD, LEVEL = 12, 1.2
BLOCK = 64
READS_EVERY_DIMENSION = {"naive_bayes"}  # a Gaussian gives a zero a likelihood too

INTERFACES = [
    (Cell(interface="JSON", dim=8192), "dim"),
    (Cell(interface="binary", store="SQLite", dim=8192), "dim"),
    (Cell(interface="binary", classes=1000), "classes"),
    (Cell(interface="sync SDK", rows=10_000), "rows"),
    (Cell(interface="async SDK", store="SQLite", dim=16, rows=20_000), "rows"),
    (Cell(interface="local SDK", store="SQLite", rows=10_000), "rows"),
    (Cell(interface="command line", dim=16, rows=20_000), "rows"),
]


def _tenth(cell: Cell, axis: str) -> Cell:
    return replace(cell, **{axis: getattr(cell, axis) // 10})


def of_interfaces(servers: dict[str, service.Running], quick: bool) -> Iterator[Figure]:
    def seconds(cell: Cell) -> float:
        server = servers[cell.store]
        with Client(server.url) as client, cell.model(client):
            return (cell.rows or 1) / cell.rate(server, 0.25)

    for large, axis in INTERFACES:
        cell = replace(large, rows=large.rows // 20) if quick else large
        progress(name := f"Time / that at a tenth of the {axis}: {cell}")
        runs = {each: partial(seconds, each) for each in (cell, _tenth(cell, axis))}
        yield ratio(name, *in_turn(runs, 1 if quick else 3).values(), at_most=TENFOLD)


def _side_by_side(client: Client, name: str, large: Cell, axis: str, target: float, seconds: float) -> Figure:
    """Two models learn blocks in turn, and so stay the same age. Times are summed, to count deferred work."""
    small = _tenth(large, axis)
    with large.model(client, "large") as one, small.model(client, "small") as other:

        def block(seed: int) -> list[float]:
            pairs = (one, large.examples(BLOCK, seed)), (other, small.examples(BLOCK, seed))
            return [timed(teach, *pair, clock=time.process_time) for pair in pairs]

        deadline = time.perf_counter() + seconds
        block(0)  # it pays for imports and allocation
        times = [block(1)]
        while time.perf_counter() < deadline:
            times.append(block(len(times) + 1))
    rows = len(times) * BLOCK
    above, below = (sum(each) / rows * 1e6 for each in zip(*times, strict=True))
    note = f"{above:,.0f} µs to {below:,.0f} µs of CPU a label, over {rows:,}"
    return Figure(name, above / below, ".2f", at_most=target, note=note)


def of_learners(learners: Sequence[str], quick: bool) -> Iterator[Figure]:
    """In this process and in batches, so that the cost of a request hides little of the learner's."""
    with service.sqlite_store() as store, Client.local(store) as client:
        for learner in learners:
            cell = partial(Cell, learner, "local SDK", "SQLite", rows=BLOCK)
            sparse_target = TENFOLD if learner in READS_EVERY_DIMENSION else LEVEL
            for large, axis, target in (
                (cell(dim=8192), "dim", TENFOLD),
                (cell(dim=64, classes=1000), "classes", TENFOLD),
                (cell(dim=1_000_000, classes=2, sparse=True), "dim", sparse_target),
            ):
                progress(name := f"Time / that at a tenth of the {axis}: {large}")
                measure = partial(_side_by_side, client, name, large, axis, target, 0 if quick else 0.6)
                yield unless_refused(name, measure)
