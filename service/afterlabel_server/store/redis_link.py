"""Talking to one Redis primary. Sentinel and Cluster build on this."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff
from redis.exceptions import NoScriptError, ReadOnlyError, RedisClusterException, RedisError

from afterlabel_server.store.protocol import Unavailable

TIMEOUT = 3.0
CONNECTIONS = 64
FAILURES = (RedisError, RedisClusterException, OSError)
_WAIT_MILLISECONDS = 1000
_WATCH_SECONDS = 0.25
_IS_PRIMARY = "#!lua flags=allow-oom\nreturn 1"
# WAIT covers only its own connection's writes. After this one, which leaves no key and needs no fsync, it covers
# all earlier ones too. So a duplicate is not acknowledged before its first copy is replicated.
_BARRIER = """#!lua flags=allow-oom
redis.set_repl(redis.REPL_REPLICA)
redis.call('SET', KEYS[1], '')
return redis.call('DEL', KEYS[1])"""

Command = tuple[Any, ...]


def client_options() -> dict[str, Any]:
    return {
        # The client must not resend: only the engine knows whether a write may be repeated.
        "retry": Retry(NoBackoff(), 0),
        # One deadline covers a whole call, the wait for a connection included.
        "socket_timeout": None,
        "socket_connect_timeout": TIMEOUT,
        "max_connections": 2 * CONNECTIONS,
        "protocol": 2,
    }


def key_of(command: Command) -> str:
    return str(command[3 if command[0] in ("EVAL", "EVALSHA") else 1])


def unavailable(error: BaseException) -> Unavailable:
    if isinstance(error, TimeoutError):
        return Unavailable(f"Redis did not answer within {TIMEOUT:g} s")
    return Unavailable(f"Redis: {str(error)[:300] or type(error).__name__}")


class Link:
    def __init__(self, client: Any, wait_replicas: int) -> None:
        self._client = client
        self._wait_replicas = wait_replicas
        self._send: Callable[..., Awaitable[Any]] = client.execute_command
        self._turn = asyncio.Semaphore(CONNECTIONS)
        self._watching: asyncio.Task[None] | None = None

    async def close(self) -> None:
        if watching := self._watching:
            self._watching = None
            watching.cancel()
            await asyncio.wait([watching])
        await self._client.aclose()

    def _watch(self, look: Callable[[], Awaitable[Any]]) -> None:
        async def repeat() -> None:
            while self._watching:
                await asyncio.sleep(_WATCH_SECONDS)
                with suppress(*FAILURES):
                    await look()

        self._watching = asyncio.create_task(repeat())

    async def call(self, *command: Any, replicate: bool = False) -> Any:
        run = self._replicated if replicate and self._wait_replicas else self._send
        try:
            async with asyncio.timeout(TIMEOUT), self._turn:
                return await run(*command)
        except FAILURES as error:
            raise await self._failed(error) from error

    async def script(self, sha: str, source: str, *arguments: Any, replicate: bool = False) -> Any:
        run = self._replicated if replicate and self._wait_replicas else self._send
        try:
            async with asyncio.timeout(TIMEOUT), self._turn:
                try:
                    return await run("EVALSHA", sha, *arguments)
                except NoScriptError:
                    # A restarted or promoted server has no scripts, and EVAL loads it on just that one.
                    return await run("EVAL", source, *arguments)
        except FAILURES as error:
            raise await self._failed(error) from error

    async def _failed(self, error: BaseException) -> Unavailable:
        if isinstance(error, ReadOnlyError):
            # A managed service fails over by pointing its address elsewhere, which only a new connection sees.
            with suppress(*FAILURES):
                await self._client.connection_pool.disconnect(inuse_connections=False)
        return unavailable(error)

    async def _replicated(self, *command: Any) -> Any:
        key = key_of(command)
        # Under the same prefix, and in the same Cluster slot: the first hash tag counts.
        scratch = f"{key}:wait" if "{" in key else f"{key}:{{{key}}}:wait"
        reply, _, replicas = await self._on_one_connection(
            command, ("EVAL", _BARRIER, 1, scratch), ("WAIT", self._wait_replicas, _WAIT_MILLISECONDS)
        )
        if replicas < self._wait_replicas:
            raise Unavailable(f"only {replicas} of {self._wait_replicas} replicas confirmed the write")
        return reply

    async def _on_one_connection(self, *commands: Command) -> list[Any]:
        pipeline = self._client.pipeline(transaction=False)
        for command in commands:
            pipeline.execute_command(*command)
        # The library's own error would quote the command, features and all.
        return checked(await pipeline.execute(raise_on_error=False))

    async def ping(self) -> None:
        # A demoted primary still answers PING, but refuses a script that may write.
        await self.call("EVAL", _IS_PRIMARY, 0)

    def node(self, key: str) -> str:
        return ""

    async def on_primaries(self, *command: Any) -> dict[str, Any]:
        """Each one's reply, by the name that `node` gives. One of several that fails gives its `Unavailable`."""
        return {"": await self.call(*command)}

    async def on_replicas(self, *command: Any) -> dict[str, Any]:
        """The same for the replicas that are known to stand by for a failover."""
        return {}


def checked(replies: list[Any]) -> list[Any]:
    for reply in replies:
        if isinstance(reply, Exception):
            raise reply
    return replies


async def ask_each(servers: dict[str, Any], *command: Any) -> dict[str, Any]:
    async def ask(server: Any) -> Any:
        try:
            async with asyncio.timeout(TIMEOUT):
                return await server.execute_command(*command)
        except FAILURES as error:
            failure = unavailable(error)
            failure.__cause__ = error
            return failure

    return dict(zip(servers, await asyncio.gather(*map(ask, servers.values())), strict=True))
