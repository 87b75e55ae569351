"""One pass over Fashion-MNIST in file order: accuracy, calibration and learning curves."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from benchmarks.contenders import Contender, Ours, River, VowpalWabbit
from benchmarks.data import Data, Examples
from benchmarks.report import Figure, progress

FIRST, EARLY = 1000, 3000
RIVER_LABELS = 12_000
BINS = 15


@dataclass(frozen=True)
class Pass:
    hits: NDArray[np.bool_]
    confidences: NDArray[np.float64]  # NaN where none was given
    early_test: float
    test: float

    @property
    def calibration_error(self) -> float:
        """The gap between confidence and accuracy in bins of equal width, weighted by their counts."""
        given = ~np.isnan(self.confidences)
        bins = np.minimum(self.confidences[given] * BINS, BINS - 1).astype(int)
        return np.abs(np.bincount(bins, (self.confidences - self.hits)[given])).sum() / given.sum()


def one_pass(contender: Contender, train: Examples, test: Examples) -> Pass:
    hits, confidences, early_test = [], [], math.nan
    for count, (x, y) in enumerate(contender.encoded(train), 1):
        answer, confidence = contender.confident(x)
        contender.learn(x, y)
        hits.append(answer == y)
        confidences.append(confidence)
        if count == min(EARLY, len(train)):
            early_test = contender.test(test)
    return Pass(np.array(hits), np.array(confidences, float), early_test, contender.test(test))


def run(data: Data, limit: int | None) -> Iterator[Figure]:
    """Fashion-MNIST."""
    train, test = data.fashion("train", limit), data.fashion("t10k", limit)
    entries = {
        "auto": (Ours(learner="auto"), train),
        "logistic": (Ours(learner="logistic"), train),
        "svm": (Ours(learner="svm"), train),
        "perceptron": (Ours(learner="perceptron"), train),
        "averaged perceptron": (Ours(learner={"type": "perceptron", "average": True}), train),
        "Vowpal Wabbit": (VowpalWabbit(train.labels), train),
        "River": (River(), train[:RIVER_LABELS]),
    }
    passes = {}
    for name, (contender, examples) in entries.items():
        progress(f"  {name}")
        passes[name] = one_pass(contender, examples, test)
    progress("  auto, pixels × 255")
    raw = one_pass(Ours(learner="auto"), *(Examples(each.rows * 255, each.labels) for each in (train, test)))

    yield from _accuracy(passes, raw)
    for name in ("auto", "logistic", "perceptron"):
        error, note = passes[name].calibration_error, f"of the answers served, in {BINS} bins"
        yield Figure(f"Fashion-MNIST: {name}, expected calibration error", error, at_most=0.05, note=note)
    for name, floor in {"logistic": 0.83, "svm": 0.82}.items():
        yield Figure(
            f"Fashion-MNIST: {name}, test accuracy after one pass", passes[name].test, at_least=floor
        )
    if data.plots:
        drawn = ("auto", "logistic", "averaged perceptron", "Vowpal Wabbit", "River")
        _draw({name: passes[name].hits for name in drawn}, data.plots / "learning-curves.svg")


def _accuracy(passes: dict[str, Pass], raw: Pass) -> Iterator[Figure]:
    total = len(raw.hits)
    first, early = min(FIRST, total), min(EARLY, total)
    cut = f" at {len(passes['River'].hits):,}, where it is stopped for time"
    measures = [
        (f"accuracy at {first:,}", lambda each: each.hits[:first].mean(), 0.79, ""),
        (f"accuracy at {total:,}", lambda each: each.hits.mean(), 0.865, cut),
        (f"test accuracy after {early:,}", lambda each: each.early_test, 0.831, ""),
        (f"test accuracy after {total:,}", lambda each: each.test, -math.inf, cut),
    ]
    for name, measure, floor, remark in measures:
        ours, scaled = measure(passes["auto"]), measure(raw)
        peers = ", ".join(f"{peer} {measure(passes[peer]):.4f}" for peer in ("Vowpal Wabbit", "River"))
        yield Figure(f"Fashion-MNIST: auto, {name}", ours, at_least=floor, note=peers + remark)
        yield Figure("  moved by pixels × 255", abs(scaled - ours), at_most=0.01, note=f"to {scaled:.4f}")


def _draw(curves: dict[str, NDArray[np.bool_]], path: Path) -> None:
    import matplotlib
    from matplotlib.figure import Figure as Canvas

    canvas = Canvas(figsize=(7.5, 4.2), layout="constrained")
    axes = canvas.subplots()
    for name, hits in curves.items():
        counts = np.unique(np.geomspace(50, len(hits), 120).round().astype(int))
        style = "--" if name in ("Vowpal Wabbit", "River") else "-"
        axes.plot(counts, hits.cumsum()[counts - 1] / counts, style, label=name)
    axes.set(title="Fashion-MNIST", xscale="log", xlabel="Labels", ylabel="Progressive accuracy")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    path.parent.mkdir(parents=True, exist_ok=True)
    # No date and no random ids, so that the same curves give the same file.
    with matplotlib.rc_context({"svg.hashsalt": "afterlabel", "svg.fonttype": "none"}):
        canvas.savefig(path, metadata={"Date": None})
