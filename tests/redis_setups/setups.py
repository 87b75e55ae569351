"""Redis in the arrangements that users have, on loopback, and traffic to put through them."""

import signal
import socket
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from queue import SimpleQueue

import redis

from tests.servers import Process, RedisServer, eventually, free_port

QUICK_SYNC = ("--repl-diskless-sync-delay", "0")


def follow(replica, primary, port=None):
    replica.client.replicaof("127.0.0.1", port or primary.port)
    eventually(lambda: replica.client.info()["master_link_status"] == "up")
    eventually(lambda: primary.client.info().get("slave0", {}).get("state") == "online")
    # After a diskless sync the primary streams nothing until the replica's first acknowledgement.
    primary.client.publish("in-step", "")
    offset = primary.client.info()["master_repl_offset"]
    eventually(lambda: replica.client.info()["slave_repl_offset"] >= offset)


class Sentinel(Process):
    """One is a quorum here: an election among several can tie, and then takes minutes."""

    def __init__(self, directory, primary, *lines, password=None):
        self.port = free_port()
        self.client = redis.Redis("127.0.0.1", self.port, password=password)
        # The first Sentinel that the URL names is down.
        self.url = f"redis+sentinel://127.0.0.1:{free_port()},127.0.0.1:{self.port}/labels"
        settings = [
            f"bind 127.0.0.1\nport {self.port}\ndir {directory}",
            f"sentinel monitor labels 127.0.0.1 {primary.port} 1",
            "sentinel down-after-milliseconds labels 1000",
            f"requirepass {password}" if password else "",
            *lines,
        ]
        (directory / "sentinel.conf").write_text("\n".join(settings))
        super().__init__(["redis-server", directory / "sentinel.conf", "--sentinel"])

    def ready(self):
        with suppress(redis.RedisError):
            return self.client.ping()

    def names(self, server):
        return self.client.sentinel_master("labels")["port"] == server.port

    def fail_over(self):
        self.client.execute_command("SENTINEL", "FAILOVER", "labels")


@contextmanager
def watched_pair(directory, lag=None):
    """A primary, its replica and a Sentinel. With `lag`, replication is that many seconds late."""
    with ExitStack() as stack:
        primary = stack.enter_context(RedisServer(directory / "primary", *QUICK_SYNC))
        replica = stack.enter_context(RedisServer(directory / "replica", *QUICK_SYNC))
        follow(replica, primary, lag and stack.enter_context(Relay(primary.port, lag)).port)
        sentinel = stack.enter_context(Sentinel(directory, primary))
        eventually(
            lambda: (
                [each["master-link-status"] for each in sentinel.client.sentinel_slaves("labels")] == ["ok"]
            )
        )
        yield primary, replica, sentinel


class Relay:
    """Passes TCP on to `target`, whose bytes come back `lag` seconds late. Those under way die with it."""

    def __init__(self, target, lag=0.0):
        self.target, self.lag = target, lag
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._sockets = [self._listener]

    def __enter__(self):
        _background(self._accept)
        return self

    def __exit__(self, *_):
        _cut(*self._sockets)
        for each in self._sockets:
            each.close()

    def _accept(self):
        while True:
            near, _ = self._listener.accept()
            self._sockets.append(near)
            try:
                far = socket.create_connection(("127.0.0.1", self.target))
            except OSError:
                _cut(near)
                continue
            self._sockets.append(far)
            for source, sink, lag in (near, far, 0), (far, near, self.lag):
                sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                under_way = SimpleQueue()
                _background(self._read, source, sink, under_way, lag)
                _background(self._write, sink, under_way)

    def _read(self, source, sink, under_way, lag):
        try:
            while data := source.recv(1 << 16):
                under_way.put((time.monotonic() + lag, data))
        finally:
            _cut(source, sink)
            under_way.put(None)

    def _write(self, sink, under_way):
        for due, data in iter(under_way.get, None):
            time.sleep(max(due - time.monotonic(), 0))
            sink.sendall(data)


def _background(work, *arguments):
    threading.Thread(target=_until_cut, args=(work, *arguments), daemon=True).start()


def _until_cut(work, *arguments):
    with suppress(OSError):
        work(*arguments)


def _cut(*sockets):
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)


def cluster_command(*arguments):
    command = ["redis-cli", "--cluster", *map(str, arguments), "--cluster-yes"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr


@contextmanager
def cluster(directory, replicas=0):
    """Three primaries, then their replicas."""
    options = "--cluster-enabled yes --cluster-require-full-coverage no --cluster-node-timeout 2000"
    options += " --repl-ping-replica-period 1"
    with ExitStack() as stack:
        nodes = [
            stack.enter_context(
                RedisServer(directory / str(i), *options.split(), *QUICK_SYNC, "--cluster-port", free_port())
            )
            for i in range(3 + 3 * replicas)
        ]
        cluster_command("create", *map(address, nodes), "--cluster-replicas", replicas)
        for node in nodes:
            eventually(lambda node=node: node.client.cluster("INFO")["cluster_state"] == "ok")
            # A replica is listed once it has replicated something.
            eventually(
                lambda node=node: all(len(row) == 3 + replicas for row in node.client.cluster("SLOTS"))
            )
        yield nodes


@contextmanager
def paused(server):
    server.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


def address(server):
    return f"127.0.0.1:{server.port}"


def lesson(id):
    return {"id": id, "features": [id % 7, id % 3, 1], "label": id % 2}


class Traffic:
    """A thread for each of `models` sends labels, each until it is acknowledged."""

    def __init__(self, models):
        self.acknowledged = []
        self._models, self._ids, self._stop = models, count(), False

    def __enter__(self):
        self._pool = ThreadPoolExecutor(len(self._models))
        self._senders = [self._pool.submit(self._send, model) for model in self._models]
        return self

    def __exit__(self, *_):
        self._stop = True
        self._pool.shutdown()
        for sender in self._senders:
            sender.result()

    def _send(self, model):
        while not self._stop:
            id = next(self._ids)
            eventually(lambda id=id: self._taken(model, id), 90)
            self.acknowledged.append((model, id))

    def _taken(self, model, id):
        reply = model.call("POST", "feedback", lesson(id))
        assert reply.status in (200, 503), reply
        return reply.status == 200

    def flows(self, labels=5):
        """Waits until every sender has had this many more acknowledged."""
        start = len(self.acknowledged)

        def enough():
            assert not any(sender.done() and sender.result() for sender in self._senders)
            recent = [model for model, _ in self.acknowledged[start:]]
            return all(recent.count(model) >= labels for model in self._models)

        eventually(enough, 90)

    def lost(self):
        """Sends everything again. What is learned now, and not a duplicate, had been lost."""
        lost = 0
        for model in self._models:
            rows = [lesson(id) for sender, id in self.acknowledged if sender is model]
            for start in range(0, len(rows), 200):
                part = rows[start : start + 200]
                fields = {"ids": "id", "features": "features", "labels": "label"}
                batch = {plural: [row[field] for row in part] for plural, field in fields.items()}
                lost += model.post("feedback/batch", **batch)["learned"]
        return lost
