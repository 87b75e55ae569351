"""The verbs of the service. Transports are thin adapters over this one object."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import IO, Any, TypeVar

from afterlabel_server.engine import (
    checkpoints,
    exporting,
    predict,
    reports,
    seeding,
    slots,
    vetting,
)
from afterlabel_server.engine.feedback import PLAIN, Terms
from afterlabel_server.engine.janitor import Janitor
from afterlabel_server.engine.jobs import FEW_ROWS, Query
from afterlabel_server.engine.joining import Lesson
from afterlabel_server.engine.keys import Keys
from afterlabel_server.engine.labelling import Labelling
from afterlabel_server.engine.lanes import Lanes
from afterlabel_server.engine.messages import Learned, LearnedBatch, Listing, Metrics, Prediction, Predictions
from afterlabel_server.engine.past import Columns, Past
from afterlabel_server.engine.pictures import Pictures
from afterlabel_server.engine.predict import Asked, Question
from afterlabel_server.engine.queue import settle
from afterlabel_server.engine.rebuilder import LONGEST_WAIT, Rebuilder
from afterlabel_server.engine.repairs import Repairs
from afterlabel_server.engine.review import Known, Queue, look_up, offer
from afterlabel_server.features.packed import Packed
from afterlabel_server.model.entries import Attached, Id, Table
from afterlabel_server.model.metrics import Evaluation
from afterlabel_server.model.model import Model
from afterlabel_server.model.pipeline import Pipeline
from afterlabel_server.model.spec import Spec, load_spec
from afterlabel_server.problems import Problem
from afterlabel_server.store.protocol import CHUNK_BYTES, Store, new_origin

T = TypeVar("T")


class Engine:
    """Any verb may raise `Problem`, or the store's `Unavailable`."""

    def __init__(
        self, store: Store, *, worker_budget: int = 1 << 30, store_budget: int | None = None
    ) -> None:
        self.store = store
        self.keys = Keys(store)
        self.lanes = Lanes(store, worker_budget)
        self._guesses = slots.Guesses()
        self.rebuilder = Rebuilder(store, self.lanes)
        self._labelling = Labelling(store, self.lanes, self.rebuilder, self._guesses)
        self.repairs = Repairs(store, self.lanes, self.rebuilder)
        self.pictures = Pictures(self.lanes)
        self.janitor = Janitor(store, self.lanes, self._guesses, store_budget)

    async def __aenter__(self) -> "Engine":
        try:
            await self.store.open()
        except BaseException:
            await self.store.close()
            raise
        self._tending = asyncio.create_task(self.janitor.run())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._tending.cancel()
        with suppress(asyncio.CancelledError):
            await self._tending
        self.pictures.close()
        await self.rebuilder.close()
        await self.lanes.drain()
        await self.store.close()

    async def create(self, name: str, spec: Spec, by: str | None = None) -> bool:
        """True if the model is new."""
        if spec.copy_of is not None:
            return await self._copy(name, spec, by)
        Pipeline(spec, spec.setting).require_room(spec.dim or 1, spec.dim or 1, max(len(spec.declared), 2))
        spec = await self.pictures.pinned(spec)
        stored = await self.store.create(name, new_origin(slots.now()), spec.dump())
        if stored is not None and load_spec(stored).dump() != spec.dump():
            ours, theirs = spec.model_dump(), load_spec(stored).model_dump()
            fields = ", ".join(field for field in ours if repr(ours[field]) != repr(theirs[field]))
            raise Problem(
                "spec_conflict",
                f"Model {name!r} exists and differs in: {fields}. Use another name, or delete it first.",
            )
        return stored is None

    async def _copy(self, name: str, spec: Spec, by: str | None) -> bool:
        assert spec.copy_of
        if others := spec.model_fields_set - {"copy_of", "retention"}:
            raise Problem(
                "invalid_request", f"A model made `from` another takes its {min(others)} from there."
            )
        if info := await self.store.info(name):
            stored = load_spec(info.spec)
            if all(getattr(stored, field) == getattr(spec, field) for field in spec.model_fields_set):
                return False
        await self.rebuilder.wait(spec.copy_of, None, LONGEST_WAIT)
        await seeding.copy_model(self.store, self.lanes, name, spec, by)
        return True

    async def import_file(self, name: str, file: IO[bytes], by: str | None = None) -> None:
        model = await asyncio.to_thread(vetting.vet, file)
        await self.pictures.pinned(model.spec)  # refuses a pretrained model that this server cannot load
        await seeding.import_file(self.store, name, file, model, by)
        await self.rebuilder.wait(name, None, LONGEST_WAIT)

    def export(self, name: str) -> AsyncIterator[bytes]:
        return exporting.export(self.store, self.lanes, name)

    async def history(
        self,
        name: str,
        after: int = 0,
        source: str | None = None,
        features: bool = True,
        thumbnails: bool = False,
    ) -> AsyncIterator[bytes]:
        """A negative `after` counts back from the newest version."""
        past = await Past.of(self.store, self.lanes, name)
        return past.lines(
            after if after >= 0 else max(past.ledger.version + after, 0),
            source,
            Columns(features, thumbnails),
        )

    async def look(self, name: str, look: Callable[[Model], T]) -> T:
        return await self.lanes.run(name, Query(look, rows=32))

    async def look_up(self, name: str, id: Id) -> Known:
        return await look_up(self.lanes, name, id)

    async def review(self, name: str, count: int, random: float = 0.1, lease: float = 300) -> Queue:
        return await offer(self.store, self.lanes, name, count, random, lease)

    async def delete(self, name: str) -> None:
        deleted = await self.store.delete(name)
        self.lanes.drop(name)
        self._guesses.forget(name)
        if not deleted:
            raise checkpoints.not_found(name)

    async def describe(self, name: str) -> dict[str, Any]:
        return await self.lanes.run(name, Query(lambda model: reports.description(name, model)))

    async def models(self, prefix: str = "", cursor: str = "", limit: int = 100) -> Listing:
        return await reports.listing(self.store, self.lanes, prefix, cursor, limit)

    async def state(self, name: str, limit: int) -> dict[str, Any]:
        return await self.lanes.run(name, Query(lambda model: reports.state(model, limit), rows=FEW_ROWS))

    async def metrics(self, name: str) -> Metrics:
        info = await checkpoints.info_of(self.store, name)
        return await self.lanes.run(name, Query(lambda model: reports.metrics(model, info), rows=32))

    async def evaluate(self, name: str, rows: Sequence[Lesson | Problem]) -> Evaluation:
        return await self.lanes.run(name, predict.evaluation(rows))

    def predict(
        self,
        name: str,
        features: Packed,
        id: Id | None = None,
        top: int = 3,
        remember: bool = True,
        replace: bool = False,
        attached: Attached | None = None,
    ) -> asyncio.Future[Prediction]:
        """Not a coroutine, and nor is `feedback`, since a task would cost as much as their work."""
        future = asyncio.get_running_loop().create_future()
        question = predict.question(remember, id, features, attached, top)
        kind = predict.Singles, replace, self._guesses, name
        self.lanes.gather(name, kind, question, features.size, partial(settle, future))
        return future

    async def predict_many(
        self,
        name: str,
        rows: Sequence[Asked | Problem],
        *,
        remember: bool = True,
        replace: bool = False,
        scores: bool = False,
    ) -> Predictions:
        asked = [row if isinstance(row, Problem) else predict.question(remember, *row) for row in rows]
        questions = [question for question in asked if isinstance(question, Question)]
        pieces = list(_pieces(questions)) if remember else []
        job = predict.Batch(asked, replace, scores, write=len(pieces) == 1)
        reply = await self.lanes.run(name, job)
        for piece in pieces if len(pieces) > 1 else ():
            try:
                await self.lanes.run(name, predict.Keep(questions[piece], replace, reply.labels[piece]))
            except Problem as problem:
                if problem.code != "id_conflict":
                    raise
                raise Problem(
                    "id_conflict",
                    f"Another request took one of these ids meanwhile. The first {piece.start} rows are remembered.",
                ) from None
        return await asyncio.to_thread(job.with_scores, reply) if scores else reply

    def feedback(self, name: str, lesson: Lesson, terms: Terms = PLAIN) -> Awaitable[Learned]:
        return self._labelling.one(name, lesson, terms)

    async def feedback_many(
        self, name: str, lessons: Sequence[Lesson | Problem] | Table, terms: Terms = PLAIN
    ) -> LearnedBatch:
        return await self._labelling.many(name, lessons, terms)


def _pieces(questions: list[Question]) -> Iterator[slice]:
    """Runs of rows that are small enough for one write."""
    start = size = 0
    for end, question in enumerate(questions):
        size += question.features.size
        if end > start and (size > CHUNK_BYTES or end - start == FEW_ROWS):
            yield slice(start, end)
            start, size = end, question.features.size
    yield slice(start, len(questions))
