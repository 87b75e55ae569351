"""Stores the present formats as fixtures: python -m tests.formats.make

Run it once for each new format version. The fixtures of a released version are never made again.
"""

import asyncio
import gzip
import json
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import numpy as np
from redis import Redis

from afterlabel_server.engine import edits
from afterlabel_server.engine.edits import Caller
from afterlabel_server.engine.engine import Engine
from afterlabel_server.engine.feedback import Terms
from afterlabel_server.engine.joining import Lesson
from afterlabel_server.engine.repairs import Wanted
from afterlabel_server.features.matrix import Matrix
from afterlabel_server.features.packed import pack_dense
from afterlabel_server.learners import LEARNERS
from afterlabel_server.model.entries import Attached, Table
from afterlabel_server.model.recipe import Recipe
from afterlabel_server.model.spec import Spec
from afterlabel_server.store import make_store
from afterlabel_server.store.protocol import FORMAT
from tests.servers import RedisServer

HERE = Path(__file__).parent
EXPORTED = "edited", "copied"


def row(number):
    return pack_dense(np.sin(np.arange(1, 4) * (number + 1.0)) + np.eye(3)[number % 3], "")


def lessons(numbers):
    return [Lesson(number, row(number), "abc"[number % 3]) for number in numbers]


async def fill(engine):
    """A checkpoint of every learner, and one model with every kind of entry."""
    for learner in LEARNERS:
        small = {"type": "auto", "budget": 16} if learner == "auto" else learner
        await engine.create(learner, Spec(learner=small, transform="standardize", class_weight="balanced"))
        await engine.feedback_many(learner, lessons(range(40)))
        await engine.feedback(learner, Lesson(5, None, "a"), Terms(replace=True))

    async def edit(decide, **arguments):
        await engine.repairs.edit("edited", partial(decide, **arguments), Caller("admin", decide.__name__))

    # Its pending predictions must outlast any later release's test run.
    await engine.create("edited", Spec(learner="perceptron", retention={"pending_seconds": 1e9}))
    await engine.feedback_many("edited", lessons(range(40)), Terms("day", "first batch"))
    await edit(edits.name_version, name="good", version=None)
    await engine.feedback_many("edited", lessons(range(40, 45)))
    pixels = Matrix(bytes([0, 1, 2, 2, 1, 0]), 3, pack_dense(np.arange(3) / 2, "").values)
    await engine.feedback_many("edited", Table(pixels, ["a", "b"], [1, 0], [45, 46], [1.0, 2.0]))
    await engine.repairs.roll_back("edited", "good", Caller())
    await engine.feedback_many("edited", Table(Matrix(row(47).values, 3), ["c"], [0]))
    await engine.feedback("edited", Lesson(50, row(50), "see"), Terms("night"))
    await edit(edits.merge_classes, label="see", into="c")
    await engine.repairs.retract("edited", Wanted(ids=[7]), Caller())
    await edit(edits.add_class, label="d")
    await edit(edits.retire_class, label="d")
    await edit(edits.rename_class, label="b", to="bee")
    await edit(edits.set_threshold, wanted=("a", 0.3))
    await edit(edits.challenge, name="other", recipe=Recipe(learner="logistic"))
    await edit(edits.promote, name="other")
    await engine.create("copied", Spec.model_validate({"from": "edited"}))
    await edit(edits.dismiss, name="other")
    for name in EXPORTED:
        await engine.predict(name, row(60), "late", attached=Attached(b'{"camera":"north"}'))
    await engine.review("edited", 2)


async def observe(engine, name):
    """What a user would see, before and after more labels and a correction."""
    seen = []
    for more in lessons(range(70, 76)), [Lesson(72, None, "c")], None:
        answers = await engine.predict_many(name, [(None, row(99))], remember=False, scores=True)
        labelled = (await engine.metrics(name)).labelled
        seen.append([answers.version, labelled, answers.classes, answers.scores[0]])
        if more:
            await engine.feedback_many(name, more, Terms(replace=True))
    return seen


async def main(scratch):
    folder = HERE / f"v{FORMAT}"
    folder.mkdir(exist_ok=True)
    async with Engine(make_store(str(scratch / "store.db"))) as engine:
        await fill(engine)
        for name in EXPORTED:
            data = b"".join([chunk async for chunk in engine.export(name)])
            (folder / f"{name}.export.gz").write_bytes(gzip.compress(data))
    (folder / "sqlite.db.gz").write_bytes(gzip.compress((scratch / "store.db").read_bytes()))
    with RedisServer(scratch) as server, Redis.from_url(server.url) as redis:
        async with Engine(make_store(server.url)) as engine:
            await fill(engine)
            dumps = {key: redis.dump(key) for key in redis.scan_iter()}
            expected = {name: await observe(engine, name) for name in (*LEARNERS, *EXPORTED)}
    (folder / "redis.msgpack.gz").write_bytes(gzip.compress(msgspec.msgpack.encode(dumps)))
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    with TemporaryDirectory() as directory:
        asyncio.run(main(Path(directory)))
