import numpy as np
import pytest

from tests.learners.streams import build, feed, frozen


def two_that_matter(count):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(count, 50))
    chance = 1 / (1 + np.exp(-(2 * rows[:, 0] - rows[:, 1])))
    return frozen(rows), (rng.random(count) < chance).astype(int)


def weights(spec, rows, labels):
    learner = build({"type": "logistic"} | spec, 50, 2, binary=True)
    feed(learner, rows, labels)
    low, high = np.array(learner.describe(1000)["weights"])
    return high - low


def test_it_finds_the_log_odds_whatever_the_units():
    rows, labels = two_that_matter(6000)
    found = weights({}, rows, labels)
    assert found[:2] == pytest.approx([2, -1], abs=0.25)
    assert weights({}, frozen(rows * 1024), labels) * 1024 == pytest.approx(found, rel=1e-6)


def test_l1_zeroes_the_features_that_do_not_matter_and_l2_only_shrinks():
    rows, labels = two_that_matter(3000)
    assert np.flatnonzero(weights({"penalty": "l1", "alpha": 0.06}, rows, labels)).tolist() == [0, 1]
    shrunk = weights({"alpha": 1.0}, rows, labels)
    assert shrunk.all()
    assert 0 < shrunk[0] < 1
