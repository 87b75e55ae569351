"""Retrying clients, and the operations that they mix.

A new kind of operation is a method of `Caller`, a line in `operations`, and its entry in `checker.effects`.
"""

import asyncio
from base64 import b64encode
from collections import Counter
from itertools import count
from typing import ClassVar

import aiohttp
import numpy as np

from tests.faults.history import Life, Read, Write

CLASSES = 10
MOST_ROWS = 50


class Surprise(Exception):
    """An answer that no fault excuses."""


class Clients:
    """Sends each attempt to any worker, until one answers."""

    def __init__(self, session, ports, random):
        self.ports, self.random = ports, random
        self.tick = count().__next__
        self.counts = Counter()
        self._session = session

    async def call(self, method, path, body=None, *, key=None, ports=None, expect=(200,), seconds=2):
        """The answer's body, and when the attempt that got it began."""
        options = {
            "json": body,
            "headers": {"Idempotency-Key": key} if key else {},
            "timeout": aiohttp.ClientTimeout(total=seconds),
        }
        async with asyncio.timeout(120):
            while True:
                url = f"http://127.0.0.1:{self.random.choice(ports or self.ports)}/v1/models/{path}"
                began = self.tick()
                try:
                    async with self._session.request(method, url, **options) as reply:
                        answer = await reply.json(content_type=None)
                except (aiohttp.ClientError, TimeoutError):
                    pass
                else:
                    if reply.status in expect:
                        return answer, began
                    if answer["code"] not in ("store_unavailable", "overloaded"):
                        raise Surprise(f"{method} {path} answered {answer}")
                self.counts["retries"] += 1
                await asyncio.sleep(0.02)


class Caller:
    """Operates on one life of a model, and records what it is told."""

    def __init__(self, clients, name, spec):
        self.life = Life(name, spec)
        self._clients, self._random = clients, clients.random
        self._numbers = np.random.default_rng(self._random.getrandbits(64))
        # Every life counts from 0, so anything left of a deleted model would collide with the next.
        self._serial = count()

    def examples(self, size):
        X = self._numbers.standard_normal((size, self.life.spec["dim"]), np.float32)
        return [row.tobytes() for row in X], X[:, :CLASSES].argmax(axis=1).tolist()

    def _some(self):
        return self._random.randint(2, MOST_ROWS)

    def _id(self):
        return f"n{next(self._serial)}"

    async def _post(self, verb, body, **options):
        return await self._clients.call("POST", f"{self.life.name}/{verb}", body, **options)

    async def _feedback(self, verb, body, rows, labels, **options):
        async def send():
            answer, _ = await self._post(verb, body, **options)
            new = answer.get("status") == "learned" or answer.get("learned") == len(rows)
            effects = list(zip(rows, labels, strict=True))
            self.life.writes.append(Write(self._clients.tick(), effects, answer["version"], new))
            self._clients.counts["duplicates"] += not new
            if not (new or answer.get("status") == "duplicate" or answer.get("duplicates") == len(rows)):
                raise Surprise(f"{len(rows)} rows were answered with {answer}")

        # Some are sent twice at once, as by a queue that delivers at least once.
        await asyncio.gather(*(send() for _ in range(1 + (self._random.random() < 0.05))))
        self._clients.counts["labels"] += len(rows)

    async def _predict(self, row, **fields):
        answer, began = await self._post("predict", {"features": text(row), "top": CLASSES, **fields})
        scores = {candidate["label"]: candidate["score"] for candidate in answer["top"]}
        self.life.reads.append(Read(began, [row], answer["version"], [scores]))
        return answer["id"]

    async def predict_many(self, rows, ports=None, **fields):
        body = {"features": list(map(text, rows)), "scores": True, **fields}
        answer, began = await self._post("predict/batch", body, ports=ports)
        scores = [dict(zip(answer["classes"], row, strict=True)) for row in answer["scores"]]
        self.life.reads.append(read := Read(began, rows, answer["version"], scores))
        return read

    async def read(self):
        await self._predict(self.examples(1)[0][0], remember=False)

    async def read_batch(self, ports=None):
        await self.predict_many(self.examples(4)[0], ports, remember=False)

    async def round(self):
        rows, labels = self.examples(1)
        id = await self._predict(rows[0], id=self._random.choice([None, self._id()]))
        await self._feedback("feedback", {"id": id, "label": labels[0]}, rows, labels)

    async def round_batch(self):
        rows, labels = self.examples(self._some())
        ids = [self._id() for _ in rows]
        await self.predict_many(rows, ids=ids)
        await self._feedback("feedback/batch", {"ids": ids, "labels": labels}, rows, labels)

    async def learn(self):
        rows, labels = self.examples(1)
        id, key = self._random.choice([(self._id(), None), (None, self._id()), (self._id(), self._id())])
        body = {"id": id, "features": text(rows[0]), "label": labels[0]}
        await self._feedback("feedback", body, rows, labels, key=key)

    async def learn_batch(self, size=None, ports=None):
        rows, labels = self.examples(size or self._some())
        matrix = {"dim": self.life.spec["dim"], "values": text(b"".join(rows))}
        body = {"features": self._random.choice([matrix, list(map(text, rows))]), "labels": labels}
        key = self._random.choice([None, self._id()])
        if key is None:
            body["ids"] = [self._id() for _ in rows]
        await self._feedback("feedback/batch", body, rows, labels, key=key, ports=ports)

    operations: ClassVar = {read: 20, read_batch: 3, round: 30, round_batch: 4, learn: 30, learn_batch: 8}
    """With how often each is chosen."""


def text(row):
    return b64encode(row).decode()
