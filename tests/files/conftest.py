import pytest

from afterlabel import Client


@pytest.fixture(autouse=True)
def client(server, monkeypatch, tmp_path):
    """The commands reach the same server, and run in a folder of their own."""
    monkeypatch.setenv("AFTERLABEL_URL", server.url)
    monkeypatch.delenv("AFTERLABEL_API_KEY", raising=False)
    monkeypatch.chdir(tmp_path)
    with Client() as client:
        yield client
