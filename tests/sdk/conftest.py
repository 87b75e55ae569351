import asyncio
from contextlib import ExitStack

import pytest

from afterlabel import AsyncClient, AsyncModel, Client, _wire
from tests.sdk.proxy import Proxy


class Awaited:
    """Gives an async client or model the blocking interface, so that one suite covers both."""

    def __init__(self, inner, runner):
        self.inner, self.runner = inner, runner

    def __getattr__(self, name):
        member = getattr(self.inner, name)
        if not callable(member):
            return member

        def call(*args, **kwargs):
            result = self.runner.run(member(*args, **kwargs))
            return Awaited(result, self.runner) if isinstance(result, AsyncModel) else result

        return call


@pytest.fixture(autouse=True)
def plain_settings(monkeypatch):
    monkeypatch.delenv("AFTERLABEL_URL", raising=False)
    monkeypatch.delenv("AFTERLABEL_API_KEY", raising=False)
    monkeypatch.setattr(_wire, "FIRST_WAIT", 0.002)


@pytest.fixture(params=["sync", "async", "local"])
def client(request, tmp_path):
    with asyncio.Runner() as runner:
        if request.param == "local":
            client = Client.local(tmp_path / "store.db")
        else:
            url = request.getfixturevalue("server").url
            client = Client(url) if request.param == "sync" else Awaited(AsyncClient(url), runner)
        yield client
        client.close()


@pytest.fixture
def model(client, name):
    return client.create(name, learner="perceptron")


@pytest.fixture
def proxy(server):
    with Proxy(server.url) as proxy:
        yield proxy


@pytest.fixture(params=["sync", "async"])
def connect(request):
    """Makes a remote client of each kind from the constructor's arguments."""
    with asyncio.Runner() as runner, ExitStack() as stack:

        def connect(*args, **kwargs):
            blocking = request.param == "sync"
            client = Client(*args, **kwargs) if blocking else Awaited(AsyncClient(*args, **kwargs), runner)
            stack.callback(client.close)
            return client

        yield connect
