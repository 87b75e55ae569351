"""What the model relies on, checked for every line of the table and every variant."""

import json
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from afterlabel_server import limits
from afterlabel_server.learners import Setting, make_learner
from tests.learners.streams import SPEC, build, digits, feed, frozen, nbytes, noise, saved, sparse, wrong
from tests.learners.variants import INNER, VARIANTS

pytestmark = pytest.mark.parametrize("spec", (VARIANTS | INNER).values(), ids=VARIANTS | INNER)
both_rules = pytest.mark.parametrize(("classes", "binary"), [(2, True), (3, False)], ids=["two", "many"])
WIDE = 20_000
TREES = ("tree", "forest", "boosted_trees")
BUDGETED = ("auto", "kernel_perceptron", "passive_aggressive", "svm", "knn", "adaboost")


def exempt(spec, names, reason):
    if spec["type"] in names or spec.get("distance") in names:
        pytest.skip(reason)


def exempt_if_wide(spec, spacing):
    if spacing > 1:
        exempt(spec, ["emd"], "refuses so many bins")


def test_the_spec_survives_being_stored(spec):
    params = SPEC.validate_python(spec)
    stored = params.model_dump(mode="json")
    assert set(stored) == set(type(params).model_fields)
    assert SPEC.validate_python(stored) == SPEC.validate_json(json.dumps(stored)) == params


@both_rules
def test_predicting_changes_nothing_and_agrees_with_learn(spec, classes, binary):
    rows, labels = noise(200, 6, classes)
    quiet, asked = build(spec, 6, classes, binary), build(spec, 6, classes, binary)
    for x, y, expected in zip(rows, labels, feed(quiet, rows, labels), strict=True):
        asked.scores(rows[0])[:] = np.nan
        scores = asked.scores(x)
        assert scores.dtype == np.float64
        assert np.array_equal(scores, expected)
        asked.learn(x, int(y), 1.0)
    np.testing.assert_equal(asked.state(), quiet.state())


