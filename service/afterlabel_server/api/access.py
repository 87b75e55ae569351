"""Who may do what."""

import hmac
import re
from urllib.parse import unquote

from afterlabel_server import limits
from afterlabel_server.api.settings import is_loopback
from afterlabel_server.engine.keys import Key, Keys
from afterlabel_server.problems import Problem

PRINTABLE = r"^[^\u0000-\u001f\u007f-\u009f]*$"
_printable = re.compile(PRINTABLE).fullmatch
_ELSEWHERE = (b"cross-site", b"same-site")
UNKNOWN = Key("", "", "", [], 0.0)


def model_name(segment: str) -> str:
    """The name in a percent-encoded segment of a path."""
    try:
        name = unquote(segment, errors="strict")
    except UnicodeDecodeError:
        name = ""
    if not 0 < len(name) <= limits.NAME_CHARS or name in (".", "..") or not _printable(name):
        raise Problem(
            "invalid_request",
            f"A model's name is 1 to {limits.NAME_CHARS} characters of percent-encoded UTF-8, "
            'with no control characters, and is not "." or "..".',
        )
    return name


class Access:
    def __init__(self, admin_key: str | None, keys: Keys) -> None:
        self._admin_key = admin_key.encode() if admin_key else None
        self._keys = keys
        self._last_good_host = b"localhost"

    def refuse_foreign_pages(self, headers: dict[bytes, bytes]) -> None:
        """With no key, being on this machine is the only credential, and a browser lends it to any page."""
        if self._admin_key:
            return
        host = headers.get(b"host", b"localhost")
        if host != self._last_good_host:
            # A page that has pointed its own domain at 127.0.0.1 still sends that domain as the Host.
            if not is_loopback(re.sub(r":\d+$", "", host.decode("latin-1"))):
                raise Problem(
                    "forbidden",
                    "Without a key, only a loopback Host is served. Set AFTERLABEL_API_KEY to use another.",
                )
            self._last_good_host = host
        origin = headers.get(b"origin")
        # An <img> or a <script> sends no Origin. A link that someone follows shows the answer only to them.
        embedded = (
            headers.get(b"sec-fetch-site") in _ELSEWHERE and headers.get(b"sec-fetch-dest") != b"document"
        )
        if embedded or (origin is not None and origin != b"http://" + host):
            raise Problem("forbidden", "Without a key, pages from another Origin are refused.")

    async def caller(self, headers: dict[bytes, bytes]) -> Key | None:
        """The issued key that the request carries, or None if it may do anything."""
        key = self.known(headers)
        if key is UNKNOWN and (key := await self._keys.find(_secret(headers).decode("latin-1"))) is None:
            raise Problem("unauthorized", "The API key is wrong or was revoked.")
        return key

    def known(self, headers: dict[bytes, bytes]) -> Key | None:
        """The same without asking the store, or `UNKNOWN`."""
        if self._admin_key is None or hmac.compare_digest(secret := _secret(headers), self._admin_key):
            return None
        return self._keys.trusted(secret.decode("latin-1")) or UNKNOWN


def _secret(headers: dict[bytes, bytes]) -> bytes:
    scheme, _, secret = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() != b"bearer":
        raise Problem("unauthorized", "Send the API key as `Authorization: Bearer KEY`.")
    return secret.strip()


def signature(key: Key | None, keyed: bool) -> str | None:
    """How the audit names a caller."""
    return f"{key.name} ({key.id})".lstrip() if key else "admin" if keyed else None


def require(key: Key, permission: str | None, name: str | None) -> None:
    """`permission` None is the admin's alone."""
    if permission not in key.permissions:
        needed = f"the `{permission}` permission" if permission else "the admin key"
        raise Problem("forbidden", f"This needs {needed}; this key may {', '.join(key.permissions)}.")
    if name is not None and not name.startswith(key.prefix):
        raise Problem("forbidden", f"This key is limited to models whose names start with {key.prefix!r}.")
