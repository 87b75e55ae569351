"""Fitting AdaBoost over decision stumps to a fixed set of examples."""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from afterlabel_server.features.vectors import Array

BINS = 16
"""A stump cuts a feature at one of the quantiles between this many bins."""


class Stumps(NamedTuple):
    """Stump t adds votes[t] to the scores if x[features[t]] > thresholds[t], and subtracts it otherwise."""

    features: Array
    thresholds: Array
    votes: Array
    bias: Array


def boost(rows: Array, signs: Array, weights: Array, rounds: int, candidates: int) -> Stumps:
    """`rows` has a row for each feature; `signs` (±1) and `weights` have one for each example."""
    varying = np.flatnonzero(rows.min(axis=1) < rows.max(axis=1))
    count = min(math.ceil(len(varying) / candidates), rounds)
    groups = [varying[start::count] for start in range(count)]
    ones = np.ones(len(signs) * max(map(len, groups), default=0), np.float32)
    blocks = [_binned(rows[group], ones) for group in groups]
    features, thresholds, votes = [], [], []
    bias = np.zeros(signs.shape[1])
    signed = weights * signs
    for turn in range(rounds):
        signed /= np.abs(signed).sum()
        edges = signed.sum(axis=0)
        sides, split = np.ones(len(signs)), False
        if blocks:
            cuts, members = blocks[turn % count]
            below = (members @ signed.astype(np.float32)).reshape(len(cuts), BINS, -1).cumsum(axis=1)
            gains = np.abs(below[:, -1:] - 2 * below[:, :-1]).sum(axis=2)
            at, cut = divmod(int(gains.argmax()), BINS - 1)
            # The constant answer competes too, and wins a tie: it needs no feature.
            if split := gains[at, cut] > np.abs(edges).sum() + 1e-5:
                features.append(groups[turn % count][at])
                thresholds.append(cuts[at, cut])
                sides = np.where(rows[features[-1]] > thresholds[-1], 1.0, -1.0)
                edges = sides @ signed
        # ½·ln(right / wrong), with a little added to both so that a perfect stump has a finite vote.
        vote = np.arctanh(edges / (np.abs(signed).sum(axis=0) + 0.1 / signed.size))
        if split:
            votes.append(vote)
        else:
            bias += vote
        signed *= np.cosh(vote) - np.outer(sides, np.sinh(vote)) * signs  # exp(-vote·side·sign)
    return Stumps(
        np.array(features, np.int32), np.array(thresholds), np.reshape(votes, (-1, len(bias))), bias
    )


def _binned(rows: Array, ones: Array) -> tuple[Array, csc_array]:
    """Each feature's cuts, and the matrix that sums the examples into every feature's bins."""
    features, examples = rows.shape
    ordered = np.sort(rows, axis=1)
    lower = ordered[:, np.arange(1, BINS) * examples // BINS].astype(np.float64)
    # A cut lies halfway to the next value. Above the largest it would be idle, so it moves to just below.
    top = ordered[:, -1:]
    lower = np.minimum(lower, np.where(ordered < top, ordered, ordered[:, :1]).max(axis=1, keepdims=True))
    upper = [row[row.searchsorted(own, "right")] for row, own in zip(ordered, lower, strict=True)]
    bins = np.zeros(rows.shape, np.uint8)
    for cut in lower.astype(rows.dtype).T:
        bins += rows > cut[:, None]
    places = (bins + BINS * np.arange(features, dtype=np.int32)[:, None]).T.ravel()
    starts = np.arange(0, rows.size + 1, features, dtype=np.int32)
    return (lower + upper) / 2, csc_array((ones[: rows.size], places, starts), (features * BINS, examples))
