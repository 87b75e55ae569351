"""The manual's pages, taken apart."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]
_FENCE = re.compile(r"^ *```(\w*)[^\n]*\n(.*?)^ *```$", re.DOTALL | re.MULTILINE)


class Block(NamedTuple):
    line: int
    language: str
    code: str


def blocks(page):
    text = (ROOT / page).read_text()
    return [Block(text.count("\n", 0, each.start(2)), *each.groups()) for each in _FENCE.finditer(text)]


def prose(page):
    return _FENCE.sub("", (ROOT / page).read_text())
