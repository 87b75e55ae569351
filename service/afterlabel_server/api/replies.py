"""Answers as bytes, and every failure as an RFC 9457 problem document."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from http import HTTPStatus
from typing import Any, NamedTuple

import msgspec
from fastapi import Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.types import Receive, Scope, Send

from afterlabel_server.engine.messages import RowError
from afterlabel_server.problems import Problem
from afterlabel_server.store.protocol import Diverged, Unavailable

log = logging.getLogger(__name__)
encode = msgspec.json.Encoder().encode
PROBLEM_TYPE = "application/problem+json"
_JSON = [(b"content-type", b"application/json")]
_SMALL_BODY = 64 << 10
_LINGER_SECONDS = 20


class ProblemDocument(msgspec.Struct):
    """`code` is stable. `detail` names the field, the cause and the remedy."""

    type: str
    title: str
    status: int
    code: str
    detail: str
    errors: list[RowError] | msgspec.UnsetType = msgspec.UNSET
    horizon_seconds: float | msgspec.UnsetType = msgspec.UNSET


class Reply(NamedTuple):
    status: int
    headers: list[tuple[bytes, bytes]]
    body: bytes
    rest: AsyncIterator[bytes] | None = None
    """More of the body. If it fails, the connection is cut, so that no client takes a part for the whole."""

    async def stream(self, rest: AsyncIterator[bytes], receive: Receive, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status, "headers": self.headers})
        await send({"type": "http.response.body", "body": self.body, "more_body": True})
        # With the request read, the next message can only say that the client has left.
        left = asyncio.ensure_future(receive())
        try:
            async for chunk in rest:
                if left.done() and left.result()["type"] == "http.disconnect":
                    return
                await send({"type": "http.response.body", "body": chunk, "more_body": True})
        finally:
            left.cancel()
        await send({"type": "http.response.body", "body": b""})

    async def send(self, send: Send) -> None:
        headers = [*self.headers, (b"content-length", b"%d" % len(self.body))]
        await send({"type": "http.response.start", "status": self.status, "headers": headers})
        await send({"type": "http.response.body", "body": self.body})

    async def send_early(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Answers before the request's body is in, and then throws the rest away for a while.

        Most clients read only once they have sent everything. Closing on them would lose the answer.
        """
        asked = dict(scope["headers"])
        length, chunked = int(asked.get(b"content-length", 0)), b"transfer-encoding" in asked
        if not (length or chunked):
            return await self.send(send)
        headers = [*self.headers, (b"content-length", b"%d" % len(self.body))]
        if chunked or length > _SMALL_BODY or b"expect" in asked:  # the rest may never come, or never end
            headers.append((b"connection", b"close"))
        await send({"type": "http.response.start", "status": self.status, "headers": headers})
        await send({"type": "http.response.body", "body": self.body, "more_body": True})
        with suppress(TimeoutError):
            async with asyncio.timeout(_LINGER_SECONDS):
                while (await receive()).get("more_body"):
                    pass
        return await send({"type": "http.response.body"})


def ok(value: Any) -> Reply:
    return Reply(200, _JSON, encode(value))


def json_response(value: Any, status: int = 200) -> Response:
    return Response(encode(value), status, media_type="application/json")


def failure(error: Exception) -> Reply:
    problem = _as_problem(error)
    status = problem.status
    # A lone surrogate, which Python's json lets through, must not make the refusal itself fail.
    detail = problem.detail.encode(errors="backslashreplace").decode()
    document = ProblemDocument(
        "about:blank", HTTPStatus(status).phrase, status, problem.code, detail, **problem.extra
    )
    headers = {"content-type": PROBLEM_TYPE} | problem.headers
    if status in (429, 503):
        headers["retry-after"] = "1"
    elif status == 401:
        headers["www-authenticate"] = "Bearer"
    return Reply(
        status, [(name.encode(), value.encode()) for name, value in headers.items()], encode(document)
    )


def _as_problem(error: Exception) -> Problem:
    if isinstance(error, Problem):
        return error
    if isinstance(error, Unavailable):
        _outages.note(error)
        # The cause may hold addresses and paths, so it goes to the log and not to the caller.
        return Problem(
            "store_unavailable",
            "The store is away or full; the service's log says which. Retry shortly. Feedback with an id "
            "or an Idempotency-Key is never learned twice.",
        )
    if isinstance(error, Diverged):
        return Problem("overloaded", "The model's history changed while it was being read. Retry.")
    if isinstance(error, RequestValidationError):
        return Problem("invalid_request", " ".join(map(_explain, _causes(list(error.errors()))[:5])))
    if isinstance(error, RecursionError):
        # JSON that only just fitted the stack when it was first read, and is walked again from deeper down.
        return Problem("invalid_request", "The body is nested too deeply.")
    if isinstance(error, HTTPException):
        if error.status_code == 404:
            return Problem("not_found", "No route has this path. /openapi.json lists them.")
        return Problem("invalid_request", "The body is not valid JSON, or is nested too deeply.")
    log.error("A request failed", exc_info=error)
    return Problem("internal_error", "The service failed; its log has the cause.")


def _causes(errors: list[Any]) -> list[Any]:
    return [error for error in errors if error["type"] != "default_factory_not_called"]


def _explain(error: Any) -> str:
    if error["type"] == "json_invalid":
        return f"The body is not valid JSON: {error['ctx']['error']} at character {error['loc'][-1]}."
    place = ".".join(str(part)[:100] for part in error["loc"][1:]) or "The body"
    message = error["msg"].removeprefix("Value error, ")
    return f"{place}: {message}{'' if message.endswith(('?', '.')) else '.'}"


class _Outages:
    """Logs an outage once a second, not once a request."""

    def __init__(self) -> None:
        self._quiet_until = 0.0

    def note(self, error: Unavailable) -> None:
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + 1
            log.warning("The store is unavailable: %s", error)


_outages = _Outages()
