"""What the tests of every set-up ask of the service."""

import asyncio
import os
import re
import shutil
import subprocess
import sys
import warnings
from contextlib import closing
from pathlib import Path

import pytest

from afterlabel import Client
from afterlabel_server.store import make_store
from afterlabel_server.store.protocol import StoreError, Unavailable
from tests.servers import eventually, free_port


def documented_user(password, prefix="afterlabel"):
    page = (Path(__file__).parents[2] / "docs/redis.md").read_text()
    (rule,) = re.findall(r"^ACL SETUSER (.*)$", page, re.MULTILINE)
    return rule.replace("PASSWORD", password).replace("~afterlabel:", f"~{prefix}:").split()


def needs(program):
    if not shutil.which(program):
        reason = f"NOT TESTED: {program} is not on PATH. Install it, or micromamba for scripts/test to use."
        assert not os.environ.get("REQUIRE_PROGRAMS"), reason
        warnings.warn(reason, stacklevel=2)
        pytest.skip(reason)


def waits_in_vain(model, body):
    """Sends a label until the server logs that no replica confirmed it. It must never be acknowledged."""
    start = len(model.server.log)

    def logged():
        model.refuse("store_unavailable", "feedback", **body)
        return "only 0 of 1 replicas" in model.server.log[start:]

    eventually(logged)


def refusal_of_serve(url, *options):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("AFTERLABEL_")}
    command = [sys.executable, "-m", "afterlabel_server", "serve", "--port", str(free_port()), *options]
    done = subprocess.run(
        command, env=environment | {"AFTERLABEL_STORE": url}, capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 1, done
    assert "Traceback" not in done.stderr
    return done.stdout + done.stderr


def refusal_of_store(url, kind=StoreError):
    async def attempt():
        store = make_store(url)
        try:
            await store.open()
        finally:
            await store.close()

    with pytest.raises((StoreError, Unavailable)) as caught:
        asyncio.run(attempt())
    assert caught.type is kind, caught.value
    return str(caught.value)


def learns(url):
    """A whole round in this process, which is quicker to start than a server."""
    with closing(Client.local(url)) as client:
        model = client.create("pets")
        model.feedback(model.predict([1, 0]).id, "cat")
        return model.predict([1, 0]).label == "cat"
