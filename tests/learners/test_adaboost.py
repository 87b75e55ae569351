import numpy as np
import pytest

from afterlabel_server.learners.stumps import boost
from tests.learners.streams import build, feed, frozen, noise


def test_each_round_takes_the_best_stump_with_the_textbook_vote():
    rng = np.random.default_rng(0)
    rows = rng.integers(4, size=(5, 2000)).astype(float)
    signs = np.where(rows[:3].sum(axis=0) + rng.normal(size=2000) > 4.5, 1.0, -1.0)
    weights = rng.uniform(0.5, 2, 2000)
    stumps = boost(rows, signs[:, None], weights[:, None], 6, 256)
    assert len(stumps.features) == 6
    for feature, threshold, (vote,) in zip(*stumps[:3], strict=True):
        weights /= weights.sum()
        sides = np.sign(rows[feature] - threshold)
        error = weights[sides != signs].sum()
        errors = [weights[np.sign(row - cut) != signs].sum() for row in rows for cut in (0.5, 1.5, 2.5)]
        assert min(error, 1 - error) == pytest.approx(min(*errors, 1 - max(errors)), abs=1e-5)
        assert vote == pytest.approx(np.log((1 - error) / error) / 2, abs=1e-3)
        weights *= np.exp(-vote * sides * signs)


def test_the_state_shows_the_chosen_features_and_gives_the_scores():
    rows = frozen(np.random.default_rng(0).normal(size=(400, 100)))
    learner = build({"type": "adaboost", "rounds": 10}, 100, 2, True)
    feed(learner, rows, rows[:, 7] > rows[:, 42])
    shown = learner.describe(1000)
    assert {stump["feature"] for stump in shown["stumps"]} == {7, 42}
    for x in rows[:20]:
        votes = [np.sign(x[s["feature"]] - s["threshold"]) * np.array(s["votes"]) for s in shown["stumps"]]
        np.testing.assert_allclose(sum(votes) + shown["bias"], learner.scores(x))


def test_stumps_and_examples_stay_within_their_caps():
    learner = build({"type": "adaboost", "rounds": 7, "budget": 50}, 10, 3)
    feed(learner, *noise(500, 10, 3))
    assert (learner.describe(0)["stump_count"], learner.describe(0)["examples"]) == (7, 50)
