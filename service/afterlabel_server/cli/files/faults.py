"""Rows that the server refuses. An unreadable image is listed and passed over; anything else ends the run."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, TypeVar

from afterlabel import AfterlabelError, RowError
from afterlabel_server.cli.files.table import BadFile, Block
from afterlabel_server.cli.output import note, plain

T = TypeVar("T")
LISTED = 1000
_REMEDIES = {
    "label_conflict": " Here that is --replace.",
    "id_conflict": " To have ids made for the rows, leave the id column out with --ignore.",
}


class Faults:
    def __init__(self, quiet: bool = False) -> None:
        self.count = 0
        self.quiet = quiet
        self._listed: list[dict[str, str]] = []

    def attempt(self, block: Block, call: Callable[[Block], T]) -> tuple[Block, T] | None:
        """Call with the block, and again without the images that were refused. None if no row is left."""
        while block.places:
            try:
                return block, call(block)
            except AfterlabelError as error:
                if not error.errors:
                    raise
                self.add(block, error.errors)
                block = without(block, {fault.row for fault in error.errors})
        return None

    def add(self, block: Block, faults: list[RowError]) -> None:
        for fault in faults:
            path = block.features[fault.row]
            if not isinstance(path, Path) or fault.code not in ("invalid_image", "too_large"):
                place = path if isinstance(path, Path) else f"row {block.places[fault.row]}"
                raise BadFile(f"{place}: {fault.detail}{_REMEDIES.get(fault.code, '')} [{fault.code}]")
            if not self.quiet:
                note(f"Skipped {path}: {fault.detail}")
                self.count += 1
                if self.count <= LISTED:
                    self._listed.append({"file": plain(str(path)), "detail": fault.detail})

    def report(self, rows: int) -> dict[str, Any]:
        """`rows` is how many were read in all."""
        if rows == self.count:
            raise BadFile("none of its images can be read." if rows else "it holds no examples.")
        return {"unreadable": self.count, "unreadable_files": self._listed}


def without(block: Block, rows: Collection[int]) -> Block:
    def kept(column: Any) -> Any:
        return None if column is None else [cell for row, cell in enumerate(column) if row not in rows]

    return Block(*map(kept, block))
