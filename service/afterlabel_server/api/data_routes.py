"""The routes that carry features. They are served as plain ASGI, which halves the cost of a request."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar
from urllib.parse import parse_qsl

import msgspec
from msgspec import Raw, Struct

from afterlabel_server import limits
from afterlabel_server.api import bodies, decoding, images
from afterlabel_server.engine import messages
from afterlabel_server.engine.edits import Caller
from afterlabel_server.engine.engine import Engine
from afterlabel_server.engine.feedback import Lesson, Terms
from afterlabel_server.engine.keys import Permission
from afterlabel_server.engine.pictures import Picture
from afterlabel_server.features.packed import Packed
from afterlabel_server.model import labels
from afterlabel_server.model.entries import Attached
from afterlabel_server.model.metrics import Evaluation
from afterlabel_server.problems import Problem

T = TypeVar("T")


class Call(NamedTuple):
    engine: Engine
    name: str
    headers: dict[bytes, bytes]
    by: str | None = None
    query: bytes = b""

    @property
    def idempotency_key(self) -> str | None:
        key = self.headers.get(b"idempotency-key", b"")
        if len(key) > limits.ID_CHARS:
            raise Problem("invalid_request", f"Idempotency-Key has over {limits.ID_CHARS} characters.")
        return key.decode("latin-1") or None


class Route(NamedTuple):
    handle: Callable[[Call, Any], Awaitable[Struct]]
    """Decodes the body, perhaps in a thread, and returns the engine's work for the event loop to await."""
    body: type[Struct]
    reply: type[Struct]
    permission: Permission | None
    example: dict[str, Any]
    method: str = "POST"

    def prepare(self, call: Call, data: bytes) -> Awaitable[Struct]:
        if data[:1] != b"{" and self.body in _TAKE_A_FILE and data.lstrip()[:1] not in b"{[":
            return self._file(call, data)
        return self.handle(call, decoding.body_of(data, self.body))

    async def _file(self, call: Call, data: bytes) -> Struct:
        """The body is the image itself, and the other fields are in the query."""
        if not await call.engine.pictures.takes_images(call.name):
            return await self.handle(call, decoding.body_of(data, self.body))
        fields: dict[str, Any] = dict(parse_qsl(call.query.decode("latin-1")))
        for field in fields.keys() - {"id"}:
            with suppress(msgspec.DecodeError, RecursionError):
                fields[field] = msgspec.json.decode(fields[field])
        body = await asyncio.to_thread(
            lambda: decoding.body_of(msgspec.json.encode(fields | {"image": data}), self.body)
        )
        return await (await asyncio.to_thread(self.handle, call, body))


_TAKE_A_FILE = bodies.PredictBody, bodies.FeaturesBody


def _require(**fields: Raw) -> None:
    if not any(map(decoding.given, fields.values())):
        raise Problem("invalid_request", f"Send {' or '.join(f'`{field}`' for field in fields)}.")


def _input(features: Raw, image: Raw) -> Any:
    """Features, a picture, or None."""
    if not decoding.given(image):
        return decoding.features(features) if decoding.given(features) else None
    if decoding.given(features):
        raise Problem("invalid_request", "Send `features` or `image`, not both.")
    return decoding.picture(image)


def _inputs(body: Any) -> dict[str, Any]:
    """The column of a batch that holds its features or its images."""
    if not decoding.given(body.images):
        return {"features": (body.features, decoding.features, None)}
    if decoding.given(body.features):
        raise Problem("invalid_request", "Send `features` or `images`, not both.")
    return {"images": (body.images, decoding.picture, None)}


def _row(*cells: Any) -> Any:
    return cells


def predict(call: Call, body: bodies.PredictBody) -> Awaitable[messages.Prediction]:
    """Answer now, and keep the features until the label comes. The model does not change."""

    def ask(features: Packed, attached: Attached | None) -> Awaitable[messages.Prediction]:
        return call.engine.predict(
            call.name,
            features,
            body.id,
            top=body.top,
            remember=body.remember,
            replace=body.replace,
            attached=attached,
        )

    row = _input(body.features, body.image), decoding.attached(body.metadata)
    if row[0] is None:
        _require(features=body.features, image=body.image)
    if isinstance(row[0], Picture):
        return images.seen(call.engine, call.name, [row], body.remember, lambda rows: ask(*images.only(rows)))
    return ask(*row)


def feedback(call: Call, body: bodies.FeedbackBody) -> Awaitable[messages.Learned]:
    """Give the true label. Once this answers, the label is durable and every worker predicts with it."""
    given = _input(body.features, body.image)
    if given is None and body.id is None:
        raise Problem(
            "invalid_request", "Send the prediction's `id`, or `features` or `image`, with the label."
        )
    lesson = Lesson(
        body.id, given, labels.clean(body.label, "label"), body.weight, decoding.attached(body.metadata)
    )
    terms = Terms(body.source, call.idempotency_key, False, body.replace, call.by, body.wait)
    if isinstance(given, Picture):
        return images.seen(
            call.engine,
            call.name,
            [lesson],
            True,
            lambda rows: call.engine.feedback(call.name, images.only(rows), terms),
        )
    return call.engine.feedback(call.name, lesson, terms)


