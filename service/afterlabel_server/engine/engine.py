"""The verbs of the service. Transports are thin adapters over this one object."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from afterlabel_server.engine import checkpoints, edits, feedback, predict, reports, slots
from afterlabel_server.engine.feedback import Feedback, Lesson, Taught
from afterlabel_server.engine.janitor import Janitor
from afterlabel_server.engine.jobs import FEW_ROWS, Query
from afterlabel_server.engine.keys import Keys
from afterlabel_server.engine.lanes import Lanes
from afterlabel_server.engine.messages import Learned, LearnedBatch, Listing, Metrics, Prediction, Predictions
from afterlabel_server.engine.predict import Predict, Question
from afterlabel_server.features.packed import Packed
from afterlabel_server.model.entries import Id
from afterlabel_server.model.labels import Label
from afterlabel_server.model.metrics import Evaluation
from afterlabel_server.model.pipeline import Pipeline
from afterlabel_server.model.spec import Spec, load_spec
from afterlabel_server.problems import Problem
from afterlabel_server.store.protocol import CHUNK_BYTES, Info, Store, new_origin


class Engine:
    """Any verb may raise `Problem`, or the store's `Unavailable`."""

    def __init__(
        self, store: Store, *, worker_budget: int = 1 << 30, store_budget: int | None = None
    ) -> None:
        self.store = store
        self.keys = Keys(store)
        self.lanes = Lanes(store, worker_budget)
        self._guesses = slots.Guesses()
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
        await self.lanes.drain()
        await self.store.close()

    async def create(self, name: str, spec: Spec) -> bool:
        """True if the model is new."""
        Pipeline(spec, spec.setting).require_room(spec.dim or 1, spec.dim or 1, max(len(spec.declared), 2))
        stored = await self.store.create(name, new_origin(slots.now()), spec.dump())
        if stored is not None and load_spec(stored).dump() != spec.dump():
            ours, theirs = spec.model_dump(), load_spec(stored).model_dump()
            fields = ", ".join(field for field in ours if repr(ours[field]) != repr(theirs[field]))
            raise Problem(
                "spec_conflict",
                f"Model {name!r} exists and differs in: {fields}. Use another name, or delete it first.",
            )
        return stored is None

    async def delete(self, name: str) -> None:
        deleted = await self.store.delete(name)
        self.lanes.drop(name)
        self._guesses.forget(name)
        if not deleted:
            raise checkpoints.not_found(name)

    async def describe(self, name: str) -> dict[str, Any]:
        return await self.lanes.run(name, Query(lambda model: reports.description(name, model)))

    async def set_threshold(self, name: str, wanted: tuple[Label, float] | None) -> None:
        await self.lanes.run(name, edits.set_threshold(wanted))

    async def models(self, prefix: str = "", cursor: str = "", limit: int = 100) -> Listing:
        return await reports.listing(self.store, self.lanes, prefix, cursor, limit)

    async def state(self, name: str, limit: int) -> dict[str, Any]:
        return await self.lanes.run(name, Query(lambda model: reports.state(model, limit), rows=FEW_ROWS))

    async def metrics(self, name: str) -> Metrics:
        info = await self._info(name)
        return await self.lanes.run(name, Query(lambda model: reports.metrics(model, info), rows=32))

    async def _info(self, name: str) -> Info:
        info = await self.store.info(name)
        if info is None:
            raise checkpoints.not_found(name)
        return info

    async def evaluate(self, name: str, rows: Sequence[tuple[Packed, Label] | Problem]) -> Evaluation:
        return await self.lanes.run(name, predict.evaluation(rows))

    async def predict(
        self,
        name: str,
        features: Packed,
        id: Id | None = None,
        *,
        top: int = 3,
        remember: bool = True,
        replace: bool = False,
    ) -> Prediction:
        question = _question(id, features, remember)
        job = Predict([question], batch=False, remember=remember, replace=replace, details=True)
        answers = await self.lanes.run(name, job)
        for key, value in answers.kept.items():
            self._guesses.put(name, key, value)
        return predict.one(question.id, answers, top)

    async def predict_many(
        self,
        name: str,
        rows: Sequence[tuple[Id | None, Packed] | Problem],
        *,
        remember: bool = True,
        replace: bool = False,
        scores: bool = False,
    ) -> Predictions:
        asked = [row if isinstance(row, Problem) else _question(*row, remember) for row in rows]
        questions = [question for question in asked if isinstance(question, Question)]
        pieces = list(_pieces(questions)) if remember else []
        options: dict[str, Any] = {"batch": True, "remember": remember, "replace": replace}
        answers = await self.lanes.run(
            name, Predict(asked, **options, details=scores, write=len(pieces) == 1)
        )
        for piece in pieces if len(pieces) > 1 else ():
            keep = Predict(questions[piece], details=False, scored=answers.rows[piece], **options)
            try:
                await self.lanes.run(name, keep)
            except Problem as problem:
                if problem.code != "id_conflict":
                    raise
                raise Problem(
                    "id_conflict",
                    f"Another request took one of these ids meanwhile. The first {piece.start} rows are remembered.",
                ) from None
        ids = [question.id for question in questions if question.id is not None]
        return (
            await asyncio.to_thread(predict.many, ids or None, answers)
            if scores
            else predict.many(ids or None, answers)
        )

    async def feedback(
        self, name: str, lesson: Lesson, *, source: str | None = None, idempotency_key: str | None = None
    ) -> Learned:
        job = Feedback([lesson], batch=False, skip=False, source=source, idempotency_key=idempotency_key)
        if lesson.id is not None:
            key = slots.id_key(lesson.id)
            job.slots[key] = self._guesses.take(name, key)
        return feedback.one(await self._teach(name, job))

    async def feedback_many(
        self,
        name: str,
        lessons: Sequence[Lesson | Problem],
        *,
        skip: bool = False,
        source: str | None = None,
        idempotency_key: str | None = None,
    ) -> LearnedBatch:
        job = Feedback(lessons, batch=True, skip=skip, source=source, idempotency_key=idempotency_key)
        return feedback.many(await self._teach(name, job))

    async def _teach(self, name: str, job: Feedback) -> Taught:
        try:
            return await self.lanes.run(name, job)
        except Problem as problem:
            if problem.code != "prediction_not_found":
                raise
            kept = reports.horizons(await self._info(name)).pending_seconds
            detail = f"{problem.detail} Predictions are kept for the last {kept:,.0f} seconds."
            raise Problem(problem.code, detail, **problem.extra, horizon_seconds=kept) from None


def _question(id: Id | None, features: Packed, remember: bool) -> Question:
    if id is None and remember:
        return Question(slots.new_id(), features, named=False)
    return Question(id, features, named=id is not None)


def _pieces(questions: list[Question]) -> Iterator[slice]:
    """Runs of rows that are small enough for one write."""
    start = size = 0
    for end, question in enumerate(questions):
        size += question.features.size
        if end > start and (size > CHUNK_BYTES or end - start == FEW_ROWS):
            yield slice(start, end)
            start, size = end, question.features.size
    yield slice(start, len(questions))
