"""LIBSVM text: a label, then index:value for each feature that is not zero."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from afterlabel_server.cli.files import cells, text
from afterlabel_server.cli.files.table import BadFile, Block, Options, Table

LINE = re.compile(r"\s*([^\s,;:]+\s+)?(qid:\d+\s+)?\d+:[^\s,;:]+(\s|$)")


def read(path: Path, options: Options) -> Table:
    return Table(_blocks(path, options))


def _blocks(path: Path, options: Options) -> Iterator[Block]:
    for lines in text.numbered(path, options.encoding):
        places, labels, features = [], [], []
        for place, line in lines:
            if words := line.partition("#")[0].split():
                places.append(place)
                labels.append(None if ":" in words[0] else words.pop(0))
                features.append(_features(words, place, first=int(not options.zero_based)))
        if places:
            yield Block(
                places,
                features,
                cells.labels(labels, places, "label", ".") if options.labelled else None,
                None,
            )


def _features(words: list[str], place: int, first: int) -> dict[str, Any]:
    indices, values = [], []
    for word in words:
        index, _, value = word.partition(":")
        if index != "qid":
            try:
                indices.append(int(index) - first)
                values.append(float(value))
            except ValueError:
                raise cells.bad(place, index, f"{word[:60]!r} is not index:value.") from None
    if first and -1 in indices:
        raise BadFile(
            f"row {place} has index 0, but LIBSVM counts from 1. Give --zero-based for all such files."
        )
    return cells.sparse(indices, values, None, place, "features")
