"""Reads request bodies, and refuses what would be more than a worker can hold."""

import asyncio

from starlette.requests import ClientDisconnect
from starlette.types import Receive

from afterlabel_server import limits
from afterlabel_server.problems import Problem

MOST_REQUESTS = 2048
MOST_BYTES = 3 * limits.BODY_BYTES
_SMALL = 64 << 10
_UPLOAD_SECONDS = 120


class Intake:
    """What all requests in flight hold."""

    def __init__(self) -> None:
        self.requests = 0
        self.bytes = 0

    def enter(self) -> None:
        if self.requests >= MOST_REQUESTS:
            raise Problem(
                "overloaded", f"This worker has {MOST_REQUESTS:,} requests in flight. Retry shortly."
            )
        self.requests += 1

    def leave(self) -> None:
        self.requests -= 1


class Admission:
    """One request's share, given back when it is answered."""

    __slots__ = ("_bytes", "_intake")

    def __init__(self, intake: Intake) -> None:
        self._intake = intake
        self._bytes = 0

    def __enter__(self) -> "Admission":
        self._intake.enter()
        return self

    def __exit__(self, *_: object) -> None:
        self._intake.leave()
        self._intake.bytes -= self._bytes

    async def body(self, receive: Receive, headers: dict[bytes, bytes], limit: int) -> bytes:
        if int(headers.get(b"content-length", 0)) > limit:
            raise _too_large(limit)
        chunks: list[bytes] = []
        # A body that never starts holds no more than an idle connection, so it must not take a place.
        self._intake.requests -= 1
        try:
            more = await self._take(receive, chunks, limit)
        finally:
            self._intake.requests += 1
        if more:
            try:
                async with asyncio.timeout(_UPLOAD_SECONDS):
                    while await self._take(receive, chunks, limit):
                        pass
            except TimeoutError:
                raise Problem("overloaded", f"The body took over {_UPLOAD_SECONDS} s to arrive.") from None
        return b"".join(chunks) if self._bytes < limits.MIB else await asyncio.to_thread(b"".join, chunks)

    async def _take(self, receive: Receive, chunks: list[bytes], limit: int) -> bool:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        chunk = message.get("body", b"")
        chunks.append(chunk)
        self._bytes += len(chunk)
        self._intake.bytes += len(chunk)
        if self._bytes > limit:
            raise _too_large(limit)
        # Small requests are bounded by their number, and large ones must not crowd them out.
        if self._bytes > _SMALL and self._intake.bytes > MOST_BYTES:
            raise Problem("overloaded", "This worker holds as many large requests as it can. Retry shortly.")
        return bool(message.get("more_body"))


def _too_large(limit: int) -> Problem:
    return Problem("too_large", f"The body is over {limit // limits.MIB} MiB; send less at a time.")
