"""The long fault run on each store, and how soon an outage is answered and over."""

import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.data import Data
from benchmarks.report import Figure, progress
from tests.faults import driver, rebuilds
from tests.faults.checker import CHECKS, check
from tests.faults.outages import OUTAGES, rigged
from tests.servers import eventually

WORKERS = 4


def run(data: Data, quick: bool) -> Iterator[Figure]:
    for store in OUTAGES:
        yield from long_run(store, *((1000, 2) if quick else (100_000, 50)))
        yield from outages(store)


def long_run(store: str, labels: int, kills: int) -> Iterator[Figure]:
    progress(f"faults: {store}, until {labels:,} labels and {kills} kills")
    start = time.monotonic()
    with TemporaryDirectory() as folder:
        lives, counts, server_logs = driver.run(store, folder, workers=WORKERS, labels=labels, kills=kills)
    note = f"{WORKERS} workers, {time.monotonic() - start:.0f} s"
    yield Figure(f"{store}: labels", counts.pop("labels"), ",", at_least=labels, note=note)
    yield Figure(f"{store}: kills", counts.pop("kills"), ",", at_least=kills)
    yield Figure(f"{store}: reads", sum(len(life.reads) for life in lives), ",")
    for name in *rebuilds.LANDED, "corrections", "retractions", "rollbacks":
        yield Figure(f"{store}: {name}", counts.pop(name, 0), ",", at_least=1)
    for name, number in sorted(counts.items()):
        yield Figure(f"{store}: {name}", number, ",")
    found = check(lives)
    for kind, description in CHECKS.items():
        cases = found.get(kind, [])
        yield Figure(f"{store}: {description.lower()}", len(cases), ",", 0, 0, "".join(cases[:1]))
    yield Figure(f"{store}: tracebacks in the workers' logs", server_logs.count("Traceback"), ",", 0, 0)


def outages(store: str) -> Iterator[Figure]:
    with TemporaryDirectory() as folder, rigged(store, Path(folder)) as rig:
        model = rig.server.create("outages")

        def status() -> int:
            return model.call("POST", "feedback", {"features": [1, 2], "label": 0}).status

        for outage in OUTAGES[store]:
            name = outage.__name__.replace("_", " ")
            with outage(rig):
                start = time.monotonic()
                assert status() == 503
                refused = time.monotonic() - start
            start = time.monotonic()
            eventually(lambda: status() == 200)
            recovered = time.monotonic() - start
            yield Figure(f"{name}: seconds to the 503", refused, ".3f", at_most=5)
            yield Figure(f"{name}: seconds from its end to a 200", recovered, ".3f", at_most=5)
