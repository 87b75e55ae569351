"""Runs feedback, and sees to what may follow it: the wait for a correction, or the reason for a refusal."""

import asyncio
from collections.abc import Awaitable, Sequence
from typing import Any, TypeVar

from msgspec import UNSET

from afterlabel_server.engine import checkpoints, feedback, reports
from afterlabel_server.engine.feedback import Single, Singles, Terms
from afterlabel_server.engine.joining import Lesson
from afterlabel_server.engine.lanes import Lanes
from afterlabel_server.engine.messages import Learned, LearnedBatch
from afterlabel_server.engine.queue import settle
from afterlabel_server.engine.rebuilder import LONGEST_WAIT, Rebuilder
from afterlabel_server.engine.slots import Guesses
from afterlabel_server.model.entries import Table
from afterlabel_server.problems import Problem
from afterlabel_server.store.protocol import Store

L = TypeVar("L", Learned, LearnedBatch)


class Labelling:
    def __init__(self, store: Store, lanes: Lanes, rebuilder: Rebuilder, guesses: Guesses) -> None:
        self._store, self._lanes, self._rebuilder, self._guesses = store, lanes, rebuilder, guesses
        self._refusing: set[asyncio.Task[None]] = set()

    def one(self, name: str, lesson: Lesson, terms: Terms) -> Awaitable[Learned]:
        single = feedback.single(lesson, terms, self._guesses, name)
        if terms.replace:
            return self._correct(name, single, terms)
        future = asyncio.get_running_loop().create_future()

        def deliver(answer: Learned | Exception) -> None:
            if isinstance(answer, Problem):
                task = asyncio.create_task(self._refuse(name, answer, future))
                self._refusing.add(task)
                task.add_done_callback(self._refusing.discard)
            else:
                settle(future, answer)

        self._lanes.gather(name, (Singles, terms.source), single, feedback.size_of(single), deliver)
        return future

    async def _correct(self, name: str, single: Single, terms: Terms) -> Learned:
        """It has an entry to itself, and so an event in the audit."""
        (answer,) = await self._lanes.run(name, Singles([single], terms.source, True, terms.by))
        if isinstance(answer, Problem):
            raise await self._explained(name, answer)
        return answer if answer.status == "learned" else await self._in_effect(name, answer, terms)

    async def many(
        self, name: str, lessons: Sequence[Lesson | Problem] | Table, terms: Terms
    ) -> LearnedBatch:
        try:
            answer = await self._lanes.run(name, feedback.Batch(lessons, terms))
        except Problem as problem:
            raise await self._explained(name, problem) from None
        if terms.replace and (answer.corrected or answer.duplicates):
            return await self._in_effect(name, answer, terms)
        return answer

    async def _in_effect(self, name: str, answer: L, terms: Terms) -> L:
        """Also for a duplicate, which may be the retry of a correction that is still being rebuilt."""
        state = await self._rebuilder.wait(name, answer.version, LONGEST_WAIT * terms.wait)
        answer.rebuilding = state.honoured_version < answer.version or UNSET
        return answer

    async def _refuse(self, name: str, problem: Problem, future: asyncio.Future[Any]) -> None:
        settle(future, await self._explained(name, problem))

    async def _explained(self, name: str, problem: Problem) -> Exception:
        if problem.code != "prediction_not_found":
            return problem
        try:
            kept = reports.horizons(await checkpoints.info_of(self._store, name)).pending_seconds
        except Exception as error:  # whoever waits must be told something
            return error
        detail = f"{problem.detail} Predictions are kept for the last {kept:,.0f} seconds."
        return Problem(problem.code, detail, **problem.extra, horizon_seconds=kept)
