"""The fold of the log, over every learner."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from afterlabel_server.features.matrix import Matrix
from afterlabel_server.features.packed import pack_dense
from afterlabel_server.learners.perceptron import Perceptron
from afterlabel_server.model import checkpoint
from afterlabel_server.model.entries import (
    Example,
    Labelled,
    Table,
    Threshold,
    Thresholded,
    decode_entry,
    encode_entry,
)
from afterlabel_server.model.model import Model
from afterlabel_server.model.spec import Spec
from tests.learners.variants import VARIANTS

every_learner = pytest.mark.parametrize("learner", VARIANTS.values(), ids=VARIANTS)


def example(x, label):
    return Example(None, pack_dense(np.asarray(x, float), "features"), label, 1.0, False, None)


def stream(count, seed=0):
    """Four clusters, whose classes appear one after another."""
    rng = np.random.default_rng(seed)
    centres = rng.random((4, 6))
    classes = [int(rng.integers(min(4, 2 + index // 30))) for index in range(count)]
    return [example(np.abs(centres[each] + rng.normal(0, 0.2, 6)), each) for each in classes]


def learn(model, examples):
    return model.apply(decode_entry(encode_entry(Labelled(0, None, examples))))


def saved(model):
    return bytes(checkpoint.encode(model.state()))


@every_learner
@settings(max_examples=4)
@given(cuts=st.sets(st.integers(1, 149), max_size=5), seed=st.integers(0, 100))
def test_state_depends_on_the_log_alone(learner, cuts, seed):
    spec, examples = Spec(learner=learner), stream(150, seed)
    one_by_one = Model(spec)
    outcomes = [learn(one_by_one, [each])[0] for each in examples]

    model, again = Model(spec), []
    for start, end in zip([0, *sorted(cuts)], [*sorted(cuts), None], strict=True):
        again += learn(model, examples[start:end])
        model.answer(examples[0].features)
        state, model = saved(model), Model(spec)
        model.restore(checkpoint.decode(state))
    assert again == outcomes
    assert saved(model) == saved(one_by_one)


RECIPES = [
    {"learner": "perceptron"},
    {"learner": "logistic", "transform": "standardize", "class_weight": "balanced"},
    {"learner": "perceptron", "classes": [0, 1]},  # the labels of the other classes are skipped
    {"learner": {"type": "auto", "budget": 16}},
]


@pytest.mark.parametrize("recipe", RECIPES)
@settings(max_examples=3)
@given(cuts=st.sets(st.integers(21, 699), max_size=3), seed=st.integers(0, 100), coded=st.booleans())
def test_a_table_teaches_what_its_rows_do(recipe, cuts, seed, coded):
    rng = np.random.default_rng(seed)
    palette, codes = rng.random(256, np.float32), rng.integers(0, 256, (700, 6), np.uint8)
    labels, weights = (
        [each.label for each in stream(700, seed)],
        rng.integers(1, 4, 700).astype(float).tolist(),
    )
    rows = [
        replace(example(*row[:2]), weight=row[2]) for row in zip(palette[codes], labels, weights, strict=True)
    ]
    one_by_one, model = Model(Spec(**recipe)), Model(Spec(**recipe))
    for each in one_by_one, model:
        learn(each, rows[:20])
        each.apply(Thresholded(Threshold(1, 0.4)))
    outcomes, again = [learn(one_by_one, [row])[0] for row in rows[20:]], []
    for piece in map(slice, [20, *sorted(cuts)], [*sorted(cuts), None]):
        own, distinct = codes[piece], sorted(set(labels[piece]))
        matrix = Matrix(own.tobytes(), 6, palette.tobytes()) if coded else Matrix(palette[own].tobytes(), 6)
        again += learn(
            model, Table(matrix, distinct, list(map(distinct.index, labels[piece])), [], weights[piece])
        )
    assert again == outcomes
    assert saved(model) == saved(one_by_one)


def test_answers_do_not_depend_on_the_rows_beside_them():
    model, rng = Model(Spec(learner="perceptron")), np.random.default_rng(0)
    examples = [example(x, int(x.argmax())) for x in rng.random((2000, 23))]
    learn(model, examples)
    together = model.answers([model.scores(each.features) for each in examples[:50]])
    alone = [model.answer(each.features) for each in examples[:50]]
    assert together.choices == [each.choice for each in alone]
    assert together.probabilities.tolist() == [each.probabilities.tolist() for each in alone]


@every_learner
def test_extreme_values_leave_probabilities_finite(learner):
    model = Model(Spec(learner=learner))
    extremes = [
        example(x, index % 3) for index, x in enumerate([[1e15, 1], [1e-30, 0], [0, 0], [1000, 0]] * 30)
    ]
    learn(model, extremes)
    assert model.skipped_updates == 0
    for each in extremes[:4]:
        answer = model.answer(each.features)
        assert np.isfinite(answer.scores).all()
        assert answer.probabilities.sum() == pytest.approx(1)


def test_an_update_that_fails_is_counted_and_blocks_nothing(monkeypatch):
    model = Model(Spec())
    examples = stream(40)
    learn(model, examples[:10])
    with monkeypatch.context() as patch:
        patch.setattr(model.pipeline.learner, "learn", lambda *_: 1 / 0)
        learn(model, examples[10:11])
    learn(model, [example([1.0], 0), *examples[11:]])
    assert (model.version, model.skipped_updates) == (41, 2)


def test_a_failure_inside_an_entry_is_as_if_it_came_alone(monkeypatch):
    examples = stream(400)
    cursed = {each.features.values for each in examples[5::37]}
    learn_one = Perceptron.learn
    monkeypatch.setattr(
        Perceptron, "learn", lambda *given: 1 / 0 if given[1].tobytes() in cursed else learn_one(*given)
    )
    one_by_one, model = Model(Spec(learner="perceptron")), Model(Spec(learner="perceptron"))
    assert learn(model, examples) == [learn(one_by_one, [each])[0] for each in examples]
    assert model.skipped_updates == len(cursed)
    assert saved(model) == saved(one_by_one)


def test_confidence_follows_accuracy():
    model = Model(Spec(learner="perceptron"))
    confidences, right = [], []
    for each in stream(4000):
        answer = model.answer(each.features)
        (outcome,) = learn(model, [each])
        if model.version > 1000:
            confidences.append(answer.probabilities.max())
            right.append(outcome.correct)
    assert np.mean(right) < 0.97
    assert np.mean(confidences) == pytest.approx(np.mean(right), abs=0.03)


@given(data=st.data())
def test_any_damage_to_a_checkpoint_is_noticed(data):
    model = Model(Spec(learner="perceptron"))
    learn(model, stream(10))
    good = saved(model)
    at = data.draw(st.integers(0, len(good) - 1))
    flipped = good[:at] + bytes([good[at] ^ data.draw(st.integers(1, 255))]) + good[at + 1 :]
    for damaged in flipped, good[:at]:
        with pytest.raises(checkpoint.Damaged):
            checkpoint.decode(damaged)


def test_the_curve_stays_short_and_ends_at_the_totals():
    model = Model(Spec(learner="perceptron"))
    wrong = [not outcome.correct for outcome in learn(model, stream(3001))]
    curve = model.progress.curve()
    assert len(curve) <= 256
    assert [point.mistakes for point in curve] == [sum(wrong[: point.labelled]) for point in curve]
    assert curve[-1].labelled == 3001
    assert model.progress.recent().mistakes == sum(wrong[-1000:])
