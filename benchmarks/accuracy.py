"""What the learners score through HTTP on Redis, and whether published figures come out.

Each model sees its examples in order, one predict and one feedback at a time, and is judged on the answers
that it served. Models run side by side only to share the wait for the disk.
"""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import mean, stdev
from typing import Any

import aiohttp
import numpy as np
import uvloop

from benchmarks import load, service
from benchmarks.data import Data
from benchmarks.report import Figure, progress

# Name, learner, and the least progressive accuracy that it should reach.
FASHION_LEARNERS: list[tuple[str, dict[str, Any], float]] = [
    ("perceptron", {"type": "perceptron"}, 0.75),
    ("averaged perceptron", {"type": "perceptron", "average": True}, 0.82),
    ("Winnow", {"type": "winnow"}, 0.75),
    ("kernel perceptron, budget 1,000", {"type": "kernel_perceptron", "budget": 1000}, 0.78),
]


@dataclass(frozen=True)
class Stream:
    spec: dict[str, Any]
    features: Sequence[Any]  # each as it goes into a request
    labels: Sequence[int]


@dataclass(frozen=True)
class Outcome:
    accuracy: float
    state: dict[str, Any]


def run(data: Data, quick: bool) -> Iterator[Figure]:
    limit = 200 if quick else None
    yield from svmguide3(data, limit, orders=2 if quick else 20)
    yield from a9a(data, limit)
    yield from fashion_mnist(data, limit)


def svmguide3(data: Data, limit: int | None, orders: int) -> Iterator[Figure]:
    """Table 3 of the LIBOL manual gives the perceptron a mistake rate of 0.332 ± 0.012."""
    sparse, labels = data.libsvm("svmguide3")
    rows = sparse.toarray().tolist()
    spec = {"learner": {"type": "perceptron", "bias": False}, "classes": [-1, 1]}
    shuffles = [np.random.default_rng(seed).permutation(len(rows))[:limit] for seed in range(orders)]
    streams = [Stream(spec, [rows[i] for i in order], [labels[i] for i in order]) for order in shuffles]
    rates = [1 - outcome.accuracy for outcome in play("svmguide3", streams)]
    note = f"± {stdev(rates):.3f} over {orders} orders; published 0.332 ± 0.012"
    yield Figure("svmguide3: perceptron, mistake rate", mean(rates), at_least=0.320, at_most=0.344, note=note)


def a9a(data: Data, limit: int | None) -> Iterator[Figure]:
    """The README of LIBOL's KOL gives the kernel perceptron 78.85% and 6,887 support vectors."""
    rows, labels = data.libsvm("a9a_train")
    # The published run has no budget. This one is never filled, so the rule is the same.
    learner = {"type": "kernel_perceptron", "kernel": "rbf", "gamma": 0.01, "budget": 10_000}
    features = [{"indices": row.indices.tolist(), "values": row.data.tolist()} for row in rows[:limit]]
    spec = {"learner": learner, "classes": [-1, 1], "dim": rows.shape[1]}
    (outcome,) = play("a9a", [Stream(spec, features, labels[:limit])])
    kept = outcome.state["support_vectors"]
    yield Figure("a9a: kernel perceptron, support vectors", kept, ",d", at_least=6887, at_most=6887)
    yield Figure("a9a: kernel perceptron, accuracy", outcome.accuracy, note="published 0.7885")


def fashion_mnist(data: Data, limit: int | None) -> Iterator[Figure]:
    rows, labels = data.fashion_mnist(limit)
    features = [load.base64_text(row) for row in rows]
    learners = [*(learner for _, learner, _ in FASHION_LEARNERS), {"type": "weighted_majority"}]
    streams = [Stream({"learner": learner}, features, labels) for learner in learners]
    *outcomes, majority = play("Fashion-MNIST", streams)
    for (name, _, floor), outcome in zip(FASHION_LEARNERS, outcomes, strict=True):
        yield Figure(f"Fashion-MNIST: {name}", outcome.accuracy, at_least=floor)
    best = 1 - min(expert["mistakes"] for expert in majority.state["experts"]) / len(labels)
    yield Figure("Fashion-MNIST: Weighted Majority", majority.accuracy, note=f"best expert {best:.4f}")
    yield Figure("Fashion-MNIST: Weighted Majority behind its best", best - majority.accuracy, at_most=0.01)


def play(title: str, streams: list[Stream]) -> list[Outcome]:
    """Give each stream a model of its own on a new server."""

    async def play_all(models: str) -> list[Outcome]:
        async with aiohttp.ClientSession() as session:
            plays = (_play(session, f"{models}/m{n}", each) for n, each in enumerate(streams))
            return await asyncio.gather(*plays)

    progress(f"{title}: {len(streams)} × {len(streams[0].labels):,} rounds")
    with service.redis_store() as store, service.serving(store) as models:
        return uvloop.run(play_all(models))


async def _play(session: aiohttp.ClientSession, url: str, stream: Stream) -> Outcome:
    async def call(method: str, route: str, body: object = None) -> Any:
        async with session.request(method, url + route, json=body) as response:
            if not response.ok:
                raise RuntimeError(f"{method} {url}{route}: {response.status} {await response.text()}")
            return await response.json()

    await call("PUT", "", stream.spec)
    right = 0
    for count, (features, label) in enumerate(zip(stream.features, stream.labels, strict=True), 1):
        prediction = await call("POST", "/predict", {"features": features})
        await call("POST", "/feedback", {"id": prediction["id"], "label": label})
        right += prediction["label"] == label
        if count % 10_000 == 0:
            progress(f"  {stream.spec['learner']}: {right / count:.4f} after {count:,}")
    return Outcome(right / len(stream.labels), await call("GET", "/state"))
