"""Mistakes beside the peers on tables and other streams, and published figures of the standard classifiers."""

import math
from collections.abc import Iterator
from statistics import mean, stdev

import numpy as np
from sklearn import datasets

from benchmarks import synthetic
from benchmarks.contenders import Ours, peers
from benchmarks.data import Data, Examples
from benchmarks.report import Figure

TABLES = "optdigits.tra", "optdigits.tes", "a9a_train", "a9a_test", "german", "svmguide3", "w1a"


def _compare(
    name: str, examples: Examples, at_most: float = math.inf, river_rows: int | None = None
) -> Figure:
    """River may be stopped early, and is then compared with as many of our answers."""
    ours = ~Ours(learner="auto").hits(examples)
    ratios, notes = [], [f"of {len(examples):,}: auto {ours.sum():,}"]
    for peer, contender in peers(examples).items():
        theirs = ~contender.hits(examples[: river_rows if peer == "River" else None])
        level = ours[: len(theirs)].sum()
        ratios.append(level / max(theirs.sum(), 1))
        cut = f" to our {level:,} in the first {len(theirs):,}" if len(theirs) < len(ours) else ""
        notes.append(f"{peer} {theirs.sum():,}{cut}")
    return Figure(
        f"{name}: mistakes / better peer's", max(ratios), ".3f", at_most=at_most, note=", ".join(notes)
    )


def against_peers(data: Data, limit: int | None) -> Iterator[Figure]:
    """Tables, beside the peers.

    Each comes in two orders, since the files of svmguide3 and w1a are sorted by class.
    """
    for name in TABLES:
        table, most = data.table(name), 0.5 if name.startswith("optdigits") else 1.05
        if limit:
            table = table[:: -(-len(table) // limit)]
        yield _compare(f"{name}, file order", table, most)
        yield _compare(f"{name}, shuffled", table.shuffled(), most)


def further(data: Data, limit: int | None) -> Iterator[Figure]:
    """Further data, with no target.

    It shows whether the defaults carry over, so never choose a default by it.
    """
    bundled = {
        "wine": datasets.load_wine,
        "breast cancer": datasets.load_breast_cancer,
        "iris": datasets.load_iris,
    }
    for name, load in bundled.items():
        yield _compare(name, Examples(*load(return_X_y=True)).shuffled()[:limit])
    # These are the rows of optdigits.tes, so they are no fresh evidence.
    yield _compare(
        "digits (optdigits.tes again)", Examples(*datasets.load_digits(return_X_y=True)).shuffled(1)[:limit]
    )
    yield _compare("cbcl-faces", data.arrays("cbcl-faces", "X_train", "y_train").shuffled()[:limit])
    yield _compare("synthetic text, 65,536 words", synthetic.documents(limit or 5000))
    yield _compare("synthetic, 1,000 classes", synthetic.many_classes(limit or 10_000), river_rows=1500)


def published(data: Data, limit: int | None) -> Iterator[Figure]:
    """Published figures."""
    nearest = Ours(learner={"type": "knn", "k": 1})
    nearest.answers(data.table("optdigits.tra")[:limit])
    percent = round(100 * nearest.test(data.table("optdigits.tes")[:limit]), 2)
    yield Figure(
        "optdigits: 1-NN, test accuracy in %", percent, ".2f", 98, 98, "the data set's notes give 98.00"
    )

    # Table 3 of the LIBOL manual is for the two-class rule with no bias.
    table, spec = data.table("svmguide3"), {"type": "passive_aggressive", "bias": False}
    orders = [table.shuffled(seed)[:limit] for seed in range(2 if limit else 20)]
    rates = [float(np.mean(~Ours(learner=spec, classes=[-1, 1]).hits(order))) for order in orders]
    note = f"± {stdev(rates):.3f} over {len(orders)} orders; published 0.318 ± 0.013"
    yield Figure("svmguide3: PA, mistake rate", mean(rates), at_least=0.305, at_most=0.331, note=note)
