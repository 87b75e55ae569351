"""The ways to carry one request. Each is imported when first used, which keeps `import afterlabel` quick."""

import os
from dataclasses import dataclass, field
from typing import Protocol
from urllib.parse import urlsplit

from .._wire import Reply, Request, invalid
from ..errors import ConnectionFailed, TimedOut

DEFAULT_URL = "http://127.0.0.1:8000"
CONNECTIONS = 100
CHUNK_BYTES = 256 << 10


class Transport(Protocol):
    def send(self, request: Request) -> Reply: ...
    def close(self) -> None: ...


class AsyncTransport(Protocol):
    async def send(self, request: Request) -> Reply: ...
    async def close(self) -> None: ...


@dataclass(frozen=True)
class Address:
    """Where the server is, and the header that lets us in."""

    url: str
    headers: dict[str, str] = field(repr=False)

    @classmethod
    def resolve(cls, url: str | None, api_key: str | None) -> "Address":
        url = (url or os.environ.get("AFTERLABEL_URL") or DEFAULT_URL).strip().rstrip("/")
        if not _is_plain_url(url):
            # The URL is not quoted, because it may hold a secret.
            raise invalid(
                f"the URL must look like {DEFAULT_URL}, with no password or query; "
                "pass a key as api_key, and a file to Client.local"
            )
        key = (os.environ.get("AFTERLABEL_API_KEY", "") if api_key is None else api_key).strip()
        if not (key.isascii() and key.isprintable()):
            raise invalid("the API key holds a line break or a character outside ASCII; copy it again")
        return cls(url, {"authorization": f"Bearer {key}"} if key else {})

    def failed(self, cause: Exception) -> ConnectionFailed:
        detail = f"no answer from {self.url} ({cause}); check the URL, and that `afterlabel serve` is running"
        return ConnectionFailed("connection_failed", detail)

    def timed_out(self, request: Request) -> TimedOut:
        detail = f"no answer from {self.url} in {request.timeout:.3g} s; check the server, or raise `timeout`"
        return TimedOut("timed_out", detail)


def _is_plain_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        reachable = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return reachable and not any(mark in url for mark in "@?# ")
