"""A model's configuration, which never changes once it is stored."""

from functools import lru_cache
from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, field_validator, model_validator

from afterlabel_server import limits
from afterlabel_server.features.images.spec import ImageSpec
from afterlabel_server.learners import Setting, Strict
from afterlabel_server.model import labels
from afterlabel_server.model.labels import Label
from afterlabel_server.model.recipe import Recipe
from afterlabel_server.problems import Problem, suggest

_Bytes = Annotated[int, Field(ge=1, le=2**53)]


class Retention(Strict):
    """How long predictions wait for a label, and how much of the store this model may take."""

    pending_seconds: float = Field(
        7 * 24 * 3600.0, gt=0, le=1e9, description="How long a prediction can be labelled by its id alone."
    )
    pending_bytes: _Bytes | None = Field(None, description="Past this, the oldest predictions go early.")
    history_bytes: _Bytes | None = Field(None, description="Past this, the oldest labels leave the log.")


class Spec(Recipe):
    """What a model is. `{}` is enough."""

    classes: list[Label | float] | None = Field(
        None, min_length=1, max_length=limits.CLASSES, description="Classes that are known from the start."
    )
    new_classes: Literal["allow", "refuse"] = Field(
        default_factory=lambda given: "allow" if given.get("classes") is None else "refuse",
        description="What a label of an unknown class does. The default is `refuse` if `classes` is given.",
    )
    dim: int | None = Field(
        None,
        ge=1,
        le=limits.SPARSE_DIM,
        description="The number of features. By default the first label fixes it.",
    )
    seed: int = Field(0, ge=0, lt=2**63, description="The source of all randomness in learning.")
    image: ImageSpec | None = Field(
        None, description="Take images, and make these features of them. `{}` is enough."
    )
    retention: Retention = Retention()
    copy_of: str | None = Field(
        None,
        alias="from",
        min_length=1,
        max_length=limits.NAME_CHARS,
        description="Start from what this other model has learned. Only `retention` may be given beside it.",
    )

    model_config = ConfigDict(serialize_by_alias=True)

    @field_validator("classes")
    @classmethod
    def _distinct(cls, given: list[Label | float] | None) -> list[Label] | None:
        if given is None:
            return None
        cleaned: dict[str, Label] = {}
        for index, raw in enumerate(given):
            try:
                label = labels.clean(raw, f"item {index}")
            except Problem as problem:
                raise ValueError(problem.detail) from None
            labels.key(label).encode()  # Python's json lets a lone surrogate through; this refuses it
            if labels.key(label) in cleaned:
                raise ValueError(f"{label!r} stands twice; declare each class once")
            cleaned[labels.key(label)] = label
        return list(cleaned.values())

    @model_validator(mode="after")
    def _can_learn(self) -> Self:
        if len(self.declared) < 2:
            if self.new_classes == "refuse":
                raise ValueError('`classes` needs at least two classes, unless `new_classes` is "allow"')
            if self.learner.needs_classes:
                raise ValueError("this learner's features name classes, so declare at least two in `classes`")
        if self.learner.needs_classes and self.transform:
            raise ValueError("this learner's features name classes, so it takes no `transform`")
        if isinstance(self.class_weight, dict) and self.new_classes == "refuse":
            known = [labels.key(label) for label in self.declared]
            folded = {*known, *(name.casefold() for name in known if len(name) > 1)}
            for name in self.class_weight:
                if name not in folded and (len(name) == 1 or name.casefold() not in folded):
                    raise ValueError(
                        f"class_weight names {name[:100]!r}, no class; {suggest(name, known[:200])}"
                    )
        return self

    @property
    def declared(self) -> list[Label]:
        return [label for label in self.classes or () if not isinstance(label, float)]

    @property
    def setting(self) -> Setting:
        return Setting(self.seed, binary=len(self.declared) == 2 and self.new_classes == "refuse")

    def dump(self) -> bytes:
        return self.model_dump_json().encode()


@lru_cache(256)
def load_spec(stored: bytes) -> Spec:
    """Cached, so that thousands of models made alike share one spec in memory."""
    return Spec.model_validate_json(stored)
