"""Seeded streams of kinds that the public data sets do not cover."""

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.preprocessing import normalize

from benchmarks.data import Examples


def documents(count: int, words: int = 65_536, topics: int = 10, length: int = 60) -> Examples:
    """Word counts at unit length. Words follow Zipf's law, and a fifth of them come from the topic's own ranking."""
    rng = np.random.default_rng(0)
    labels = rng.integers(topics, size=count)
    odds = 1 / np.arange(10, words + 10)
    ranks = rng.choice(words, (count, length), p=odds / odds.sum())
    rankings = np.array([rng.permutation(words) for _ in range(topics + 1)])
    drawn = rankings[np.where(rng.random(ranks.shape) < 0.2, labels[:, None], topics), ranks]
    rows = csr_matrix((np.ones(drawn.size), (np.arange(count).repeat(length), drawn.ravel())), (count, words))
    return Examples(normalize(rows), labels)


def many_classes(count: int, classes: int = 1000, dim: int = 64) -> Examples:
    """Gaussian clouds, each as wide as their centres are spread."""
    rng = np.random.default_rng(0)
    labels = rng.integers(classes, size=count)
    return Examples(rng.normal(size=(classes, dim))[labels] + rng.normal(size=(count, dim)), labels)
