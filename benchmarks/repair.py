"""Repairs through a real server: a poisoned model, the cost of a correction, and the review queue."""

import asyncio
import time
from collections.abc import Iterator
from statistics import mean, median

import numpy as np

from afterlabel import Client
from afterlabel_server.engine import checkpoints
from afterlabel_server.store import make_store
from benchmarks import drift
from benchmarks.data import Data, Examples
from benchmarks.report import Figure, progress
from benchmarks.service import sqlite_store
from examples.poisoned import poison_and_repair
from tests.servers import Server

BACK = 100
"""How many labels have come since the one that is corrected."""


def run(data: Data, quick: bool) -> Iterator[Figure]:
    train, test = data.fashion("train"), data.fashion("t10k", 500 if quick else None)
    with sqlite_store() as store, Server(store, "--workers", "1") as server, Client(server.url) as client:
        yield from poisoned(server, train, test, quick)
        yield from corrections(server, client, store, train, (500, 1000) if quick else (10_000, 100_000))
        yield from review(server, client, train, test, quick)
    yield from drift.run(data, quick)


def poisoned(server: Server, train: Examples, test: Examples, quick: bool) -> Iterator[Figure]:
    progress("repair: a poisoned model")
    sizes = {"clean": 500, "wrong": 200} if quick else {}
    found = poison_and_repair(server.url, train.rows, train.labels, test.rows, test.labels, **sizes)
    twin = found["never poisoned"]
    yield Figure("Accuracy before the wrong labels", found["clean"])
    yield Figure("Accuracy after them", found["poisoned"])
    note = "the target is a model that never saw them"
    yield Figure("Accuracy after the retraction", found["repaired"], at_least=twin, at_most=twin, note=note)
    yield Figure("Seconds to retract", found["seconds"], ".2f")
    yield Figure("Requests that failed meanwhile", found["failed"], ",", 0, 0, f"of {found['requests']:,}")
    yield Figure("Slowest request meanwhile, ms", found["slowest"] * 1000, ".0f")


async def _checkpoints(location: str, name: str) -> list[int]:
    store = make_store(location)
    await store.open()
    try:
        return [checkpoints.version_of(kept) for kept in (await store.info(name)).checkpoints]
    finally:
        await store.close()


def corrections(
    server: Server, client: Client, store: str, train: Examples, sizes: tuple[int, int]
) -> Iterator[Figure]:
    """Five at each size, with labels between them, so that each falls elsewhere between checkpoints."""
    model, route = client.create("corrected"), server.model("corrected")
    taught, medians = 0, []
    for size in sizes:
        progress(f"repair: corrections at {size:,} labels")
        seconds, replayed = [], []
        for end in range(size, size + 5 * 300, 300):
            while taught < end:
                ids = np.arange(taught, min(taught + 500, end))
                rows = train[ids % len(train)]
                model.learn_many(rows.rows, rows.labels, ids=ids.tolist())
                taught += len(ids)
            id, version = end - BACK, route.get()["version"]
            kept = asyncio.run(_checkpoints(store, model.name))
            replayed.append(version - max((each for each in kept if each <= version - BACK), default=0))
            start = time.perf_counter()
            route.post("feedback", id=id, label=int(train.labels[id % len(train)] + 1) % 10, replace=True)
            assert not route.get("rebuild?wait=15")["rebuilding"]
            seconds.append(time.perf_counter() - start)
        medians.append(median(seconds))
        pairs = ", ".join(f"{n:,}: {s:.2f}" for n, s in sorted(zip(replayed, seconds, strict=True)))
        note = f"median; labels since the checkpoint, and seconds: {pairs}"
        yield Figure(f"Seconds to correct a recent label of {size:,}", medians[-1], ".3f", note=note)
    yield Figure("The second over the first", medians[1] / medians[0], ".2f", at_most=2)
    model.delete()


def review(server: Server, client: Client, train: Examples, test: Examples, quick: bool) -> Iterator[Figure]:
    """Both draw on the same pool, and the queue has its default settings."""
    pool = train[: 1000 if quick else 20_000]
    steps = (50, 100, 200) if quick else (250, 500, 1000, 1500, 3000)
    progress("repair: random labels")
    at_random = {step: [] for step in steps}
    for seed in range(3):
        model, order = client.create(f"random-{seed}"), pool.shuffled(seed)
        for start, end in zip((0, *steps), steps, strict=False):
            model.learn_many(order.rows[start:end], order.labels[start:end])
            at_random[end].append(model.evaluate(test.rows, test.labels).accuracy)
    goal = mean(at_random[steps[-1]])

    progress("repair: labels from the queue")
    model, route = client.create("reviewed"), server.model("reviewed")
    model.predict_many(pool.rows, ids=list(range(len(pool))))
    labelled = 0
    for step in steps:
        while labelled < step:
            ids = [int(item["id"]) for item in route.post("review")["items"]]
            labelled += route.post("feedback/batch", ids=ids, labels=pool.labels[ids].tolist())["learned"]
        yield Figure(
            f"Accuracy with {labelled:,} labels from the queue",
            model.evaluate(test.rows, test.labels).accuracy,
            at_least=round(goal, 4) if 2 * step == steps[-1] else -np.inf,
            note=f"as many at random: {mean(at_random[step]):.4f}, the mean of 3",
        )
