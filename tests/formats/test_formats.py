"""What any release stored still opens, gives the same answers, and goes on learning alike."""

import gzip
import io
import json
import logging

import msgspec
import pytest
from redis import Redis

from afterlabel_server.engine.engine import Engine
from afterlabel_server.engine.joining import Lesson
from afterlabel_server.store import make_store
from afterlabel_server.store.protocol import FORMAT
from tests.formats.make import EXPORTED, HERE, observe
from tests.servers import RedisServer

pytestmark = [pytest.mark.anyio, pytest.mark.parametrize("version", range(1, FORMAT + 1))]


def fixture(version, name):
    return gzip.decompress((HERE / f"v{version}" / name).read_bytes())


async def check(engine, version, caplog, names=None):
    expected = json.loads((HERE / f"v{version}" / "expected.json").read_text())
    for name in names or expected:
        for seen, stored in zip(await observe(engine, name), expected[name], strict=True):
            assert seen[:3] == stored[:3], name
            assert seen[3] == pytest.approx(stored[3], rel=1e-2, abs=1e-3), (
                name
            )  # processors round differently
    for name in EXPORTED:
        assert bytes((await engine.look_up(name, "late")).metadata) == b'{"camera":"north"}'
        assert (await engine.feedback(name, Lesson("late", None, "b"))).label == "bee"
    assert (await engine.feedback("edited", Lesson(3, None, "a"))).status == "duplicate"
    # A checkpoint that cannot be read is passed over, which would hide a broken format.
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


async def test_sqlite(version, tmp_path, caplog):
    (tmp_path / "store.db").write_bytes(fixture(version, "sqlite.db.gz"))
    async with Engine(make_store(str(tmp_path / "store.db"))) as engine:
        await check(engine, version, caplog)


async def test_redis(version, tmp_path, caplog):
    with RedisServer(tmp_path) as server, Redis.from_url(server.url) as redis:
        for key, dump in msgspec.msgpack.decode(fixture(version, "redis.msgpack.gz")).items():
            redis.restore(key, 0, dump)
        async with Engine(make_store(server.url)) as engine:
            await check(engine, version, caplog)


async def test_export(version, tmp_path, caplog):
    async with Engine(make_store(str(tmp_path / "store.db"))) as engine:
        for name in EXPORTED:
            await engine.import_file(name, io.BytesIO(fixture(version, f"{name}.export.gz")))
        await check(engine, version, caplog, EXPORTED)
