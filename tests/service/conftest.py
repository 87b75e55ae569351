import pytest

from afterlabel import Client


@pytest.fixture
def client(service):
    with Client(service.url, "") as client:
        yield client


@pytest.fixture
def pair(client, name):
    """Two models alike: one to repair, and one that is only ever taught what is right."""
    return [client.create(f"{name}/{role}", learner="perceptron") for role in ("repaired", "clean")]
