"""What every learner is: arrays in, scores out, and no I/O."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from afterlabel_server.features.vectors import Array, Vector
from afterlabel_server.strict import Strict

State = dict[str, Any]
"""NumPy arrays and JSON values, nested in dicts and lists."""


class Params(Strict):
    """A learner's configuration. Subclasses add `type: Literal["name"]` and describe each field."""

    type: str

    @property
    def needs_classes(self) -> bool:
        """Whether the features refer to classes, so that the model has to declare them."""
        return False

    @property
    def opaque(self) -> bool:
        """Whether the state holds a library's own objects, which must never be taken from a caller."""
        return False


P = TypeVar("P", bound=Params)


@dataclass(frozen=True)
class Setting:
    """What a learner may know about its model."""

    seed: int = 0
    binary: bool = False
    """Exactly two classes, declared and closed: follow the two-class textbook rule, with class 1 as +1."""


class NotFinite(Exception):
    """Raised by `learn`, before it changes anything, when the update would not be finite."""


class Unreadable(Exception):
    """Raised by `restore` for opaque state of another release, or with something in it that is not allowed."""


class Stateful:
    """A learner, or a part of one, that is saved by naming its attributes."""

    learned: ClassVar[tuple[str, ...]] = ()
    """The attributes that hold learned state, which is all that `state` and `restore` need to know."""
    parts: ClassVar[tuple[str, ...]] = ()
    """The attributes that have a `state` and a `restore` of their own."""

    def _learned(self) -> Sequence[str]:
        return self.learned

    def state(self) -> State:
        """The learned state. Arrays are shared, not copied."""
        own = {name: getattr(self, name) for name in self._learned()}
        return own | {name: getattr(self, name).state() for name in self.parts}

    def restore(self, state: State) -> None:
        """Take over the state of one that was made the same way. The arrays are writable."""
        for name in self._learned():
            setattr(self, name, state[name])
        for name in self.parts:
            getattr(self, name).restore(state[name])


class Learner(Stateful, ABC, Generic[P]):
    """Classes are the numbers 0 … classes-1. State depends only on the calls of `resize` and `learn`."""

    Params: ClassVar[type[Params]]

    def __init__(self, params: P, setting: Setting) -> None:
        self.params = params
        self.setting = setting
        self.dim = 0
        self.classes = 0
        self.checks_values = type(self).check is not Learner.check

    def resize(self, dim: int, classes: int) -> None:
        """Make room for more classes, or for features that were zero so far. Neither ever shrinks."""
        self.dim = dim
        self.classes = classes

    def check(self, x: Vector, classes: int) -> None:
        """Raise `Problem("invalid_features", …)` for input that has no meaning to this learner."""

    @abstractmethod
    def scores(self, x: Vector) -> Array:
        """A new array with one finite float64 for each class; the higher the likelier. Changes nothing."""

    @abstractmethod
    def learn(self, x: Vector, y: int, weight: float) -> Array:
        """Update, and return what `scores(x)` gave just before."""

    @abstractmethod
    def max_bytes(self, dim: int, classes: int) -> int:
        """The most memory that the state can ever take at this size."""

    @abstractmethod
    def describe(self, limit: int) -> dict[str, Any]:
        """The state for people, as JSON, with at most about `limit` numbers in it."""

    def choices(self, scores: Array) -> Any:
        """The answer of each row. A tie goes to +1 under the two-class rule, and otherwise to the older class."""
        return 1 - scores[..., ::-1].argmax(-1) if self.setting.binary else scores.argmax(-1)

    def choose(self, scores: Array) -> int:
        return int(self.choices(scores))

    def state(self) -> State:
        return {"dim": self.dim, "classes": self.classes} | super().state()

    def restore(self, state: State) -> None:
        self.dim, self.classes = state["dim"], state["classes"]
        super().restore(state)


def grown(array: Array, *shape: int, fill: float = 0.0) -> Array:
    """`array` in the corner of a larger one, padded with `fill`."""
    if array.shape == shape:
        return array
    # Zeros take no memory until they are written, which suits wide sparse models.
    larger = np.full(shape, fill, array.dtype) if fill else np.zeros(shape, array.dtype)
    larger[tuple(map(slice, array.shape))] = array
    return larger


def roomy(size: int) -> int:
    """`size` rounded up by at most a quarter, so that growing by one seldom has to copy."""
    step = 1 << max(size.bit_length() - 3, 0)
    return -(-size // step) * step


def log_shares(votes: Array) -> Array:
    """Votes as scores that suit a softmax. A class with no vote is unlikely, not impossible."""
    scores: Array = np.log(votes / (votes.sum() or 1.0) + 0.02)
    return scores
