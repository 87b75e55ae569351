"""A served model as a River classifier. `import afterlabel` does not load this module, or River."""

import copy
import math
from collections import OrderedDict, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from hashlib import blake2b
from numbers import Integral, Real
from typing import Any, Self

import numpy as np

from ._sync import Client, Model
from ._wire import invalid, new_id
from .errors import NotFound
from .results import Prediction

try:
    from river import base
except ModuleNotFoundError as cause:
    raise ModuleNotFoundError("afterlabel.river needs River: pip install river", name="river") from cause

__all__ = ["Classifier"]

MAX_WAITING = 100_000
_EVERY_CLASS = 10_000
_MAX_BUCKETS = 16_777_216


class Classifier(base.Classifier):
    """Predicts and learns through a model on an afterlabel server.

    A label is joined to the oldest unlabelled answer for the same features, so the model's metrics count what
    was served. If the features change in between, or the label comes from another process, pass both calls an `id`.

    Args:
        name: The model to open, or to make if it is missing. By default a new one, named `river-…`.
        client: By default `Client()`.
        spec: The model's spec, as `Client.create` takes it.
        features: Every feature name, in the model's order. By default names are hashed, so any may appear.
        buckets: How many positions names are hashed to.
        remember: Have the server keep each answer until its label comes.
    """

    def __init__(
        self,
        name: str | None = None,
        *,
        client: Client | None = None,
        spec: Mapping[str, Any] | None = None,
        features: Sequence[str | int] | None = None,
        buckets: int = 16_384,
        remember: bool = True,
    ) -> None:
        if not (isinstance(buckets, int) and 1 <= buckets <= _MAX_BUCKETS):
            raise invalid(f"buckets: {buckets!r} is not an integer from 1 to {_MAX_BUCKETS:,}")
        self.name = name
        self.client = client or Client()
        self.spec = None if spec is None else copy.deepcopy(dict(spec))
        self.features = None if features is None else list(features)
        self.buckets = buckets
        self.remember = remember
        self._columns = {_text(feature): place for place, feature in enumerate(self.features or ())}
        if self.features is not None and (
            isinstance(features, str | set) or not 0 < len(self._columns) == len(self.features)
        ):
            raise invalid("features: give a list with at least one name, and each name once")
        self._opened: str | None = None
        self._waiting = _Waiting()

    @property
    def model(self) -> Model:
        """The served model, for its `metrics`, `state` and `delete`. It is opened or made on first use."""
        if self._opened is None:
            self._opened = self._open().name
        return Model(self.client, self._opened)

    def _open(self) -> Model:
        if self.name is not None and self.spec is None:
            with suppress(NotFound):
                return self.client.model(self.name)
        return self.client.create(f"river-{new_id()}" if self.name is None else self.name, **self.spec or {})

    def predict_one(self, x: Mapping[Any, Any], id: Any = None, **_: Any) -> Any:
        return self._predict(x, id, top=0).label

    def predict_proba_one(self, x: Mapping[Any, Any], id: Any = None, **_: Any) -> dict[Any, float]:
        top = self._predict(x, id, top=_EVERY_CLASS).top
        # The server gives no probability while it knows only one class.
        return {each.label: 1.0 if each.probability is None else each.probability for each in top}

    def _predict(self, x: Mapping[Any, Any], id: Any, top: int) -> Prediction:
        vector, digest = self._encode(x)
        if id is not None or not self.remember:
            return self.model.predict(vector, id=id, top=top, remember=self.remember, replace=True)
        id = self._waiting.id_for(digest, top)
        prediction = self.model.predict(vector, id=id, top=top)
        self._waiting.add(id, digest, top)
        return prediction

    def learn_one(self, x: Mapping[Any, Any], y: Any, w: float = 1.0, id: Any = None, **_: Any) -> None:
        vector, digest = self._encode(x)
        joined = self._waiting.oldest(digest) if id is None else id
        if joined is None:
            self.model.learn(vector, y, weight=w)
        else:
            try:
                self.model.feedback(joined, y, weight=w)
            except NotFound as error:
                if error.code != "prediction_not_found":
                    raise
                self.model.learn(vector, y, id=joined, weight=w)
        # Only now, so that a refused label leaves its answer waiting.
        self._waiting.labelled(joined if id is None else None)

    def _encode(self, x: Mapping[Any, Any]) -> tuple[Any, bytes]:
        """The features as the SDK takes them, and a digest of them."""
        if not isinstance(x, Mapping):
            raise invalid(f"features: River's are a dict, not {type(x).__name__}", "invalid_features")
        cells: defaultdict[int, list[float]] = defaultdict(list)
        for name, value in x.items():
            if isinstance(value, str):
                cells[self._position(f"{_text(name)}={value}")].append(1.0)
            elif value is not None:
                cells[self._position(_text(name))].append(_number(name, value))
        # An exact sum, so that names which share a position give the same value in any order.
        sums = {place: total for place in sorted(cells) if (total := math.fsum(cells[place]))}
        indices, values = np.array(list(sums), np.int64), np.array(list(sums.values()))
        digest = blake2b(indices.tobytes() + values.tobytes(), digest_size=16).digest()
        if self.features is None:
            return {"indices": indices, "values": values, "dim": self.buckets}, digest
        row = np.zeros(len(self.features))
        row[indices] = values
        return row, digest

    def _position(self, name: str) -> int:
        if self.features is None:
            return _hash(name) % self.buckets
        if name not in self._columns:
            detail = (
                f"features: {name!r:.60} is not among `features`; drop it, or omit `features` to hash names"
            )
            raise invalid(detail, "invalid_features")
        return self._columns[name]

    @property
    def _multiclass(self) -> bool:
        return True

    def _unit_test_skips(self) -> set[str]:
        return {"check_bounded_memory_growth"}  # what is learned lies on the server, out of its sight

    def clone(self, new_params: dict[str, Any] | None = None, include_attributes: bool = False) -> Self:
        """An untaught classifier on the same client, with a model of its own."""
        params = self._get_params() | (new_params or {})
        if include_attributes or (self.name is not None and params["name"] == self.name):
            raise invalid(
                "a clone would share the served model, and teach it everything twice; "
                "omit `name` and `include_attributes`, or pass clone({'name': …})"
            )
        return type(self)(**params)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = type(self)(**self._get_params())
        twin._opened = self._opened
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """Holds the server's address, and never the API key."""
        if self.client._place == "local":
            raise invalid("a classifier on a local client cannot be pickled; open its model again by name")
        return self._get_params() | {"client": self.client._place, "opened": self._opened}

    def __setstate__(self, state: dict[str, Any]) -> None:
        params: dict[str, Any] = state | {"client": Client(state["client"])}
        opened = params.pop("opened")
        Classifier.__init__(self, **params)
        self._opened = opened


