"""Calls that share a transaction fail alone."""

import asyncio
import threading

import pytest

from afterlabel_server.store.sqlite_link import Link, Mode

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("failing", [{0}, {2}, {1, 3}, {0, 1, 2, 3}])
async def test_a_call_that_raises_after_writing_leaves_nothing_and_spares_the_others(tmp_path, failing):
    link, go = Link(tmp_path / "file.db"), threading.Event()
    await link.call(Mode.WRITE, lambda db: db.execute("CREATE TABLE kept (number)") and None)

    def write(number):
        def work(db):
            db.execute("INSERT INTO kept VALUES (?)", (number,))
            return 1 / 0 if number in failing else number

        return link.call(Mode.WRITE, work)

    # The thread is held until all four wait, so that they are one group.
    holding = asyncio.ensure_future(link.call(Mode.READ, lambda _: go.wait()))
    calls = asyncio.gather(*map(write, range(4)), return_exceptions=True)
    await asyncio.sleep(0)
    go.set()
    await holding
    sound = sorted({0, 1, 2, 3} - failing)
    assert [None if isinstance(each, ZeroDivisionError) else each for each in await calls] == [
        number if number in sound else None for number in range(4)
    ]
    rows = await link.call(Mode.READ, lambda db: db.execute("SELECT number FROM kept").fetchall())
    await link.close()
    assert rows == [(number,) for number in sound]
