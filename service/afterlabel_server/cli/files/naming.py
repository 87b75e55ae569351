"""Ids for examples that have none. The server learns an id once, and that is all there is to resuming."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from xxhash import xxh3_64, xxh3_64_intdigest

from afterlabel_server.cli.files.table import Block, Table
from afterlabel_server.model.labels import key


def named(table: Table) -> Iterator[Block]:
    """A row's id comes from its content, its position and the file's first row.

    So it survives renaming, appending and another dialect, while equal rows, here or in another file, all count.
    """
    count, anchor = 0, 0
    for block in table.blocks:
        ids = list(block.ids or [None] * len(block.places))
        for row, features in enumerate(block.features):
            count += 1
            if table.images:
                ids[row] = f"{str(ids[row])[-400:]}@{_digest(features)}"
            elif ids[row] is None or count == 1:
                label = key(block.labels[row]) if block.labels else ""
                digest = xxh3_64_intdigest(_bytes(features) + label.encode(), anchor)
                anchor = anchor or digest
                ids[row] = ids[row] or f"{count}@{digest:016x}"
        yield block._replace(ids=ids)


def _bytes(features: Any) -> bytes:
    parts = (features["indices"], features["values"]) if isinstance(features, dict) else (features,)
    return b"".join(part.tobytes() for part in parts)


def _digest(path: Path) -> str:
    digest = xxh3_64()
    try:
        if path.is_file():
            with path.open("rb") as file:
                while chunk := file.read(1 << 20):
                    digest.update(chunk)
    except OSError:
        pass  # it is listed as unreadable when its turn comes
    return digest.hexdigest()
