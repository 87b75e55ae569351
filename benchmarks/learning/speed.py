"""What a predict and an update cost: `auto` beside River, and each learner with its defaults."""

import time
from collections.abc import Iterator

from benchmarks.contenders import Contender, Ours, RiverPerceptron
from benchmarks.data import Data, Examples
from benchmarks.report import Figure, progress

BLOCK = 100
SECONDS_A_LEARNER = 20


def _timed(contender: Contender, examples: Examples) -> tuple[float, int]:
    """Processor seconds and right answers. Converting the rows is not timed."""
    pairs, right = list(contender.encoded(examples)), 0
    start = time.process_time()
    for x, y in pairs:
        right += contender.predict(x) == y
        contender.learn(x, y)
    return time.process_time() - start, right


def against_river(data: Data, limit: int | None) -> Iterator[Figure]:
    """Time beside River's Perceptron.

    A mean over many labels, so that work which `auto` defers is counted. The contenders take turns, so that
    a busy machine slows them alike. River's cost does not depend on its age, so it gets every fifth row.
    """
    age = limit or 10_000
    images = data.fashion("train", 2 * age)
    strides = {Ours(learner="auto"): 1, RiverPerceptron(zeros=True): 5, RiverPerceptron(zeros=False): 5}
    for contender, stride in strides.items():
        contender.answers(images[:age:stride])
    micros = dict.fromkeys(strides, 0.0)
    for start in range(age, 2 * age, BLOCK):
        for contender, stride in strides.items():
            micros[contender] += (
                _timed(contender, images[start : start + BLOCK : stride])[0] * stride / age * 1e6
            )
    ours, full, non_zero = micros.values()
    note = f"{ours:,.0f} µs to {full:,.0f} µs, over labels {age:,} to {2 * age:,}"
    yield Figure(
        "784 floats: predict and update, auto / River's Perceptron",
        ours / full,
        ".3f",
        at_most=0.2,
        note=note,
    )
    yield Figure(
        "  with River given only the non-zero pixels", ours / non_zero, ".3f", note=f"{non_zero:,.0f} µs"
    )


def every_learner(data: Data, quick: bool) -> Iterator[Figure]:
    images = data.fashion("train", 200 if quick else 10_000)
    for learner in data.learners:
        progress(learner)
        ours, seconds, right, done = Ours(learner=learner), 0.0, 0, 0
        while done < len(images) and seconds < SECONDS_A_LEARNER:
            took, hits = _timed(ours, images[done : done + BLOCK])
            seconds, right, done = seconds + took, right + hits, done + BLOCK
        note = f"{seconds / done * 1e6:,.0f} µs a predict and update; state {ours.state_bytes():,} bytes"
        note += "; stopped for time" if done < len(images) else ""
        yield Figure(f"{learner}: Fashion-MNIST accuracy at {done:,}", right / done, note=note)
