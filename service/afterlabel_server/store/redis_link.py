"""Reaching Redis as users have it: one server, Sentinel or Cluster, with or without TLS."""

import asyncio
from typing import Any
from urllib.parse import unquote, urlsplit

from redis.asyncio import Redis, RedisCluster, Sentinel
from redis.asyncio.connection import parse_url
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import (
    AuthenticationError,
    NoScriptError,
    RedisClusterException,
    RedisError,
    ResponseError,
)

from afterlabel_server.store.protocol import StoreError, Unavailable

SCHEMES = ("redis", "rediss", "unix", "redis+sentinel", "rediss+sentinel")
TIMEOUT = 3.0
CONNECTIONS = 64
DURABLE = {
    "appendonly": "yes",
    "appendfsync": "always",
    "no-appendfsync-on-rewrite": "no",
    "maxmemory-policy": "noeviction",
}
_FAILURES = (RedisError, RedisClusterException, OSError)


def _options() -> dict[str, Any]:
    return {
        # The client must not resend: only the engine knows whether a write may be repeated.
        "retry": Retry(NoBackoff(), 0),
        # One deadline covers a whole call, the wait for a connection included.
        "socket_timeout": None,
        "socket_connect_timeout": TIMEOUT,
        "max_connections": 2 * CONNECTIONS,
        "protocol": 2,
    }


class Link:
    def __init__(self, url: str, wait_replicas: int = 0) -> None:
        self._url = url
        self._wait_replicas = wait_replicas
        self._turn = asyncio.Semaphore(CONNECTIONS)
        self._sentinel: Any = None
        self._client: Any = None

    async def open(self) -> None:
        try:
            if "+sentinel" in urlsplit(self._url).scheme:
                self._client = self._through_sentinel()
            else:
                self._client = Redis.from_url(self._url, **_options())
        except ValueError as error:
            # The library's message may quote a part of the password.
            raise StoreError(
                "The store's URL is malformed. Write it as redis://user:password@host:port/0, "
                "with special characters in the password percent-encoded."
            ) from error
        try:
            async with asyncio.timeout(TIMEOUT):
                server = await self._client.info()
        except AuthenticationError:
            raise StoreError("Redis refused the user name or password in the store's URL.") from None
        except _FAILURES as error:
            raise _unavailable(error) from None
        if int(str(server["redis_version"]).split(".")[0]) < 7:
            raise StoreError(f"Redis {server['redis_version']} is too old; use Redis 7 or later, or Valkey.")
        if server.get("cluster_enabled"):
            await self._client.aclose()
            self._client = RedisCluster.from_url(self._url, require_full_coverage=False, **_options())
            if self._wait_replicas:
                raise StoreError("--wait-replicas works with one primary or Sentinel, not with Cluster.")

    def _through_sentinel(self) -> Any:
        url = urlsplit(self._url)
        credentials, _, hosts = url.netloc.rpartition("@")
        service, _, database = url.path.strip("/").partition("/")
        if not service:
            raise StoreError("Name the service: redis+sentinel://host:26379,host:26379/service")
        scheme = url.scheme.partition("+")[0]
        options: dict[str, Any] = dict(parse_url(f"{scheme}://{credentials}@any/{database}?{url.query}"))
        del options["host"]
        if options.pop("connection_class", None):
            options["ssl"] = True
        own = {name: value for name, value in options.items() if name.startswith("ssl")}
        own |= {name: options.pop(f"sentinel_{name}", None) for name in ("username", "password")}
        addresses = [urlsplit(f"//{host}") for host in hosts.split(",")]
        self._sentinel = Sentinel(
            [(address.hostname or "", address.port or 26379) for address in addresses],
            sentinel_kwargs={**_options(), **own, "socket_timeout": 0.5, "socket_connect_timeout": 0.5},
        )
        return self._sentinel.master_for(unquote(service), **options, **_options())

    async def close(self) -> None:
        for client in [self._client, *(self._sentinel.sentinels if self._sentinel else [])]:
            if client is not None:
                await client.aclose()

    async def call(self, *command: Any, **options: Any) -> Any:
        try:
            async with asyncio.timeout(TIMEOUT), self._turn:
                return await self._client.execute_command(*command, **options)
        except _FAILURES as error:
            raise _unavailable(error) from error

    async def script(self, sha: str, source: str, *arguments: Any, replicate: bool = False) -> Any:
        run = self._replicated if replicate and self._wait_replicas else self._client.execute_command
        try:
            async with asyncio.timeout(TIMEOUT), self._turn:
                try:
                    return await run("EVALSHA", sha, *arguments)
                except NoScriptError:
                    # A restarted or promoted server has no scripts, and EVAL loads it on just that one.
                    return await run("EVAL", source, *arguments)
        except _FAILURES as error:
            raise _unavailable(error) from error

    async def _replicated(self, *command: Any) -> Any:
        pipeline = self._client.pipeline(transaction=False).execute_command(*command)
        # WAIT covers its own connection's writes. An empty message is one, and leaves no key; with it, a
        # duplicate is not acknowledged before the first copy, sent on another connection, is replicated.
        pipeline.execute_command("EVAL", "return redis.call('PUBLISH', 'afterlabel', '')", 0)
        pipeline.execute_command("WAIT", self._wait_replicas, 1000)
        reply, _, replicas = await pipeline.execute()
        if replicas < self._wait_replicas:
            raise Unavailable(f"only {replicas} of {self._wait_replicas} replicas confirmed the write")
        return reply

    def node(self, key: str) -> str:
        if not isinstance(self._client, RedisCluster):
            return ""
        try:
            node = self._client.get_node_from_key(key)
        except _FAILURES as error:
            raise _unavailable(error) from error
        return node.name if node else ""

    async def on_nodes(self, *command: Any, replicas: bool = False) -> dict[str, Any]:
        """The reply of each primary, by the name that `node` gives."""
        if not isinstance(self._client, RedisCluster):
            return {"": await self.call(*command)}
        await self.call("PING", target_nodes=RedisCluster.RANDOM)  # learns the nodes on first use
        nodes = self._client.get_nodes() if replicas else self._client.get_primaries()
        return {node.name: await self.call(*command, target_nodes=node) for node in nodes}

    async def require_durability(self) -> None:
        accept = "To run with that risk, as managed services require, pass --accept-label-loss."
        try:
            nodes = await self.on_nodes("CONFIG GET", *DURABLE)
        except Unavailable as error:
            if isinstance(error.__cause__, ResponseError):
                wanted = ", ".join(f"{name} {value}" for name, value in DURABLE.items())
                raise StoreError(
                    f"Redis refuses CONFIG GET, so there is no telling whether it keeps acknowledged "
                    f"labels. It needs {wanted}. {accept}"
                ) from None
            raise
        faults = [
            f"  {name} {wanted}    (now {config.get(name)}{f' on {node}' if node else ''})"
            for node, config in nodes.items()
            for name, wanted in DURABLE.items()
            if config.get(name) != wanted
        ]
        if faults:
            lines = "\n".join(faults)
            raise StoreError(
                f"This Redis could lose acknowledged labels. Set in redis.conf:\n{lines}\n{accept}"
            )


def _unavailable(error: BaseException) -> Unavailable:
    if isinstance(error, TimeoutError):
        return Unavailable(f"Redis did not answer within {TIMEOUT:g} s")
    return Unavailable(f"Redis: {str(error)[:300] or type(error).__name__}")
