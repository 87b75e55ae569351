"""Rounds a second on Fashion-MNIST, for us, for the peers, and for a server that only syncs to disk.

The servers stay up and take turns. Each of our runs gets a new model; a peer's cost does not depend on its age.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from statistics import median
from typing import Any, NamedTuple

from afterlabel import Client
from benchmarks import load, peers, service
from benchmarks.data import Data, Examples
from benchmarks.report import Figure, progress
from benchmarks.turns import in_turn, ratio

WARM_LABELS = 1100  # `auto` has filled its dictionary and chosen its settings at 1,024


@dataclass(frozen=True)
class Contender:
    name: str
    server: str  # a kind of store for us, or else a peer
    learner: str | None = None
    connections: int = 32
    encode: Callable[[Any], bytes] = load.as_json


class Run(NamedTuple):
    result: load.Result
    cpu_micros: dict[str, float]  # of each process, for one round


JSON = Contender("perceptron, Redis, JSON", "Redis", "perceptron")
BINARY = Contender("perceptron, Redis, binary", "Redis", "perceptron", encode=load.as_base64)
AUTO = Contender("auto, Redis, JSON", "Redis", "auto")
WABBIT = Contender("Vowpal Wabbit", "vowpal-wabbit")
RIVER = Contender("River", "river")
LONE = Contender("perceptron, SQLite, 1 connection", "SQLite", "perceptron", 1)
LONE_AUTO = Contender("auto, SQLite, 1 connection", "SQLite", "auto", 1)
LONE_RIVER = Contender("River, 1 connection", "river", connections=1)
FLOOR = Contender("bare uvicorn and one fsync, 1 connection", "floor", connections=1)

CONTENDERS = [JSON, WABBIT, BINARY, AUTO, RIVER, LONE_AUTO, LONE_RIVER, LONE, FLOOR]
LEADS = [
    (JSON, WABBIT, 3),
    (BINARY, WABBIT, 4),
    (AUTO, WABBIT, 1),
    (AUTO, RIVER, 2),
    (LONE, LONE_RIVER, 1),
    (LONE_AUTO, LONE_RIVER, 1),
]


@contextmanager
def _model(url: str, learner: str | None, warm: Examples) -> Iterator[None]:
    if learner is None:
        yield
        return
    with Client(url) as client:
        model = client.create("bench", learner=learner)
        model.learn_many(warm.rows, warm.labels, progress=False)
        yield
        model.delete()


def run(data: Data, quick: bool) -> Iterator[Figure]:
    turns, seconds, examples = (1, 0.7, 1000) if quick else (5, 1.5, 10_000)
    images = data.fashion("train", WARM_LABELS + examples)
    warm, rest = images[:WARM_LABELS], images[WARM_LABELS:]
    bodies = {encode: list(map(encode, rest.rows)) for encode in {each.encode for each in CONTENDERS}}

    def play(contender: Contender, server: service.Running) -> Run:
        with _model(server.url, contender.learner, warm):
            before = server.cpu_seconds()
            result = load.measure(
                f"{server.url}/v1/models/bench",
                bodies[contender.encode],
                rest.labels.tolist(),
                seconds=seconds,
                warm_up=0.3,
                connections=contender.connections,
            )
            after = server.cpu_seconds()
        if contender != FLOOR and result.accuracy < 0.25:  # guessing scores 0.1
            raise RuntimeError(f"{contender.name} is not learning, so its speed means nothing: {result}")
        progress(f"{contender.name}: {result.rounds_per_second:,.0f} rounds/s")
        return Run(result, {part: (after[part] - before[part]) / result.played * 1e6 for part in after})

    with ExitStack() as stack:
        servers = {kind: stack.enter_context(service.running(kind)) for kind in service.STORES}
        servers |= {name: stack.enter_context(peers.serving(name)) for name in peers.APPS}
        runs = in_turn({each: partial(play, each, servers[each.server]) for each in CONTENDERS}, turns)
    yield from _figures(runs)


def _figures(runs: dict[Contender, list[Run]]) -> Iterator[Figure]:
    def of(contender: Contender, field: str = "rounds_per_second") -> list[float]:
        return [getattr(each.result, field) for each in runs[contender]]

    for contender in runs:
        p50, p99, accuracy = (median(of(contender, field)) for field in ("p50_ms", "p99_ms", "accuracy"))
        note = f"p50 {p50:.2f} ms, p99 {p99:.2f} ms" + (
            "" if contender == FLOOR else f", accuracy {accuracy:.2f}"
        )
        yield Figure(f"Rounds/s: {contender.name}", median(of(contender)), ",.0f", note=note)
    for contender, each in runs.items():
        cpu = {part: median(one.cpu_micros[part] for one in each) for part in each[0].cpu_micros}
        note = f"and {cpu['Redis']:,.0f} in Redis" if "Redis" in cpu else ""
        yield Figure(f"Server's CPU µs a round: {contender.name}", cpu["server"], ",.0f", note=note)
    for us, them, lead in LEADS:
        yield ratio(f"Rate: {us.name} / {them.name}", of(us), of(them), at_least=lead)
    for us in (JSON, BINARY):
        yield ratio(f"p99: {us.name} / {WABBIT.name}", of(us, "p99_ms"), of(WABBIT, "p99_ms"), at_most=1)
    yield ratio(f"p50: {LONE.name} / the floor", of(LONE, "p50_ms"), of(FLOOR, "p50_ms"))