def _batch(
    call: Call, body: Any, rows: list[Any], keep: bool, then: Callable[[list[Any]], Awaitable[T]]
) -> Awaitable[T]:
    return (
        images.seen(call.engine, call.name, rows, keep, then) if decoding.given(body.images) else then(rows)
    )


def predict_batch(call: Call, body: bodies.PredictBatchBody) -> Awaitable[messages.Predictions]:
    """Answer many rows, all from one version of the model."""
    _require(features=body.features, images=body.images)
    rows = decoding.rows(
        _row,
        ids=(body.ids, decoding.identifier, None),
        **_inputs(body),
        metadata=(body.metadata, decoding.attached, None),
    )
    ask = partial(
        call.engine.predict_many, call.name, remember=body.remember, replace=body.replace, scores=body.scores
    )
    return _batch(call, body, rows, body.remember, ask)


def feedback_batch(call: Call, body: bodies.FeedbackBatchBody) -> Awaitable[messages.LearnedBatch]:
    """Give many labels, with the same result as one by one. All or nothing, unless `on_error` is `skip`."""
    _require(labels=body.labels)
    _require(ids=body.ids, features=body.features, images=body.images)
    lessons = decoding.rows(
        Lesson,
        ids=(body.ids, decoding.identifier, None),
        **_inputs(body),
        labels=(body.labels, decoding.label, None),
        weights=(body.weights, decoding.weight, 1.0),
        metadata=(body.metadata, decoding.attached, None),
    )
    terms = Terms(
        body.source, call.idempotency_key, body.on_error == "skip", body.replace, call.by, body.wait
    )
    return _batch(call, body, lessons, True, partial(call.engine.feedback_many, call.name, terms=terms))


def evaluate(call: Call, body: bodies.EvaluateBody) -> Awaitable[Evaluation]:
    """Score labelled rows. Nothing is learned or kept."""
    _require(labels=body.labels)
    _require(features=body.features, images=body.images)
    rows = decoding.rows(_row, **_inputs(body), labels=(body.labels, decoding.label, None))
    return _batch(call, body, rows, False, partial(call.engine.evaluate, call.name))


def image_features(call: Call, body: bodies.FeaturesBody) -> Awaitable[messages.Features]:
    """The vector that this model makes of an image. Nothing is kept."""

    async def answer(rows: list[Any]) -> messages.Features:
        return messages.Features(images.only(rows)[0].vector().tolist())

    return images.seen(call.engine, call.name, [(decoding.picture(body.image),)], False, answer)


def build_vocabulary(call: Call, body: bodies.VocabularyBody) -> Awaitable[Any]:
    """Cluster the visual words from typical images. A model gets its vocabulary once, before its first image."""
    _require(images=body.images)
    rows = decoding.rows(_row, images=(body.images, decoding.picture, None))
    files = [images.only([row])[0].data for row in rows]

    async def build() -> Any:
        await call.engine.pictures.build_vocabulary(call.name, files, Caller(call.by))
        return await call.engine.describe(call.name)

    return build()


_PIXEL = "R0lGODlhAQABAIAAAAAAAP///ywAAAAAAQABAAACAUQAOw=="
_ROW = [0.1, 0.7, 0.2]
_ROWS = [_ROW, [0.8, 0.1, 0.1]]
_LABELLED = {"features": _ROWS, "labels": ["dog", "cat"]}

ROUTES = {
    "predict": Route(
        predict, bodies.PredictBody, messages.Prediction, "predict", {"features": _ROW, "id": "photo-17"}
    ),
    "feedback": Route(
        feedback, bodies.FeedbackBody, messages.Learned, "feedback", {"id": "photo-17", "label": "dog"}
    ),
    "predict/batch": Route(
        predict_batch, bodies.PredictBatchBody, messages.Predictions, "predict", {"features": _ROWS}
    ),
    "feedback/batch": Route(
        feedback_batch, bodies.FeedbackBatchBody, messages.LearnedBatch, "feedback", _LABELLED
    ),
    "evaluate": Route(evaluate, bodies.EvaluateBody, Evaluation, "read", _LABELLED),
    "features": Route(image_features, bodies.FeaturesBody, messages.Features, "predict", {"image": _PIXEL}),
    "vocabulary": Route(
        build_vocabulary, bodies.VocabularyBody, messages.Description, None, {"images": [_PIXEL]}, "PUT"
    ),
}
"""By the path after /v1/models/{name}/."""
