"""A fault run: clients work on real processes while one fault follows another."""

import asyncio
import os
import signal
import time
from collections import Counter
from contextlib import AsyncExitStack, nullcontext
from itertools import cycle
from pathlib import Path
from random import Random
from typing import NamedTuple

import aiohttp
from filelock import FileLock

from afterlabel_server.store import make_store
from tests.faults.clients import MOST_ROWS, OPERATIONS, Caller, Clients, Surprise
from tests.faults.cutter import Cutter
from tests.faults.history import Life, patiently
from tests.servers import RedisServer, Server

CLIENTS = 8
FAULTS = (
    "kill_worker",
    "remake",
    "kill_store",
    "pause_past_trim",
    "kill_worker",
    "kill_store",
    "kill_worker",
)
MODELS = {
    "kept": (35, {"dim": 12, "learner": "weighted_majority"}),
    # The cap is several times what all clients can have in flight, so the log is copied before it is trimmed.
    "trimmed": (30, {"dim": 12, "retention": {"history_bytes": 128 << 10}}),
    "remade": (32, {"dim": 12, "learner": {"type": "kernel_perceptron", "budget": 100}}),
    # Its larger batches and its checkpoints cross to the store in chunks.
    "wide": (3, {"dim": 2048, "learner": "winnow"}),
}
"""How often each is chosen, and its spec."""


class Record(NamedTuple):
    lives: list[Life]
    counts: Counter
    server_logs: str


def run(store, folder, *, workers, labels, kills, faults=FAULTS, flaw=None, seed=0):
    """Goes through `faults` at least once, and on until there were that many labels and kills.

    The seed fixes the choices, not the timing. `flaw` names one of `flawed.py` for the workers to have.
    """

    async def main():
        async with AsyncExitStack() as stack:
            running = Run(Random(seed))
            await running.start(stack, store, Path(folder), workers, flaw)
            return await running.drive(labels, kills, faults)

    return asyncio.run(main())


