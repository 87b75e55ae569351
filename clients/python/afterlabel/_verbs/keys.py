"""Issue, list and revoke limited API keys. All need the admin key."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal

from .._wire import Scope, Steps, invalid
from ..errors import NotFound
from ..results import IssuedKey, Key

Permission = Literal["predict", "feedback", "read"]
_PATH = "/v1/keys"


def issue(
    scope: Scope, /, permissions: Permission | Iterable[Permission], *, prefix: str = "", name: str = ""
) -> Steps[IssuedKey]:
    """Make a key for the models whose names start with `prefix`. Only this result holds its secret."""
    wanted = [permissions] if isinstance(permissions, str) else list(permissions)
    body = {"permissions": wanted, "prefix": prefix, "name": name}
    return (yield from replace(scope, path=_PATH).send("POST", "", body)).result(IssuedKey)


def listing(scope: Scope, /) -> Steps[list[Key]]:
    """The issued keys, oldest first, without their secrets."""
    return (yield from replace(scope, path=_PATH).send("GET")).result(list[Key])


def revoke(scope: Scope, /, key: Key | str) -> Steps[None]:
    """Withdraw a key, given it or its id. Once this returns, no server accepts it."""
    id = key.id if isinstance(key, Key) else key
    if not (isinstance(id, str) and id.isascii() and id.isalnum()):
        # It may be the secret, which must reach neither a URL nor this message.
        raise invalid("give the key's id, as the list of keys shows it, and not its secret")
    reply = yield from replace(scope, path=_PATH).send("DELETE", f"/{id}")
    try:
        reply.check()
    except NotFound as error:
        # The attempt whose answer was lost may be the one that revoked it.
        if not (reply.resent and error.code == "key_not_found"):
            raise
