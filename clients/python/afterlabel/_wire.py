"""Requests, replies, and the decision to retry. Nothing here does I/O.

A verb is a generator that yields each `Request`, is sent its `Reply`, and returns the result.
The sync and async clients only carry the messages.
"""

import os
import random
import time
from collections.abc import Generator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import IO, Any, TypeAlias, TypeVar
from urllib.parse import quote, urlencode

import msgspec

from . import errors
from .results import RowError

T = TypeVar("T")

FIRST_WAIT = 0.1
LONGEST_WAIT = 5.0
KINDS: dict[int, type[errors.AfterlabelError]] = {
    401: errors.AccessDenied,
    403: errors.AccessDenied,
    404: errors.NotFound,
    409: errors.Conflict,
    413: errors.InvalidRequest,
    422: errors.InvalidRequest,
    429: errors.Unavailable,
    502: errors.Unavailable,
    503: errors.Unavailable,
    504: errors.Unavailable,
}
# The shared generator is the caller's to seed, and clients seeded alike would retry in step.
_random = random.SystemRandom()


class Request(msgspec.Struct):
    method: str
    target: str
    headers: dict[str, str]
    body: bytes
    wait: float  # seconds to sleep before sending
    timeout: float  # with a sink, for each pause rather than for the whole
    source: IO[bytes] | None = None  # sent in place of `body`
    sink: IO[bytes] | None = None  # takes the body of an answer with status 200


class Problem(msgspec.Struct):
    code: str
    detail: str
    errors: list[RowError] = []


class Reply(msgspec.Struct):
    status: int
    headers: Mapping[str, str]
    body: bytes
    resent: bool = False  # an earlier attempt may have taken effect

    def result(self, shape: type[T]) -> T:
        self.check()
        try:
            return msgspec.json.decode(self.body, type=shape)
        except msgspec.DecodeError as cause:
            detail = f"the answer is not afterlabel's ({cause}); check the URL and the server's version"
            raise errors.ServerError("invalid_response", detail, self.status) from None

    def check(self) -> None:
        if 200 <= self.status < 300:
            return
        try:
            problem = msgspec.json.decode(self.body, type=Problem)
        except (msgspec.DecodeError, UnicodeDecodeError):
            # The body is left out, because a proxy's error page may echo the Authorization header.
            detail = f"HTTP {self.status} without a problem document; check the URL and any proxy on the way"
            problem = Problem("http_error", detail)
        error = KINDS.get(self.status, errors.ServerError)(problem.code, problem.detail, self.status)
        error.errors = problem.errors
        raise error


Steps: TypeAlias = Generator[Request, Reply, T]


@dataclass(frozen=True)
class Scope:
    """What a verb acts on (the service, or one model in it), and how patient it is."""

    timeout: float = 30.0
    retries: int = 6
    deadline: float = 120.0
    path: str = field(default="/v1/models", kw_only=True)

    def __post_init__(self) -> None:
        if not (self.timeout > 0 and self.deadline > 0 and self.retries >= 0):
            raise invalid("timeout and deadline must be above 0 seconds, and retries must be 0 or more")

    def model(self, name: str) -> "Scope":
        path = f"{self.path}/{segment(name, 'model')}"
        return Scope(self.timeout, self.retries, self.deadline, path=path)

    def download(self, route: str, file: IO[bytes]) -> Steps[None]:
        reply = yield from self.send("GET", route, sink=file)
        reply.check()
        if reply.headers.get("content-type") not in ("application/octet-stream", "application/x-ndjson"):
            detail = "the answer is not afterlabel's; check the URL and any proxy on the way"
            raise errors.ServerError("invalid_response", detail, reply.status)

    def send(
        self,
        method: str,
        route: str = "",
        body: Any = None,
        *,
        once: bool = False,
        source: IO[bytes] | None = None,
        sink: IO[bytes] | None = None,
    ) -> Steps[Reply]:
        """Send until an answer is final. `once` adds the key that makes a write safe to repeat."""
        headers = {} if body is None else {"content-type": "application/json"}
        if once:
            headers["idempotency-key"] = new_id()
        if source:
            headers["content-length"] = str(source.seek(0, os.SEEK_END))
        content = b"" if body is None else encode(body)
        end = time.monotonic() + self.deadline
        attempt, wait, left, resent = 0, 0.0, self.deadline, False
        while True:
            outcome: Reply | errors.ConnectionFailed
            if source:
                source.seek(0)
            if sink:
                sink.truncate(sink.seek(0))
            try:
                timeout = min(self.timeout, left)
                outcome = yield Request(
                    method, self.path + route, headers, content, wait, timeout, source, sink
                )
            except errors.ConnectionFailed as error:
                outcome, wait, resent = error, 0.0, True
            else:
                outcome.resent = resent
                if KINDS.get(outcome.status) is not errors.Unavailable:
                    return outcome
                wait = retry_after(outcome.headers.get("retry-after", "0"))
                resent = resent or outcome.status != 429
            wait += min(FIRST_WAIT * 2 ** min(attempt, 10), LONGEST_WAIT) * _random.uniform(0.5, 1.0)
            left = end - time.monotonic() - wait
            attempt += 1
            if attempt > self.retries or left <= 0:
                if isinstance(outcome, Reply):
                    return outcome
                raise outcome


def segment(name: str, of: str) -> str:
    # HTTP libraries and proxies would resolve the dots, and so reach another route.
    if not isinstance(name, str) or name in ("", ".", ".."):
        raise invalid(f"a {of}'s name must be text that is not empty, '.' or '..', not {name!r}")
    return quote(name, safe="", errors="surrogatepass")


def query(**fields: Any) -> str:
    given = {name: value for name, value in fields.items() if value is not None}
    return f"?{urlencode(given, errors='surrogatepass')}"


def retry_after(header: str) -> float:
    """The seconds that a Retry-After header asks for, as a number or as a date."""
    if header.isdecimal():
        return float(header)
    from email.utils import parsedate_to_datetime

    with suppress(ValueError):
        return max(0.0, parsedate_to_datetime(header).timestamp() - time.time())
    return 0.0


def new_id() -> str:
    return _random.randbytes(16).hex()


def invalid(detail: str, code: str = "invalid_request") -> errors.InvalidRequest:
    return errors.InvalidRequest(code, detail)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, range):
        return list(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")


def encode(body: Any) -> bytes:
    try:
        return msgspec.json.encode(body, enc_hook=_plain)
    except (TypeError, UnicodeEncodeError) as cause:
        raise invalid(f"cannot send this value: {cause}; use text, numbers, lists and dicts") from None