class _Waiting:
    """The ids of the newest answers that have no label yet, found by the digest of their features."""

    def __init__(self) -> None:
        self._digests: OrderedDict[str, bytes] = OrderedDict()
        self._queues: dict[bytes, OrderedDict[str, None]] = {}
        self._last: tuple[str, bytes, int] | None = None

    def id_for(self, digest: bytes, top: int) -> str:
        """Asking for the label and then for the probabilities, or the reverse, is one question."""
        if self._last and self._last[1] == digest and self._last[2] != top:
            return self._last[0]
        return new_id()

    def add(self, id: str, digest: bytes, top: int) -> None:
        self._last = None if id in self._digests else (id, digest, top)
        self._digests[id] = digest
        self._queues.setdefault(digest, OrderedDict())[id] = None
        if len(self._digests) > MAX_WAITING:
            self._drop(next(iter(self._digests)))

    def oldest(self, digest: bytes) -> str | None:
        return next(iter(self._queues.get(digest, ())), None)

    def labelled(self, id: str | None) -> None:
        self._last = None
        if id is not None:
            self._drop(id)

    def _drop(self, id: str) -> None:
        digest = self._digests.pop(id)
        del self._queues[digest][id]
        if not self._queues[digest]:
            del self._queues[digest]


@lru_cache(65_536)
def _hash(name: str) -> int:
    """The same in every process, unlike Python's own. Stored models depend on it, so it may never change."""
    return int.from_bytes(blake2b(name.encode(errors="surrogatepass"), digest_size=8).digest(), "little")


def _text(name: Any) -> str:
    if isinstance(name, str | Integral):
        return str(name)
    raise invalid(f"features: the name {name!r:.60} is neither text nor an integer", "invalid_features")


def _number(name: Any, value: Any) -> float:
    if isinstance(value, Real | Decimal | np.bool_):
        with suppress(OverflowError):
            if abs(number := float(value)) <= 1e15:
                return number
    detail = f"features: {name!r:.60} is {value!r:.60}; give a number within ±1e15, text, or None if missing"
    raise invalid(detail, "invalid_features")
