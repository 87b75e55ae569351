"""The fold of the log, over every learner."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from afterlabel_server.features.packed import pack_dense
from afterlabel_server.model import checkpoint
from afterlabel_server.model.entries import Example, Labelled, decode_entry, encode_entry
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
