import uuid

import pytest
from hypothesis import HealthCheck, settings

from tests.servers import RedisServer, Server

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    with RedisServer(tmp_path_factory.mktemp("redis")) as running:
        yield running


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A server on SQLite that tests share, so each must use model names of its own."""
    with Server(tmp_path_factory.mktemp("server") / "store.db") as running:
        yield running


@pytest.fixture(scope="session")
def server_on_redis(redis_server):
    with Server(redis_server.url) as running:
        yield running


@pytest.fixture(params=["server", "server_on_redis"], ids=["sqlite", "redis"])
def service(request):
    """A shared server on each store."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def name():
    return f"model-{uuid.uuid4().hex}"


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"
