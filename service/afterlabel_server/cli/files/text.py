"""Open a text file, and read it a bounded number of lines at a time."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from afterlabel_server import limits
from afterlabel_server.cli.files.table import BLOCK_ROWS, BadFile

BLOCK_CHARS = 2 << 20


@contextmanager
def lines_of(path: Path, encoding: str | None) -> Iterator[Iterator[str]]:
    with path.open("rb") as raw:
        wide = raw.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    encoding = encoding or ("utf-16" if wide else "utf-8")
    try:
        file = path.open(encoding="utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding)
    except LookupError:
        raise BadFile(f"--encoding {encoding!r} is unknown; try cp1252 or utf-16.") from None

    def lines() -> Iterator[str]:
        while line := file.readline(limits.BODY_BYTES):
            if len(line) == limits.BODY_BYTES:
                raise BadFile(f"a line is longer than {limits.BODY_BYTES:,} characters.")
            yield line

    with file:
        try:
            yield lines()
        except UnicodeError:
            raise BadFile(
                f"it is not {encoding} text. Name its encoding, as in --encoding cp1252, or its --format."
            ) from None


def take(lines: Iterator[str]) -> list[str]:
    """The lines for one block; none at the end."""
    taken, size = [], 0
    for line in lines:
        taken.append(line)
        size += len(line)
        if size >= BLOCK_CHARS or len(taken) == BLOCK_ROWS:
            break
    return taken


def numbered(path: Path, encoding: str | None) -> Iterator[list[tuple[int, str]]]:
    """Blocks of the lines that are not blank, with their numbers."""
    with lines_of(path, encoding) as lines:
        first = 1
        while taken := take(lines):
            if kept := [(number, line) for number, line in enumerate(taken, first) if not line.isspace()]:
                yield kept
            first += len(taken)
