"""River's trees, and the adapter's care of their state."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

from afterlabel_server.learners import LEARNERS, Unreadable
from afterlabel_server.model import checkpoint
from tests.learners.streams import SPEC, build, feed, frozen, nbytes, saved, sparse, wrong

TREES = ["tree", "forest", "boosted_trees"]
every_tree = pytest.mark.parametrize("name", TREES)


def boxes(count, dim=4, classes=3):
    rows = frozen(np.random.default_rng(0).random((count, dim)))
    return rows, ((rows[:, 0] * 3).astype(int) + 2 * (rows[:, 1] > 0.7)) % classes


@every_tree
@pytest.mark.parametrize(("dim", "classes"), [(4, 2), (40, 5)])
def test_trees_stop_at_their_size(name, dim, classes):
    rows, _ = boxes(1000, dim)
    learner = build({"type": name, "max_leaves": 8, "grace_period": 5, "delta": 0.5}, dim, classes)
    feed(learner, rows, np.random.default_rng(1).integers(classes, size=1000), weight=3.0)
    leaves = max(tree["leaves"] for tree in learner.describe(100)["trees"])
    assert 8 <= leaves <= (8 + 16 if name == "boosted_trees" else 8)
    assert nbytes(learner.state()) <= learner.max_bytes(dim, classes)


@every_tree
def test_a_feature_that_the_first_example_lacks_is_learned(name):
    rows, labels = boxes(1500)
    learner = build(name, 1, 3)
    learner.learn(sparse(frozen([1])), 0, 1.0)
    learner.resize(4, 3)
    assert wrong(learner, [sparse(x) for x in rows], labels)[-300:].mean() < 0.2


@pytest.mark.parametrize("name", TREES[1:])
def test_the_seed_decides(name):
    first, again, other = (feed(build(name, 4, 3, seed=seed), *boxes(50)) for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def continued(learner):
    """The labels change their meaning, so that the forest replaces trees."""
    rows, labels = boxes(500)
    feed(learner, rows, (labels + 1) % 3)
    return learner.state()


RESUME = """
import sys
from tests.learners.test_trees import *
assert "river" not in sys.modules
states = checkpoint.decode(sys.stdin.buffer.read())
for name, state in states.items():
    learner = build(name, 4, 3)
    learner.restore(state)
    states[name] = continued(learner)
sys.stdout.buffer.write(checkpoint.encode(states))
"""


def test_another_process_resumes_to_the_same_bytes_and_imports_river_late(pytestconfig):
    learners = {name: build(name, 4, 3) for name in LEARNERS}
    for learner in learners.values():
        feed(learner, *boxes(500))
    start = bytes(checkpoint.encode({name: learner.state() for name, learner in learners.items()}))
    environment = os.environ | {"PYTHONHASHSEED": "7"}
    there = subprocess.check_output(
        [sys.executable, "-c", RESUME], input=start, cwd=pytestconfig.rootpath, env=environment
    )
    assert there == checkpoint.encode({name: continued(learner) for name, learner in learners.items()})
    assert learners["forest"].model.n_drifts_detected()


def test_state_that_names_anything_else_is_refused(tmp_path):
    class Stranger:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    state = saved(build("tree", 4, 3).state())
    state["river"]["pickle"] = np.frombuffer(pickle.dumps(Stranger()), np.uint8)
    with pytest.raises(Unreadable, match="mkdir"):
        build("tree", 4, 3).restore(state)
    assert not (tmp_path / "made").exists()


def test_state_of_another_river_is_refused():
    state = saved(build("tree", 4, 3).state())
    state["river"]["version"] = "0.1.0"
    with pytest.raises(Unreadable, match=r"River 0\.1\.0"):
        build("tree", 4, 3).restore(state)


def test_only_trees_and_votes_among_them_are_opaque():
    assert [name for name in LEARNERS if SPEC.validate_python(name).opaque] == TREES
    assert SPEC.validate_python({"type": "weighted_majority", "experts": ["svm", "forest"]}).opaque
    assert not SPEC.validate_python({"type": "weighted_majority", "experts": "features"}).opaque
