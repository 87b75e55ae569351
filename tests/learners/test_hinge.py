"""Passive-aggressive and the SVM, against their definitions."""

from itertools import product

import numpy as np
import pytest
from sklearn.svm import LinearSVC

from tests.learners.streams import build, digits, feed, frozen, noise, wrong


@pytest.mark.parametrize("c", [None, 0.05])
def test_passive_aggressive_is_the_textbook_rule(c):
    rows, labels = noise(200, 12, 2)
    learner = build({"type": "passive_aggressive", "bias": False, "c": c}, 12, 2, binary=True)
    w = np.zeros(12)
    for x, y in zip(rows, labels, strict=True):
        assert learner.learn(x, int(y), 1.0)[1] == pytest.approx(w @ x)
        x, sign = x.astype(float), 2 * y - 1
        w += sign * min(max(0, 1 - sign * (w @ x)) / (x @ x), c or np.inf) * x


@pytest.mark.parametrize("kernel", ["linear", "rbf", "intersection"])
def test_an_update_gives_exactly_the_margin_over_the_rival(kernel):
    learner = build({"type": "passive_aggressive", "kernel": kernel, "gamma": 0.1}, 12, 3)
    for x, y in zip(*noise(50, 12, 3), strict=True):
        before = learner.learn(x, int(y), 1.0)
        rival = np.where(np.arange(3) == y, -np.inf, before).argmax()
        after = learner.scores(x)
        assert after[y] - after[rival] == pytest.approx(max(1, before[y] - before[rival]))


@pytest.mark.parametrize("average", [False, True])
def test_the_svm_nears_the_batch_optimum(average):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(5000, 5))
    rows = frozen(rows / np.linalg.norm(rows, axis=1, keepdims=True))
    labels = (rows @ [2, -1, 0, 1, 0] + rng.normal(0, 0.7, 5000) > 0).astype(int)
    learner = build({"type": "svm", "bias": False, "regularization": 0.01, "average": average}, 5, 2, True)
    feed(learner, rows, labels)
    best = LinearSVC(loss="hinge", C=1 / (0.01 * 5000), fit_intercept=False, random_state=0).fit(rows, labels)
    np.testing.assert_allclose(learner.describe(100)["weights"][1], best.coef_[0], atol=0.15)


@pytest.mark.parametrize("name", ["svm", "passive_aggressive"])
def test_a_kernel_learns_xor_under_a_budget(name):
    rows = frozen(np.random.default_rng(0).normal(size=(600, 2)))
    labels = (rows[:, 0] * rows[:, 1] > 0).astype(int)
    learner = build({"type": name, "kernel": "rbf", "budget": 40}, 2, 2, True)
    assert wrong(learner, rows, labels)[300:].mean() < 0.15
    assert learner.describe(0)["support_vectors"] == 40


ROBUST = ["svm", "passive_aggressive", "naive_bayes", "knn", "adaboost"]


@pytest.mark.parametrize(("name", "size"), [*product(ROBUST, [1e12, 1e-12]), ("tree", 1e-12)])
def test_one_wild_example_does_no_lasting_harm(name, size):
    rows, labels = (part[:700] for part in digits())
    spoiled = rows.copy()
    spoiled[200] = size * np.random.default_rng(0).normal(size=64)
    clean, harmed = (wrong(build(name, 64, 10), each, labels)[300:].mean() for each in (rows, spoiled))
    assert harmed < clean + 0.04
