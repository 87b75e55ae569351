"""Any mix of labels and edits, over two workers that restart, equals a new model fed the corrected stream."""

import asyncio
import uuid
from contextlib import AsyncExitStack
from copy import deepcopy
from functools import partial
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from afterlabel_server.engine import edits
from afterlabel_server.engine.copy import Copy
from afterlabel_server.engine.edits import Caller
from afterlabel_server.engine.engine import Engine
from afterlabel_server.engine.feedback import Terms
from afterlabel_server.engine.joining import Lesson
from afterlabel_server.engine.repairs import Wanted
from afterlabel_server.features.packed import pack_dense
from afterlabel_server.model.entries import Example, Labelled
from afterlabel_server.model.model import Model
from afterlabel_server.model.spec import Spec
from afterlabel_server.problems import Problem
from afterlabel_server.store import make_store

ROWS = [pack_dense(row, "") for row in np.random.default_rng(0).normal(size=(600, 4))]
LABEL, SOURCE, PICK = st.sampled_from("abcd"), st.sampled_from(["day", "night"]), st.integers(0, 999)
STEP = st.one_of(
    st.tuples(st.just("label"), st.lists(LABEL, min_size=1, max_size=12), SOURCE),
    st.tuples(st.just("predict_then_label"), LABEL, SOURCE),
    st.tuples(st.just("correct"), PICK, LABEL, SOURCE, st.booleans()),
    st.tuples(st.just("retract_id"), PICK),
    st.tuples(st.just("retract_source"), SOURCE),
    st.tuples(st.just("retract_range"), PICK, st.integers(0, 6)),
    st.tuples(st.just("label_again"), PICK, LABEL),
    st.tuples(st.just("merge"), LABEL, LABEL, st.booleans()),
    st.tuples(st.just("roll_back"), PICK),
    st.tuples(st.just("restart")),
)


class Run:
    """Each step acts on the service, and on a plain list that says what the stream has become."""

    def __init__(self, engines):
        self.engine, self.engines = None, engines
        self.rows, self.merged = [], {}
        self.states, self.used = [([], {})], 0

    def step_up(self):
        self.states.append(deepcopy((self.rows, self.merged)))

    def final(self, label):
        while label in self.merged:
            label = self.merged[label]
        return label

    def add(self, id, label, source, joined=False, served=None):
        self.rows.append(
            {"id": id, "joined": joined, "served": served, "claims": [(len(self.states), label, source)]}
        )
        self.step_up()

    def standing(self):
        return [row for row in self.rows if row["claims"]]

    async def label(self, labels, source):
        ids = range(self.used, self.used + len(labels))
        self.used += len(labels)
        lessons = [Lesson(id, ROWS[id], label) for id, label in zip(ids, labels, strict=True)]
        await self.engine.feedback_many("m", lessons, Terms(source))
        for lesson in lessons:
            self.add(lesson.id, lesson.label, source)

    async def predict_then_label(self, label, source):
        id, self.used = self.used, self.used + 1
        served = (await self.engine.predict("m", ROWS[id], id)).label
        await self.engine.feedback("m", Lesson(id, None, label), Terms(source))
        self.add(id, label, source, True, served)

    async def correct(self, pick, label, source, wait):
        if rows := self.standing():
            row = rows[pick % len(rows)]
            done = await self.engine.feedback(
                "m", Lesson(row["id"], None, label), Terms(source, replace=True, wait=wait)
            )
            changes = self.final(label) != self.final(row["claims"][-1][1])
            assert done.status == ("corrected" if changes else "duplicate")
            if changes:
                row["claims"].append((len(self.states), label, source))
                self.step_up()

    async def retract(self, wanted, strikes):
        count = sum(strikes(row, *claim) for row in self.rows for claim in row["claims"])
        assert (await self.engine.repairs.retract("m", wanted, Caller(), dry_run=True)).labels == count
        assert (await self.engine.repairs.retract("m", wanted, Caller())).labels == count
        for row in self.rows:
            row["claims"] = [claim for claim in row["claims"] if not strikes(row, *claim)]
        if count:
            self.step_up()

    async def retract_id(self, pick):
        id = pick % (self.used + 1)
        await self.retract(Wanted(ids=[id]), lambda row, *_: row["id"] == id)

    async def retract_source(self, wanted):
        await self.retract(Wanted(source=wanted), lambda row, version, label, source: source == wanted)

    async def retract_range(self, pick, length):
        first = pick % len(self.states)
        wanted = Wanted(from_version=first, to_version=first + length)
        await self.retract(wanted, lambda row, version, *_: first <= version <= first + length)

    async def label_again(self, pick, label):
        """An id whose label was taken back takes another by its id alone."""
        standing = {row["id"] for row in self.standing()}
        if free := [id for id in range(self.used) if id not in standing]:
            id = free[pick % len(free)]
            first = next(row for rows, _ in self.states for row in rows if row["id"] == id)
            assert (await self.engine.feedback("m", Lesson(id, None, label))).status == "learned"
            self.add(id, label, None, first["joined"], first["served"])

    async def merge(self, label, into, wait):
        await self.engine.rebuilder.wait("m", None, 15)
        known = {self.final(row["claims"][-1][1]) for row in self.standing()}
        merging = self.engine.repairs.edit(
            "m", partial(edits.merge_classes, label=label, into=into), Caller(), wait
        )
        if not {self.final(label), self.final(into)} <= known:
            with pytest.raises(Problem, match="not one of this model's classes"):
                await merging
        elif await merging and self.final(label) != self.final(into):
            self.merged[self.final(label)] = self.final(into)
            self.step_up()

    async def roll_back(self, pick):
        to = pick % len(self.states)
        await self.engine.repairs.roll_back("m", to, Caller())
        if to != len(self.states) - 1:
            self.rows, self.merged = deepcopy(self.states[to])
            self.step_up()

    def expected(self, spec):
        model = Model(spec)
        for row in self.standing():
            label, served = self.final(row["claims"][-1][1]), self.final(row["served"])
            model.apply(
                Labelled(0, None, [Example(row["id"], ROWS[row["id"]], label, 1.0, row["joined"], served)])
            )
        return model


