"""The dashboard on a large service: how soon each view is ready, and what an open page costs."""

import asyncio
import time
from collections.abc import Iterator

import numpy as np
import psutil

from afterlabel import Client
from afterlabel_server.engine.slots import now
from afterlabel_server.model.spec import Spec
from afterlabel_server.store import make_store
from afterlabel_server.store.protocol import new_origin
from benchmarks import service
from benchmarks.data import Data
from benchmarks.report import Figure, progress
from tests.dashboard.browser import Watched, chromium
from tests.servers import Server

DIM, BLOCK = 16, 10_000
# Where each view is, and what shows that it is ready.
VIEWS = {
    "Models": ("", "a.name"),
    "New model": ("new", "form"),
    "Overview, with its curve": ("models/large/", ".curve .scatterlayer .trace"),
    "Review": ("models/large/review", ".ranking"),
    "History": ("models/large/history", "td strong"),
}


async def _make_models(location: str, count: int) -> None:
    """Straight into the store, since only their number matters here."""
    store, spec = make_store(location), Spec().dump()
    await store.open()
    try:
        for start in range(0, count, 50):
            names = (f"user-{index}" for index in range(start, start + 50))
            await asyncio.gather(*(store.create(name, new_origin(now()), spec) for name in names))
    finally:
        await store.close()


def run(data: Data, quick: bool) -> Iterator[Figure]:
    models, classes, labels, seconds = (100, 50, BLOCK, 1) if quick else (20_000, 1000, 1_000_000, 20)
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(classes, DIM))

    def examples(count: int):
        truths = rng.integers(classes, size=count)
        return centres[truths] + rng.normal(0, 0.5, (count, DIM)), [f"class {each}" for each in truths]

    with service.redis_store() as store, Server(store) as server, Client(server.url) as client:
        progress(f"dashboard: {models:,} models, and one with {classes:,} classes and {labels:,} labels")
        model = client.create("large", learner="perceptron")
        for _ in range(labels // BLOCK):
            model.learn_many(*examples(BLOCK))
        model.predict_many(examples(BLOCK)[0])
        asyncio.run(_make_models(store, models))
        worker = psutil.Process(server.process.pid)

        def busy_share(seconds: float) -> float:
            """A trickle of labels makes each poll find a new version, and leaves the page's work easy to see."""
            start, used = time.monotonic(), sum(worker.cpu_times()[:2])
            while time.monotonic() < start + seconds:
                model.learn_many(*examples(1))
                time.sleep(0.5)
            return (sum(worker.cpu_times()[:2]) - used) / (time.monotonic() - start)

        with chromium() as browser:
            watched = Watched(browser, server.url)
            page = watched.page

            def ready(place: str, sign: str) -> float:
                page.goto("about:blank")
                start = time.perf_counter()
                page.goto(f"/#/{place}")
                page.locator(sign).first.wait_for(state="attached", timeout=120_000)
                return time.perf_counter() - start

            for view, (place, sign) in VIEWS.items():
                yield Figure(f"Seconds until ready: {view}", ready(place, sign), ".2f")
            ready(*VIEWS["Models"])
            last, start = f"user-{models - 1}", time.perf_counter()
            page.get_by_label("Search models").fill(last)
            page.get_by_role("link", name=last).wait_for()
            yield Figure("Seconds to find a model", time.perf_counter() - start, ".2f")

            page.goto("about:blank")
            closed = busy_share(seconds / 2)
            ready(*VIEWS["Overview, with its curve"])
            watched.requests.clear()
            opened = busy_share(seconds)
            page.wait_for_timeout(1)  # lets Playwright deliver its events
            refreshes = sum(url.endswith("/metrics") for url in watched.requests)
            note = f"{opened:.1%} with it and {closed:.1%} without; {refreshes} refreshes in {seconds} s"
            yield Figure(
                "Share of the worker's time that an open overview takes",
                opened - closed,
                ".3f",
                at_most=0.05,
                note=note,
            )
            yield Figure("Errors in the browser", len(watched.faults), "d", 0, 0)
