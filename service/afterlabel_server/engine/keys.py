"""API keys that the admin key issues. The store holds only their hashes."""

import asyncio
import hashlib
import secrets
import time
from typing import Literal

import msgspec

from afterlabel_server.problems import Problem
from afterlabel_server.store.protocol import Store

Permission = Literal["predict", "feedback", "read"]
_KIND = "keys"
_START = "al_"
_ID_CHARS = 16
_TRUST_SECONDS = 1.0
"""How long a worker goes on believing what the store said of a key."""


class Key(msgspec.Struct):
    id: str
    name: str
    prefix: str
    permissions: list[Permission]
    created: float


class IssuedKey(Key):
    key: str


class Keys:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._trusted: dict[str, tuple[float, Key]] = {}

    async def issue(self, name: str, prefix: str, permissions: list[Permission]) -> IssuedKey:
        # The secret is random and long, so a fast hash is as safe as a slow one.
        secret = _START + secrets.token_urlsafe(32)
        digest = _digest(secret)
        key = Key(digest[:_ID_CHARS], name, prefix, sorted(set(permissions)), time.time())
        await self._store.set_record(_KIND, digest, msgspec.json.encode(key))
        return IssuedKey(**msgspec.structs.asdict(key), key=secret)

    async def all(self) -> list[Key]:
        records = await self._store.records(_KIND)
        return sorted(
            (msgspec.json.decode(value, type=Key) for value in records.values()), key=lambda key: key.created
        )

    async def revoke(self, id: str) -> None:
        """Returns once no worker accepts the key any more."""
        digest = next((each for each in await self._store.records(_KIND) if each[:_ID_CHARS] == id), None)
        if digest is None:
            raise Problem("key_not_found", "No key has this id. GET /v1/keys lists them.")
        await self._store.set_record(_KIND, digest, None)
        await asyncio.sleep(_TRUST_SECONDS)

    def trusted(self, secret: str) -> Key | None:
        """The key, if `find` has found it lately."""
        since, key = self._trusted.get(_digest(secret), (0.0, None))
        return key if time.monotonic() - since < _TRUST_SECONDS else None

    async def find(self, secret: str) -> Key | None:
        if not secret.startswith(_START):
            return None
        digest, asked = _digest(secret), time.monotonic()
        record = await self._store.record(_KIND, digest)
        if record is None:
            return None
        if len(self._trusted) >= 10_000:
            self._trusted.clear()
        key = msgspec.json.decode(record, type=Key)
        self._trusted[digest] = asked, key
        return key


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
