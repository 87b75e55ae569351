import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cosine, euclidean
from scipy.stats import wasserstein_distance

from afterlabel_server.learners import dictionary
from afterlabel_server.problems import Problem
from tests.learners.streams import build, digits, feed, frozen, noise, sparse

DISTANCES = {
    "euclidean": euclidean,
    "cosine": cosine,
    "intersection": lambda z, x: 1 - np.minimum(z / z.sum(), x / x.sum()).sum(),
    "chi2": lambda z, x: ((z - x) ** 2 / (z + x)).sum(),
    "emd": lambda z, x: wasserstein_distance(range(8), range(8), z, x),
}


@pytest.mark.parametrize("name", DISTANCES)
def test_one_neighbour_is_the_nearest_by_the_definition(name):
    rows = frozen(np.random.default_rng(0).random((50, 8)))
    learner = build({"type": "knn", "k": 1, "distance": name}, 8, 25)
    feed(learner, rows[:25], range(25))
    for x in rows[25:]:
        assert learner.scores(x).argmax() == np.argmin([DISTANCES[name](z, x) for z in rows[:25]])


@pytest.mark.parametrize("name", ["knn", "adaboost"])
def test_sorted_data_forgets_no_class(name):
    rows, labels = digits()
    order = np.argsort(labels[:1400], kind="stable")
    learner = build({"type": name, "budget": 200}, 64, 10)
    feed(learner, rows[order], labels[order])
    answers = np.array([learner.scores(x).argmax() for x in rows[1400:]])
    assert (answers == labels[1400:]).mean() > 0.8
    assert all((answers[labels[1400:] == each] == each).mean() > 0.5 for each in range(10))


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(runs=st.lists(st.tuples(st.integers(0, 3), st.integers(1, 80)), min_size=1, max_size=8))
def test_every_class_keeps_its_newest_example_in_any_order(runs):
    labels = [label for label, length in runs for _ in range(length)]
    learner = build({"type": "knn", "k": 1, "budget": 40}, 1, 4)
    feed(learner, frozen(np.arange(len(labels))[:, None]), labels)
    assert sum(learner.describe(10)["examples_by_class"]) == min(40, len(labels))
    for label, newest in {label: at for at, label in enumerate(labels)}.items():
        assert learner.scores(frozen([newest])).argmax() == label


def test_wide_examples_replace_others_once_their_values_fill_the_room(monkeypatch):
    monkeypatch.setattr(dictionary, "WIDE_VALUES", 100)
    rows, labels = noise(200, 10, 3)
    learner = build({"type": "knn", "k": 1}, 20_000, 3)
    feed(learner, [sparse(x, 2000) for x in rows], labels)
    assert len(learner.sample.examples.values) <= 100
    assert learner.sample.born.max() > 190


def test_too_many_bins_are_refused():
    learner = build({"type": "knn", "distance": "emd"}, 2, 2)
    learner.check(sparse(frozen([0, 1]), 8191), 2)
    with pytest.raises(Problem, match="8,193 bins"):
        learner.check(sparse(frozen([0, 1]), 8192), 2)
