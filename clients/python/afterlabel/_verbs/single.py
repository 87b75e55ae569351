"""Predict and learn one example at a time."""

from typing import Any

from .._inputs import scalar
from .._wire import Scope, Steps, new_id
from ..errors import NotFound
from ..results import Feedback, Prediction
from . import rebuilds
from .images import example


def predict(
    scope: Scope,
    /,
    features: Any,
    *,
    id: Any = None,
    top: int = 3,
    remember: bool = True,
    replace: bool = False,
    metadata: dict[str, Any] | None = None,
) -> Steps[Prediction]:
    """Answer for one example. The model does not change.

    Args:
        features: A list, an array, a tensor, a SciPy sparse row, or `{"indices": …, "values": …}`.
            For a model that takes images: a path, a file's bytes, a Pillow image or an array of pixels.
        id: Your text or integer for the example; by default a random one.
        top: How many of the best classes to list.
        remember: Have the server keep the features, so that feedback needs only the id.
        replace: Allow other features for an id that was predicted before.
        metadata: Up to 2 KiB that help a reviewer to recognise the example, such as its URL.
    """
    sent = yield from example(scope, features)
    body = sent | {"top": top, "remember": remember}
    if id is not None:
        body["id"] = scalar(id, "id")
    elif remember:
        # Made here, so that a retry finds its first attempt and leaves no second prediction pending.
        body["id"] = new_id()
    if replace:
        body["replace"] = True
    if metadata is not None:
        body["metadata"] = metadata
    prediction = (yield from scope.send("POST", "/predict", body)).result(Prediction)
    prediction._features, prediction._remembered = sent, remember
    return prediction


def feedback(
    scope: Scope,
    /,
    prediction: Any,
    label: Any,
    *,
    features: Any = None,
    weight: float | None = None,
    source: str | None = None,
    metadata: dict[str, Any] | None = None,
    replace: bool = False,
    wait: bool = True,
) -> Steps[Feedback]:
    """Give the true label for an earlier prediction.

    Args:
        prediction: A `Prediction`, or its id. A `Prediction` is learned even if the server has forgotten it.
        label: Text, an integer or a boolean.
        features: With an id, the features to learn if the server has forgotten them.
        weight: How much the example counts; by default 1.
        source: Who or what gave the label.
        metadata: Up to 2 KiB to keep with the example.
        replace: If the id has another label, make it as if it had always had this one.
        wait: Return only once such a correction is in effect.
    """
    held = isinstance(prediction, Prediction)
    body = _body(
        label, prediction.id if held else scalar(prediction, "id"), weight, source, metadata, replace
    )
    if features is not None:
        return (yield from _send(scope, body | (yield from example(scope, features)), wait))
    if not held or prediction._remembered:
        try:
            return (yield from _send(scope, body, wait))
        except NotFound as error:
            if not held or error.code != "prediction_not_found":
                raise
    return (yield from _send(scope, body | prediction._features, wait))


def learn(
    scope: Scope,
    /,
    features: Any,
    label: Any,
    *,
    id: Any = None,
    weight: float | None = None,
    source: str | None = None,
    metadata: dict[str, Any] | None = None,
    replace: bool = False,
    wait: bool = True,
) -> Steps[Feedback]:
    """Learn an example that was not predicted before. It is scored first, so it counts in the metrics."""
    body = _body(label, id, weight, source, metadata, replace)
    return (yield from _send(scope, body | (yield from example(scope, features)), wait))


def _body(
    label: Any, id: Any, weight: float | None, source: str | None, metadata: Any, replace: bool
) -> dict[str, Any]:
    optional = {"id": id, "weight": weight, "source": source}
    given = {name: scalar(value, name) for name, value in optional.items() if value is not None}
    if metadata is not None:
        given["metadata"] = metadata
    if replace:
        given |= {"replace": True, "wait": False}
    return {"label": scalar(label, "label"), **given}


def _send(scope: Scope, body: dict[str, Any], wait: bool) -> Steps[Feedback]:
    result = (yield from scope.send("POST", "/feedback", body, once=True)).result(Feedback)
    if result.rebuilding and wait:
        yield from rebuilds.wait(scope, result.version)
        result.rebuilding = False
    return result
