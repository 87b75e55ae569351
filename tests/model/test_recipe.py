"""Transforms, class weights, thresholds and the figures that keep a rare class in sight."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from scipy.stats import binomtest
from sklearn.preprocessing import PolynomialFeatures, StandardScaler, normalize

from afterlabel._interval import wilson
from afterlabel_server.features.packed import pack_dense, pack_sparse
from afterlabel_server.features.vectors import dense
from afterlabel_server.model import checkpoint
from afterlabel_server.model.entries import Threshold, Thresholded
from afterlabel_server.model.model import Model
from afterlabel_server.model.spec import Spec, load_spec
from afterlabel_server.problems import Problem
from tests.learners.streams import sparse
from tests.model.test_model import example, learn, saved, stream

ROWS = np.random.default_rng(0).normal(3, 2, (40, 4)).astype(np.float32)
ALL = ["standardize", {"type": "standardize", "center": False}, "l1", "l2", "sqrt", "polynomial"]


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        ("standardize", StandardScaler().fit_transform(ROWS)),
        ({"type": "standardize", "center": False}, ROWS / np.sqrt((ROWS**2).mean(axis=0))),
        ("l1", normalize(ROWS, "l1")),
        ("l2", normalize(ROWS)),
        ("sqrt", np.sign(ROWS) * np.abs(ROWS) ** 0.5),
        ({"type": "polynomial", "degree": 3}, PolynomialFeatures(3, include_bias=False).fit_transform(ROWS)),
    ],
)
def test_transforms_agree_with_scikit_learn(transform, expected):
    step = Spec(transform=transform).transform[0].make()
    step.resize(4)
    for row in ROWS:
        step.observe(row)
    for form in np.asarray, sparse:
        made = [dense(step.apply(form(row)), expected.shape[1]) for row in ROWS]
        np.testing.assert_allclose(made, expected, rtol=1e-4, atol=1e-5)


@given(transform=st.lists(st.sampled_from(ALL), max_size=3), cut=st.integers(1, 59), balanced=st.booleans())
def test_any_recipe_is_stored_resumes_and_is_not_moved_by_predictions(transform, cut, balanced):
    transform = [each for index, each in enumerate(transform) if each not in transform[:index]]
    spec = Spec(
        learner="perceptron", transform=transform, class_weight="balanced" if balanced else {"1": 3.0}
    )
    assert load_spec(spec.dump()) == spec
    examples = [*stream(58), example([1e15] * 6, 0), example([0] * 6, 1)]
    steady, stopped, resumed = Model(spec), Model(spec), Model(spec)
    learn(steady, examples)
    learn(stopped, examples[:cut])
    resumed.restore(checkpoint.decode(saved(stopped)))
    assert np.isfinite(resumed.answer(examples[-2].features).scores).all()
    learn(resumed, examples[cut:])
    assert saved(resumed) == saved(steady)
    assert steady.skipped_updates == 0


def test_the_plain_perceptron_learns_xor_after_polynomial_expansion():
    corners = [example([a, b], a != b) for a in (0, 1) for b in (0, 1)]
    for transform, learned in (None, False), ("polynomial", True):
        outcomes = learn(Model(Spec(learner="perceptron", transform=transform)), corners * 50)
        assert all(outcome.correct for outcome in outcomes[-8:]) == learned


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"transform": "standardise"}, "did you mean 'standardize'"),
        ({"classes": ["ok", "defect"], "class_weight": {"defekt": 5}}, "did you mean 'defect'"),
        ({"class_weight": {"a": 0}}, "greater than 0"),
    ],
)
def test_a_mistaken_recipe_is_refused(spec, message):
    with pytest.raises(ValidationError, match=message):
        Spec(**spec)


def test_a_transform_that_would_not_fit_is_refused_before_the_log():
    model = Model(Spec(learner="perceptron", transform="polynomial"))
    with pytest.raises(Problem, match="would make 501,500 dense features"):
        model.schema.admit(pack_dense(np.ones(1000), ""), "a", model.pipeline)
    with pytest.raises(Problem, match="send `dim`"):
        model.schema.admit(pack_sparse(np.array([3]), np.ones(1), None, ""), "a", model.pipeline)


def line(count, seed):
    """2% defects, which overlap the good parts."""
    rng = np.random.default_rng(seed)
    bad = rng.random(count) < 0.02
    rows = rng.normal(size=(count, 5)) + 0.9 * bad[:, None]
    return [example(x, "defect" if y else "ok") for x, y in zip(rows, bad, strict=True)]


def judged(model):
    """The recall of defects, and their mean probability."""
    index, held_out = model.labels.index("defect"), line(4000, 1)
    answers = [model.answer(each.features) for each in held_out]
    found = [a.choice == index for a, each in zip(answers, held_out, strict=True) if each.label == "defect"]
    return np.mean(found), np.mean([answer.probabilities[index] for answer in answers])


@pytest.mark.parametrize("class_weight", ["balanced", {"Defect": 50}])
def test_class_weights_raise_recall_and_leave_probabilities_true(class_weight):
    plain, weighted = (Model(Spec(learner="logistic", class_weight=each)) for each in (None, class_weight))
    for model in plain, weighted:
        learn(model, line(5000, 0))
    assert judged(weighted)[0] > judged(plain)[0] + 0.3
    assert judged(weighted)[1] == pytest.approx(0.02, abs=0.012)


def test_a_threshold_changes_answers_and_not_learning():
    plain, wary = Model(Spec(learner="logistic")), Model(Spec(learner="logistic"))
    wary.apply(Thresholded(Threshold("defect", 0.03)))
    for model in plain, wary:
        learn(model, line(4000, 0))
    assert judged(wary)[0] > judged(plain)[0] + 0.3
    assert wary.tally.mistakes > plain.tally.mistakes
    np.testing.assert_equal(wary.pipeline.state(), plain.pipeline.state())


def test_the_reported_calibration_is_that_of_the_answers():
    model, confidences, right = Model(Spec(learner="logistic")), [], []
    for each in stream(3000):
        answer = model.answer(each.features)
        (outcome,) = learn(model, [each])
        if answer and answer.probabilities is not None:
            confidences.append(answer.probabilities[answer.choice])
            right.append(outcome.correct)
    report = model.pipeline.calibrator.report()
    total = sum(each.count for each in report.bins)
    mean = sum(each.count * each.confidence for each in report.bins) / total
    assert mean == pytest.approx(np.mean(confidences), abs=0.005)
    assert abs(np.mean(confidences) - np.mean(right)) - 0.005 < report.error < 0.05


@given(st.integers(1, 10_000), st.floats(0, 1))
def test_the_interval_is_wilsons(count, share):
    hits = round(count * share)
    assert wilson(hits, count) == pytest.approx(
        binomtest(hits, count).proportion_ci(method="wilson"), abs=1e-6
    )
