"""Large values cross to and from the store in chunks, so that no single call stalls it."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

import numpy as np

from afterlabel_server.engine.slots import now
from afterlabel_server.store.protocol import CHUNK_BYTES, Blob, Store, Unavailable

T = TypeVar("T")
_LONGEST_PAUSE = 0.01
_AT_ONCE = 4


async def twice(read: Callable[[], Awaitable[T]]) -> T:
    """For one of many reads, so that a dropped connection does not undo them all."""
    with suppress(Unavailable):
        return await read()
    return await read()


async def upload(
    store: Store,
    name: str,
    data: bytes | memoryview,
    note: str = "",
    others_active: Callable[[], bool] = bool,
) -> Blob:
    """`note` is kept at the end of the blob's id, where it can be read without the blob."""
    blob = Blob(f"{os.urandom(8).hex()}{note}".encode(), len(data))
    view, index = memoryview(data), 0
    while index < blob.chunks:
        # Others' small writes queue behind each call's fsync, so they get most of the store's time.
        start, polite = time.monotonic(), others_active()
        end = min(index + (1 if polite else _AT_ONCE), blob.chunks)
        chunks = [bytes(view[at * CHUNK_BYTES :][:CHUNK_BYTES]) for at in range(index, end)]
        await store.stage(name, blob.id, index, chunks, now())
        if polite:
            await asyncio.sleep(min(3 * (time.monotonic() - start), _LONGEST_PAUSE))
        index = end
    return blob


def note_of(blob: Blob) -> str:
    return blob.id[16:].decode()


async def download(store: Store, name: str, blob: Blob) -> memoryview | None:
    """None if a part of it is gone."""
    data = np.empty(blob.size, np.uint8).data
    for index in range(blob.chunks):
        chunk = await twice(partial(store.chunk, name, blob.id, index))
        place = data[index * CHUNK_BYTES :][:CHUNK_BYTES]
        if chunk is None or len(chunk) != len(place):
            return None
        place[:] = chunk
    return data
