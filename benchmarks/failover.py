"""Acknowledged labels that a Sentinel failover loses, with and without `--wait-replicas 1`.

A primary replicates through a relay that holds its bytes for 20 ms and drops them if it dies. Four callers send
labels to one worker, each until it is acknowledged. The primary is killed, or replaced while it runs. Afterwards
every acknowledged label is sent again: one that is learned then, and is no duplicate, had been lost.
"""

import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.data import Data
from benchmarks.report import Figure, progress
from tests.redis_setups.setups import Traffic, watched_pair
from tests.servers import Server, eventually

LAG_SECONDS = 0.02
CALLERS = 4


def fail_over(kill: bool, wait: int) -> tuple[int, float]:
    """The labels lost, and the labels a second before the failover."""
    with (
        TemporaryDirectory() as directory,
        watched_pair(Path(directory), LAG_SECONDS) as (old, new, sentinel),
        Server(sentinel.url, "--wait-replicas", wait) as server,
    ):
        server.create("pets")
        with Traffic([server.model("pets") for _ in range(CALLERS)]) as traffic:
            traffic.flows()
            before, start = len(traffic.acknowledged), time.monotonic()
            time.sleep(1)
            rate = (len(traffic.acknowledged) - before) / (time.monotonic() - start)
            if kill:
                old.kill()
            else:
                sentinel.fail_over()
            eventually(lambda: sentinel.names(new), 90)
            # The old primary comes back as a replica, which WAIT needs. One that runs gets the time to do harm.
            if kill:
                old.command += ["--replicaof", "127.0.0.1", str(new.port)]
                old.start()
            else:
                time.sleep(1)
                old.client.replicaof("127.0.0.1", new.port)
            traffic.flows()
        return traffic.lost(), rate


def run(data: Data, quick: bool) -> Iterator[Figure]:
    for kill, event in (True, "primary killed"), (False, "SENTINEL FAILOVER"):
        for wait in 0, 1:
            name = f"Labels lost, {event}, --wait-replicas {wait}"
            progress(name)
            losses, rates = zip(*(fail_over(kill, wait) for _ in range(1 if quick else 3)), strict=True)
            note = f"in each failover: {', '.join(map(str, losses))}; {median(rates):,.0f} labels/s before"
            yield Figure(name, sum(losses), ",d", at_most=0 if wait else float("inf"), note=note)
