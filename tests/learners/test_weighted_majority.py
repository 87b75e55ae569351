import numpy as np
import pytest

from afterlabel_server.problems import Problem
from tests.learners.streams import SPEC, build, digits, feed, frozen, saved, sparse, wrong

VOTES = {"type": "weighted_majority", "experts": "features"}


def advice(seed, classes=2):
    """Eight experts who are wrong from a tenth of the time to nearly always."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(classes, size=400)
    errors = (rng.random((400, 8)) < np.linspace(0.1, 0.9, 8)) * rng.integers(1, classes, size=(400, 8))
    return frozen((labels[:, None] + errors) % classes), labels


def test_it_is_the_textbooks():
    learner, weights, mistakes = build(VOTES | {"beta": 0.9}, 8, 2, binary=True), np.ones(8), 0
    rows, labels = advice(0)
    for votes, label in zip(2 * rows - 1, labels, strict=True):
        answer = int(weights[votes > 0].sum() >= weights[votes < 0].sum())
        scores = learner.learn(votes, int(label), 1.0)
        assert learner.choose(scores) == answer
        assert scores[1] == pytest.approx(weights[votes > 0].sum() / weights.sum())
        mistakes += answer != label
        weights[votes != 2 * label - 1] *= 0.9
    state, losses = learner.describe(100), (rows != labels[:, None]).sum(axis=0)
    assert [expert["weight"] for expert in state["experts"]] == pytest.approx(weights / weights.sum())
    assert [expert["mistakes"] for expert in state["experts"]] == losses.tolist()
    assert (state["mistakes"], state["regret"]) == (mistakes, mistakes - losses.min())
    assert state["bound"] == pytest.approx((np.log(8) + losses.min() * np.log(1 / 0.9)) / np.log(2 / 1.9))


@pytest.mark.parametrize("heaviest", [1, 20])
@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("beta", [0.1, 0.5, 0.9])
def test_the_bound_holds_when_every_label_contradicts_the_answer(beta, classes, heaviest):
    learner = build(VOTES | {"beta": beta}, 8, classes)
    for t, votes in enumerate(advice(1, classes)[0]):
        learner.learn(votes, (learner.choose(learner.scores(votes)) + 1) % classes, 1.0 + t % heaviest)
        state = learner.describe(0)
        assert t < state["mistakes"] <= state["bound"]


def test_the_randomized_bound_holds_on_average_and_the_seed_decides():
    states = []
    for seed in (*range(20), 0):
        learner = build(VOTES | {"beta": 0.8, "randomized": True}, 8, 2, seed=seed)
        feed(learner, *advice(2))
        states.append(learner.describe(0))
    mistakes = [state["mistakes"] for state in states]
    assert np.mean(mistakes) <= states[0]["bound"] < 70
    assert mistakes[0] == mistakes[-1]
    assert len(set(mistakes)) > 3


def test_learning_goes_on_after_2000_rounds_in_which_all_are_wrong():
    learner = build(VOTES, 2, 2, binary=True)
    assert np.isfinite(feed(learner, frozen([[1, 1]] * 2000), [0] * 2000)).all()
    assert wrong(learner, frozen([[1, -1]] * 5), np.zeros(5, int)).sum() == 1


def test_it_stays_close_to_its_best_learner():
    learner = build("weighted_majority", 64, 10)
    mistakes = wrong(learner, *digits()).sum()
    alone = [wrong(build(spec, 64, 10), *digits()).sum() for spec in learner.params.experts]
    assert [expert["mistakes"] for expert in learner.describe(0)["experts"]] == alone
    assert mistakes <= min(alone) + 0.01 * len(digits()[1])


def test_a_feature_that_appears_late_has_voted_for_the_first_class():
    rows, labels = advice(3)
    early, late, resumed = build(VOTES, 10, 2), build(VOTES, 8, 2), build(VOTES, 1, 2)
    for learner in (early, late):
        feed(learner, map(sparse, rows), labels)
    resumed.restore(saved(late.state()))
    resumed.resize(10, 2)
    assert resumed.describe(100) == early.describe(100)


@pytest.mark.parametrize(("vote", "classes"), [(0.5, 2), (2, 2), (-2, 2), (-1, 3), (3, 3), (1e15, 3)])
def test_what_is_no_vote_is_refused_by_position(vote, classes):
    learner = build(VOTES, 3, classes)
    learner.check(frozen([0, classes - 1, -1 if classes == 2 else 1]), classes)
    for x in (frozen([0, 1, vote]), sparse(frozen([0, 1, vote]))):
        with pytest.raises(Problem, match=r"features\[2\]") as refusal:
            learner.check(x, classes)
        assert refusal.value.code == "invalid_features"


def test_only_votes_need_declared_classes():
    assert SPEC.validate_python(VOTES).needs_classes
    assert not SPEC.validate_python("weighted_majority").needs_classes
