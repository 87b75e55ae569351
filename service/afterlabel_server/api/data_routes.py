"""The routes that carry features. They are served as plain ASGI, which halves the cost of a request."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from msgspec import Raw, Struct

from afterlabel_server import limits
from afterlabel_server.api import bodies, decoding
from afterlabel_server.engine import messages
from afterlabel_server.engine.engine import Engine
from afterlabel_server.engine.feedback import Lesson, Terms
from afterlabel_server.engine.keys import Permission
from afterlabel_server.model import labels
from afterlabel_server.model.metrics import Evaluation
from afterlabel_server.problems import Problem


class Call(NamedTuple):
    engine: Engine
    name: str
    headers: dict[bytes, bytes]
    by: str | None = None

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
    permission: Permission
    example: dict[str, Any]

    def prepare(self, call: Call, data: bytes) -> Awaitable[Struct]:
        return self.handle(call, decoding.body_of(data, self.body))


def _require(**fields: Raw) -> None:
    if not any(map(decoding.given, fields.values())):
        raise Problem("invalid_request", f"Send {' or '.join(f'`{field}`' for field in fields)}.")


def _row(*cells: Any) -> Any:
    return cells


def predict(call: Call, body: bodies.PredictBody) -> Awaitable[messages.Prediction]:
    """Answer now, and keep the features until the label comes. The model does not change."""
    features = decoding.features(body.features)
    attached = decoding.attached(body.metadata)
    return call.engine.predict(
        call.name,
        features,
        body.id,
        top=body.top,
        remember=body.remember,
        replace=body.replace,
        attached=attached,
    )


def feedback(call: Call, body: bodies.FeedbackBody) -> Awaitable[messages.Learned]:
    """Give the true label. Once this answers, the label is durable and every worker predicts with it."""
    features = decoding.features(body.features) if decoding.given(body.features) else None
    if features is None and body.id is None:
        raise Problem("invalid_request", "Send the prediction's `id`, or `features`, with the label.")
    lesson = Lesson(
        body.id, features, labels.clean(body.label, "label"), body.weight, decoding.attached(body.metadata)
    )
    terms = Terms(body.source, call.idempotency_key, False, body.replace, call.by, body.wait)
    return call.engine.feedback(call.name, lesson, terms)


def predict_batch(call: Call, body: bodies.PredictBatchBody) -> Awaitable[messages.Predictions]:
    """Answer many rows, all from one version of the model."""
    _require(features=body.features)
    rows = decoding.rows(
        _row,
        ids=(body.ids, decoding.identifier, None),
        features=(body.features, decoding.features, None),
        metadata=(body.metadata, decoding.attached, None),
    )
    return call.engine.predict_many(
        call.name, rows, remember=body.remember, replace=body.replace, scores=body.scores
    )


def feedback_batch(call: Call, body: bodies.FeedbackBatchBody) -> Awaitable[messages.LearnedBatch]:
    """Give many labels, with the same result as one by one. All or nothing, unless `on_error` is `skip`."""
    _require(labels=body.labels)
    _require(ids=body.ids, features=body.features)
    lessons = decoding.rows(
        Lesson,
        ids=(body.ids, decoding.identifier, None),
        features=(body.features, decoding.features, None),
        labels=(body.labels, decoding.label, None),
        weights=(body.weights, decoding.weight, 1.0),
        metadata=(body.metadata, decoding.attached, None),
    )
    terms = Terms(
        body.source, call.idempotency_key, body.on_error == "skip", body.replace, call.by, body.wait
    )
    return call.engine.feedback_many(call.name, lessons, terms)


def evaluate(call: Call, body: bodies.EvaluateBody) -> Awaitable[Evaluation]:
    """Score labelled rows. Nothing is learned or kept."""
    _require(labels=body.labels)
    _require(features=body.features)
    rows = decoding.rows(
        _row, features=(body.features, decoding.features, None), labels=(body.labels, decoding.label, None)
    )
    return call.engine.evaluate(call.name, rows)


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
}
"""By the path after /v1/models/{name}/. All are POST."""
