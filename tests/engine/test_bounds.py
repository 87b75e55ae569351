"""Retention, the store's budget, the worker's budget and overload."""

import asyncio

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from afterlabel_server.engine import checkpoints, janitor, queue, retention
from afterlabel_server.engine.joining import Lesson
from afterlabel_server.features.packed import pack_dense
from afterlabel_server.model.spec import Spec
from afterlabel_server.problems import Problem
from afterlabel_server.store.protocol import Blob, Checkpoint, Cursor

pytestmark = pytest.mark.anyio
X = np.random.default_rng(0).random((4000, 250))
ROWS = [pack_dense(x, "features") for x in X]
LABELS = X[:, :3].argmax(axis=1).tolist()
SPEC = Spec(learner="perceptron")


async def predict(engine, name, ids):
    for start in range(0, len(ids), 50):
        await engine.predict_many(name, [(id, ROWS[id]) for id in ids[start : start + 50]])


async def teach(engine, name, ids):
    for start in range(0, len(ids), 100):
        await engine.feedback_many(
            name, [Lesson(id, ROWS[id], LABELS[id]) for id in ids[start : start + 100]]
        )
    await engine.lanes.drain()


async def scores(engine, name):
    return await engine.predict_many(name, [(None, row) for row in ROWS[:5]], remember=False, scores=True)


async def test_past_its_cap_the_oldest_predictions_go_and_the_horizon_shows_it(worker, caplog):
    engine = await worker()
    await engine.create("m", Spec(retention={"pending_bytes": 200_000}))
    await predict(engine, "m", range(500))
    await engine.janitor.tend()
    metrics = await engine.metrics("m")
    assert 190_000 < metrics.horizons.pending_bytes <= 200_000
    assert metrics.pending + metrics.horizons.evicted_early == 500
    assert metrics.horizons.pending_seconds < 600
    assert "evicted early" in caplog.text

    assert (await engine.feedback("m", Lesson(499, None, "a"))).status == "learned"
    with pytest.raises(Problem) as refusal:
        await engine.feedback("m", Lesson(0, None, "a"))
    assert refusal.value.extra["horizon_seconds"] < 600
    assert (await engine.feedback("m", Lesson(0, ROWS[0], "a"))).status == "learned"


async def test_nothing_goes_while_there_is_room(worker):
    engine = await worker(store_budget=4_000_000)
    await engine.create("m", SPEC)
    await predict(engine, "m", range(3000))  # three quarters of the budget
    await engine.janitor.tend()
    horizons = (await engine.metrics("m")).horizons
    assert (horizons.evicted_early, horizons.pending_seconds) == (0, 7 * 24 * 3600)


async def test_past_the_budget_the_largest_holder_gives_way(worker):
    engine, other = await worker(store_budget=2_000_000), await worker(store_budget=2_000_000)
    for name, count in {"small": 100, "large": 3000}.items():
        await engine.create(name, SPEC)
        await predict(engine, name, range(count))
    await asyncio.gather(engine.janitor.tend(), other.janitor.tend())
    small, large = [(await engine.metrics(name)).horizons for name in ("small", "large")]
    assert small.evicted_early == 0
    assert 1_990_000 < small.pending_bytes + large.pending_bytes <= 2_000_000


async def test_history_cannot_take_the_half_that_predictions_count_on(worker):
    engine = await worker(store_budget=4_000_000)
    for name in "waiting", "taught":
        await engine.create(name, SPEC)
    await predict(engine, "waiting", range(1500))
    await teach(engine, "taught", range(4000))
    await engine.janitor.tend()
    waiting, taught = [(await engine.metrics(name)).horizons for name in ("waiting", "taught")]
    assert waiting.evicted_early == 0
    assert taught.history_from_version > 0
    assert waiting.pending_bytes + taught.history_bytes <= 4_000_000


