"""Runs each page's `python` and `sh` blocks in order, as written but for their addresses."""

import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from afterlabel import Client
from tests.docs.manual import PAGES, blocks
from tests.docs.props import PROPS
from tests.servers import RedisServer, Server, free_port

# A page and a block's first line, with the reason why it cannot run here.
EXEMPT = {
    ("README.md", "scripts/run demo"): "installs packages, and would run this test again",
    ("docs/docker.md", 'echo "AFTERLABEL_API_KEY=$(openssl rand -hex 32)" > .env'): "needs a Docker engine",
    (
        "docs/docker.md",
        "docker compose --file docker-compose.replicas.yml up --build --wait",
    ): "needs a Docker engine",
    ("docs/docker.md", "docker build --tag afterlabel ."): "needs a Docker engine",
    ("docs/faults.md", "scripts/benchmark faults"): "takes minutes; tests/faults has the short run",
    ("docs/images.md", "pip install '.[embeddings]'"): "downloads torch",
}

# A reader leaves `serve` running and goes on in another terminal, and sees an HTTP error that curl lets pass.
SHELL = """
set -eo pipefail
curl() { command curl --silent --show-error --fail "$@"; }
afterlabel() {
    if [ "$1" != serve ]; then command afterlabel "$@"; return; fi
    export AFTERLABEL_URL=http://127.0.0.1:$SPARE_PORT
    command afterlabel "$@" --port "$SPARE_PORT" &
    until curl "$AFTERLABEL_URL/readyz" 2>/dev/null; do kill -0 $!; sleep 0.1; done
}
"""


def key(page, block):
    return page, block.code.splitlines()[0].partition("#")[0].strip()


def examples(page):
    return [
        each for each in blocks(page) if each.language in ("python", "sh") and key(page, each) not in EXEMPT
    ]


def end(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def run_in_shell(code, stack):
    """Exported variables carry over to the page's next block, and servers live until the page ends."""
    script = f"{SHELL}\n. ./exported\nSPARE_PORT={free_port()}\n{code}\nexport -p > exported"
    Path("exported").touch()
    with open("output", "w") as output:
        process = subprocess.Popen(
            ["bash", "-c", script],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    stack.callback(end, process)
    assert process.wait(180) == 0, f"{code}\n{Path('output').read_text()}"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """Not the suite's shared server, since each page empties it."""
    with Server(tmp_path_factory.mktemp("manual") / "store.db") as running:
        yield running


@pytest.fixture
def stack(served, tmp_path, monkeypatch):
    """An empty folder, home and server. What is put on the stack ends with the test."""
    monkeypatch.chdir(tmp_path)
    for name in [name for name in os.environ if name.startswith("AFTERLABEL_")]:
        monkeypatch.delenv(name)
    for name in "HOME", "XDG_DATA_HOME":
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("AFTERLABEL_URL", served.url)
    with Client() as client:
        for each in list(client.models()):
            client.model(each.name).delete()
    with ExitStack() as stack:
        yield stack


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)])
def test_the_examples_run(page, served, stack, tmp_path):
    redis = stack.enter_context(RedisServer(tmp_path / "redis"))
    names = PROPS[page](stack.enter_context(Client())) if page in PROPS else {}
    ports = {"8000": served.port, "6379": redis.port}
    for line, language, code in examples(page):
        code = re.sub(r"(?<=:)(8000|6379)\b", lambda port: str(ports[port[0]]), code)
        code = code.replace("0.0.0.0", "127.0.0.1")
        if language == "sh":
            run_in_shell(code, stack)
        else:
            exec(compile("\n" * line + code, page, "exec"), names)


def test_each_exemption_names_one_block():
    keys = [key(page, block) for page in PAGES for block in blocks(page)]
    assert [each for each in EXEMPT if keys.count(each) != 1] == []


def test_no_example_hides_under_another_language():
    languages = {block.language for page in PAGES for block in blocks(page)}
    assert languages <= {"python", "sh", "json", "yaml", "text"}


@pytest.mark.parametrize(
    "code",
    ["false\ntrue", "false | cat", "afterlabel serve --workers 0", "curl $AFTERLABEL_URL/v1/models/none"],
)
def test_a_failing_command_fails_its_block(code, stack):
    with pytest.raises(AssertionError):
        run_in_shell(code, stack)
