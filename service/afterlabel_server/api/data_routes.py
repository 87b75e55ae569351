"""The routes that carry features. They are served as plain ASGI, which halves the cost of a request."""

import asyncio
from codecs import BOM_UTF8
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, TypeVar
from urllib.parse import parse_qsl

import msgspec
from msgspec import Raw, Struct

from afterlabel_server import limits
from afterlabel_server.api import batches, bodies, decoding, images
from afterlabel_server.engine import messages
from afterlabel_server.engine.edits import Caller
from afterlabel_server.engine.engine import Engine
from afterlabel_server.engine.feedback import Terms
from afterlabel_server.engine.joining import Lesson
from afterlabel_server.engine.keys import Permission
from afterlabel_server.engine.pictures import Picture
from afterlabel_server.engine.predict import Asked
from afterlabel_server.model import labels
from afterlabel_server.model.metrics import Evaluation
from afterlabel_server.problems import Problem

T = TypeVar("T")
R = TypeVar("R", Asked, Lesson)


class Call(Struct):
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


Work = Callable[[], Awaitable[T]]
"""What a request asks of the engine, to be started on the event loop."""


class Route(NamedTuple):
    handle: Callable[[Call, Any], Work[Struct]]
    """Decodes the body, perhaps in a thread."""
    body: type[Struct]
    reply: type[Struct]
    permission: Permission | None
    example: dict[str, Any]
    method: str = "POST"

    def prepare(self, call: Call, data: bytes) -> Work[Struct]:
        if data[:1] != b"{":
            data = data.removeprefix(BOM_UTF8)
            if self.body in _TAKE_A_FILE and data.lstrip()[:1] not in b"{[":
                return partial(self._file, call, data)
        return self.handle(call, decoding.body_of(data, self.body))

    async def _file(self, call: Call, data: bytes) -> Struct:
        """The body is the image itself, and the other fields are in the query."""
        if not await call.engine.pictures.takes_images(call.name):
            return await self.handle(call, decoding.body_of(data, self.body))()
        fields: dict[str, Any] = dict(parse_qsl(call.query.decode("latin-1")))
        for field in fields.keys() - {"id"}:
            with suppress(msgspec.DecodeError, RecursionError):
                fields[field] = msgspec.json.decode(fields[field])
        body = await asyncio.to_thread(
            lambda: decoding.body_of(msgspec.json.encode(fields | {"image": data}), self.body)
        )
        return await (await asyncio.to_thread(self.handle, call, body))()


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
        return {"features": batches.features(body.features)}
    if decoding.given(body.features):
        raise Problem("invalid_request", "Send `features` or `images`, not both.")
    return {"images": batches.column(body.images, "images", decoding.picture)}


def _seen(
    call: Call, rows: list[R | Problem], keep: bool, then: Callable[[list[R | Problem]], Awaitable[T]]
) -> Work[T]:
    return partial(images.seen, call.engine, call.name, rows, keep, then)


def _batch(call: Call, body: Any, rows: Any, keep: bool, then: Callable[[Any], Awaitable[T]]) -> Work[T]:
    return _seen(call, rows, keep, then) if decoding.given(body.images) else partial(then, rows)


def predict(call: Call, body: bodies.PredictBody) -> Work[messages.Prediction]:
    """Answer now, and keep the features until the label comes. The model does not change."""
    given = _input(body.features, body.image)
    if given is None:
        _require(features=body.features, image=body.image)
    row = Asked(body.id, given, decoding.attached(body.metadata))

    def ask(row: Asked = row) -> Awaitable[messages.Prediction]:
        options = body.top, body.remember, body.replace
        return call.engine.predict(call.name, row.features, row.id, *options, row.attached)

    if isinstance(given, Picture):
        return _seen(call, [row], body.remember, lambda rows: ask(images.only(rows)))
    return ask


def feedback(call: Call, body: bodies.FeedbackBody) -> Work[messages.Learned]:
    """Give the true label. Once this answers, the label is durable and every worker predicts with it."""
    given = _input(body.features, body.image)
    if given is None and body.id is None:
        raise Problem(
            "invalid_request", "Send the prediction's `id`, or `features` or `image`, with the label."
        )
    attached = decoding.attached(body.metadata)
    lesson = Lesson(body.id, given, labels.clean(body.label, "label"), body.weight, attached)
    terms = Terms(body.source, call.idempotency_key, False, body.replace, call.by, body.wait)
    if isinstance(given, Picture):
        return _seen(
            call, [lesson], True, lambda rows: call.engine.feedback(call.name, images.only(rows), terms)
        )
    return partial(call.engine.feedback, call.name, lesson, terms)


def predict_batch(call: Call, body: bodies.PredictBatchBody) -> Work[messages.Predictions]:
    """Answer many rows, all from one version of the model."""
    _require(features=body.features, images=body.images)
    rows = batches.rows(
        Asked,
        ids=batches.column(body.ids, "ids", decoding.identifier),
        **_inputs(body),
        metadata=batches.column(body.metadata, "metadata", decoding.attached),
    )
    ask = partial(
        call.engine.predict_many, call.name, remember=body.remember, replace=body.replace, scores=body.scores
    )
    return _batch(call, body, rows, body.remember, ask)


def feedback_batch(call: Call, body: bodies.FeedbackBatchBody) -> Work[messages.LearnedBatch]:
    """Give many labels, with the same result as one by one. All or nothing, unless `on_error` is `skip`."""
    _require(labels=body.labels)
    _require(ids=body.ids, features=body.features, images=body.images)
    inputs = _inputs(body)
    lessons = batches.table(inputs.get("features"), body) or batches.rows(
        Lesson,
        ids=batches.column(body.ids, "ids", decoding.identifier),
        **inputs,
        labels=batches.column(body.labels, "labels", decoding.label),
        weights=batches.column(body.weights, "weights", decoding.weight) or 1.0,
        metadata=batches.column(body.metadata, "metadata", decoding.attached),
    )
    terms = Terms(
        body.source, call.idempotency_key, body.on_error == "skip", body.replace, call.by, body.wait
    )
    return _batch(call, body, lessons, True, partial(call.engine.feedback_many, call.name, terms=terms))


def evaluate(call: Call, body: bodies.EvaluateBody) -> Work[Evaluation]:
    """Score labelled rows. Nothing is learned or kept."""
    _require(labels=body.labels)
    _require(features=body.features, images=body.images)
    rows = batches.rows(
        Lesson, ids=None, **_inputs(body), labels=batches.column(body.labels, "labels", decoding.label)
    )
    return _batch(call, body, rows, False, partial(call.engine.evaluate, call.name))


def image_features(call: Call, body: bodies.FeaturesBody) -> Work[messages.Features]:
    """The vector that this model makes of an image. Nothing is kept."""

    async def answer(rows: list[Any]) -> messages.Features:
        return messages.Features(images.only(rows).features.vector().tolist())

    picture: Any = decoding.picture(body.image)
    return _seen(call, [Asked(None, picture)], False, answer)


def build_vocabulary(call: Call, body: bodies.VocabularyBody) -> Work[Any]:
    """Cluster the visual words from typical images. A model gets its vocabulary once, before its first image."""
    _require(images=body.images)
    pictures = batches.rows(
        lambda picture: picture, images=batches.column(body.images, "images", decoding.picture)
    )
    files = [images.only([picture]).data for picture in pictures]

    async def build() -> Any:
        await call.engine.pictures.build_vocabulary(call.name, files, Caller(call.by))
        return await call.engine.describe(call.name)

    return build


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