def learned(model):
    state = model.state()
    return deepcopy({name: state[name] for name in ("classes", "pipeline", "tally", "progress")})


async def play(location, spec, steps):
    prefix = uuid.uuid4().hex
    stacks = [AsyncExitStack(), AsyncExitStack()]

    async def start(worker):
        await stacks[worker].aclose()
        return await stacks[worker].enter_async_context(Engine(make_store(location, prefix=prefix)))

    run = Run([await start(0), await start(1)])
    try:
        await run.engines[0].create("m", spec)
        for worker, (verb, *arguments) in steps:
            run.engine = run.engines[worker]
            if verb == "restart":
                run.engines[worker] = await start(worker)
            else:
                await getattr(run, verb)(*arguments)
        standing = {row["id"]: run.final(row["claims"][-1][1]) for row in run.standing()}
        for engine in run.engines:
            state = await engine.rebuilder.wait("m", None, 15)
            assert (state.rebuilding, state.version) == (False, len(run.states) - 1)
            np.testing.assert_equal(await engine.look("m", learned), learned(run.expected(spec)), str(steps))
        for id in range(run.used):
            assert (await run.engines[0].look_up("m", id)).label == standing.get(id)
    finally:
        for stack in stacks:
            await stack.aclose()


@pytest.mark.parametrize("store", ["sqlite", "redis"])
@settings(max_examples=40, phases=[Phase.generate])  # shrinking a run with workers takes minutes
@given(
    steps=st.lists(st.tuples(st.integers(0, 1), STEP), min_size=12, max_size=40),
    learner=st.sampled_from(
        [{"type": "auto", "budget": 16}, "perceptron", "weighted_majority", "logistic", "knn"]
    ),
    every=st.sampled_from([3, 10, 1000]),
)
def test_the_result_is_a_new_model_fed_the_corrected_stream(store, redis_server, steps, learner, every):
    with pytest.MonkeyPatch.context() as patch, TemporaryDirectory() as folder:
        # Frequent checkpoints make rebuilds start from all kinds of them.
        patch.setattr(Copy, "checkpoint_due", lambda copy: copy.cursor.position >= copy.saved_at + every)
        patch.setattr("afterlabel_server.engine.rebuilder.LEASE", 0.05)
        location = redis_server.url if store == "redis" else f"{folder}/store.db"
        asyncio.run(play(location, Spec(learner=learner), steps))
