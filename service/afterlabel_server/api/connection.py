"""uvicorn's HTTP connection, sending each answer with one system call.

uvicorn writes an answer's head and body apart. The second packet costs a tenth of a round here, and wakes the
client twice.
"""

import asyncio
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from afterlabel_server import limits


class _Gathering:
    """A transport that sends what was written during one turn of the event loop together."""

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport = transport
        self._soon = loop.call_soon
        self._parts: list[bytes] = []
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if not self._parts:
            self._soon(self._flush)
        self._parts.append(data)

    def _flush(self) -> None:
        if self._parts and not self.is_closing():
            self._transport.write(b"".join(self._parts))
        self._parts.clear()

    def close(self) -> None:
        self._flush()
        self._transport.close()


class Connection(HttpToolsProtocol):
    """Also bounds what uvicorn would hold without end: a URL, headers, trailers and pipelined requests."""

    _head_bytes = 0
    """Received since the last piece of a body, or the start of a request."""

    def data_received(self, data: bytes) -> None:
        scope = self.scope
        self._head_bytes += len(data)
        super().data_received(data)
        if self.scope is not scope:
            # The parser does not tell where in this read the request began.
            self._head_bytes = 0
        elif self._head_bytes > limits.HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The URL and headers are over {limits.HEAD_BYTES >> 10} KiB.")
        if len(self.pipeline) > limits.PIPELINED:
            self.transport.close()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        super().on_body(body)

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(cast(asyncio.Transport, _Gathering(transport, self.loop)))
