import numpy as np
import pytest

from afterlabel_server import limits
from afterlabel_server.features.vectors import Sparse
from tests.learners.streams import build, feed, frozen, noise, wrong


@pytest.mark.parametrize("average", [False, True])
@pytest.mark.parametrize("bias", [False, True])
def test_the_perceptron_is_the_textbooks(bias, average):
    rng = np.random.default_rng(0)
    learner = build({"type": "perceptron", "eta": 0.5, "bias": bias, "average": average}, 4, 2, binary=True)
    w, history = np.zeros(5), []
    for x in frozen(rng.choice([-2, -1, 1, 3], (300, 4))):
        y, weight, padded = int(rng.choice([-1, 1])), float(rng.integers(1, 4)), np.append(x, bias)
        margin = (np.mean(history, axis=0) if average and history else w) @ padded
        assert learner.learn(x, int(y > 0), weight) == pytest.approx([-margin, margin], abs=1e-9)
        if (1 if w @ padded >= 0 else -1) != y:
            w = w + 0.5 * weight * y * padded
        history.append(w)
    state = learner.describe(100)
    assert [*state["weights"][1], state["bias"][1]] == pytest.approx(np.mean(history, 0) if average else w)


def test_with_many_classes_a_mistake_moves_the_true_class_and_the_winner():
    learner, w = build({"type": "perceptron", "bias": False}, 5, 4), np.zeros((4, 5))
    for x, y in zip(*noise(200, 5, 4), strict=True):
        assert learner.learn(x, int(y), 1.0) == pytest.approx(w @ x)
        if (answer := (w @ x).argmax()) != y:
            w[y] += x
            w[answer] -= x


@pytest.mark.parametrize("balanced", [False, True])
def test_winnow_is_the_textbooks(balanced):
    learner = build({"type": "winnow", "eta": 0.3, "balanced": balanced, "threshold": 0.5}, 5, 2, binary=True)
    positive, negative = np.ones(5), np.full(5, float(balanced))
    for x, label in zip(*noise(300, 5, 2), strict=True):
        y, margin = 2 * label - 1, (positive - negative) @ x - 0.5
        assert learner.learn(x, int(label), 2.0) == pytest.approx([-margin, margin])
        if (1 if margin >= 0 else -1) != y:
            positive *= np.exp(0.3 * 2 * y * x)
            negative *= np.exp(-0.3 * 2 * y * x)


@pytest.mark.parametrize("seed", range(5))
def test_the_perceptrons_mistake_bound_holds(seed):
    rng = np.random.default_rng(seed)
    rows, normal = frozen(rng.uniform(-1, 1, (3000, 5))), rng.normal(size=5)
    margins = rows @ normal / np.linalg.norm(normal)
    rows, margins = rows[abs(margins) > 0.2], margins[abs(margins) > 0.2]
    mistakes = wrong(build({"type": "perceptron", "bias": False}, 5, 2, binary=True), rows, margins > 0).sum()
    assert 0 < mistakes <= (np.linalg.norm(rows, axis=1).max() / abs(margins).min()) ** 2 < len(rows) / 10


@pytest.mark.parametrize("seed", range(3))
def test_winnow_wins_when_3_of_2000_attributes_matter(seed):
    rows = frozen(np.random.default_rng(seed).choice([-1, 1], (2000, 2000)))
    labels = rows[:, :3].sum(axis=1) > 0
    winnow, perceptron = (
        wrong(build(name, 2000, 2, True), rows, labels) for name in ("winnow", "perceptron")
    )
    assert winnow.sum() <= perceptron.sum() / 3


@pytest.mark.parametrize(("eta", "wild"), [(None, 1e15), (1.0, 1000)])
def test_winnow_goes_on_after_a_mistake_on_a_wild_example(eta, wild):
    learner = build({"type": "winnow", "eta": eta}, 2, 2, binary=True)
    learner.learn(frozen([wild, 0]), 0, 1.0)
    rows, labels = frozen([[1, 0], [0, 1]] * 250), np.array([1, 0] * 250)
    assert not wrong(learner, rows, labels)[-20:].any()


@pytest.mark.parametrize("spec", ["winnow", {"type": "perceptron", "average": True}])
def test_the_widest_sparse_input_is_learned_and_fits(spec):
    learner = build(spec, limits.SPARSE_DIM, 2, binary=True)
    rows = [Sparse(np.array([at], np.int32), frozen([1])) for at in (0, limits.SPARSE_DIM - 1)]
    feed(learner, rows * 10, [0, 1] * 10)
    assert [learner.choose(learner.scores(x)) for x in rows] == [0, 1]
    assert learner.max_bytes(limits.SPARSE_DIM, 2) <= limits.STATE_BYTES


def test_classes_added_one_at_a_time_seldom_copy_the_weights():
    learner, sizes = build("perceptron", 3, 1), set()
    for classes in range(1, limits.CLASSES + 1):
        learner.resize(3, classes)
        sizes.add(learner.state()["weights"]["room"].shape)
    assert len(sizes) < 60
