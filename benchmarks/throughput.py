"""Rounds a second, for us and for the peers, on Fashion-MNIST over 32 connections.

Every run gets a new server and store. The contenders take turns, and a ratio is taken within a turn and only
then reduced to a median, so that a machine whose speed drifts affects both sides alike.
"""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from math import inf
from statistics import median
from typing import Any

import urllib3

from benchmarks import load, peers, service
from benchmarks.data import Data
from benchmarks.report import Figure, progress


@dataclass(frozen=True)
class Contender:
    name: str
    start: Callable[[], AbstractContextManager[str]]  # yields the URL of a new model
    encode: Callable[[Any], bytes] = load.as_json
    lead: float = -inf  # the least ratio of our rate to this contender's that meets the target
    learns: bool = True


@contextmanager
def ours(store: Callable[[], AbstractContextManager[str]]) -> Iterator[str]:
    with store() as location, service.serving(location) as models:
        created = urllib3.request("PUT", f"{models}/bench", json={"learner": "perceptron"})
        if created.status != 201:
            raise RuntimeError(f"the model was not created: {created.data!r}")
        yield f"{models}/bench"


@contextmanager
def weights_in_redis() -> Iterator[str]:
    with service.redis_store() as redis, peers.serving("weights-in-redis", redis) as url:
        yield url


US = Contender("afterlabel, Redis, JSON", partial(ours, service.redis_store))
OTHERS = [
    Contender("Vowpal Wabbit in memory", partial(peers.serving, "vowpal-wabbit"), lead=2),
    Contender("Vowpal Wabbit in memory, msgspec routes", partial(peers.serving, "vowpal-wabbit-tuned")),
    Contender("River in memory", partial(peers.serving, "river")),
    Contender("NumPy weights in Redis", weights_in_redis),
    Contender("FastAPI doing nothing", partial(peers.serving, "nothing"), learns=False),
    Contender("afterlabel, Redis, base64", partial(ours, service.redis_store), load.as_base64),
    Contender("afterlabel, SQLite, JSON", partial(ours, service.sqlite_store)),
]


def run(data: Data, quick: bool) -> Iterator[Figure]:
    turns, warm_up, seconds, examples = (1, 0.3, 1, 1000) if quick else (5, 1, 3, 10_000)
    rows, labels = data.fashion_mnist(examples)
    results: dict[Contender, list[load.Result]] = {contender: [] for contender in [US, *OTHERS]}
    bodies = {encode: [encode(row) for row in rows] for encode in {each.encode for each in results}}

    for turn in range(turns):
        for contender in reversed(results) if turn % 2 else results:
            with contender.start() as url:
                result = load.measure(url, bodies[contender.encode], labels, seconds=seconds, warm_up=warm_up)
            if contender.learns and result.accuracy < 0.25:  # guessing scores 0.1
                raise RuntimeError(f"{contender.name} is not learning, so its speed means nothing: {result}")
            results[contender].append(result)
            progress(f"turn {turn + 1}/{turns}  {contender.name}: {result.rounds_per_second:,.0f} rounds/s")

    for contender, runs in results.items():
        note = (
            f"p50 {median(each.p50_ms for each in runs):.1f} ms, "
            f"p99 {median(each.p99_ms for each in runs):.1f} ms, "
            f"accuracy {median(each.accuracy for each in runs):.2f}"
        )
        rate = median(each.rounds_per_second for each in runs)
        yield Figure(f"Rounds/s: {contender.name}", rate, ",.0f", note=note)

    for other in OTHERS:
        pairs = zip(results[US], results[other], strict=True)
        ratios = [us.rounds_per_second / them.rounds_per_second for us, them in pairs]
        note = f"from {min(ratios):.2f} to {max(ratios):.2f}"
        yield Figure(f"Ratio: {US.name} / {other.name}", median(ratios), ".2f", other.lead, note=note)
