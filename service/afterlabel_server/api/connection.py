"""uvicorn's HTTP connection, with a shorter way for small predictions and labels.

For those, ASGI's messages, a task and a timer would cost more than the model does. So their body is gathered
here, given to the gateway whole, and answered with one write. Parsing, pipelining and shutdown stay uvicorn's.
"""

import asyncio
import re
from functools import lru_cache
from typing import Any

from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from afterlabel_server import limits
from afterlabel_server.api.gateway import INLINE_BYTES
from afterlabel_server.api.replies import Reply

_is_hot = lru_cache(1024)(re.compile(rb"/v1/models/[!\"$-.0->@-~]{1,2400}/(predict|feedback)").fullmatch)


class _Exchange:
    """Stands in for uvicorn's request cycle, with what uvicorn looks at from outside."""

    message_event = asyncio.Event()
    keep_alive = True
    disconnected = response_started = response_complete = False
    body = b""
    headers: dict[bytes, bytes]


@lru_cache(16)
def _lines(headers: tuple[tuple[bytes, bytes], ...]) -> bytes:
    return b"".join([b"%b: %b\r\n" % pair for pair in headers])


class Connection(HttpToolsProtocol):
    """Also bounds what uvicorn would hold without end: a URL, headers, trailers and pipelined requests."""

    cycle: Any
    app: Any
    _running: Any = None
    _head_bytes = 0
    """Received since the last piece of a body, or the start of a request."""
    _idle_since: float | None = None
    _idle_timer: asyncio.TimerHandle | None = None

    def data_received(self, data: bytes) -> None:
        scope, self._idle_since = self.scope, None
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
        if self._idle_timer:
            self._idle_timer.cancel()
        super().connection_lost(exc)

    def on_headers_complete(self) -> None:
        parser, previous, headers = self.parser, self.cycle, dict(self.headers)
        self._idle_since = None
        if (
            (previous is None or previous.response_complete)
            and len(self.url) < 4096
            and _is_hot(self.url)
            and parser.get_method() == b"POST"
            and parser.get_http_version() == "1.1"
            and parser.should_keep_alive()
            and not (self.expect_100_continue or self.flow.write_paused or parser.should_upgrade())
            and 0 < int(headers.get(b"content-length", 0)) <= INLINE_BYTES
        ):
            self.cycle = _Exchange()
            self.cycle.headers = headers
        else:
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._head_bytes = 0
        if type(self.cycle) is _Exchange:
            self.cycle.body += body
        else:
            super().on_body(body)

    def on_message_complete(self) -> None:
        exchange = self.cycle
        if type(exchange) is not _Exchange:
            return super().on_message_complete()

        def respond(reply: Reply) -> None:
            exchange.response_complete, exchange.body = True, b""
            if self.transport.is_closing():
                return
            lines = _lines((*self.server_state.default_headers, *reply.headers))
            ending = b"" if exchange.keep_alive else b"connection: close\r\n"
            self.transport.write(
                b"%b%b%bcontent-length: %d\r\n\r\n%b"
                % (STATUS_LINE[reply.status], lines, ending, len(reply.body), reply.body)
            )
            if not exchange.keep_alive:
                self.transport.close()
            elif self.pipeline:
                self.on_response_complete()
            else:
                self._idle_since = self.loop.time()
                if self._idle_timer is None:
                    self._close_if_idle()

        return self.app.take(self.url, exchange.headers, exchange.body, respond)  # type: ignore[no-any-return]

    def _close_if_idle(self) -> None:
        """One timer serves all the requests that come before it is due."""
        self._idle_timer = None
        if self._idle_since is not None:
            if (left := self._idle_since + self.timeout_keep_alive - self.loop.time()) > 0:
                self._idle_timer = self.loop.call_later(left, self._close_if_idle)
            else:
                self.transport.close()
