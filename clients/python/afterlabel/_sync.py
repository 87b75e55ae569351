"""The blocking shell around the verbs."""

import os
from collections.abc import Callable
from functools import wraps
from typing import Any, Concatenate, ParamSpec, Self, TypeAlias, TypeVar, cast

from ._shell import BaseClient, BaseModel
from ._transports import Address, Transport
from ._verbs import (
    challengers,
    images,
    keys,
    learn_many,
    models,
    past,
    rebuilds,
    repair,
    score_many,
    single,
    transfer,
)
from ._wire import Scope, Steps

P = ParamSpec("P")
T = TypeVar("T")
Owner: TypeAlias = BaseClient[Transport] | BaseModel[Transport]


def _run(transport: Transport, steps: Steps[T]) -> T:
    try:
        request = next(steps)
        while True:
            try:
                reply = transport.send(request)
            except BaseException as error:
                request = steps.throw(error)
            else:
                request = steps.send(reply)
    except StopIteration as stop:
        return cast(T, stop.value)


def _method(verb: Callable[Concatenate[Scope, P], Steps[T]]) -> Callable[Concatenate[Owner, P], T]:
    @wraps(verb)
    def method(self: Owner, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return _run(self._open_transport(), verb(self._scope, *args, **kwargs))

    return method


class Model(BaseModel[Transport]):
    """One model on the server. Get it from `Client.create` or `Client.model`."""

    predict = _method(single.predict)
    feedback = _method(single.feedback)
    learn = _method(single.learn)
    predict_many = _method(score_many.predict_many)
    evaluate = _method(score_many.evaluate)
    feedback_many = _method(learn_many.feedback_many)
    learn_many = _method(learn_many.learn_many)
    features = _method(images.features)
    build_vocabulary = _method(images.build_vocabulary)
    set_columns = _method(models.set_columns)
    info = _method(models.info)
    metrics = _method(models.metrics)
    state = _method(models.state)
    set_threshold = _method(models.set_threshold)
    clear_threshold = _method(models.clear_threshold)
    delete = _method(models.delete)
    retract = _method(repair.retract)
    add_class = _method(repair.add_class)
    rename_class = _method(repair.rename_class)
    merge_classes = _method(repair.merge_classes)
    retire_class = _method(repair.retire_class)
    snapshot = _method(repair.snapshot)
    snapshots = _method(repair.snapshots)
    delete_snapshot = _method(repair.delete_snapshot)
    rollback = _method(repair.rollback)
    undo_rollback = _method(repair.undo_rollback)
    rebuild_status = _method(rebuilds.status)
    wait_for_rebuild = _method(rebuilds.wait)
    add_challenger = _method(challengers.add)
    promote = _method(challengers.promote)
    remove_challenger = _method(challengers.remove)
    review = _method(past.review)
    look_up = _method(past.look_up)
    events = _method(past.events)
    history = _method(past.history)
    save_history = _method(past.save_history)
    export = _method(transfer.export)
    challengers = _method(challengers.listing)  # last, since it hides the module


class Client(BaseClient[Transport]):
    """A connection to afterlabel, which threads can share.

    Args:
        url: By default `AFTERLABEL_URL`, or else `http://127.0.0.1:8000`.
        api_key: By default `AFTERLABEL_API_KEY`.
        timeout: Seconds that one attempt may take.
        retries: How often a request is sent again after a connection error, 429, 502, 503 or 504.
        deadline: Seconds that one request may take with all of its retries.
    """

    def __init__(
        self,
        url: str | None = None,
        api_key: str | None = None,
        *,
        timeout: float = Scope.timeout,
        retries: int = Scope.retries,
        deadline: float = Scope.deadline,
    ) -> None:
        from ._transports.blocking import Http

        address = Address.resolve(url, api_key)
        self._attach(Http(address), Scope(timeout, retries, deadline), address.url)

    @classmethod
    def local(cls, store: str | os.PathLike[str] | None = None) -> Self:
        """Run the server's engine in this process, on a SQLite file, a Redis URL or the default store."""
        from ._transports.local import Local

        client = cls.__new__(cls)
        client._attach(Local(store), Scope(), "local")
        return client

    def create(self, name: str, **spec: Any) -> Model:
        """Make a model, or open it if it has this spec already. The keywords are the spec's fields.

        `from_` names another model to start from.
        """
        model = Model(self, name)
        _run(self._open_transport(), models.create(model._scope, spec))
        return model

    def model(self, name: str) -> Model:
        """Open a model that exists."""
        model = Model(self, name)
        model.info()
        return model

    def import_model(self, name: str, path: str | os.PathLike[str], *, wait: bool = True) -> Model:
        """Make a model from a file that `export` wrote. A damaged file, or a name in use, changes nothing."""
        model = Model(self, name)
        _run(self._open_transport(), transfer.import_file(model._scope, path, wait))
        return model

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    models = _method(models.listing)
    issue_key = _method(keys.issue)
    revoke_key = _method(keys.revoke)
    keys = _method(keys.listing)
