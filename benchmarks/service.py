"""afterlabel as the benchmarks run it: one worker on a new, durable store."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from redis import Redis

from tests.servers import RedisServer, Server

COMMAND = Path(sys.executable).with_name("afterlabel")


@dataclass(frozen=True)
class Running:
    """A service, ours or a peer."""

    url: str
    pids: dict[str, int]
    store: str = ""

    def cpu_seconds(self) -> dict[str, float]:
        """User and system time of each of its processes, with that of their finished children."""
        return {part: sum(psutil.Process(pid).cpu_times()[:4]) for part, pid in self.pids.items()}


@contextmanager
def redis_store() -> Iterator[str]:
    """Redis with `appendfsync always`. TMPDIR picks the disk, and with it the cost of an fsync."""
    with TemporaryDirectory() as directory, RedisServer(Path(directory)) as redis:
        yield redis.url


@contextmanager
def sqlite_store() -> Iterator[str]:
    with TemporaryDirectory() as directory:
        yield str(Path(directory, "bench.db"))


@contextmanager
def serving(store: str) -> Iterator[str]:
    """Yield the URL under which the models are."""
    with Server(store, "--workers", "1") as server:
        yield f"{server.url}/v1/models"


STORES = {"Redis": redis_store, "SQLite": sqlite_store}


@contextmanager
def running(kind: str) -> Iterator[Running]:
    """One worker on a new store of one of the kinds in `STORES`."""
    with STORES[kind]() as store, Server(store, "--workers", "1") as server:
        pids = {"server": server.process.pid}
        if kind == "Redis":
            with Redis.from_url(store) as redis:
                pids["Redis"] = redis.info("server")["process_id"]
        yield Running(server.url, pids, store)
