"""Paired runs. A ratio is taken within a turn and only then reduced to a median, so that a machine whose speed
drifts affects both sides alike."""

import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from statistics import median
from typing import Any, TypeVar

from benchmarks.report import Figure

K = TypeVar("K")
R = TypeVar("R")


def in_turn(runs: Mapping[K, Callable[[], R]], turns: int) -> dict[K, list[R]]:
    """Every other turn goes backwards, so that nobody always follows the same neighbour."""
    results: dict[K, list[R]] = {key: [] for key in runs}
    for turn in range(turns):
        for key in reversed(results) if turn % 2 else results:
            results[key].append(runs[key]())
    return results


def ratio(
    name: str, above: Sequence[float], below: Sequence[float], note: str = "", **target: float
) -> Figure:
    ratios = [a / b for a, b in zip(above, below, strict=True)]
    spread = f"from {min(ratios):,.2f} to {max(ratios):,.2f}"
    return Figure(name, median(ratios), ",.2f", note=f"{spread}; {note}" if note else spread, **target)


def timed(work: Callable[..., Any], *arguments: Any, clock: Callable[[], float] = time.perf_counter) -> float:
    start = clock()
    work(*arguments)
    return clock() - start


def execute(*command: object) -> str:
    """Run a program that has to succeed, and return all that it wrote."""
    done = subprocess.run(
        list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    )
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stdout}")
    return done.stdout
