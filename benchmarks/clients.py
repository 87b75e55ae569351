"""What the caller pays: the SDK's processor time for a round, and the time to start each program."""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from statistics import median
from typing import Any

from afterlabel import Client
from benchmarks import service
from benchmarks.data import Data
from benchmarks.report import Figure
from benchmarks.turns import execute, in_turn, ratio, timed
from tests.servers import Server


def run(data: Data, quick: bool) -> Iterator[Figure]:
    yield from _rounds(data, *((20, 1) if quick else (300, 5)))
    yield from _imports(1 if quick else 9)
    starts = in_turn({kind: partial(_start, kind) for kind in service.STORES}, 1 if quick else 3)
    for kind, seconds in starts.items():
        yield Figure(f"Seconds until a new server answers, {kind}", median(seconds), ".2f")


def _rounds(data: Data, rounds: int, turns: int) -> Iterator[Figure]:
    """`requests` gets its best case: one session, lists made beforehand, and no search for proxies."""
    import requests

    arrays, labels = data.fashion_mnist(rounds)
    lists = arrays.tolist()
    with service.running("Redis") as server, Client(server.url) as client, requests.Session() as session:
        model = client.create("bench", learner="perceptron")
        session.trust_env = False

        def post(verb: str, **body: Any) -> Any:
            reply = session.post(f"{server.url}/v1/models/bench/{verb}", json=body)
            reply.raise_for_status()
            return reply.json()

        def by_hand() -> None:
            for x, y in zip(lists, labels, strict=True):
                post("feedback", id=post("predict", features=x)["id"], label=y)

        def by_sdk(rows: Any) -> None:
            for x, y in zip(rows, labels, strict=True):
                model.feedback(model.predict(x), y)

        cpu = partial(timed, clock=time.process_time)
        runs = {
            "SDK, arrays": partial(cpu, by_sdk, arrays),
            "requests, lists": partial(cpu, by_hand),
            "SDK, lists": partial(cpu, by_sdk, lists),
        }
        seconds = in_turn(runs, turns)
    for name, each in seconds.items():
        yield Figure(f"Client's CPU µs a round: {name}", median(each) / rounds * 1e6, ",.0f")
    for name in ("SDK, arrays", "SDK, lists"):
        yield ratio(f"CPU: {name} / requests", seconds[name], seconds["requests, lists"], at_most=0.5)


def _imports(turns: int) -> Iterator[Figure]:
    statements = ("import numpy", "import afterlabel", "from afterlabel import Client")
    commands = {statement: (sys.executable, "-c", statement) for statement in statements}
    commands["afterlabel --help"] = (service.COMMAND, "--help")
    for command in commands.values():
        execute(*command)  # fills the caches
    seconds = in_turn({name: partial(timed, execute, *command) for name, command in commands.items()}, turns)
    numpy = seconds.pop("import numpy")
    for name, each in seconds.items():
        note = f"{median(each) * 1000:.0f} ms to {median(numpy) * 1000:.0f} ms, as whole processes"
        yield ratio(f"Time: {name} / import numpy", each, numpy, note, at_most=2)


def _start(kind: str) -> float:
    with service.STORES[kind]() as store, ExitStack() as stack:
        return timed(stack.enter_context, Server(store))
