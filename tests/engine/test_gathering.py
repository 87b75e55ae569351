"""Single requests that wait together become one job, in which each must fare as it would alone."""

import asyncio
from functools import partial

import numpy as np
import pytest
from msgspec.structs import replace

from afterlabel_server.engine import edits
from afterlabel_server.engine.feedback import Terms
from afterlabel_server.engine.joining import Lesson
from afterlabel_server.features.matrix import Matrix
from afterlabel_server.features.packed import pack_dense
from afterlabel_server.model.entries import Table
from afterlabel_server.model.spec import Spec
from afterlabel_server.problems import Problem

pytestmark = pytest.mark.anyio
ROWS = [pack_dense(x, "features") for x in [*np.random.default_rng(0).random((3, 4)), np.ones(5)]]


async def outcome(awaitable):
    try:
        answer = await awaitable
    except Problem as problem:
        return problem.code
    # A duplicate tells the newest version, which its neighbours may have raised.
    return replace(answer, version=0) if getattr(answer, "status", "") == "duplicate" else answer


@pytest.mark.parametrize("seed", range(4))
async def test_requests_that_wait_together_fare_as_they_do_in_turn(worker, seed):
    engines, rng = [await worker(), await worker()], np.random.default_rng(seed)
    for name in "together", "in turn":
        await engines[0].create(name, Spec(learner="perceptron"))

    def pick(*options):
        return options[rng.integers(len(options))]

    seen = set()
    for turn in range(16):
        engine, ids = pick(*engines), (rng.integers(8, size=8) + 4 * (turn // 2)).tolist()
        if turn % 2:
            verb = engine.feedback
            calls = [
                (
                    Lesson(id, pick(None, None, *ROWS), pick(*"aabcA")),
                    Terms(idempotency_key=pick(None, f"{id // 2}")),
                )
                for id in ids
            ]
        else:
            verb, calls = engine.predict, [(pick(ROWS[0], *ROWS), id, pick(0, 1, 3)) for id in ids]
        together = await asyncio.gather(*[outcome(verb("together", *call)) for call in calls])
        assert together == [await outcome(verb("in turn", *call)) for call in calls]
        seen |= {getattr(each, "status", each) for each in together if not hasattr(each, "top")}
    assert seen >= {"learned", "id_conflict", "dimension_mismatch", "prediction_not_found"}
    assert await engines[0].state("together", 100) == await engines[1].state("in turn", 100)


async def test_labels_that_wait_together_share_an_entry_but_keep_their_sources(worker):
    engine = await worker()
    await engine.create("m", Spec(learner="perceptron"))
    await asyncio.gather(
        *[engine.feedback("m", Lesson(id, ROWS[0], "a"), Terms("xy"[id % 2])) for id in range(8)]
    )
    assert (await engine.store.info("m")).head == 2
    lines = b"".join([chunk async for chunk in await engine.history("m", source="y", features=False)])
    assert [f'"id":{id},'.encode() in lines for id in range(8)] == [False, True] * 4


@pytest.mark.parametrize("rows", [0, 2, 300])
async def test_a_worker_that_is_behind_learns_no_label_of_a_retired_class(worker, rows):
    behind, other = await worker(), await worker()
    await behind.create("m", Spec(learner="perceptron"))
    await behind.feedback_many("m", [Lesson(None, ROWS[0], label) for label in "abc"])
    await other.repairs.edit("m", partial(edits.retire_class, label="c"), edits.Caller())
    table = Table(Matrix(ROWS[0].values * rows, 4), ["c"], [0] * rows)
    teaching = behind.feedback_many("m", table) if rows else behind.feedback("m", Lesson(None, ROWS[0], "c"))
    assert await outcome(teaching) == "unknown_class"


async def test_short_labels_for_large_predictions_get_an_entry_each(worker):
    asked, told = await worker(), await worker()
    await asked.create("m", Spec(learner="perceptron"))
    for id in range(8):
        await asked.predict("m", pack_dense(np.full(50_000, float(id)), "features"), id)
    answers = await asyncio.gather(*[told.feedback("m", Lesson(id, None, "a")) for id in range(8)])
    assert sorted(answer.version for answer in answers) == list(range(1, 9))
    assert (await told.store.info("m")).head == 8
