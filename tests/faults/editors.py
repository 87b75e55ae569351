"""A caller that also corrects, retracts and rolls back."""

from typing import ClassVar

from tests.faults.clients import CLASSES, Caller, Surprise, text
from tests.faults.history import Write

CORRECTOR = "corrector"
_RECENT = 12


class Editor(Caller):
    """Every call has a key: without one, a retry that comes after a retraction is rightly learned again."""

    def __init__(self, clients, name, spec):
        super().__init__(clients, name, spec)
        self.ids = []
        self._uncorrected, self._unretracted, self._versions = [], [], []
        self._targets = set()

    async def learn_batch(self, size=None, ports=None):
        rows, labels = self.examples(size or self._random.randint(2, 10))
        ids, source = [self._id() for _ in rows], self._id()
        body = {"ids": ids, "labels": labels, "source": source}
        if not size and self._random.random() < 0.5:
            await self.predict_many(rows, ids=ids)
        else:
            body["features"] = list(map(text, rows))
        await self._feedback("feedback/batch", body, rows, labels, key=self._id(), ports=ports)
        self.ids += ids
        self._uncorrected += zip(ids, rows, labels, strict=True)
        if len(rows) <= 10:
            self._unretracted.append(self._random.choice([{"source": source}, {"ids": ids[:1]}]))
        self._versions.append(self.life.writes[-1].version)

    def _recent(self, items):
        return items.pop(-self._random.randint(1, min(len(items), _RECENT)))

    async def _edit(self, verb, body, effect, ports):
        # A long time-out, so that an attempt that was given up cannot land after one that changed nothing.
        answer, _ = await self._post(verb, body, key=self._id(), ports=ports, expect=(200, 409), seconds=60)
        if "code" in answer:
            if answer["code"] != "history_trimmed" or "retention" not in self.life.spec:
                raise Surprise(f"{verb} answered {answer}")
            self._clients.counts["edits beyond the history"] += 1
        elif effect[0] != "retractions" or answer["labels"]:
            self.life.writes.append(Write(self._clients.tick(), [effect], answer["version"], False))
            self._clients.counts[effect[0]] += 1
            self._versions.append(answer["version"] - (effect[0] == "rollbacks"))

    async def correct(self, ports=None, oldest=False):
        """The oldest label makes for the longest rebuild."""
        if self._uncorrected:
            id, row, label = self._uncorrected.pop(0) if oldest else self._recent(self._uncorrected)
            source = f"{CORRECTOR} of {id}"
            body = {"id": id, "features": text(row), "label": (label + 1) % CLASSES, "source": source}
            await self._edit(
                "feedback", body | {"replace": True, "wait": False}, ("corrections", source), ports
            )

    async def retract(self, ports=None):
        if self._unretracted:
            body = self._recent(self._unretracted)
            effect = "retractions", body.get("source") or body["ids"][0]
            await self._edit("retract?wait=false", body, effect, ports)

    async def roll_back(self, ports=None):
        """Often to just before an earlier rollback, which undoes that."""
        await self.learn_batch(2, ports)
        newest = max(self._versions)
        if choices := sorted(set(self._versions[-_RECENT:]) - self._targets - {newest}):
            self._targets.add(to := self._random.choice(choices))
            await self._edit("rollback?wait=false", {"to": to}, ("rollbacks", to), ports)

    operations: ClassVar = {
        Caller.read: 30,
        Caller.read_batch: 3,
        learn_batch: 60,
        correct: 2,
        retract: 2,
        roll_back: 2,
    }


EDITS = Editor.correct, Editor.retract, Editor.roll_back
