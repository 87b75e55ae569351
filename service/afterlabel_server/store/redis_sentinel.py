"""A primary that Sentinel names, and may replace."""

from typing import Any

from redis.asyncio import Redis, Sentinel
from redis.asyncio.sentinel import MasterNotFoundError

from afterlabel_server.store.protocol import Unavailable
from afterlabel_server.store.redis_link import Link, ask_each, client_options

_SENTINEL_SECONDS = 0.5
"""Short, so that a call gets past a Sentinel that hangs and still meets its own deadline."""


class SentinelLink(Link):
    def __init__(
        self, sentinels: list[tuple[str, int]], service: str, options: dict[str, Any], wait_replicas: int
    ) -> None:
        own = {name: value for name, value in options.items() if name.startswith("ssl")}
        own |= {name: options.get(f"sentinel_{name}") for name in ("username", "password")}
        own |= {"socket_timeout": _SENTINEL_SECONDS, "socket_connect_timeout": _SENTINEL_SECONDS}
        self._options = client_options() | {
            name: value for name, value in options.items() if not name.startswith("sentinel_")
        }
        self._service = service
        self._sentinel: Any = Sentinel(sentinels, sentinel_kwargs=client_options() | own)
        super().__init__(self._sentinel.master_for(service, **self._options), wait_replicas)
        # The client asks Sentinel only when it connects. A replaced primary that still runs takes writes for many
        # seconds, all of which are lost, so keep asking. A new answer drops the old connections.
        self._watch(self._client.connection_pool.get_master_address)

    async def close(self) -> None:
        await super().close()
        for sentinel in self._sentinel.sentinels:
            await sentinel.aclose()

    async def _failed(self, error: BaseException) -> Unavailable:
        if isinstance(error, MasterNotFoundError):
            return Unavailable(
                f"No Sentinel names a live primary for {self._service!r}. Unless a failover is under way, check "
                "that name, the Sentinels' addresses, sentinel_password and the TLS options in the store's URL"
            )
        return await super()._failed(error)

    async def on_replicas(self, *command: Any) -> dict[str, Any]:
        replicas = {
            f"{host}:{port}": Redis(host=host, port=port, **self._options)
            for host, port in await self._sentinel.discover_slaves(self._service)
        }
        try:
            return await ask_each(replicas, *command)
        finally:
            for replica in replicas.values():
                await replica.aclose()
