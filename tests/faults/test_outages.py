"""While the store is away, hung or full, calls get a 503, and afterwards the service goes on by itself."""

import asyncio
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import psutil
import pytest

from afterlabel_server.store import sqlite_link
from afterlabel_server.store.protocol import Unavailable
from tests.faults.outages import OUTAGES, redis_away, redis_hung, rigged, sqlite_full
from tests.servers import eventually


def assert_unavailable(reply):
    assert (reply.status, reply.body["code"]) == (503, "store_unavailable")
    assert int(reply.headers["retry-after"]) >= 1


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("store", OUTAGES)
def test_an_outage_gives_503_and_passes(store, workers, tmp_path):
    with rigged(store, tmp_path, workers) as rig, ThreadPoolExecutor(16) as pool:
        for outage in OUTAGES[store]:
            check_outage(rig, outage, pool)


def check_outage(rig, outage, pool):
    server = rig.server
    model = server.create(outage.__name__)
    model.post("feedback", features=[1, 2], label="before")
    model.post("predict", features=[2, 1], id="waiting")
    labels = [{"id": index, "features": [index, 1], "label": "during"} for index in range(8)]
    silent = outage in (redis_away, redis_hung)

    with outage(rig):
        writes = [pool.submit(model.call, "POST", "feedback", label) for label in labels]
        writes.append(pool.submit(model.call, "POST", "predict", {"features": [1, 1]}))
        writes.append(pool.submit(server.model(f"{model.name}-new").call, "PUT", "", {}))
        ready = pool.submit(server.call, "GET", "/readyz") if silent else None
        assert server.call("GET", "/healthz").status == 200
        for write in writes:
            assert_unavailable(write.result())
        if ready:
            assert_unavailable(ready.result())
        else:
            # A store that takes no writes still serves reads.
            eventually(lambda: server.call("GET", "/readyz").status == 200)
            eventually(
                lambda: model.call("POST", "predict", {"features": [1, 1], "remember": False}).status == 200
            )

    for label in [*labels, {"id": "waiting", "label": "after"}]:
        eventually(lambda label=label: model.call("POST", "feedback", label).status == 200)
    eventually(lambda: server.call("GET", "/readyz").status == 200)
    assert eventually(lambda: model.call("GET", "metrics").body.get("labelled")) == 10


def test_a_disk_that_fills_in_the_middle_of_a_write_keeps_what_was_acknowledged(tmp_path):
    X = np.random.default_rng(0).random((200, 100)).tolist()
    batch = {"features": X, "labels": [0, 1] * 100}
    with rigged("sqlite", tmp_path) as rig:
        model = rig.server.create("filling")
        with sqlite_full(rig, room=1 << 20):
            replies = [model.call("POST", "feedback/batch", batch) for _ in range(20)]
        assert_unavailable(replies[-1])
        learned = sum(reply.body.get("learned", 0) for reply in replies)
        assert learned
        rig.server.restart()
        assert model.post("feedback/batch", **batch)["version"] == learned + 200
        with closing(sqlite3.connect(rig.location)) as db:
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_a_worker_that_dies_while_the_store_is_away_does_not_end_the_server(tmp_path):
    with rigged("redis", tmp_path, workers=2) as rig:
        server = rig.server
        # uvicorn takes its whole ping time-out to notice a worker that died while it was starting.
        eventually(lambda: server.log.count("startup complete") == 2)
        children = psutil.Process(server.process.pid).children()
        with redis_away(rig):
            next(child for child in children if "spawn_main" in " ".join(child.cmdline())).kill()
            eventually(
                lambda: "cannot reach the store yet" in server.log or server.process.poll() is not None
            )
            assert server.process.poll() is None
            assert server.call("GET", "/healthz").status == 200
        eventually(lambda: server.log.count("startup complete") == 3)


@pytest.mark.anyio
async def test_calls_behind_a_hung_disk_fail_and_are_not_run_later(tmp_path, monkeypatch):
    link, write = sqlite_link.Link(tmp_path / "store.db"), sqlite_link.Mode.WRITE
    hanging, back, ran = threading.Event(), threading.Event(), []
    monkeypatch.setattr(sqlite_link, "DEADLINE", 30)
    first = asyncio.create_task(link.call(write, lambda _: (hanging.set(), back.wait(30))))
    await asyncio.to_thread(hanging.wait, 30)
    monkeypatch.setattr(sqlite_link, "DEADLINE", 0.1)
    outcomes = await asyncio.gather(
        *(link.call(write, ran.append) for _ in range(200)), return_exceptions=True
    )
    back.set()
    await first
    await link.close()
    assert all(isinstance(outcome, Unavailable) for outcome in outcomes)
    assert not ran
