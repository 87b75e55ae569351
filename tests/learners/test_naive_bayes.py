import numpy as np
import pytest
from sklearn.naive_bayes import BernoulliNB, GaussianNB, MultinomialNB

from afterlabel_server.problems import Problem
from tests.learners.streams import build, digits, feed, frozen, noise, sparse


def bayes(distribution, dim, classes, smoothing=None):
    return build({"type": "naive_bayes", "distribution": distribution, "smoothing": smoothing}, dim, classes)


@pytest.mark.parametrize(
    ("distribution", "smoothing", "reference"),
    [
        ("gaussian", 1e-9, GaussianNB()),
        ("multinomial", 0.5, MultinomialNB(alpha=0.5)),
        ("bernoulli", 2, BernoulliNB(alpha=2)),
    ],
)
def test_log_odds_equal_scikit_learns_with_weights(distribution, smoothing, reference):
    rows, labels = noise(200, 8, 3)
    rows, weights = frozen(np.abs(rows)), np.random.default_rng(1).uniform(0.1, 3, 200)
    learner = bayes(distribution, 8, 3, smoothing)
    for x, y, weight in zip(rows, labels.tolist(), weights.tolist(), strict=True):
        learner.learn(x, y, weight)
    logs = reference.fit(rows.astype(float), labels, weights).predict_log_proba(rows)
    gaps = [np.expm1(-learner.scores(x)) for x in rows]
    np.testing.assert_allclose(gaps, logs.max(axis=1, keepdims=True) - logs, atol=1e-5)


def test_the_unit_of_a_column_does_not_matter():
    rows, labels = (part[:300] for part in digits())
    units = 2.0 ** np.random.default_rng(0).integers(-20, 20, 64)
    plain, mixed = (feed(bayes("gaussian", 64, 10), each, labels) for each in (rows, frozen(rows * units)))
    assert (plain.argmax(axis=1) == mixed.argmax(axis=1)).mean() > 0.97


def test_a_negative_count_is_refused_with_its_position():
    for x in frozen([0, 1, -1]), sparse(frozen([0, 1, -1])):
        bayes("gaussian", 3, 2).check(x, 2)
        with pytest.raises(Problem, match=r"features\[2\] is negative"):
            bayes("multinomial", 3, 2).check(x, 2)


@pytest.mark.parametrize("form", [sparse, frozen])
def test_a_wide_gaussian_keeps_only_the_features_in_use_and_scores_the_same(form):
    rows, labels = (part[:200] for part in digits())
    columns = np.random.default_rng(0).permutation(20_000)[:64]
    spread = np.zeros((200, 20_000))
    spread[:, columns] = rows
    narrow, wide = bayes("gaussian", 64, 10), bayes("gaussian", 20_000, 10)
    scores = [wide.learn(form(frozen(x)), y, 1.0) for x, y in zip(spread, labels.tolist(), strict=True)]
    np.testing.assert_allclose(scores, feed(narrow, rows, labels), atol=1e-9)
    assert wide.likelihood.means.matrix.shape == (10, rows.any(axis=0).sum())
    assert np.array(wide.describe(10**6)["means"])[:, columns].tolist() == narrow.describe(10**6)["means"]
