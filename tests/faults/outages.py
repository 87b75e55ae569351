"""A server on a store of its own, and the ways in which that store can fail for a while."""

import asyncio
import signal
import sqlite3
from contextlib import closing, contextmanager, nullcontext
from typing import NamedTuple

import psutil

from afterlabel_server.store import make_store
from tests.servers import RedisServer, Server, eventually


class Rig(NamedTuple):
    server: Server
    redis: RedisServer | None
    location: str

    def with_store(self, work):
        """Runs `work(store)` on a connection of its own."""

        async def main():
            store = make_store(self.location)
            await store.open()
            try:
                return await work(store)
            finally:
                await store.close()

        return asyncio.run(main())


@contextmanager
def rigged(store, folder, workers=1):
    with RedisServer(folder, "--maxmemory", "256mb") if store == "redis" else nullcontext() as redis:
        location = redis.url if redis else str(folder / "store.db")
        with Server(location, "--workers", workers) as server:
            eventually(lambda: server.log.count("startup complete") == workers, 120)
            yield Rig(server, redis, location)


@contextmanager
def redis_away(rig):
    rig.redis.kill()
    try:
        yield
    finally:
        rig.redis.start()


@contextmanager
def redis_hung(rig):
    rig.redis.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        rig.redis.process.send_signal(signal.SIGCONT)


@contextmanager
def redis_full(rig):
    """Another program fills it."""
    client = rig.redis.client
    client.config_set("maxmemory", "16mb")
    client.setrange("filler", 32 << 20, "x")
    try:
        yield
    finally:
        client.delete("filler")


@contextmanager
def sqlite_locked(rig):
    """Another program holds a write transaction open."""
    with closing(sqlite3.connect(rig.location, timeout=30)) as db:
        db.execute("BEGIN IMMEDIATE")
        yield


@contextmanager
def sqlite_full(rig, room=4096):
    """The kernel refuses the server's writes past `room` bytes of any file. Unlike a mount, this needs no root."""
    parent = psutil.Process(rig.server.process.pid)
    soft, hard = parent.rlimit(psutil.RLIMIT_FSIZE)
    processes = [parent, *parent.children()]
    for process in processes:
        process.rlimit(psutil.RLIMIT_FSIZE, (room, hard))
    try:
        yield
    finally:
        for process in processes:
            process.rlimit(psutil.RLIMIT_FSIZE, (soft, hard))


OUTAGES = {"redis": [redis_away, redis_hung, redis_full], "sqlite": [sqlite_locked, sqlite_full]}
