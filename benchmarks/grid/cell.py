"""One cell of the grid: its model, its rows, and its rate through its interface."""

import asyncio
import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix, issparse

from afterlabel import AsyncClient, Client, InvalidRequest, Model
from benchmarks import load, service
from benchmarks.data import Examples
from benchmarks.report import Figure
from benchmarks.service import Running
from benchmarks.turns import execute, timed

NON_ZEROS = 100


@dataclass(frozen=True)
class Cell:
    learner: str = "perceptron"
    interface: str = "binary"
    store: str = "Redis"
    dim: int = 784
    classes: int = 10
    connections: int = 1
    sparse: bool = False
    rows: int = 0  # if not 0, this many go in one call in place of rounds

    def __str__(self) -> str:
        load = f"{self.rows:,} rows" if self.rows else f"{self.connections} conn."
        size = f"{self.dim:,} {'sparse' if self.sparse else 'dense'}, {self.classes:,} classes"
        return f"{self.learner}, {self.interface}, {self.store}, {size}, {load}"

    def examples(self, count: int, seed: int = 0) -> Examples:
        """Labels are random, so that cells of any size make mistakes, and so updates, about equally often."""
        rng = np.random.default_rng(seed)
        labels = rng.integers(self.classes, size=count)
        if not self.sparse:
            return Examples(rng.random((count, self.dim), np.float32), labels)
        band = self.dim // NON_ZEROS  # one index from each band, so that they are distinct and ascending
        indices = rng.integers(band, size=(count, NON_ZEROS)) + band * np.arange(NON_ZEROS)
        parts = rng.random(indices.size, np.float32), indices.ravel(), NON_ZEROS * np.arange(count + 1)
        return Examples(csr_matrix(parts, (count, self.dim)), labels)

    def create(self, client: Client, name: str) -> Model:
        return client.create(name, learner=self.learner, dim=self.dim, classes=list(range(self.classes)))

    @contextmanager
    def model(self, client: Client, name: str = "cell") -> Iterator[Model]:
        model = self.create(client, name)
        try:
            yield model
        finally:
            model.delete()

    def rate(self, server: Running, seconds: float, seed: int = 1) -> float:
        """Rounds, or rows, a second for the model called `cell`."""
        examples = self.examples(
            self.rows or min(2000, 1_000_000 // (5 * NON_ZEROS if self.sparse else self.dim)), seed
        )
        return INTERFACES[self.interface](self, server, examples, seconds)


def teach(model: Model, examples: Examples) -> None:
    model.learn_many(examples.rows, examples.labels, progress=False)


def unless_refused(name: str, measure: Callable[[], Figure]) -> Figure:
    try:
        return measure()
    except InvalidRequest as error:
        if error.code != "too_large":
            raise
        return Figure(name, None, note=error.detail)


def _as_json(row: Any) -> bytes:
    if issparse(row):
        return json.dumps({"indices": row.indices.tolist(), "values": row.data.tolist()}).encode()
    return load.as_json(row)


def _http(cell: Cell, server: Running, examples: Examples, seconds: float) -> float:
    bodies = list(map(load.as_base64 if cell.interface == "binary" else _as_json, examples.rows))
    url, labels = f"{server.url}/v1/models/cell", examples.labels.tolist()
    result = load.measure(url, bodies, labels, seconds=seconds, warm_up=0.1, connections=cell.connections)
    return result.rounds_per_second


def _blocking(cell: Cell, server: Running, examples: Examples, seconds: float) -> float:
    with Client.local(server.store) if cell.interface == "local SDK" else Client(server.url) as client:
        model = client.model("cell")
        model.predict(examples.rows[0], remember=False)  # a local engine has yet to load it
        if cell.rows:
            return cell.rows / timed(teach, model, examples)
        pairs = cycle(list(zip(examples.rows, examples.labels, strict=True)))
        start, done = time.perf_counter(), 0
        while (spent := time.perf_counter() - start) < seconds:
            x, y = next(pairs)
            model.feedback(model.predict(x), y)
            done += 1
        return done / spent


def _awaiting(cell: Cell, server: Running, examples: Examples, seconds: float) -> float:
    pairs = cycle(list(zip(examples.rows, examples.labels, strict=True)))

    async def play(model: Any, start: float) -> int:
        if cell.rows:
            return (await model.learn_many(examples.rows, examples.labels, progress=False)).learned
        done = 0
        while time.perf_counter() - start < seconds:
            x, y = next(pairs)
            await model.feedback(await model.predict(x), y)
            done += 1
        return done

    async def drive() -> float:
        async with AsyncClient(server.url) as client:
            model, start = await client.model("cell"), time.perf_counter()
            done = await asyncio.gather(*(play(model, start) for _ in range(cell.connections)))
            return sum(done) / (time.perf_counter() - start)

    return asyncio.run(drive())


def _command(cell: Cell, server: Running, examples: Examples, seconds: float) -> float:
    with TemporaryDirectory() as folder:
        np.savez(path := Path(folder, "rows.npz"), X=examples.rows, y=examples.labels)
        return cell.rows / timed(execute, service.COMMAND, "learn", "cell", path, "--url", server.url)


INTERFACES = {
    "JSON": _http,
    "binary": _http,
    "sync SDK": _blocking,
    "local SDK": _blocking,
    "async SDK": _awaiting,
    "command line": _command,
}
