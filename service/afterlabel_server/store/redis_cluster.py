"""Redis Cluster. A node that is away takes only its own keys with it."""

import asyncio
from collections.abc import Awaitable
from typing import Any

from redis.asyncio import RedisCluster
from redis.asyncio.cluster import PipelineCommand
from redis.exceptions import MovedError, SlotNotCoveredError

from afterlabel_server.store.protocol import Unavailable
from afterlabel_server.store.redis_link import (
    FAILURES,
    TIMEOUT,
    Command,
    Link,
    ask_each,
    checked,
    client_options,
    key_of,
    unavailable,
)


class ClusterLink(Link):
    def __init__(self, options: dict[str, Any], wait_replicas: int) -> None:
        client = RedisCluster(require_full_coverage=False, **options, **client_options())
        super().__init__(client, wait_replicas)
        self._send = self._route
        self._away: dict[str, Unavailable] = {}

    async def learn_nodes(self) -> None:
        try:
            async with asyncio.timeout(TIMEOUT):
                await self._client.initialize()
        except (*FAILURES, IndexError) as error:  # IndexError: no node has a slot yet
            raise Unavailable(f"The Cluster's nodes cannot be listed. {unavailable(error)}") from error
        self._watch(self._look)

    async def _look(self) -> None:
        """Calls to a node that hangs would hold every turn, and never tell the client of its successor."""
        replies = await ask_each({node.name: node for node in self._client.get_primaries()}, "PING")
        self._away = {name: reply for name, reply in replies.items() if isinstance(reply, Unavailable)}
        if self._away:
            async with asyncio.timeout(TIMEOUT):
                await self._client.nodes_manager.initialize(last_failed_node_name=next(iter(self._away)))

    def _owner(self, key: str) -> Any:
        node = self._client.get_node_from_key(key)
        if node.name in self._away:
            raise Unavailable(f"Cluster node {node.name} is away. {self._away[node.name]}")
        return node

    def _route(self, *command: Any) -> Awaitable[Any]:
        if self._away:
            self._owner(key_of(command))
        return self._client.execute_command(*command)  # type: ignore[no-any-return]

    async def _failed(self, error: BaseException) -> Unavailable:
        return unavailable(error)

    async def _on_one_connection(self, *commands: Command) -> list[Any]:
        """The Cluster client's pipeline would resend a redirected command alone, without its WAIT."""
        queued = [PipelineCommand(position, *command) for position, command in enumerate(commands)]
        key = key_of(commands[0])
        await self._owner(key).execute_pipeline(queued)
        if isinstance(queued[0].result, MovedError):
            await self._client.nodes_manager.move_slot(queued[0].result)
            queued = [PipelineCommand(each.position, *each.args) for each in queued]
            await self._owner(key).execute_pipeline(queued)
        return checked([each.result for each in queued])

    async def ping(self) -> None:
        """One primary is enough: otherwise a balancer would stop all traffic for the sake of some models."""
        replies = (await self.on_primaries("CLUSTER INFO")).values()
        if not any(isinstance(reply, dict) and reply["cluster_state"] == "ok" for reply in replies):
            raise Unavailable("No node of the Cluster is serving")

    def node(self, key: str) -> str:
        try:
            return str(self._client.get_node_from_key(key).name)
        except SlotNotCoveredError as error:
            raise unavailable(error) from error

    async def on_primaries(self, *command: Any) -> dict[str, Any]:
        nodes = {node.name: node for node in self._client.get_primaries()}
        away = {name: failure for name, failure in self._away.items() if name in nodes}
        return away | await ask_each({name: nodes[name] for name in nodes if name not in away}, *command)

    async def on_replicas(self, *command: Any) -> dict[str, Any]:
        return await ask_each({node.name: node for node in self._client.get_replicas()}, *command)
