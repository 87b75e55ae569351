"""Classes that come one after another, labels that change their meaning, and rare positives."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from benchmarks.contenders import Contender, Ours, River, VowpalWabbit, peers
from benchmarks.data import Data, Examples
from benchmarks.report import Figure

SHIRT = 6


def sorted_classes(data: Data, limit: int | None) -> Iterator[Figure]:
    """Classes one after another.

    The first 30 of each class are learned, and the other 10 tested.
    """
    photos = data.arrays("caltech25-dinov2")
    members = np.array([np.flatnonzero(photos.labels == label) for label in np.unique(photos.labels)])
    train, test = photos[members[:, :30].ravel()][:limit], photos[members[:, 30:].ravel()]
    reached = {}
    for name, contender in ({"auto": Ours(learner="auto")} | peers(train)).items():
        contender.answers(train)
        reached[name] = contender.test(test)
    ours = reached.pop("auto")
    note = ", ".join(f"{name} {accuracy:.4f}" for name, accuracy in reached.items())
    yield Figure("caltech25-dinov2, class after class: test accuracy", ours, at_least=0.98, note=note)


def permuted_labels(data: Data, limit: int | None) -> Iterator[Figure]:
    """Labels permuted mid-stream.

    The goal is a contender's own test accuracy before the change, less 0.03. The old model and a new one then
    get the same rows. River sits out Fashion-MNIST, where testing it so often would take too long.
    """
    streams = {
        "Fashion-MNIST": (data.fashion("train", limit or 20_000), data.fashion("t10k", limit or 1000)),
        "optdigits": (data.table("optdigits.tra")[:limit], data.table("optdigits.tes")[:limit]),
    }
    for name, (train, test) in streams.items():
        makers = {"auto": partial(Ours, learner="auto"), "Vowpal Wabbit": partial(VowpalWabbit, train.labels)}
        makers |= {"River": River} if name == "optdigits" else {}
        found = {who: _recovery(make, train, test) for who, make in makers.items()}
        note = "; ".join(f"{who} {old:,} / {new:,} to {goal:.3f}" for who, (old, new, goal) in found.items())
        old, new, _ = found["auto"]
        title = f"{name}, permuted at {len(train) // 2:,}: labels to recover / a new model's"
        yield Figure(title, old / new, ".2f", at_most=2, note=note.replace("inf", "never"))


def _recovery(make: Callable[[], Contender], train: Examples, test: Examples) -> tuple[float, float, float]:
    veteran, half = make(), len(train) // 2
    veteran.answers(train[:half])
    goal = veteran.test(test) - 0.03
    # A rotation, so that no class keeps its meaning.
    train, test = (Examples(each.rows, (each.labels + 3) % 10) for each in (train[half:], test))
    return _labels_until(goal, veteran, train, test), _labels_until(goal, make(), train, test), goal


def _labels_until(goal: float, contender: Contender, train: Examples, test: Examples) -> float:
    """Tested each time that the labels have grown by a tenth."""
    done = 0
    while done < len(train):
        end = min(max(done + 10, round(done * 1.1)), len(train))
        contender.answers(train[done:end])
        done = end
        if contender.test(test) >= goal:
            return done
    return math.inf


def rare_positives(data: Data, limit: int | None) -> Iterator[Figure]:
    """2% positives.

    A model that has collapsed to the majority class has no recall, so the target is a floor under it.
    """
    streams = {
        "cbcl-faces, test half": data.arrays("cbcl-faces", "X_test", "y_test").shuffled()[: limit or 12_000],
        "Fashion-MNIST shirts": _rare_shirts(data.fashion("train", 20_000), limit or 10_000),
    }
    for name, examples in streams.items():
        ours = {"auto": Ours(learner="auto"), "balanced auto": Ours(learner="auto", class_weight="balanced")}
        for who, contender in (ours | peers(examples)).items():
            flagged, positive = contender.answers(examples) == 1, examples.labels == 1
            found = (flagged & positive).sum()
            yield Figure(
                f"{name}, {positive.mean():.1%} positive: {who}, recall",
                found / positive.sum(),
                ".3f",
                at_least=0.1 if who in ours else -math.inf,
                note=f"precision {found / max(flagged.sum(), 1):.3f}; {found} right of {flagged.sum():,} flagged",
            )


def _rare_shirts(images: Examples, count: int) -> Examples:
    """Shirts are the class most easily taken for others."""
    shirts = images.labels == SHIRT
    kept = np.r_[np.flatnonzero(shirts)[: count // 50], np.flatnonzero(~shirts)[: count - count // 50]]
    return Examples(images.rows, shirts.astype(int))[kept].shuffled()
