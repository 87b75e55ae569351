"""Real processes on loopback, for tests and benchmarks."""

import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import redis
import urllib3

DURABLE = ("--appendonly", "yes", "--appendfsync", "always", "--maxmemory-policy", "noeviction", "--save", "")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def eventually(condition, seconds=30.0):
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.02)
    return result


class Process:
    """A server in its own process group, which can be stopped and started again on the same port."""

    environment = None

    def __init__(self, command):
        self.command = [str(part) for part in command]
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        self.process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
        self._log.close()

    def start(self):
        self.process = subprocess.Popen(
            self.command, stdout=self._log, stderr=self._log, env=self.environment, start_new_session=True
        )

        def up():
            assert self.process.poll() is None, f"the server ended:\n{self.log}"
            return self.ready()

        try:
            eventually(up, 120)
        except BaseException:
            self.kill()
            raise
        return self

    def kill(self):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def restart(self):
        self.kill()
        return self.start()

    @property
    def log(self):
        return os.pread(self._log.fileno(), 1 << 26, 0).decode(errors="replace")


class RedisServer(Process):
    """Durable unless `options` say otherwise."""

    def __init__(self, directory, *options, program="redis-server"):
        Path(directory).mkdir(parents=True, exist_ok=True)
        self.port = free_port()
        self.url = f"redis://127.0.0.1:{self.port}"
        self.client = redis.Redis.from_url(self.url)
        super().__init__(
            [program, "--bind", "127.0.0.1", "--port", self.port, "--dir", directory, *DURABLE, *options]
        )

    def ready(self):
        try:
            return self.client.ping()
        except redis.AuthenticationError:
            return True
        except redis.RedisError:
            return False


class Reply(NamedTuple):
    status: int
    body: object
    headers: object


class Server(Process):
    def __init__(self, store, *options, key=None, environment=None):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.key = key
        self.environment = {
            name: value for name, value in os.environ.items() if not name.startswith("AFTERLABEL_")
        }
        self.environment |= {"AFTERLABEL_API_KEY": key or "", **(environment or {})}
        self._http = urllib3.PoolManager(retries=False, timeout=60, maxsize=64)
        super().__init__(
            [
                sys.executable,
                "-m",
                "afterlabel_server",
                "serve",
                "--port",
                self.port,
                "--store",
                store,
                *options,
            ]
        )

    def ready(self):
        try:
            return self.call("GET", "/healthz").status == 200
        except urllib3.exceptions.HTTPError:
            return False

    def call(self, method, path, body=None, headers=None, key=None):
        """A list or dict is sent as JSON; bytes and iterators as they are."""
        key = key or self.key
        headers = ({"Authorization": f"Bearer {key}"} if key else {}) | (headers or {})
        data = json.dumps(body) if isinstance(body, dict | list) else body
        reply = self._http.request(method, self.url + path, body=data, headers=headers)
        is_json = reply.headers.get("content-type", "").endswith(("/json", "+json")) and reply.data
        return Reply(
            reply.status, reply.json() if is_json else reply.data.decode(errors="replace"), reply.headers
        )

    def download(self, path):
        headers = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        reply = self._http.request("GET", self.url + path, headers=headers)
        assert reply.status == 200, reply.data
        return reply.data

    def model(self, name):
        return ModelUrl(self, name)

    def create(self, name, **spec):
        model = self.model(name)
        reply = model.call("PUT", "", spec)
        assert reply.status == 201, reply
        return model


class ModelUrl:
    """One model's routes over plain HTTP. `get` and `post` expect success; `refuse` expects the given error."""

    def __init__(self, server, name):
        self.server, self.name = server, name
        self.path = f"/v1/models/{quote(name, safe='')}"

    def call(self, method, verb="", body=None, **options):
        return self.server.call(method, f"{self.path}/{verb}" if verb else self.path, body, **options)

    def get(self, verb=""):
        reply = self.call("GET", verb)
        assert reply.status == 200, reply
        return reply.body

    def post(self, verb, headers=None, **body):
        reply = self.call("POST", verb, body, headers=headers)
        assert reply.status == 200, reply
        return reply.body

    def refuse(self, code, verb, raw=None, headers=None, **body):
        reply = self.call("POST", verb, body if raw is None else raw, headers=headers)
        assert reply.status >= 400, reply
        assert reply.body["code"] == code, reply
        assert reply.headers["content-type"] == "application/problem+json"
        return reply.body
