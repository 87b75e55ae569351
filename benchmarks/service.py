"""afterlabel as the benchmarks run it: one worker on a new, durable store."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.servers import RedisServer, Server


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
