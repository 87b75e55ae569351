"""What every store must do alike."""

import asyncio
import os
import uuid

import pytest

from afterlabel_server.engine import blobs
from afterlabel_server.store import make_store
from afterlabel_server.store.protocol import (
    ABSENT,
    CHUNK_BYTES,
    REPLY_BYTES,
    Blob,
    Change,
    Checkpoint,
    Cursor,
    Diverged,
    Slot,
    Sweep,
    new_origin,
)

pytestmark = pytest.mark.anyio
START = Cursor(0, new_origin(1))


@pytest.fixture(params=["sqlite", "redis"])
async def store(request, tmp_path):
    on_redis = request.param == "redis"
    location = request.getfixturevalue("redis_server").url if on_redis else str(tmp_path / "store.db")
    store = make_store(location, prefix=uuid.uuid4().hex)
    await store.open()
    await store.create("m", START.token, b"spec")
    yield store
    await store.close()


def entry(content=b"entry", **fields):
    return Change(content=content, token=os.urandom(8), **fields)


async def append(store, cursor, *changes, now=1):
    reply = await store.exchange("m", cursor, changes, now)
    assert all(result.applied for result in reply.results)
    return Cursor(reply.results[-1].position, changes[-1].token)


async def read_slot(store, cursor, key):
    reply = await store.exchange("m", cursor, [Change({key: ABSENT})], 1)
    return reply.results[0].found.get(key)


async def checkpoint_at(store, cursor):
    checkpoint = Checkpoint(cursor, await blobs.upload(store, "m", b"state"))
    assert await store.publish("m", checkpoint)
    return checkpoint


async def sweep(store, **limits):
    while await store.sweep("m", Sweep(**limits)):
        pass
    return (await store.info("m")).usage


async def test_the_first_creation_wins(store):
    made = await asyncio.gather(*(store.create("n", new_origin(1), b"%d" % i) for i in range(8)))
    assert made.count(None) == 1
    assert set(made) - {None} == {(await store.info("n")).spec}
    assert await store.names("n", "", 10) == ["n"]


async def test_names_are_text_and_come_in_pages(store):
    names = ["a", "a b", "a*", "a/b", "a:b", "ab", "a{b}", "a}:meta", "aé", "b%", "b_"]
    for name in names:
        await store.create(name, new_origin(1), name.encode())
    assert await store.names("", "", 100) == [*names, "m"]
    assert await store.names("a", "a*", 2) == ["a/b", "a:b"]
    assert await store.names("b%", "", 10) == ["b%"]
    assert [(await store.info(name)).spec.decode() for name in names] == names


async def test_a_reader_gets_the_entries_of_others_in_order(store):
    first, second, own = entry(b"1"), entry(b"2"), entry(b"3")
    await append(store, START, first, second)
    reply = await store.exchange("m", START, [own], 1)
    assert reply.tail == [((1, first.token), b"1"), ((2, second.token), b"2")]
    assert reply.results[0].position == 3


async def test_each_change_succeeds_or_fails_alone(store):
    def claim(key):
        return entry(expect={key: ABSENT}, marks={key: b"tag-" + key * 4})

    reply = await store.exchange("m", START, [claim(b"a"), claim(b"a"), claim(b"b")], 1)
    assert [(result.applied, result.position) for result in reply.results] == [
        (True, 1),
        (False, 0),
        (True, 2),
    ]
    assert reply.results[1].found == {b"a": Slot(1, b"tag-aaaa")}


async def test_a_slot_is_rewritten_only_under_its_tag(store):
    await store.exchange("m", START, [Change(pending={b"k": b"tag-one.features"})], 1)
    stale, current = (
        entry(expect={b"k": tag}, marks={b"k": b"tag-two."}) for tag in (b"tag-old.", b"tag-one.")
    )
    reply = await store.exchange("m", START, [stale, current], 1)
    assert reply.results[0].found == {b"k": Slot(0, b"tag-one.features")}
    assert reply.results[1].applied
    usage = (await store.info("m")).usage
    assert (usage.pending, usage.pending_bytes, usage.oldest_pending) == (0, 0, None)


