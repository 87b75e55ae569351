"""Where the time of a round, or of a row in bulk, goes.

Run as a program, this is the server with a stopwatch around each stage: python -m benchmarks.stages FILE serve
"""

import inspect
import json
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from statistics import median
from typing import Any

from afterlabel import Client, Model
from benchmarks import load, service
from benchmarks.data import Data
from benchmarks.report import Figure
from tests.servers import Server

STAGES = {
    "decoding the body": ["api.data_routes:Route.prepare"],
    "scoring, joining and encoding": ["engine.lane:Lane._plan"],
    "waiting for the store": [
        "store.redis:RedisStore.exchange",
        "store.redis:RedisStore.stage",
        "store.sqlite:SqliteStore.exchange",
    ],
    "  of that, SQLite's transaction": ["store.sqlite_link:Link._commit"],
    "learning and metrics": ["engine.lane:Lane._conclude"],
    "  of that, the learner": ["model.pipeline:Pipeline.learn"],
}


def run(data: Data, quick: bool) -> Iterator[Figure]:
    images = data.fashion("train", 2000 if quick else None)
    bodies, labels = list(map(load.as_json, images.rows[:10_000])), images.labels[:10_000].tolist()
    report = data.scratch / "stages.json"

    def rounds(connections: int, url: str, _: Model) -> int:
        seconds = 0.3 if quick else 2
        return load.measure(url, bodies, labels, seconds=seconds, warm_up=0, connections=connections).played

    def rows(_: str, model: Model) -> int:
        return model.learn_many(images.rows, images.labels, progress=False).learned

    for title, store, work in (
        ("µs a round, 32 connections, Redis", "Redis", partial(rounds, 32)),
        ("µs a round, 1 connection, SQLite", "SQLite", partial(rounds, 1)),
        ("µs a row in bulk, Redis", "Redis", rows),
    ):
        turns = []
        with service.STORES[store]() as location:
            server = Server(location)
            server.command[2:3] = [__name__, str(report)]
            with server, Client(server.url) as client:
                for _ in range(1 if quick else 5):
                    model, start = client.create("bench", learner="perceptron"), time.perf_counter()
                    count = work(f"{server.url}/v1/models/bench", model)
                    seconds = {"in all": time.perf_counter() - start}
                    model.delete()
                    turns.append(
                        {
                            stage: each / count
                            for stage, each in (seconds | json.loads(report.read_text())).items()
                        }
                    )
        for stage in filter(turns[0].__contains__, ["in all", *STAGES]):
            yield Figure(f"{title}: {stage}", median(turn[stage] for turn in turns) * 1e6, ",.1f")


def _timed(function: Callable[..., Any], stage: str, spent: Counter[str]) -> Callable[..., Any]:
    def plain(*arguments: Any) -> Any:
        start = time.perf_counter()
        result = function(*arguments)
        spent[stage] += time.perf_counter() - start
        return result

    async def awaited(*arguments: Any) -> Any:
        start = time.perf_counter()
        result = await function(*arguments)
        spent[stage] += time.perf_counter() - start
        return result

    return awaited if inspect.iscoroutinefunction(function) else plain


def _serve(report: Path) -> None:
    """Deleting a model writes the times, and starts them afresh."""
    from afterlabel_server.cli import app
    from afterlabel_server.engine.engine import Engine

    spent: Counter[str] = Counter()
    for stage, places in STAGES.items():
        for place in places:
            module, owner, name = place.replace(":", ".").rsplit(".", 2)
            kind = getattr(import_module(f"afterlabel_server.{module}"), owner)
            setattr(kind, name, _timed(getattr(kind, name), stage, spent))
    delete = Engine.delete

    async def report_and_delete(engine: Engine, name: str) -> None:
        report.write_text(json.dumps(spent))
        await delete(engine, name)
        spent.clear()

    Engine.delete = report_and_delete
    app()


if __name__ == "__main__":
    _serve(Path(sys.argv.pop(1)))
