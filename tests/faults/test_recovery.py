"""A worker finds its way back when the store's history is not what it last saw."""

import shutil
import signal
import sqlite3
from base64 import b64encode
from contextlib import closing, nullcontext

import numpy as np
import pytest
from filelock import FileLock

from afterlabel_server.engine import checkpoints
from afterlabel_server.model import checkpoint
from afterlabel_server.model.model import Model
from afterlabel_server.model.spec import load_spec
from tests.faults.history import Life
from tests.faults.outages import redis_away, rigged
from tests.servers import Server, eventually

pytestmark = pytest.mark.xdist_group("recovery")


@pytest.fixture(scope="module", params=["sqlite", "redis"])
def rig(request, tmp_path_factory):
    with rigged(request.param, tmp_path_factory.mktemp("recovery")) as running:
        yield running


@pytest.fixture(scope="module")
def other(rig):
    with Server(rig.location) as running:
        yield running


def features(dim, seed):
    return b64encode(np.random.default_rng(seed).standard_normal(dim, np.float32)).decode()


def teach(model, dim, seeds):
    for seed in seeds:
        model.post("feedback", id=seed, features=features(dim, seed), label=seed % 3)


def scores(model, dim):
    body = {"features": [features(dim, 10**6)], "scores": True, "remember": False}
    return eventually(
        lambda: (reply := model.call("POST", "predict/batch", body)).status == 200 and reply.body
    )


def save_checkpoint(rig, life, *, damaged=False, trim=False):
    async def work(store):
        await life.copy_log(store)
        model = Model(load_spec(life.stored_spec))
        for entry in life.log:
            model.apply(entry)
        data = checkpoint.encode(model.state())
        data[len(data) // 2] ^= damaged
        await checkpoints.save(store, life.name, life.cursor, checkpoints.note(model), data)
        if trim:
            await store.trim(life.name, (await store.info(life.name)).checkpoints[-1].blob.id)

    rig.with_store(work)


def test_a_damaged_checkpoint_gives_way_to_an_earlier_one(rig, other, name):
    # Wide rows, so that the log between the two checkpoints takes many replies to read.
    model, life, dim = rig.server.create(name), Life(name, {}), 36_000
    teach(model, dim, range(5))
    save_checkpoint(rig, life, trim=True)
    teach(model, dim, range(5, 85))
    save_checkpoint(rig, life, damaged=True)
    assert scores(other.model(name), dim) == scores(model, dim)
    assert any("checkpoint is damaged" in line and name in line for line in other.log.splitlines())


def test_without_a_sound_checkpoint_the_log_is_replayed_from_its_start(rig, other, name):
    model = rig.server.create(name)
    teach(model, 8, range(20))
    save_checkpoint(rig, Life(name, {}), damaged=True)
    assert scores(other.model(name), 8) == scores(model, 8)


def test_a_model_that_cannot_be_recovered_is_refused_and_can_be_deleted(rig, other, name):
    teach(rig.server.create(name), 8, range(20))
    save_checkpoint(rig, Life(name, {}), damaged=True, trim=True)
    assert "backup" in other.model(name).refuse("model_damaged", "predict", features=features(8, 0))["detail"]
    assert other.call("GET", "/v1/models").status == 200
    assert other.model(name).call("DELETE").status == 204


def test_a_worker_that_was_paused_past_a_trim_reloads(rig, other, name):
    model, sleeper = rig.server.create(name, retention={"history_bytes": 20_000}), other.model(name)
    teach(sleeper, 500, range(3))
    with nullcontext() if rig.redis else FileLock(f"{rig.location}.lock", 30):
        other.process.send_signal(signal.SIGSTOP)
    try:
        teach(model, 500, range(3, 40))
        eventually(lambda: model.get("metrics")["horizons"]["history_from_version"] > 3)
    finally:
        other.process.send_signal(signal.SIGCONT)
    assert scores(sleeper, 500) == scores(model, 500)
    assert sleeper.post("feedback", id=1, label=1)["status"] == "duplicate"


def copy_store(rig, backup, *, restore):
    if rig.redis:
        folder = rig.redis.command[rig.redis.command.index("--dir") + 1]
        source, target = (backup, folder) if restore else (folder, backup)
        with redis_away(rig):
            shutil.rmtree(target, ignore_errors=True)
            shutil.copytree(source, target)
        return
    with (
        FileLock(f"{rig.location}.lock", 30),
        closing(sqlite3.connect(rig.location)) as live,
        closing(sqlite3.connect(backup)) as kept,
    ):
        source, target = (kept, live) if restore else (live, kept)
        source.backup(target)


@pytest.mark.parametrize("since", [2, 5, 8], ids=["shorter", "as long", "longer"])
def test_a_worker_follows_a_restored_backup(rig, other, name, tmp_path, since):
    """The log may be as long again as the one that the worker applied, so only the tokens can tell."""
    model, fresh = rig.server.create(name), rig.server.create(f"{name}-fresh")
    teach(model, 8, range(5))
    copy_store(rig, tmp_path / "backup", restore=False)
    scores(model, 8)
    teach(model, 8, range(5, 10))
    copy_store(rig, tmp_path / "backup", restore=True)
    scores(other.model(name), 8)
    teach(other.model(name), 8, range(100, 100 + since))
    found = scores(model, 8)
    teach(fresh, 8, [*range(5), *range(100, 100 + since)])
    assert found == scores(fresh, 8)
    assert model.post("feedback", id=7, features=features(8, 7), label=1)["status"] == "learned"