@pytest.mark.parametrize("spacing", [1, 200])
def test_resuming_equals_never_stopping_while_it_grows(spec, spacing):
    exempt_if_wide(spec, spacing)
    rows, labels = noise(200, 100, 12)
    steady, stopped = build(spec, 1, 1), build(spec, 1, 1)
    for t, (row, label) in enumerate(zip(rows, labels, strict=True)):
        if t % 7 == 0:
            state, stopped = saved(stopped.state()), make_learner(stopped.params, Setting())
            stopped.restore(state)
        width, classes = min(5 + t, 100), min(1 + t // 10, 12)
        scores = []
        for learner in (steady, stopped):
            learner.resize(width * spacing, classes)
            scores.append(learner.learn(sparse(row[:width], spacing), int(label % classes), 1.0 + t % 3))
        assert np.array_equal(*scores)
    np.testing.assert_equal(stopped.state(), steady.state())


EXTREME = st.sampled_from([0, 1, -1, 1000, 1e-30, -1e-45, limits.MAGNITUDE, -limits.MAGNITUDE])
STEP = st.tuples(
    st.tuples(EXTREME, EXTREME), st.integers(0, 1), st.sampled_from([5e-324, 1.0, limits.WEIGHT])
)


@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(steps=st.lists(STEP, min_size=20, max_size=40), binary=st.booleans(), copies=st.sampled_from([1, 50]))
def test_extreme_values_leave_scores_finite(spec, steps, binary, copies):
    learner = build(spec | {"budget": 4} if "budget" in spec else spec, 2 * copies, 2, binary)
    for pair, y, weight in steps:
        x = frozen(pair * copies)
        assert np.isfinite(learner.learn(x, y, weight)).all()
        assert np.isfinite(learner.scores(x)).all()
    json.dumps(learner.describe(100), allow_nan=False)


@pytest.mark.parametrize("scale", ["1", "255", "1e-6", "histogram", "centred"])
def test_learns_digits_at_any_scale(spec, scale):
    exempt(spec, ["emd"], "the pixels of an image are not bins on a line")
    rows, labels = digits()
    if scale == "histogram":
        rows = rows / rows.sum(axis=1, keepdims=True)
    else:
        rows = rows - rows.mean(axis=0) if scale == "centred" else rows * (float(scale) / 16)
    assert wrong(build(spec, 64, 10), rows[:900], labels[:900])[-300:].mean() < 0.25


def test_learns_classes_that_appear_after_a_long_time(spec):
    exempt(spec, ["emd"], "the pixels of an image are not bins on a line")
    rows, labels = digits()
    learner = build(spec, 64, 1)
    assert learner.learn(rows[0], 0, 1.0).shape == (1,)
    learner.resize(64, 7)
    feed(learner, rows[labels < 7], labels[labels < 7])
    learner.resize(64, 10)
    mistakes = wrong(learner, rows, labels)[900:]
    assert mistakes[labels[900:] >= 7].mean() < 0.35
    assert mistakes[labels[900:] < 7].mean() < 0.2


@both_rules
@pytest.mark.parametrize("weight", [0.01, 3.0])
def test_light_examples_do_not_undo_a_heavy_one_but_heavy_ones_do(spec, classes, binary, weight):
    x, learner = frozen([1, -2]), build(spec, 2, classes, binary)
    first = 1 - learner.choose(learner.scores(x))
    learner.learn(x, first, 1.0)
    feed(learner, [x] * 5, [1 - first] * 5, weight)
    assert learner.choose(learner.scores(x)) == (first if weight < 1 else 1 - first)


@both_rules
@pytest.mark.parametrize("spacing", [1, WIDE // 10])
def test_sparse_agrees_with_dense(spec, classes, binary, spacing):
    exempt_if_wide(spec, spacing)
    if spacing > 1:
        exempt(spec, ["forest"], "draws its features among all the columns, empty ones too")
    rows, labels = noise(200, 10, classes)
    # Eighths multiply and add exactly, so that rounding cannot break a tie two ways.
    rows = frozen(np.round(rows * 8) / 8 + 1) if spacing > 1 else rows
    count = 200 if spacing == 1 else 60
    expected = feed(build(spec, 10, classes, binary), rows[:count], labels[:count])
    learner = build(spec, 10 * spacing, classes, binary)
    got = feed(learner, [sparse(x, spacing) for x in rows[:count]], labels[:count])
    # auto solves a system in float32, which magnifies the rounding of sums taken in another order.
    np.testing.assert_allclose(got, expected, rtol=1e-3, atol=5e-3 if spec["type"] == "auto" else 1e-4)


@pytest.mark.parametrize("dim", [7, 100, WIDE])
def test_widening_keeps_what_was_learned(spec, dim):
    rows, labels = noise(100, 6, 3)
    learner = build(spec, 6, 3)
    feed(learner, rows, labels)
    x = frozen([1, -2, 0.5, 0, 3, 1])
    before = learner.scores(x)
    learner.resize(dim, 3)
    np.testing.assert_allclose(learner.scores(sparse(x)), before, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("spacing", [1, WIDE // 10])
def test_memory_levels_off_within_its_bound(spec, spacing):
    exempt_if_wide(spec, spacing)
    rows, labels = noise(400, 10, 5)
    rows = [sparse(x + 9, spacing) for x in rows]
    learner = build(spec | {"budget": 30} if spec["type"] in BUDGETED else spec, 10 * spacing, 5)
    sizes = [nbytes(learner.state())]
    for half in (slice(200), slice(200, None)):
        feed(learner, rows[half], labels[half])
        sizes.append(nbytes(learner.state()))
    assert max(sizes) <= learner.max_bytes(10 * spacing, 5)
    if spec["type"] in (*TREES, "adaboost"):
        return  # they grow and drop leaves or stumps below a cap, which their own tests reach
    assert sizes[0] <= sizes[1] <= sizes[2]
    if spec != {"type": "weighted_majority"}:  # its kernel expert is still filling a budget of 1,000
        assert sizes[1] == sizes[2]


def test_a_young_model_is_small(spec):
    exempt(spec, TREES, "a single leaf of River's holds a Gaussian for each feature and class")
    learner = build(spec, 512, 2)
    feed(learner, *noise(5, 512, 2))
    assert nbytes(learner.state()) < (65_000 if spec["type"] == "auto" else 50_000)  # auto is three in one


@both_rules
def test_describe_is_json_of_bounded_size(spec, classes, binary):
    learner = build(spec, 500, classes, binary)
    json.dumps(learner.describe(100), allow_nan=False)
    feed(learner, *noise(40, 500, classes))
    for limit in (0, 100, 2000):
        text = json.dumps(learner.describe(limit), allow_nan=False)
        assert len(re.findall(r"\d[\d.e+-]*", text)) <= limit + 20
