"""Whether cost stays level: over a million labels, many models, and a million waiting predictions."""

import gc
import multiprocessing
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from dataclasses import replace
from itertools import repeat
from statistics import median

import numpy as np
import psutil

from afterlabel import Client
from afterlabel_server.features.packed import pack_dense
from afterlabel_server.model import checkpoint
from afterlabel_server.model.entries import Example, Labelled
from afterlabel_server.model.model import Model
from afterlabel_server.model.spec import Spec
from benchmarks import service
from benchmarks.data import Data
from benchmarks.report import Figure, progress
from tests.servers import Server

MIB = 1 << 20
BLOCK = 1000


def _noisy_block(rng: np.random.Generator) -> Labelled:
    """16 features, 4 classes and 10% wrong labels, so that mistakes and updates never stop."""
    rows = rng.random((BLOCK, 16))
    labels = np.where(rng.random(BLOCK) < 0.1, rng.integers(0, 4, BLOCK), rows[:, :4].argmax(axis=1))
    pairs = zip(rows, labels.tolist(), strict=True)
    return Labelled(0, None, [Example(None, pack_dense(x, ""), y, 1.0, False, None) for x, y in pairs])


def _age(learner: str, labels: int) -> tuple[float, float, float]:
    """Time and memory at the end, over those after a tenth. The two ages are timed in turn on the same rows."""
    rng, spec = np.random.default_rng(0), Spec.model_validate({"learner": learner})
    old, young, memory = Model(spec), Model(spec), []
    for done in range(BLOCK, labels + 1, BLOCK):
        old.apply(_noisy_block(rng))
        if done == labels // 10:
            young.restore(checkpoint.decode(checkpoint.encode(old.state())))
        if done in (labels // 10, labels):
            gc.collect()
            memory.append(psutil.Process().memory_info().rss)

    def seconds(model: Model, block: Labelled) -> float:
        start = time.process_time()
        model.apply(block)
        return time.process_time() - start

    pairs = [(seconds(old, block), seconds(young, block)) for block in (_noisy_block(rng) for _ in range(15))]
    return median(a / b for a, b in pairs), memory[1] / memory[0], median(a for a, _ in pairs) / BLOCK


def steady(data: Data, quick: bool) -> Iterator[Figure]:
    labels = 10_000 if quick else 1_000_000
    ages = f"at {labels:,} / at {labels // 10:,}"
    # Each learner gets a new process, for its memory. Two can run at once, since the measure is paired CPU time.
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        results = pool.map(_age, data.learners, repeat(labels))
        for learner, (slower, larger, seconds) in zip(data.learners, results, strict=True):
            note = f"{seconds * 1e6:.0f} µs a label"
            progress(f"{learner} {ages}: time {slower:.2f}, memory {larger:.2f}, {note}")
            yield Figure(f"{learner}: time {ages}", slower, ".2f", at_most=1.2, note=note)
            yield Figure(f"{learner}: memory {ages}", larger, ".2f", at_most=1.2)


def many_models(data: Data, quick: bool) -> Iterator[Figure]:
    # Both are too many for the budget. A young `auto` takes several times as long to make and to load.
    for learner, count in ({"type": "perceptron", "average": True}, 20_000), ({"type": "auto"}, 3000):
        for figure in _many_models(learner, *((200, MIB) if quick else (count, 128 * MIB))):
            yield replace(figure, name=f"{learner['type']}: {figure.name}")


def _many_models(learner: dict, count: int, budget: int) -> Iterator[Figure]:
    rows = np.random.default_rng(0).random((10, 384))
    labels = ["keep", "discard"] * 5
    with (
        service.redis_store() as store,
        Server(store, "--worker-budget", budget) as server,
        Client(server.url) as client,
        ThreadPoolExecutor(4) as pool,
    ):
        worker = psutil.Process(server.process.pid)
        before = worker.memory_info().rss

        def make(index: int):
            model = client.create(f"user-{index}", learner=learner)
            model.learn_many(rows, labels)
            return model

        models = list(pool.map(make, range(count)))
        start = time.perf_counter()
        versions = list(pool.map(lambda model: model.predict(rows[0], remember=False).version, models))
        seconds = time.perf_counter() - start
        grown = worker.memory_info().rss - before
    yield Figure(
        f"Models of {count:,} that answer with all their labels", versions.count(10), ",", count, count
    )
    yield Figure("Growth of the worker's resident memory, MiB", grown / MIB, ".0f", at_most=budget / MIB)
    yield Figure("Predictions/s, each loading its model", count / seconds, ",.0f")


def pending(data: Data, quick: bool) -> Iterator[Figure]:
    count = 20_000 if quick else 1_000_000
    rows = np.random.default_rng(0).random((10_000, 512), np.float32)
    for kind, store in service.STORES.items():
        with store() as location, Server(location) as server, Client(server.url) as client:
            model = client.create("line")
            first = model.predict(rows[0]).id
            for _ in range(count // len(rows)):
                model.predict_many(rows)
            time.sleep(3)  # the janitor has its chance to evict
            metrics = model.metrics()
            learned = model.feedback(first, "good").status == "learned"
        note = f"{metrics.horizons.pending_bytes / MIB:,.0f} MiB"
        yield Figure(f"{kind}: predictions still pending", metrics.pending, ",", count, note=note)
        yield Figure(f"{kind}: the first takes its label by id alone", learned, "d", 1, 1)
