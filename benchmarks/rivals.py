"""A predict and an update of each learner that we wrote, beside the nearest thing in River.

Both are bare learners on ready-made input: float32 arrays for us, and dicts of the non-zeros for River. The data is
Fashion-MNIST, as it is and averaged down to 4 × 4. The measure is processor time.
"""

import gc
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from math import inf
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from afterlabel_server.learners import Setting, make_learner
from afterlabel_server.model.spec import Spec
from benchmarks.data import Data
from benchmarks.report import Figure, progress
from benchmarks.turns import in_turn, ratio

LEAD = {784: 10, 16: 1}
# Timing starts with every budget full. A turn adds a quarter, so that each holds one of `adaboost`'s fits.
AGES = (4096, 5120, 6400, 8000)
RIVER_SECONDS = 0.1  # River defers no work, so a short sample of a turn's rows shows its cost
VOTERS = ["perceptron", "passive_aggressive", "logistic"]

Pairs = Sequence[tuple[Any, int]]


class Rival(NamedTuple):
    name: str
    model: Any
    judged: bool = True


def _rival(learner: str, window: int) -> Rival:
    from river import ensemble, linear_model, naive_bayes, neighbors, optim, tree
    from river.multiclass import OneVsRestClassifier as each_class

    perceptron = each_class(linear_model.Perceptron())
    match learner:
        case "perceptron":
            return Rival("one-vs-rest Perceptron", perceptron)
        case "winnow":
            return Rival("no Winnow, so one-vs-rest Perceptron", perceptron)
        case "passive_aggressive":
            return Rival("one-vs-rest PAClassifier", each_class(linear_model.PAClassifier()))
        case "logistic":
            return Rival("SoftmaxRegression", linear_model.SoftmaxRegression())
        case "svm":
            hinge = linear_model.LogisticRegression(loss=optim.losses.Hinge(), l2=1e-4)
            return Rival("one-vs-rest linear model with hinge loss and L2", each_class(hinge))
        case "naive_bayes":
            return Rival("GaussianNB", naive_bayes.GaussianNB())
        case "knn":
            exact = neighbors.KNNClassifier(engine=neighbors.LazySearch(window))
            return Rival(f"KNNClassifier, exact over {window:,}", exact)
        case "adaboost":
            stumps = ensemble.AdaBoostClassifier(tree.HoeffdingTreeClassifier(max_depth=1), 100, seed=0)
            return Rival("AdaBoostClassifier of 100 stumps, as ours has", stumps)
        case "weighted_majority":
            votes = ensemble.VotingClassifier([_rival(voter, window).model for voter in VOTERS])
            return Rival(f"VotingClassifier; both over {', '.join(VOTERS)}", votes)
    return Rival("no counterpart; one-vs-rest Perceptron for scale", perceptron, judged=False)


def _micros(step: Callable[[Any, int], object], pairs: Pairs, seconds: float = inf) -> float:
    """The mean over as many of the pairs as fit in the time, and at least two."""
    start, deadline, done = time.process_time(), time.perf_counter() + seconds, 0
    for x, y in pairs:
        step(x, y)
        done += 1
        if done > 1 and time.perf_counter() > deadline:
            break
    return (time.process_time() - start) / done * 1e6


def _compare(name: str, params: Any, arrays: Pairs, dicts: Pairs, ages: Sequence[int]) -> Figure:
    dim, age = len(arrays[0][0]), ages[0]
    ours, rival = make_learner(params, Setting()), _rival(name, age)
    ours.resize(dim, 10)
    for x, y in arrays[:age]:
        ours.learn(x, y, 1.0)
    # Once River has met every class, only its neighbours get slower with age.
    for x, y in dicts[: age if name == "knn" else 50]:
        rival.model.learn_one(x, y)

    def our_step(x: Any, y: int) -> None:
        ours.choose(ours.scores(x))
        ours.learn(x, y, 1.0)

    def their_step(x: Any, y: int) -> None:
        rival.model.predict_one(x)
        rival.model.learn_one(x, y)

    our_rows = (arrays[a:b] for a, b in pairwise(ages))
    their_rows = (dicts[a:b] for a, b in pairwise(ages))
    runs = {
        "ours": lambda: _micros(our_step, next(our_rows)),
        "River": lambda: _micros(their_step, next(their_rows), RIVER_SECONDS),
    }
    us, them = in_turn(runs, len(ages) - 1).values()
    note = f"{median(us):,.1f} µs to {median(them):,.1f} µs: {rival.name}"
    return ratio(
        f"Speed at {dim}: {name} / River", them, us, note, at_least=LEAD[dim] if rival.judged else -inf
    )


def run(data: Data, quick: bool) -> Iterator[Figure]:
    ages = (100, 125) if quick else AGES
    images = data.fashion("train", ages[-1])
    small = images.rows.reshape(-1, 4, 7, 4, 7).mean(axis=(2, 4)).reshape(-1, 16)
    for rows in (images.rows, small):
        arrays = list(zip(rows.astype(np.float32), images.labels.tolist(), strict=True))
        dicts = [({at: value for at, value in enumerate(x.tolist()) if value}, y) for x, y in arrays]
        gc.collect()
        for name in data.learners:
            learner = {"type": name, "experts": VOTERS} if name == "weighted_majority" else name
            params = Spec.model_validate({"learner": learner}).learner
            if not params.opaque:  # the trees are River's own
                progress(f"rivals: {name} at {rows.shape[1]}")
                yield _compare(name, params, arrays, dicts, ages)
