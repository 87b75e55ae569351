"""Make, list, inspect and delete models."""

from typing import Any
from urllib.parse import urlencode

from msgspec import Struct

from .._inputs import scalar
from .._wire import Scope, Steps
from ..errors import NotFound
from ..results import Metrics, ModelInfo, ModelSummary


class Page(Struct):
    models: list[ModelSummary]
    cursor: str | None = None


def create(scope: Scope, spec: dict[str, Any]) -> Steps[ModelInfo]:
    spec = {"from" if field == "from_" else field: value for field, value in spec.items()}
    return (yield from scope.send("PUT", "", spec)).result(ModelInfo)


def listing(scope: Scope, /, prefix: str = "") -> Steps[list[ModelSummary]]:
    """Every model whose name starts with `prefix`."""
    found: list[ModelSummary] = []
    query = {"prefix": prefix}
    while True:
        page = (yield from scope.send("GET", f"?{urlencode(query)}")).result(Page)
        found += page.models
        if page.cursor is None:
            return found
        query["cursor"] = page.cursor


def info(scope: Scope, /) -> Steps[ModelInfo]:
    """The spec with its defaults filled in, the known classes and the version."""
    return (yield from scope.send("GET")).result(ModelInfo)


def metrics(scope: Scope, /) -> Steps[Metrics]:
    """How good the model's answers were, each judged before its label was learned."""
    return (yield from scope.send("GET", "/metrics")).result(Metrics)


def state(scope: Scope, /, *, limit: int | None = None) -> Steps[dict[str, Any]]:
    """What the learner holds. The fields depend on the learner; `limit` bounds its lists."""
    query = "" if limit is None else f"?{urlencode({'limit': limit})}"
    return (yield from scope.send("GET", f"/state{query}")).result(dict[str, Any])


def set_columns(scope: Scope, /, columns: list[str]) -> Steps[ModelInfo]:
    """Name the features, once. The command line then finds them in a table by name."""
    return (yield from scope.send("PUT", "/columns", {"columns": list(columns)}, once=True)).result(ModelInfo)


def set_threshold(scope: Scope, /, label: Any, probability: float) -> Steps[ModelInfo]:
    """Answer `label` exactly when its probability is at least this. Lower finds more of it, less precisely."""
    body = {"label": scalar(label, "label"), "probability": scalar(probability, "probability")}
    return (yield from scope.send("PUT", "/threshold?wait=false", body, once=True)).result(ModelInfo)


def clear_threshold(scope: Scope, /) -> Steps[ModelInfo]:
    """Answer the class with the best score again."""
    return (yield from scope.send("DELETE", "/threshold?wait=false", once=True)).result(ModelInfo)


def delete(scope: Scope, /) -> Steps[None]:
    """Erase the model and all of its data."""
    reply = yield from scope.send("DELETE")
    try:
        reply.check()
    except NotFound as error:
        # The attempt whose answer was lost may be the one that deleted it.
        if not (reply.resent and error.code == "model_not_found"):
            raise
