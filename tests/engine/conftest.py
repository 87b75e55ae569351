import uuid
from contextlib import AsyncExitStack

import pytest

from afterlabel_server.engine import janitor
from afterlabel_server.engine.engine import Engine
from afterlabel_server.store import make_store


@pytest.fixture(params=["sqlite", "redis"])
async def worker(request, tmp_path, monkeypatch):
    """Starts engines on one new store. Their janitors work only when the test calls `tend`."""
    monkeypatch.setattr(janitor, "PERIOD", 3600)
    on_redis = request.param == "redis"
    location = request.getfixturevalue("redis_server").url if on_redis else str(tmp_path / "store.db")
    prefix = uuid.uuid4().hex
    async with AsyncExitStack() as stack:

        async def start(**budgets):
            return await stack.enter_async_context(Engine(make_store(location, prefix=prefix), **budgets))

        yield start
