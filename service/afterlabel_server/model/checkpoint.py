"""A state as bytes: plain arrays and JSON, with a format version and a checksum. Nothing is pickled.

    magic (8) | XXH3-64 of the rest (8) | format (4) | length of the JSON (4) | JSON | the arrays' bytes

In the JSON an array stands as {"$array": [dtype, shape, offset]}. Numbers are little-endian.
"""

import json
import math
import struct
from collections.abc import Iterator
from typing import Any, TypeVar

import msgspec
import numpy as np
from xxhash import xxh3_64_digest

from afterlabel_server.features.vectors import Array
from afterlabel_server.learners import State

T = TypeVar("T")
FORMAT = 1
_MAGIC = b"aflbckpt"
_HEADER = struct.Struct("<8s8sII")
_CHECKED_FROM = 16


class Damaged(Exception):
    """These bytes are not a checkpoint."""


class OtherFormat(Exception):
    """A sound checkpoint of another release."""


def encode(state: State) -> memoryview:
    arrays: list[tuple[int, Array]] = []
    size = 0

    def place(value: Any) -> Any:
        nonlocal size
        if isinstance(value, np.generic):
            return value.item()
        arrays.append((size, value))
        size += value.nbytes
        return {"$array": [value.dtype.str, value.shape, arrays[-1][0]]}

    text = json.dumps(state, default=place, separators=(",", ":")).encode()
    start = _HEADER.size + len(text)
    # NumPy copies without the GIL, so saving a large model in a thread stalls no other.
    buffer = np.empty(start + size, np.uint8)
    view = buffer.data
    view[:start] = _HEADER.pack(_MAGIC, b"", FORMAT, len(text)) + text
    for offset, array in arrays:
        buffer[start + offset :][: array.nbytes] = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    view[len(_MAGIC) : _CHECKED_FROM] = xxh3_64_digest(view[_CHECKED_FROM:])
    return view


def verify(data: bytes | memoryview) -> int:
    """Returns where the arrays start."""
    if len(data) < _HEADER.size:
        raise Damaged("it is cut short")
    magic, checksum, version, length = _HEADER.unpack_from(data)
    if magic != _MAGIC or checksum != xxh3_64_digest(memoryview(data)[_CHECKED_FROM:]):
        raise Damaged("its checksum is wrong")
    if version != FORMAT:
        raise OtherFormat(f"it has format {version}, and this release reads {FORMAT}")
    return _HEADER.size + int(length)


def decode(data: bytes | memoryview) -> State:
    start = verify(data)

    def fetch(value: dict[str, Any]) -> Any:
        if "$array" not in value:
            return value
        dtype, shape, offset = value["$array"]
        return np.frombuffer(data, dtype, math.prod(shape), start + offset).reshape(shape).copy()

    state: State = json.loads(bytes(data[_HEADER.size : start]), object_hook=fetch)
    return state


def packed(value: msgspec.Struct) -> Array:
    """For a part of a state that has users' text as keys, which must not be taken for an array's."""
    return np.frombuffer(msgspec.msgpack.encode(value), np.uint8)


def unpacked(array: Array, shape: type[T]) -> T:
    return msgspec.msgpack.decode(array.data, type=shape)


def arrays_in(state: Any) -> Iterator[Array]:
    if isinstance(state, np.ndarray):
        yield state
    elif isinstance(state, dict | list):
        for value in state.values() if isinstance(state, dict) else state:
            yield from arrays_in(value)
