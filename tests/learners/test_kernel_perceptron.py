import numpy as np
import pytest

from afterlabel_server.learners import dictionary
from tests.learners.streams import build, digits, feed, frozen, nbytes, noise, sparse, wrong

KERNEL = {"type": "kernel_perceptron"}
TEXTBOOK = {
    "rbf": lambda z, x: np.exp(-0.3 * ((z - x) ** 2).sum()),
    "linear": lambda z, x: z @ x,
    "polynomial": lambda z, x: (0.3 * z @ x + 2) ** 3,
    "intersection": lambda z, x: np.minimum(z, x).sum(),
    "chi2": lambda z, x: np.exp(
        -0.3 * sum((a - b) ** 2 / (a + b) for a, b in zip(z, x, strict=True) if a + b)
    ),
    "hellinger": lambda z, x: np.sqrt(z * x).sum(),
}


@pytest.mark.parametrize("kernel", TEXTBOOK)
def test_it_is_the_textbooks_until_the_budget_is_full(kernel):
    learner = build(KERNEL | {"kernel": kernel, "gamma": 0.3, "degree": 3, "coef0": 2}, 5, 2, binary=True)
    rows, labels = noise(100, 5, 2)
    support = []
    for x, label in zip(abs(rows), labels, strict=True):
        margin = sum(alpha * TEXTBOOK[kernel](z, x.astype(float)) for alpha, z in support)
        assert learner.learn(x, int(label), 2.0) == pytest.approx([-margin, margin], abs=1e-4)
        if (margin >= 0) != label:
            support.append((2.0 * (2 * label - 1), x.astype(float)))
    state = learner.describe(1000)
    assert state["support_vectors"] == len(state["strongest"]) == len(support)
    assert state["strongest"][0]["features"] == pytest.approx(support[0][1], rel=1e-6)
    assert state["strongest"][0]["coefficients"] == [-support[0][0], support[0][0]]


def test_xor_defeats_the_perceptron_but_not_the_degree_2_kernel():
    rows, labels = frozen([[-1, -1], [-1, 1], [1, -1], [1, 1]] * 100), np.array([0, 1, 1, 0] * 100)
    assert wrong(build("perceptron", 2, 2, True), rows, labels).reshape(-1, 4).any(axis=1).all()
    assert not wrong(build(KERNEL | {"kernel": "polynomial", "degree": 2}, 2, 2, True), rows, labels)[
        20:
    ].any()


@pytest.mark.parametrize("position", [0, 1, 20, 500])
@pytest.mark.parametrize("kernel", ["rbf", "chi2", "polynomial"])
def test_one_wild_example_does_not_end_learning(kernel, position):
    rows, labels = digits()
    learner = build(KERNEL | {"kernel": kernel}, 64, 10)
    feed(learner, rows[:position], labels[:position])
    wild = frozen(np.full(64, 1e15))
    learner.learn(wild, (learner.choose(learner.scores(wild)) + 1) % 10, 1.0)
    assert wrong(learner, rows[position:1000], labels[position:1000])[-300:].mean() < 0.2


def test_two_empty_histograms_are_alike_under_chi2():
    learner = build(KERNEL | {"kernel": "chi2"}, 3, 2, binary=True)
    learner.learn(frozen([0, 0, 0]), 0, 1.0)
    assert learner.scores(frozen([0, 0, 0])).tolist() == [1, -1]


def test_a_full_dictionary_makes_room_for_a_new_region():
    rows, labels = noise(400, 2, 2)
    learner = build(KERNEL | {"gamma": 1.0, "budget": 20}, 2, 3)
    feed(learner, rows, labels)
    assert learner.describe(0)["support_vectors"] == 20
    learner.learn(frozen([50, 50]), 2, 1.0)
    assert learner.choose(learner.scores(frozen([50, 50]))) == 2
    assert learner.describe(0)["support_vectors"] == 20


def test_projection_loses_nothing_when_the_dictionary_spans_the_space():
    rows, labels = noise(30, 3, 2)
    rows = frozen(rows + 0.5)
    expected = feed(build({"type": "perceptron", "bias": False}, 3, 2, True), rows, labels)
    got = feed(build(KERNEL | {"kernel": "linear", "budget": 6}, 3, 2, True), rows, labels)
    np.testing.assert_allclose(got, expected, atol=0.05)


@pytest.mark.parametrize("budget", [1, 60])
def test_wide_examples_are_projected_and_evicted_as_narrow_ones_are(budget):
    rows, labels = noise(200, 10, 3)
    rows, spec = frozen(rows + 0.1), KERNEL | {"budget": budget}
    expected = feed(build(spec, 10, 3), rows, labels)
    got = feed(build(spec, 10**7, 3), [sparse(x, 10**6) for x in rows], labels)
    np.testing.assert_allclose(got, expected, atol=1e-3)


def test_wide_examples_stop_at_the_limit_on_values(monkeypatch):
    monkeypatch.setattr(dictionary, "WIDE_VALUES", 100)
    rows, labels = noise(200, 10, 3)
    learner = build(KERNEL, 10**7, 3)
    feed(learner, [sparse(x + 9, 10**6) for x in rows], labels)
    assert nbytes(learner.state()["expansion"]["examples"]) == 100 * 12
