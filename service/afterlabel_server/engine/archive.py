"""The export file: frames of plain data, each under a checksum that also covers all before it.

    magic (8) | format (4) | frames;  a frame is  kind (1) | length (8) | XXH3-64 (8) | payload

The frames are the spec as JSON, a checkpoint if the history is trimmed, the pending predictions,
the log's entries, and an empty one that marks the end. Numbers are little-endian.
"""

import struct
from collections.abc import Iterator
from enum import IntEnum
from typing import IO

from xxhash import xxh3_64_intdigest

from afterlabel_server import limits
from afterlabel_server.problems import Problem

FORMAT = 1
_MAGIC = b"aflbexpt"
START = _MAGIC + struct.pack("<I", FORMAT)
_HEADER = struct.Struct("<BQQ")
_LARGEST = (1 + limits.CHALLENGERS) * limits.STATE_BYTES


class Kind(IntEnum):
    SPEC = 1
    CHECKPOINT = 2
    PENDING = 3
    ENTRY = 4
    END = 5


class Writer:
    def __init__(self) -> None:
        self._checksum = 0

    def frame(self, kind: Kind, payload: bytes | memoryview) -> bytes:
        self._checksum = xxh3_64_intdigest(payload, self._checksum ^ kind)
        return _HEADER.pack(kind, len(payload), self._checksum) + payload


def refusal(cause: str) -> Problem:
    return Problem("invalid_export", f"The file cannot be imported: {cause}. Nothing was changed.")


def check_start(start: bytes) -> None:
    if not start.startswith(_MAGIC) or len(start) < len(START):
        raise refusal("it is not an afterlabel export")
    if not start.startswith(START):
        raise refusal("it is from a later release; upgrade afterlabel")


def frames(file: IO[bytes]) -> Iterator[tuple[Kind, bytes]]:
    size = file.seek(0, 2)
    file.seek(0)
    check_start(file.read(len(START)))
    checksum, previous = 0, 0
    while previous != Kind.END:
        header = file.read(_HEADER.size)
        kind, length, expected = _HEADER.unpack(header) if len(header) == _HEADER.size else (0, size, 0)
        if length > min(size - file.tell(), _LARGEST):
            raise refusal("it is cut short or damaged")
        payload = file.read(length)
        checksum = xxh3_64_intdigest(payload, checksum ^ kind)
        in_order = previous < kind or (previous == kind and kind in (Kind.ENTRY, Kind.PENDING))
        if checksum != expected or not in_order or kind > Kind.END or (not previous and kind != Kind.SPEC):
            raise refusal(f"it is damaged before byte {file.tell():,}")
        previous = kind
        yield Kind(kind), payload
    if file.read(1):
        raise refusal("other data follows its end")
