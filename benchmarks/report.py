"""Figures beside their targets, as a Markdown table."""

import math
import sys
from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    """A measured value, and the range that it should lie in if it has a target."""

    name: str
    value: float | None  # None if the service refused the work by a stated limit
    format: str = ".4f"
    at_least: float = -math.inf
    at_most: float = math.inf
    note: str = ""

    @property
    def missed(self) -> bool:
        return self.value is not None and not self.at_least <= self.value <= self.at_most

    @property
    def target(self) -> str:
        if self.at_least == self.at_most:
            return f"= {self.at_least:,g}"
        bounds = (("≥", self.at_least), ("≤", self.at_most))
        return ", ".join(f"{sign} {bound:,g}" for sign, bound in bounds if math.isfinite(bound))


def progress(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def show(title: str, figures: list[Figure], judge: bool) -> None:
    rows = [["Figure", "Measured", "Target", "Result", "Notes"]]
    for figure in figures:
        verdict = ("MISSED" if figure.missed else "met") if judge and figure.target else ""
        value = "refused" if figure.value is None else format(figure.value, figure.format)
        rows.append([figure.name, value, figure.target, verdict, figure.note])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    print(f"\n## {title}\n")
    for row in rows:
        print("|", " | ".join(map(str.ljust, row, widths)), "|", flush=True)
