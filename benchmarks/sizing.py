"""The bytes that a prediction, a label and a model take in each store."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing

import numpy as np
from redis import Redis

from afterlabel import Client
from benchmarks import service
from benchmarks.data import Data
from benchmarks.report import Figure
from tests.servers import Server


def _redis_bytes(url: str) -> int:
    with Redis.from_url(url) as redis:
        memory = redis.info("memory")
    return memory["used_memory"] - memory["mem_clients_normal"] - memory["mem_not_counted_for_evict"]


def _sqlite_bytes(path: str) -> int:
    with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as db:
        pages, free, size = (
            db.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("page_count", "freelist_count", "page_size")
        )
    return (pages - free) * size


def _measure(kind: str, location: str, used: Callable[[str], int], count: int) -> Iterator[Figure]:
    with Server(location) as server, Client(server.url) as client:
        for dim in 16, 512, 784:
            rows = np.random.default_rng(0).random((count, dim), np.float32)
            model = client.create(f"dim-{dim}", learner="perceptron")
            empty = used(location)
            ids = model.predict_many(rows).ids
            yield Figure(f"{kind}: a pending prediction of {dim}", (used(location) - empty) / count, ",.0f")
            for id, row in zip(ids, rows, strict=True):
                model.feedback(id, int(row[:10].argmax()))
            note = "sent singly with an idempotency key; checkpoints included"
            yield Figure(f"{kind}: a label of {dim}", (used(location) - empty) / count, ",.0f", note=note)
        empty = used(location)
        for index in range(count // 4):
            client.create(f"user-{index}").learn([1.0], "a")
        yield Figure(f"{kind}: a model with one label of 1", (used(location) - empty) / (count // 4), ",.0f")


def run(data: Data, quick: bool) -> Iterator[Figure]:
    count = 200 if quick else 3000
    with service.redis_store() as url:
        yield from _measure("Redis", url, _redis_bytes, count)
    with service.sqlite_store() as path:
        yield from _measure("SQLite", path, _sqlite_bytes, count)
