"""Tell images from features, describe an image, and build a vocabulary."""

from dataclasses import replace
from itertools import chain, islice
from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from .. import _images, _inputs
from .._batching import Table
from .._wire import Scope, Steps, invalid
from ..errors import AccessDenied
from ..results import ModelInfo
from .models import info

VOCABULARY_BYTES = 63 << 20
VOCABULARY_SECONDS = 600.0


class Described(Struct):
    features: list[float]


def features(scope: Scope, /, image: Any) -> Steps[NDArray[np.float32]]:
    """The vector that the model makes of an image. It stands for the image in every other call."""
    reply = yield from scope.send("POST", "/features", {"image": _images.image(image)})
    return np.array(reply.result(Described).features, np.float32)


def build_vocabulary(scope: Scope, /, images: Any) -> Steps[ModelInfo]:
    """Cluster the model's visual words from typical images, once, before it takes any other."""
    encoded, size = [], 0
    for batch in Table({"images": images}):
        batch.check()
        encoded += batch.columns["images"]
        size += sum(map(len, batch.columns["images"]))
        if size > VOCABULARY_BYTES:
            raise invalid("the images do not fit in one request; give a sample of up to 47 MiB", "too_large")
    patient = replace(
        scope,
        timeout=max(scope.timeout, VOCABULARY_SECONDS),
        deadline=max(scope.deadline, VOCABULARY_SECONDS),
    )
    return (yield from patient.send("PUT", "/vocabulary", {"images": encoded}, once=True)).result(ModelInfo)


def example(scope: Scope, value: Any) -> Steps[dict[str, Any]]:
    """One example as a field of a request."""
    if (yield from _is_image(scope, value)):
        return {"image": _images.image(value)}
    return {"features": _inputs.vector(value)}


def examples(scope: Scope, values: Any) -> Steps[dict[str, Any]]:
    """Many as a column of a table. The first says what all of them are."""
    if values is None or hasattr(values, "tocsr"):
        return {"features": values}
    values, length = _inputs.rows(values, "features")
    rest = iter(values)
    first = list(islice(rest, 1))
    if length is None or rest is values:
        values = chain(first, rest)
    return {"images" if first and (yield from _is_image(scope, first[0])) else "features": values}


def _is_image(scope: Scope, value: Any) -> Steps[bool]:
    if isinstance(value, np.ndarray) and value.ndim == 1:
        return False
    if _images.surely(value):
        return True
    try:
        return _images.perhaps(value) and (yield from info(scope)).image is not None
    except AccessDenied:
        return True  # a key that may only predict; the server will say if the model takes no images
