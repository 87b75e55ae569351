"""HTTP through the standard library. The layers that urllib3 adds to it would take a third of a call's time."""

import os
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection, IncompleteRead
from typing import Any, TypeVar
from urllib.parse import quote, urlsplit

from .._wire import Reply, Request
from . import CHUNK_BYTES, CONNECTIONS, Address

T = TypeVar("T")


class Http:
    def __init__(self, address: Address) -> None:
        self._address = address
        self._url = urlsplit(address.url)
        self._prefix = quote(self._url.path, safe="/%:;=,+")
        self._tls = ssl.create_default_context() if self._url.scheme == "https" else None
        self._idle: list[HTTPConnection] = []
        self._process = os.getpid()

    def _connection(self) -> HTTPConnection:
        if self._process != os.getpid():
            # After a fork, processes that shared a socket would read each other's answers.
            self._idle, self._process = [], os.getpid()
        with suppress(IndexError):
            while not _is_open(connection := self._idle.pop()):
                connection.close()
            return connection
        if self._tls:
            return HTTPSConnection(self._url.netloc, blocksize=CHUNK_BYTES, context=self._tls)
        return HTTPConnection(self._url.netloc, blocksize=CHUNK_BYTES)

    def send(self, request: Request) -> Reply:
        if request.wait:
            time.sleep(request.wait)
        connection = self._connection()
        try:
            reply = self._exchange(connection, request)
        except BaseException:
            connection.close()  # its answer may yet come
            raise
        if connection.sock and len(self._idle) < CONNECTIONS:
            self._idle.append(connection)
        else:
            connection.close()
        return reply

    def _exchange(self, connection: HTTPConnection, request: Request) -> Reply:
        response = self._on_the_wire(request, self._ask, connection, request)
        headers: Any = response.headers
        with response:
            if not request.sink or response.status != 200:
                return Reply(response.status, headers, self._on_the_wire(request, response.read))
            while chunk := self._on_the_wire(request, response.read, CHUNK_BYTES):
                request.sink.write(chunk)
            if response.length:
                raise self._address.failed(IncompleteRead(b"", response.length))
            return Reply(response.status, headers, b"")

    def _ask(self, connection: HTTPConnection, request: Request) -> HTTPResponse:
        connection.timeout = request.timeout
        if connection.sock is None:
            connection.connect()
        connection.sock.settimeout(request.timeout)
        body, headers = request.source or request.body or None, request.headers | self._address.headers
        # A server that refuses a long body may close before it has all of it, and its answer is still wanted.
        with suppress(BrokenPipeError, ConnectionResetError):
            connection.request(request.method, self._prefix + request.target, body, headers)
        return connection.getresponse()

    def _on_the_wire(self, request: Request, call: Callable[..., T], *arguments: Any) -> T:
        """Apart from the rest, so that a full disk does not pass for a lost connection."""
        try:
            return call(*arguments)
        except TimeoutError:
            raise self._address.timed_out(request) from None
        except (OSError, HTTPException) as cause:
            raise self._address.failed(cause) from None

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()


def _is_open(connection: HTTPConnection) -> bool:
    """One that has something to read while it is idle has been closed by the server."""
    connection.sock.settimeout(0)
    try:
        connection.sock.recv(1)
    except OSError as error:
        return isinstance(error, BlockingIOError | ssl.SSLWantReadError)
    return False