async def test_strict_and_schema_conditions(store):
    await append(store, START, entry())
    reply = await store.exchange(
        "m", START, [entry(strict=True), entry(schema=True), entry(schema=True), entry()], 1
    )
    assert [result.applied for result in reply.results] == [False, True, False, True]
    assert not (await store.exchange("m", START, [entry(schema=True)], 1)).results[0].applied


async def test_a_guarded_change_yields_to_a_schema_entry_but_is_none(store):
    changes = [entry(guarded=True), entry(guarded=True), entry(schema=True), entry(guarded=True)]
    reply = await store.exchange("m", START, changes, 1)
    assert [result.applied for result in reply.results] == [True, True, True, False]


async def test_a_cursor_from_another_history_is_refused(store):
    cursor = await append(store, START, entry())
    head = await append(store, cursor, entry())
    for foreign in Cursor(0, b"other"), Cursor(1, b"other"), Cursor(2, b"other"), Cursor(3, head.token):
        with pytest.raises(Diverged):
            await store.exchange("m", foreign, [entry()], 1)
    await store.delete("m")
    await store.create("m", new_origin(1), b"spec")
    with pytest.raises(Diverged):
        await store.exchange("m", START, [entry()], 1)
    assert (await store.info("m")).head == 0


async def test_a_long_tail_comes_in_pieces_and_nothing_is_written_meanwhile(store):
    cursor = START
    for _ in range(40):
        cursor = await append(store, cursor, entry(bytes(REPLY_BYTES // 10)))
    cursor, pieces = START, 0
    while (reply := await store.exchange("m", cursor, [entry()], 1)).results is None:
        cursor, pieces = reply.tail[-1].cursor, pieces + 1
    assert pieces >= 2
    assert reply.results[0].position == 41


async def test_a_reply_holds_a_bounded_amount_of_slots(store):
    values = {b"%d" % index: bytes(REPLY_BYTES // 2) for index in range(6)}
    await store.exchange("m", START, [Change(pending=values)], 1)
    (result,) = (await store.exchange("m", START, [entry(expect=dict.fromkeys(values, ABSENT))], 1)).results
    assert not result.applied
    assert result.checked == len(result.found) == 2


async def test_ten_thousand_claims_are_one_change(store):
    marks = {b"%d" % index: b"tag-mark" for index in range(10_000)}
    cursor = await append(store, START, entry(expect=dict.fromkeys(marks, ABSENT), marks=marks))
    assert await read_slot(store, cursor, b"9999") == Slot(1, b"tag-mark")


async def test_only_a_whole_blob_is_published(store):
    data = os.urandom(2 * CHUNK_BYTES + 5)
    whole = await blobs.upload(store, "m", data)
    await store.stage("m", b"holed", 1, [data[:CHUNK_BYTES]], 1)
    holed = Blob(b"holed", CHUNK_BYTES)
    reply = await store.exchange("m", START, [entry(holed), entry(whole)], 1)
    assert [result.applied for result in reply.results] == [False, True]
    assert not await store.publish("m", Checkpoint(START, holed))
    await sweep(store, staged_before=2**52)
    assert (await store.exchange("m", START, [], 1)).tail[0].content == whole
    assert await blobs.download(store, "m", whole) == data


async def test_a_checkpoint_of_another_history_is_refused(store):
    await append(store, START, entry())
    assert not await store.publish(
        "m", Checkpoint(Cursor(1, b"other"), await blobs.upload(store, "m", b"state"))
    )
    assert (await store.info("m")).checkpoints == []
    assert (await sweep(store, staged_before=2**52)).blob_bytes == 0


async def test_pending_values_go_oldest_first(store):
    for at in range(1, 601):
        await store.exchange("m", START, [Change(pending={b"%03d" % at: b"tag-....value"})], at)
    each = (await store.info("m")).usage.pending_bytes // 600
    usage = await sweep(store, pending_before=301)
    assert (usage.pending, usage.oldest_pending, usage.evicted_early) == (300, 301, 0)
    usage = await sweep(store, pending_bytes=10 * each)
    assert (usage.pending, usage.evicted_early, usage.evicted_until) == (10, 290, 590)
    assert await read_slot(store, START, b"590") is None
    assert await read_slot(store, START, b"591")


async def test_trimming_frees_entries_then_marks(store):
    large = await blobs.upload(store, "m", bytes(9 * CHUNK_BYTES + 1))
    first = await append(store, START, entry(large, marks={b"old": b"tag-old."}), now=10)
    earlier = await checkpoint_at(store, first)
    second = await append(store, first, entry(), now=10)
    base = await checkpoint_at(store, second)
    head = await append(store, second, entry(marks={b"new": b"tag-new."}), now=10)

    await store.trim("m", base.blob.id)
    await store.trim("m", earlier.blob.id)
    await store.discard("m", base.blob.id)
    with pytest.raises(Diverged):
        await store.exchange("m", first, [], 1)
    usage = await sweep(store, marks_before=10)
    info = await store.info("m")
    assert (info.floor, info.checkpoints, usage.blob_bytes) == (2, [base], base.blob.size)
    assert usage.log_bytes < 200
    assert await store.chunk("m", large.id, 0) is None
    assert [each.cursor for each in (await store.exchange("m", second, [], 1)).tail] == [head]
    assert await read_slot(store, head, b"old")

    assert (await sweep(store, marks_before=11)).mark_bytes == usage.mark_bytes / 2
    assert await read_slot(store, head, b"old") is None
    assert await read_slot(store, head, b"new")


async def test_a_summary_never_goes_back(store):
    await store.summarize("m", START.token, 5, b"five")
    await store.summarize("m", START.token, 4, b"four")
    await store.summarize("m", b"other origin", 6, b"six")
    info = await store.info("m")
    assert (info.summary, info.summary_at) == (b"five", 5)


async def test_a_deleted_model_takes_no_late_chunk(store):
    assert await store.delete("m")
    assert not await store.delete("m")
    await store.stage("m", b"late", 0, [b"chunk"], 1)
    assert await store.chunk("m", b"late", 0) is None
    assert await store.info("m") is None
    assert await store.names("", "", 10) == []


async def test_records(store):
    await store.set_record("kind", "a", b"1")
    await store.set_record("kind", "b", b"2")
    await store.set_record("kind", "a", None)
    assert await store.records("kind") == {"b": b"2"}
    assert await store.record("kind", "a") is None
    assert await store.record("other", "b") is None


async def test_pending_keys_can_be_drawn_evenly_and_listed(store):
    keys = [b"i%d" % number for number in range(300)]
    waiting = Change(pending=dict.fromkeys(keys, b"tag-----value"))
    cursor = await append(store, START, waiting, entry(marks={b"i0": b"tag-----mark"}))
    # A mark can also be written with no entry of its own.
    await store.exchange("m", cursor, [Change(marks={b"i1": b"tag-----mark"})], 2)

    draws = [await store.draw_pending("m", 100) for _ in range(60)]
    assert all(len(set(draw)) == 100 for draw in draws)
    assert {key for draw in draws for key in draw} == set(keys[2:])
    assert sorted(await store.draw_pending("m", 1000)) == sorted(keys[2:])
    listed, after = set(), b""
    while after is not None:
        page, after = await store.list_pending("m", after, 32)
        listed.update(page)
    assert listed == set(keys[2:])
    assert (await store.draw_pending("gone", 5), await store.list_pending("gone", b"", 5)) == ([], ([], None))