class Run:
    def __init__(self, random):
        self.random = random
        self.lives, self.callers = [], {}
        self.busy = Counter()
        self.copying = asyncio.Lock()
        self.redis = self.redis_cutter = None
        self.done = False

    async def start(self, stack, store, folder, workers, flaw):
        self.location = for_workers = str(folder / "store.db")
        if store == "redis":
            self.redis = stack.enter_context(RedisServer(folder))
            self.redis_cutter = await stack.enter_async_context(Cutter(self.redis.port, 0.003, self.random))
            self.location, for_workers = self.redis.url, f"redis://127.0.0.1:{self.redis_cutter.port}"
        # A server for each worker, so that each can be asked, killed or paused by itself.
        root = str(Path(__file__).parents[2])
        self.workers = [Server(for_workers, environment={"PYTHONPATH": root}) for _ in range(workers)]
        for worker in self.workers:
            if flaw:
                worker.command[2:3] = ["tests.faults.flawed", flaw]
            stack.push(worker)
        await asyncio.gather(*(asyncio.to_thread(worker.start) for worker in self.workers))
        self.cutters = [
            await stack.enter_async_context(Cutter(worker.port, 0.02, self.random)) for worker in self.workers
        ]
        session = await stack.enter_async_context(aiohttp.ClientSession())
        self.clients = Clients(session, [cutter.port for cutter in self.cutters], self.random)
        self.counts = self.clients.counts
        self.store = make_store(self.location)
        stack.push_async_callback(self.store.close)
        await self.store.open()
        for name, (_, spec) in MODELS.items():
            await self.make(name, spec)

    async def drive(self, labels, kills, faults):
        async with asyncio.timeout(3600), asyncio.TaskGroup() as group:
            for _ in range(CLIENTS):
                group.create_task(self.client())
            for number, fault in enumerate(cycle(faults)):
                if (
                    number >= len(faults)
                    and self.counts["labels"] >= labels
                    and self.counts["kills"] >= kills
                ):
                    break
                await asyncio.sleep(self.random.uniform(0.1, 0.4))
                await getattr(self, fault)()
            self.done = True
        for name in MODELS:
            await self.conclude(name)
        self.counts["cut replies"] = sum(cutter.cuts for cutter in self.cutters)
        self.counts["cut store replies"] = self.redis_cutter.cuts if self.redis else 0
        return Record(self.lives, self.counts, "".join(worker.log for worker in self.workers))

    async def client(self):
        while not self.done:
            (name,) = self.random.choices(list(self.callers), [MODELS[name][0] for name in self.callers])
            (operation,) = self.random.choices(list(OPERATIONS), list(OPERATIONS.values()))
            await self.operate(name, operation)

    async def operate(self, name, operation, **options):
        caller = self.callers[name]
        self.busy[name] += 1
        try:
            await operation(caller, **options)
        except Surprise as surprise:
            caller.life.surprises.append(str(surprise))
        self.busy[name] -= 1
        # Other logs are read at the end, which shows that they are still whole.
        if name == "trimmed":
            async with self.copying:
                await caller.life.copy_log(self.store)

    async def make(self, name, spec):
        await self.clients.call("PUT", name, spec, expect=(200, 201), seconds=60)
        self.callers[name] = Caller(self.clients, name, spec)
        self.lives.append(self.callers[name].life)

    async def conclude(self, name):
        """Ends the writing to a model, asks every worker for its scores, and copies its log."""
        caller = self.callers.pop(name)
        while self.busy[name]:
            await asyncio.sleep(0.01)
        rows, _ = caller.examples(32)
        for port in self.clients.ports:
            caller.life.last_reads.append(await caller.predict_many(rows, [port], remember=False))
        await caller.life.copy_log(self.store)
        return caller.life

    async def kill(self, *processes):
        for process in processes:
            process.kill()
        self.counts["kills"] += len(processes)
        await asyncio.gather(*(asyncio.to_thread(process.start) for process in processes))

    async def kill_worker(self):
        await self.kill(self.random.choice(self.workers))

    async def kill_store(self):
        """SQLite lives in the workers, so there it is the one that has just been seen writing."""
        if self.redis:
            self.counts["store kills"] += 1
            return await self.kill(self.redis)
        return await self.kill(await asyncio.to_thread(self._writer))

    def _writer(self):
        inode = os.stat(f"{self.location}.lock").st_ino
        by_pid = {str(worker.process.pid): worker for worker in self.workers}
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline:
            for line in Path("/proc/locks").read_text().splitlines():
                *_, pid, file, _, _ = line.split()
                if file.endswith(f":{inode}") and pid in by_pid:
                    # Here and not on the event loop, before the transaction is over.
                    by_pid[pid].kill()
                    self.counts["store kills"] += 1
                    return by_pid[pid]
        raise TimeoutError("no worker took the write lock")

    async def remake(self):
        """Every worker is left with a copy of the deleted model."""
        life = await self.conclude("remade")
        await self.clients.call("DELETE", "remade", expect=(204, 404), seconds=60)
        life.deleted = True
        self.counts["remakes"] += 1
        # With another `dim`, a request that its client gave up long ago cannot land in the new model.
        await self.make("remade", life.spec | {"dim": life.spec["dim"] + 1})

    async def pause_past_trim(self):
        index = self.random.randrange(len(self.workers))
        process, others = self.workers[index].process, self.clients.ports[:]
        own = [others.pop(index)]
        await self.operate("trimmed", Caller.read_batch, ports=own)
        await asyncio.to_thread(self._pause, process)
        try:
            head = (await patiently(self.store.info, "trimmed")).head
            async with asyncio.timeout(120):
                while self.callers["trimmed"].life.floor <= head:
                    await self.operate("trimmed", Caller.learn_batch, size=MOST_ROWS, ports=others)
                    await asyncio.sleep(0.01)
        finally:
            process.send_signal(signal.SIGCONT)
        await self.operate("trimmed", Caller.read_batch, ports=own)
        self.counts["pauses past a trim"] += 1

    def _pause(self, process):
        # A worker that is paused with SQLite's write lock stops all writing, and so any trim.
        with nullcontext() if self.redis else FileLock(f"{self.location}.lock", 60, poll_interval=0.0005):
            process.send_signal(signal.SIGSTOP)
            os.waitpid(process.pid, os.WUNTRACED)
