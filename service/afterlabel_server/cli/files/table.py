"""What every reader takes and gives."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

BLOCK_ROWS = 4096
BLOCK_CELLS = 1 << 18


class BadFile(Exception):
    """The file cannot be read as asked. The message gives the place, the cause and the remedy."""


@dataclass(frozen=True)
class Options:
    label: str | None = None
    id: str | None = None
    features: str | None = None
    ignore: Sequence[str] = ()
    labels: str | None = None
    format: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    encoding: str | None = None
    zero_based: bool = False
    labelled: bool = True
    """Whether the command needs labels."""
    remembered: Sequence[str] | None = None
    """The model's feature columns."""


class Block(NamedTuple):
    places: Sequence[int]
    """The line or row of each example, from 1."""
    features: Any
    """A float32 matrix, or a list of float32 rows, of sparse objects or of paths to images."""
    labels: Sequence[Any] | None
    ids: Sequence[Any] | None


class Table(NamedTuple):
    blocks: Iterator[Block]
    columns: list[str] | None = None
    """The features' names, if the file has any."""
    images: bool = False


def rows_per_block(width: int) -> int:
    return max(1, min(BLOCK_ROWS, BLOCK_CELLS // max(width, 1)))


def listing(names: Sequence[str]) -> str:
    """The ends of a long list, since that is where labels and ids stand."""
    shown = [repr(name[:40]) for name in names]
    if len(shown) > 30:
        shown[10:-10] = [f"… {len(shown) - 20:,} more …"]
    return ", ".join(shown)
