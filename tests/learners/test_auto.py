"""What `auto` promises with no settings. A small budget brings its mature phase within a test's reach."""

import numpy as np
import pytest

from afterlabel_server.features.vectors import Sparse
from afterlabel_server.learners import Setting, make_learner
from tests.learners.streams import build, digits, feed, frozen, saved, wrong

SMALL = {"type": "auto", "budget": 200}


def accuracy(learner, rows, labels):
    return np.mean([learner.scores(x).argmax() for x in rows] == labels)


def test_it_makes_under_half_the_mistakes_of_the_averaged_perceptron():
    rows, labels = digits()
    linear = wrong(build({"type": "perceptron", "average": True}, 64, 10), rows, labels).sum()
    assert wrong(build("auto", 64, 10), rows, labels).sum() < linear / 2


def test_columns_in_unlike_units_cost_little():
    rows, labels = digits()
    units = 10.0 ** np.random.default_rng(0).integers(-4, 5, 64)
    learner = build(SMALL, 64, 10)
    assert wrong(learner, frozen((rows + 50) * units), labels)[600:].mean() < 0.05
    assert learner.describe(0)["scaling"] == "standard"


@pytest.mark.parametrize("at", [0, 3, 150, 400])
def test_one_wild_example_does_no_harm(at):
    rows, labels = digits()
    spoilt = rows[:900].copy()
    spoilt[at] *= 1e13
    assert wrong(build(SMALL, 64, 10), spoilt, labels[:900])[450:].mean() < 0.05


@pytest.mark.parametrize("spec", ["auto", SMALL], ids=["young", "mature"])
def test_classes_that_come_one_after_another_are_not_forgotten(spec):
    rows, labels = digits()
    learner = build(spec, 64, 1)
    for label in range(10):
        learner.resize(64, label + 1)
        own = rows[:900][labels[:900] == label]
        feed(learner, own, [label] * len(own))
    assert accuracy(learner, rows[900:], labels[900:]) > 0.94


def test_a_mature_model_knows_a_new_class_from_its_first_label():
    rows, labels = digits()
    learner = build(SMALL, 64, 9)
    feed(learner, rows[labels < 9], labels[labels < 9])
    learner.resize(64, 10)
    x = rows[labels == 9][0]
    learner.learn(x, 9, 1.0)
    assert learner.scores(x).argmax() == 9


def test_it_starts_afresh_when_labels_change_meaning_and_resumes_alike_meanwhile():
    rows, labels = digits()
    learner = build(SMALL, 64, 10)
    feed(learner, rows, labels)
    assert not learner.describe(0)["on_trial"]
    shifted = (labels + 1) % 10
    feed(learner, rows[:60], shifted[:60])
    resumed = make_learner(learner.params, Setting())
    resumed.restore(saved(learner.state()))
    mistakes = wrong(learner, rows[60:], shifted[60:])
    assert mistakes[200:400].mean() < 0.08
    assert np.array_equal(wrong(resumed, rows[60:], shifted[60:]), mistakes)
    feed(learner, rows[:400], shifted[:400])
    assert learner.describe(0)["restarts"] == 1


def test_a_burst_of_wrong_labels_does_not_wipe_it():
    rows, labels = digits()
    learner = build(SMALL, 64, 10)
    feed(learner, rows[:1200], labels[:1200])
    feed(learner, rows[1200:1215], (labels[1200:1215] + 1) % 10)
    assert wrong(learner, rows[1215:], labels[1215:])[:200].mean() < 0.07


def test_wide_sparse_input_is_left_to_the_logistic_learner():
    rng = np.random.default_rng(0)
    learner, rows = build(SMALL, 1 << 16, 2), []
    labels = rng.integers(2, size=700)
    for label in labels:
        words = np.unique([*rng.integers(1 << 16, size=60), *(rng.integers(40, size=2) * 2 + label)])
        rows.append(Sparse(words.astype(np.int32), np.ones(len(words), np.float32)))
    alone = wrong(build("logistic", 1 << 16, 2), rows, labels)[400:].mean()
    assert wrong(learner, rows, labels)[400:].mean() < min(alone + 0.01, 0.1)
    assert learner.describe(0)["experts"][1]["weight"] > 0.9


def test_more_classes_than_the_dictionary_holds():
    rng = np.random.default_rng(0)
    centres, labels = rng.normal(size=(150, 32)), rng.integers(150, size=1200)
    learner = build({"type": "auto", "budget": 32}, 32, 150)
    assert (
        wrong(learner, frozen(centres[labels] + rng.normal(0, 0.7, (1200, 32))), labels)[800:].mean() < 0.06
    )


def test_wide_dense_input_is_projected_once_mature():
    rows, labels = digits()
    wide = frozen(rows[:700] @ np.random.default_rng(0).normal(size=(64, 300)))
    learner = build(SMALL, 300, 10)
    assert wrong(learner, wide, labels[:700])[300:].mean() < 0.06
    assert learner.describe(0)["projected"]


def test_one_example_with_ever_changing_labels_keeps_scores_small():
    labels = np.arange(4000) % 2
    assert np.abs(feed(build("auto", 2, 2), frozen([[1, 2]] * 4000), labels)).max() < 2


@pytest.mark.parametrize(("gamma", "offset", "moves"), [(1.0, 0, False), (1.0, 20, True), (32.0, 0, False)])
def test_the_dictionary_follows_data_that_move_and_stands_still_otherwise(gamma, offset, moves):
    """At the larger gamma, nearly every example is far from all others."""
    rng, learner = np.random.default_rng(0), build(SMALL, 4, 2)
    ridge = learner.committee.ridge
    feed(learner, frozen(rng.normal(0, 1, (200, 4))), rng.integers(2, size=200))
    ridge.choice[1], before = gamma, ridge.rows[:200].copy()
    feed(learner, frozen(rng.normal(offset, 1, (600, 4))), rng.integers(2, size=600))
    assert (ridge.rows[:200] != before).any() == moves
