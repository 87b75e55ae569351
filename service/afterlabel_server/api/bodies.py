"""The bodies of the data routes, declared once for both decoding and the OpenAPI document.

Fields that may be large are kept raw and decoded one row at a time: that names the row at fault, and refuses
an oversized list before it is built.
"""

from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
from msgspec import Meta, Raw, Struct

from afterlabel_server import limits

WireLabel = Annotated[
    str | int | float | bool,
    Meta(description=f"Text of up to {limits.LABEL_CHARS} characters, an integer or a boolean."),
]
WireId = (
    Annotated[str, Meta(min_length=1, max_length=limits.ID_CHARS)]
    | Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
)
Weight = Annotated[float, Meta(gt=0, le=limits.WEIGHT, description="How much the example counts.")]
Source = Annotated[str, Meta(max_length=limits.LABEL_CHARS, description="Who or what gave the label.")]


class SparseFeatures(Struct, forbid_unknown_fields=True):
    """The non-zero features. `dim` fixes the model's size, if it has none yet."""

    indices: list[Annotated[int, Meta(ge=0, lt=limits.SPARSE_DIM)]]
    values: list[float]
    dim: Annotated[int, Meta(ge=1, le=limits.SPARSE_DIM)] | None = None


WireFeatures = Annotated[
    list[float] | str | SparseFeatures,
    Meta(description="An array of numbers, base64 of little-endian float32, or the sparse form."),
]


def _raw(shape: Any) -> Any:
    (schema,), _ = msgspec.json.schema_components([shape], ref_template="#/components/schemas/{name}")
    return Annotated[Raw, Meta(extra_json_schema=schema)]


def _column(item: Any) -> Any:
    return _raw(Annotated[list[item], Meta(min_length=1, max_length=limits.BATCH_ROWS)])


if TYPE_CHECKING:
    Features = Raw
    Rows = Raw
    Labels = Raw
    Ids = Raw
    Weights = Raw
else:
    Features, Rows, Labels = _raw(WireFeatures), _column(WireFeatures), _column(WireLabel)
    Ids, Weights = _column(WireId), _column(Weight)

Remember = Annotated[bool, Meta(description="Keep the features, so that the label needs only the id.")]
Replace = Annotated[bool, Meta(description="Let an id stand for other features than before.")]


class PredictBody(Struct, forbid_unknown_fields=True):
    features: Features
    id: WireId | None = None
    top: Annotated[int, Meta(ge=0, le=limits.CLASSES, description="How many classes to list.")] = 3
    remember: Remember = True
    replace: Replace = False


class FeedbackBody(Struct, forbid_unknown_fields=True):
    """`label`, and `id` or `features` or both."""

    label: WireLabel
    id: WireId | None = None
    features: Features = msgspec.field(default_factory=Raw)
    weight: Weight = 1.0
    source: Source | None = None


class PredictBatchBody(Struct, forbid_unknown_fields=True):
    features: Rows
    ids: Ids = msgspec.field(default_factory=Raw)
    remember: Remember = True
    replace: Replace = False
    scores: Annotated[bool, Meta(description="Also answer every class's score and probability.")] = False


class FeedbackBatchBody(Struct, forbid_unknown_fields=True):
    """`labels`, and `ids` or `features` or both."""

    labels: Labels
    ids: Ids = msgspec.field(default_factory=Raw)
    features: Rows = msgspec.field(default_factory=Raw)
    weights: Weights = msgspec.field(default_factory=Raw)
    source: Source | None = None
    on_error: Literal["refuse", "skip"] = "refuse"


class EvaluateBody(Struct, forbid_unknown_fields=True):
    features: Rows
    labels: Labels
