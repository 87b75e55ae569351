"""Faults in the middle of a rebuild. Each is repeated until the log shows that it landed inside one."""

import asyncio
import signal

from afterlabel_server.engine.slots import now
from afterlabel_server.model.entries import Claimed, Rebuilt
from tests.faults.editors import Editor

EDITED = "edited"
_TRIES = 8


async def settled(run, name=EDITED):
    async with asyncio.timeout(120):
        while (await run.clients.call("GET", f"{name}/rebuild?wait=1", seconds=5))[0]["rebuilding"]:
            pass


async def _notes(run, start):
    life = run.callers[EDITED].life
    async with run.copying:
        await life.copy_log(run.store)
    return [entry for entry in life.log[start:] if isinstance(entry, Claimed | Rebuilt)]


async def _until(run, start, condition):
    async with asyncio.timeout(120):
        while not condition(notes := await _notes(run, start)):
            await asyncio.sleep(0.003)
    return notes


async def _interrupt(run, count, fault):
    """`fault` is given the worker that took the edit, which most often rebuilds, and says whether it landed."""
    for _ in range(_TRIES):
        run.calm = EDITED
        await settled(run)
        run.calm = None
        await _notes(run, 0)
        start, index = len(run.callers[EDITED].life.log), run.random.randrange(len(run.workers))
        await run.operate(EDITED, Editor.correct, ports=[run.workers[index].port], oldest=True)
        if await fault(index, start):
            run.counts[count] += 1
            return


async def _claimed(run, start):
    """False if the rebuild is already over, or the edit needed none."""
    for _ in range(100):
        if notes := await _notes(run, start):
            return isinstance(notes[-1], Claimed)
        await asyncio.sleep(0.003)
    return False


async def _around(run, start, moment):
    """The claim that was open at that moment, if any, and the notes from then to the end of that rebuild."""
    notes = await _notes(run, start)
    before = [note for note in notes if note.at < moment]
    if not before or isinstance(before[-1], Rebuilt):
        return None, []
    notes = await _until(run, start, lambda notes: Rebuilt in map(type, notes[len(before) :]))
    after = notes[len(before) :]
    return before[-1], after[: list(map(type, after)).index(Rebuilt)]


async def _taken_over(run, start, moment):
    claim, later = await _around(run, start, moment)
    return any(note.worker != claim.worker for note in later)


async def kill_rebuilder(run):
    async def fault(index, start):
        if not await _claimed(run, start):
            return False
        moment = now()
        await run.kill(run.workers[index])
        return await _taken_over(run, start, moment)

    await _interrupt(run, "worker kills inside a rebuild", fault)


async def kill_store_in_rebuild(run):
    async def fault(index, start):
        if not await _claimed(run, start):
            return False
        await run.kill_store()
        return (await _around(run, start, run.killed_at))[0] is not None

    await _interrupt(run, "store kills inside a rebuild", fault)


async def pause_past_lease(run):
    """The sleeper wakes while its successor, which has one more edit to honour, is still at work."""

    async def fault(index, start):
        if not await _claimed(run, start):
            return False
        process, others = run.workers[index].process, run.clients.ports[:]
        del others[index]
        await asyncio.to_thread(run.pause, process)
        moment = now()
        try:
            await run.operate(EDITED, Editor.correct, ports=others, oldest=True)
            last = (before := await _notes(run, start))[-1]
            if isinstance(last, Claimed):
                await _until(
                    run,
                    start,
                    lambda notes: any(
                        getattr(n, "worker", None) != last.worker for n in notes[len(before) :]
                    ),
                )
        finally:
            process.send_signal(signal.SIGCONT)
        return await _taken_over(run, start, moment)

    await _interrupt(run, "rebuilds taken from a paused worker", fault)


async def edit_on_two_workers(run):
    one, other = run.random.sample(run.clients.ports, 2)
    await asyncio.gather(
        run.operate(EDITED, Editor.correct, ports=[one], oldest=True),
        run.operate(EDITED, Editor.retract, ports=[other]),
    )
    await asyncio.gather(
        run.operate(EDITED, Editor.roll_back, ports=[one]), run.operate(EDITED, Editor.correct, ports=[other])
    )
    run.counts["edits on two workers at once"] += 2


FAULTS = {
    fault.__name__: fault
    for fault in (kill_rebuilder, kill_store_in_rebuild, pause_past_lease, edit_on_two_workers)
}
LANDED = (
    "worker kills inside a rebuild",
    "store kills inside a rebuild",
    "rebuilds taken from a paused worker",
)
