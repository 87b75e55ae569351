"""What the sync and the async shell have in common."""

from typing import Generic, TypeVar

from ._wire import Scope, invalid

TransportT = TypeVar("TransportT")


class BaseClient(Generic[TransportT]):
    def _attach(self, transport: TransportT, scope: Scope, place: str) -> None:
        self._transport = transport
        self._scope = scope
        self._place = place
        self._closed = False

    def _open_transport(self) -> TransportT:
        if self._closed:
            raise invalid("the client is closed; use it inside its `with` block, or make a new one", "closed")
        return self._transport

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._place}>"


class BaseModel(Generic[TransportT]):
    def __init__(self, client: BaseClient[TransportT], name: str) -> None:
        """Name a model without asking the server whether it exists."""
        self.name = name
        self._scope = client._scope.model(name)
        self._open_transport = client._open_transport

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name!r}>"
