"""How a model learns: its transforms, its learner and its class weights."""

from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BeforeValidator, Discriminator, Field, Tag

from afterlabel_server import limits
from afterlabel_server.features import transforms
from afterlabel_server.learners import DEFAULT, LearnerSpec, Strict
from afterlabel_server.strict import union_of


class TransformParams(Strict):
    type: str

    @property
    def densifies(self) -> bool:
        return False

    def make(self) -> transforms.Transform:
        raise NotImplementedError


class StandardizeParams(TransformParams):
    """Subtract each feature's running mean and divide by its spread. Only labels move them."""

    type: Literal["standardize"] = "standardize"
    center: bool = Field(
        default=True, description="If false, only divide, so that sparse input stays sparse."
    )

    @property
    def densifies(self) -> bool:
        return self.center

    def make(self) -> transforms.Transform:
        return transforms.Standardize(self.center)


class NormalizeParams(TransformParams):
    """Divide the vector by the sum of its sizes (l1), or by its length (l2)."""

    type: Literal["l1", "l2"]

    def make(self) -> transforms.Transform:
        return transforms.Normalize(int(self.type[1]))


class RootParams(TransformParams):
    """The square root of each value, with its sign."""

    type: Literal["sqrt"] = "sqrt"

    def make(self) -> transforms.Transform:
        return transforms.Root()


class PolynomialParams(TransformParams):
    """The features, and every product of up to `degree` of them."""

    type: Literal["polynomial"] = "polynomial"
    degree: int = Field(default=2, ge=2, le=5, description="The most factors in a product.")

    @property
    def densifies(self) -> bool:
        return True

    def make(self) -> transforms.Transform:
        return transforms.Polynomial(self.degree)


_TRANSFORMS = {
    "standardize": StandardizeParams,
    "l1": NormalizeParams,
    "l2": NormalizeParams,
    "sqrt": RootParams,
    "polynomial": PolynomialParams,
}


def _as_list(given: Any) -> Any:
    return [] if given is None else [given] if isinstance(given, str | dict) else given


if TYPE_CHECKING:
    Transforms = list[TransformParams]
else:
    _One = union_of(_TRANSFORMS, "transform")
    _Many = Annotated[list[_One], Field(max_length=8)]
    Transforms = Annotated[_Many, BeforeValidator(_as_list, json_schema_input_type=_Many | _One | None)]

_Weights = dict[str, Annotated[float, Field(gt=0, le=1000)]]
ClassWeight = Annotated[
    Annotated[_Weights, Field(max_length=limits.CLASSES), Tag("weights")]
    | Annotated[Literal["balanced"], Tag("name")],
    Discriminator(lambda given: "name" if isinstance(given, str) else "weights"),
]


class Recipe(Strict):
    learner: LearnerSpec = Field(
        DEFAULT, description="A learner's name, or an object with `type` and parameters."
    )
    transform: Transforms = Field([], description="Applied to the features in order, before the learner.")
    class_weight: ClassWeight | None = Field(
        None, description='"balanced" makes rare classes count as much as common ones; or a weight by label.'
    )

    def recipe_json(self) -> str:
        """Without the other fields of a spec."""
        return self.model_dump_json(include=set(Recipe.model_fields))


@lru_cache(256)
def load_recipe(stored: bytes) -> Recipe:
    return Recipe.model_validate_json(stored)
