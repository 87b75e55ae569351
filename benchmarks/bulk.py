"""Fashion-MNIST in one go: `learn_many` and `afterlabel learn`, beside Vowpal Wabbit reading a text file."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from afterlabel import Client, Model
from benchmarks import service
from benchmarks.data import Data, Examples
from benchmarks.report import Figure, progress
from benchmarks.turns import execute, in_turn, ratio, timed


def _write_text(path: Path, images: Examples) -> Path:
    """As short as it can be, which favours the peer: no zeros, and the three digits that tell pixels apart."""
    words = np.array([[f"{at}:{grey / 255:.3g}" for grey in range(256)] for at in range(784)], object)
    with path.open("w") as file:
        for row, label in zip(images.rows, images.labels, strict=True):
            (lit,) = row.nonzero()
            file.write(f"{label + 1} | {' '.join(words[lit, np.rint(row[lit] * 255).astype(int)])}\n")
    return path


def _wabbit(path: Path, rows: int) -> None:
    report = execute(sys.executable, "-m", "vowpalwabbit", "--oaa", 10, "-d", path)
    if f"number of examples = {rows}\n" not in report:
        raise RuntimeError(f"Vowpal Wabbit did not learn {rows} rows:\n{report}")


def run(data: Data, quick: bool) -> Iterator[Figure]:
    images = data.fashion("train", 2000 if quick else None)
    text, arrays = _write_text(data.scratch / "all.vw", images), data.scratch / "all.npz"
    one_row = _write_text(data.scratch / "one.vw", images[:1])
    # The same text to three digits, but no palette holds these, as none holds an embedding.
    floats = images.rows * np.random.default_rng(0).uniform(0.9999, 1, images.rows.shape)
    np.savez(arrays, X=images.rows.astype(np.float32), y=images.labels)

    with service.running("Redis") as server, Client(server.url) as client:

        def ours(teach: Callable[[Model], object]) -> float:
            model = client.create("bulk", learner="perceptron")
            seconds = timed(teach, model)
            if (learned := model.metrics().labelled) != len(images):
                raise RuntimeError(f"{learned} of {len(images)} rows were learned")
            model.delete()
            progress(f"bulk: {seconds:.2f} s")
            return seconds

        runs = {
            "learn_many": partial(
                ours, lambda model: model.learn_many(images.rows, images.labels, progress=False)
            ),
            "Vowpal Wabbit": partial(timed, _wabbit, text, len(images)),
            "Vowpal Wabbit on one row": partial(timed, _wabbit, one_row, 1),
            "learn_many, any floats": partial(
                ours, lambda model: model.learn_many(floats, images.labels, progress=False)
            ),
            "afterlabel learn": partial(
                ours, lambda _: execute(service.COMMAND, "learn", "bulk", arrays, "--url", server.url)
            ),
        }
        seconds = in_turn(runs, 1 if quick else 5)

    for name, each in seconds.items():
        yield Figure(f"Seconds: {name}", median(each), ".2f")
    sdk, wabbit, start, general, command = seconds.values()
    yield ratio(f"Speed on {len(images):,} rows: learn_many / Vowpal Wabbit", wabbit, sdk, at_least=2)
    yield ratio("  leaving out Vowpal Wabbit's start-up", np.subtract(wabbit, start), sdk)
    yield ratio("Speed: learn_many, any floats / Vowpal Wabbit", wabbit, general)
    yield ratio("Speed: afterlabel learn / Vowpal Wabbit", wabbit, command, "from .npz, shuffled, with ids")