async def test_trimmed_labels_stay_learned_and_known(worker, monkeypatch):
    engine, behind = await worker(), await worker()
    await engine.create("m", Spec(learner="perceptron", retention={"history_bytes": 1_000_000}))
    await engine.create("whole", SPEC)
    await behind.describe("m")
    for start in range(0, 4000, 1000):
        for name in "m", "whole":
            await teach(engine, name, range(start, start + 1000))
        await engine.janitor.tend()
    assert 400_000 < (await engine.store.info("m")).usage.log_bytes <= 1_000_000
    assert (await engine.metrics("m")).horizons.history_from_version >= 3000
    assert await scores(behind, "m") == await scores(engine, "whole")

    assert (await behind.feedback("m", Lesson(0, ROWS[0], LABELS[0]))).status == "duplicate"
    monkeypatch.setattr(retention, "MARK_SECONDS", 0)
    await engine.janitor.tend()
    assert (await behind.feedback("m", Lesson(3999, ROWS[3999], LABELS[3999]))).status == "duplicate"
    assert (await behind.feedback("m", Lesson(0, ROWS[0], LABELS[0]))).status == "learned"


async def test_a_worker_keeps_its_copies_within_its_budget(worker):
    engine = await worker(worker_budget=200_000)
    first = []
    for index in range(40):
        await engine.create(f"m{index}", SPEC)
        await teach(engine, f"m{index}", range(index, index + 20))
        first.append(await scores(engine, f"m{index}"))
        assert engine.lanes.nbytes <= 200_000
    assert 5 < len(engine.lanes) < 20
    assert engine.lanes.names()[-1] == "m39"
    assert [await scores(engine, f"m{index}") for index in range(40)] == first


async def test_a_worker_lets_go_of_a_model_that_another_deleted(worker):
    engine, other = await worker(), await worker()
    await engine.create("m", SPEC)
    await teach(engine, "m", range(10))
    await other.delete("m")
    await engine.janitor.tend()
    assert (len(engine.lanes), engine.lanes.nbytes) == (0, 0)


async def test_overload_is_refused_and_changes_nothing(worker):
    engine = await worker()
    await engine.create("m", SPEC)
    calls = [engine.feedback("m", Lesson(id, ROWS[id], LABELS[id])) for id in range(queue.MOST_WAITING + 50)]
    answers = await asyncio.gather(*calls, return_exceptions=True)
    assert [answer.code for answer in answers if isinstance(answer, Problem)] == ["overloaded"] * 50
    assert (await engine.describe("m"))["version"] == queue.MOST_WAITING


async def test_requests_that_wait_together_share_their_trips(worker, monkeypatch):
    engine = await worker()
    await engine.create("m", Spec(classes=[0, 1, 2], dim=250))
    trips, exchange = [], engine.store.exchange
    monkeypatch.setattr(engine.store, "exchange", lambda *arguments: trips.append(1) or exchange(*arguments))
    await asyncio.gather(*(engine.feedback("m", Lesson(id, ROWS[id], LABELS[id])) for id in range(100)))
    assert len(trips) <= 2


@given(st.lists(st.integers(0, 10**6), max_size=20), st.integers(0, 10**7))
def test_the_level_cuts_no_more_than_it_must(sizes, allowed):
    level = janitor.level(sizes, allowed)
    if level is None:
        assert sum(sizes) <= allowed
    else:
        assert (
            sum(min(size, level) for size in sizes) <= allowed < sum(min(size, level + 1) for size in sizes)
        )


def test_checkpoints_stay_few_and_spread_over_the_history():
    kept = []
    for version in range(1, 501):
        kept.append(Checkpoint(Cursor(version, b""), Blob(b"%016d%d" % (0, version), 1)))
        for surplus in checkpoints.thin(kept, log_bytes=10**9):
            kept.remove(surplus)
    versions = [checkpoints.version_of(each) for each in kept]
    assert len(versions) == 12
    assert versions[-2:] == [499, 500]
    assert max(np.diff([0, *versions])) < 500 / 3
