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

from afterlabel_server.engine.slots import now
from afterlabel_server.store import make_store
from tests.faults import rebuilds
from tests.faults.clients import MOST_ROWS, Caller, Clients, Surprise
from tests.faults.cutter import Cutter
from tests.faults.editors import EDITS, Editor
from tests.faults.history import Life, patiently
from tests.faults.oracle import touched_ids
from tests.servers import RedisServer, Server

CLIENTS = 8
FAULTS = (
    "kill_worker",
    "remake",
    "kill_store",
    "pause_past_trim",
    "remake_edited",
    *rebuilds.FAULTS,
)
MODELS = {
    "kept": (35, {"dim": 12, "learner": "weighted_majority"}),
    "trimmed": (30, {"dim": 12, "learner": "perceptron", "retention": {"history_bytes": 128 << 10}}),
    "remade": (32, {"dim": 12, "learner": {"type": "kernel_perceptron", "budget": 100}}),
    # Its larger batches and its checkpoints cross to the store in chunks.
    "wide": (3, {"dim": 2048, "learner": "winnow"}),
    "edited": (6, {"dim": 12}),
    "edited-trimmed": (10, {"dim": 12, "learner": "perceptron", "retention": {"history_bytes": 64 << 10}}),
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
        self.calm = None
        """The model that clients leave unedited for now, so that its rebuilds come to an end."""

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
            worker.command[2:3] = ["tests.faults.flawed", "+".join(filter(None, ["slow_trim", flaw]))]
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
                await (rebuilds.FAULTS[fault](self) if fault in rebuilds.FAULTS else getattr(self, fault)())
            self.done = True
        for name in MODELS:
            await self.conclude(name)
        self.counts["cut replies"] = sum(cutter.cuts for cutter in self.cutters)
        self.counts["cut store replies"] = self.redis_cutter.cuts if self.redis else 0
        return Record(self.lives, self.counts, "".join(worker.log for worker in self.workers))

    async def client(self):
        while not self.done:
            (name,) = self.random.choices(list(self.callers), [MODELS[name][0] for name in self.callers])
            operations = self.callers[name].operations
            (operation,) = self.random.choices(list(operations), list(operations.values()))
            if name != self.calm or operation not in EDITS:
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
        if "retention" in caller.life.spec:
            async with self.copying:
                await caller.life.copy_log(self.store)

    async def make(self, name, spec):
        await self.clients.call("PUT", name, spec, expect=(200, 201), seconds=60)
        caller = (Editor if name.startswith("edited") else Caller)(self.clients, name, spec)
        if name == rebuilds.EDITED:
            for _ in range(2):
                await caller.learn_batch(250)  # so that a rebuild lasts long enough to be hit
        self.callers[name] = caller
        self.lives.append(caller.life)

    async def conclude(self, name):
        """Ends the writing to a model, asks every worker for its scores, and copies its log."""
        caller = self.callers.pop(name)
        while self.busy[name]:
            await asyncio.sleep(0.01)
        await rebuilds.settled(self, name)
        rows, _ = caller.examples(32)
        for port in self.clients.ports:
            caller.life.last_reads.append(await caller.predict_many(rows, [port], remember=False))
        async with self.copying:
            await caller.life.copy_log(self.store)
        if isinstance(caller, Editor):
            await self.look_up(caller)
        return caller.life

    async def look_up(self, editor):
        """Every id that was ever without its first label, by the oracle, and some of the rest."""
        life = editor.life
        ids = touched_ids(life.log) | set(self.random.sample(editor.ids, min(len(editor.ids), 50)))
        for id in sorted(ids):
            known, _ = await self.clients.call("GET", f"{life.name}/prediction?id={id}", expect=(200, 404))
            # An id is forgotten with the history that held it.
            if "code" not in known or not life.floor:
                life.records[id] = known.get("label", "forgotten")

    async def kill(self, *processes):
        self.killed_at = now()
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
        await self._remake("remade")

    async def remake_edited(self):
        await self._remake(rebuilds.EDITED)

    async def _remake(self, name):
        life = await self.conclude(name)
        await self.clients.call("DELETE", name, expect=(204, 404), seconds=60)
        life.deleted = True
        self.counts["remakes"] += 1
        # With another `dim`, a request that its client gave up long ago cannot land in the new model.
        await self.make(name, life.spec | {"dim": life.spec["dim"] + 1})

    async def pause_past_trim(self):
        index = self.random.randrange(len(self.workers))
        process, others = self.workers[index].process, self.clients.ports[:]
        own = [others.pop(index)]
        await self.operate("trimmed", Caller.read_batch, ports=own)
        await asyncio.to_thread(self.pause, process)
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

    def pause(self, process):
        # A worker that is paused with SQLite's write lock stops all writing, and so any trim.
        with nullcontext() if self.redis else FileLock(f"{self.location}.lock", 60, poll_interval=0.0005):
            process.send_signal(signal.SIGSTOP)
            os.waitpid(process.pid, os.WUNTRACED)
