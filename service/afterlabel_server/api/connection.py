"""uvicorn's HTTP connection, with a shorter way for small predictions and labels.

For those, ASGI's messages cost more than the model does. So their body is gathered here, given to the gateway
whole, and answered with one write. Parsing, keep-alive, pipelining and shutdown stay uvicorn's.
"""

import asyncio
import re
from functools import lru_cache
from typing import Any

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from afterlabel_server import limits

_SMALL_BODY = 64 << 10
_is_hot = lru_cache(1024)(re.compile(rb"/v1/models/[!\"$-.0->@-~]{1,2400}/(predict|feedback)").fullmatch)


class _Exchange:
    """Stands in for uvicorn's request cycle, with what uvicorn looks at from outside."""

    __slots__ = ("disconnected", "keep_alive", "parts", "response_complete", "scope")
    response_started = False
    message_event = asyncio.Event()

    def __init__(self, scope: dict[str, Any]) -> None:
        self.scope = scope
        self.parts: list[bytes] = []
        self.keep_alive = True
        self.disconnected = self.response_complete = False


class Connection(HttpToolsProtocol):
    """Also bounds what uvicorn would hold without end: a URL, headers, trailers and pipelined requests."""

    cycle: Any
    app: Any
    _running: Any = None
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

    def _start_asgi_task(self, cycle: Any, app: Any) -> None:
        self._running = cycle
        super()._start_asgi_task(cycle, app)

    def connection_lost(self, exc: Exception | None) -> None:
        # uvicorn tells only the last of several pipelined requests, and the first would write to a closed socket.
        if self._running:
            self._running.disconnected = True
            self._running.message_event.set()
        super().connection_lost(exc)

    def on_headers_complete(self) -> None:
        parser, previous = self.parser, self.cycle
        if (
            (previous is None or previous.response_complete)
            and len(self.url) < 4096
            and _is_hot(self.url)
            and parser.get_method() == b"POST"
            and parser.get_http_version() == "1.1"
            and parser.should_keep_alive()
            and not (self.expect_100_continue or self.flow.write_paused or parser.should_upgrade())
            and 0 < int(dict(self.headers).get(b"content-length", 0)) <= _SMALL_BODY
        ):
            scope = {"method": "POST", "raw_path": self.url, "query_string": b"", "headers": self.headers}
            self.cycle = _Exchange(scope)
        else:
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        if type(self.cycle) is _Exchange:
            self.cycle.parts.append(body)
        else:
            super().on_body(body)

    def on_message_complete(self) -> None:
        if type(self.cycle) is _Exchange:
            self.tasks.add(self.loop.create_task(self._answer(self.cycle)))
        else:
            super().on_message_complete()

    async def _answer(self, exchange: _Exchange) -> None:
        try:
            exchange.scope["body"] = b"".join(exchange.parts)
            status, headers, body, _ = await self.app.reply(exchange.scope)
            exchange.response_complete = True
            if self.transport.is_closing():
                return
            lines = [b"%b: %b\r\n" % pair for pair in self.server_state.default_headers + headers]
            ending = b"" if exchange.keep_alive else b"connection: close\r\n"
            self.transport.write(
                b"%b%b%bcontent-length: %d\r\n\r\n%b"
                % (STATUS_LINE[status], b"".join(lines), ending, len(body), body)
            )
            if not exchange.keep_alive:
                self.transport.close()
            self.on_response_complete()
        finally:
            self.tasks.discard(asyncio.current_task())
