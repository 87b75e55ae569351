"""The bodies of the data routes, declared once for both decoding and the OpenAPI document.

Fields that may be large are kept raw and decoded one row at a time: that names the row at fault, and refuses
an oversized list before it is built.
"""

from typing import TYPE_CHECKING, Annotated, Any, Literal

import msgspec
from msgspec import Meta, Raw, Struct

from afterlabel_server import limits


def _stated(**keywords: Any) -> Meta:
    """Limits for the document alone. Later checks enforce them, with messages that name the remedy."""
    return Meta(extra_json_schema=keywords)


_INT64 = {"minimum": -(2**63), "maximum": 2**63 - 1}
_Value = Annotated[float, _stated(minimum=-limits.MAGNITUDE, maximum=limits.MAGNITUDE)]
_BASE64 = "^[A-Za-z0-9+/]+={0,2}$"

WireLabel = Annotated[
    Annotated[str, _stated(minLength=1, maxLength=limits.LABEL_CHARS)]
    | Annotated[int, _stated(**_INT64)]
    | Annotated[float, _stated(multipleOf=1, **_INT64)]
    | bool,
    Meta(description=f"Text of up to {limits.LABEL_CHARS} characters, an integer or a boolean."),
]
WireId = (
    Annotated[str, Meta(min_length=1, max_length=limits.ID_CHARS)]
    | Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)]
)
Weight = Annotated[float, Meta(gt=0, le=limits.WEIGHT, description="How much the example counts.")]
Source = Annotated[str, Meta(max_length=limits.LABEL_CHARS, description="Who or what gave the label.")]
WireImage = Annotated[
    str,
    _stated(minLength=4, pattern=_BASE64, contentEncoding="base64"),
    Meta(description="An image file in base64."),
]
WireMetadata = Annotated[
    dict[str, Any] | None,
    Meta(description=f"Up to {limits.METADATA_BYTES:,} bytes that help to recognise the example."),
]


class SparseFeatures(Struct, forbid_unknown_fields=True):
    """The non-zero features. `dim` fixes the model's size, if it has none yet."""

    indices: Annotated[
        list[Annotated[int, Meta(ge=0, lt=limits.SPARSE_DIM)]],
        _stated(uniqueItems=True, maxItems=limits.SPARSE_VALUES),
    ]
    values: Annotated[list[_Value], _stated(maxItems=limits.SPARSE_VALUES)]
    dim: Annotated[int, Meta(ge=1, le=limits.SPARSE_DIM)] | None = None


WireFeatures = Annotated[
    Annotated[list[_Value], _stated(minItems=1, maxItems=limits.DENSE_DIM)]
    | Annotated[str, _stated(minLength=8, pattern=_BASE64, contentEncoding="base64")]
    | SparseFeatures,
    Meta(description="An array of numbers, base64 of little-endian float32, or the sparse form."),
]


class MatrixFeatures(Struct, forbid_unknown_fields=True):
    """Dense rows in one piece, which is the fastest form of a batch."""

    dim: Annotated[int, Meta(ge=1, le=limits.DENSE_DIM)]
    values: Annotated[
        Raw,
        _stated(type="string", minLength=4, pattern=_BASE64, contentEncoding="base64"),
        Meta(
            description="Base64 of row after row: little-endian float32, or with a `palette` one byte a value."
        ),
    ]
    palette: Annotated[
        Annotated[list[_Value], Meta(min_length=1, max_length=256)] | None,
        Meta(description="The number that each byte stands for."),
    ] = None


def _raw(shape: Any) -> Any:
    (schema,), _ = msgspec.json.schema_components([shape], ref_template="#/components/schemas/{name}")
    return Annotated[Raw, Meta(extra_json_schema=schema)]


def _column(item: Any) -> Any:
    return Annotated[list[item], Meta(min_length=1, max_length=limits.BATCH_ROWS)]


if TYPE_CHECKING:
    Image = Raw
    Images = Raw
    OptionalFeatures = Raw
    OptionalRows = Raw
    Labels = Raw
    Ids = Raw
    Weights = Raw
    Metadata = Raw
    Metadatas = Raw
else:
    Image, Images = _raw(WireImage | None), _raw(_column(WireImage) | None)
    OptionalFeatures = _raw(WireFeatures | None)
    OptionalRows = _raw(_column(WireFeatures) | MatrixFeatures | None)
    Labels = _raw(_column(WireLabel))
    Ids, Weights = _raw(_column(WireId) | None), _raw(_column(Weight) | None)
    Metadata, Metadatas = _raw(WireMetadata), _raw(_column(WireMetadata) | None)

Correct = Annotated[
    bool, Meta(description="If the id has another label, make it as if it had always had this.")
]
Wait = Annotated[bool, Meta(description="Wait up to 15 s for a correction to take effect.")]
Remember = Annotated[bool, Meta(description="Keep the features, so that the label needs only the id.")]
Replace = Annotated[bool, Meta(description="Let an id stand for other features than before.")]


class PredictBody(Struct, forbid_unknown_fields=True):
    """`features` or `image`."""

    features: OptionalFeatures = msgspec.field(default_factory=Raw)
    image: Image = msgspec.field(default_factory=Raw)
    id: WireId | None = None
    metadata: Metadata = msgspec.field(default_factory=Raw)
    top: Annotated[int, Meta(ge=0, le=limits.CLASSES, description="How many classes to list.")] = 3
    remember: Remember = True
    replace: Replace = False


class FeedbackBody(Struct, forbid_unknown_fields=True):
    """`label`, and `id` or `features` or both."""

    label: WireLabel
    id: WireId | None = None
    features: OptionalFeatures = msgspec.field(default_factory=Raw)
    image: Image = msgspec.field(default_factory=Raw)
    weight: Weight = 1.0
    source: Source | None = None
    metadata: Metadata = msgspec.field(default_factory=Raw)
    replace: Correct = False
    wait: Wait = True


class PredictBatchBody(Struct, forbid_unknown_fields=True):
    features: OptionalRows = msgspec.field(default_factory=Raw)
    images: Images = msgspec.field(default_factory=Raw)
    ids: Ids = msgspec.field(default_factory=Raw)
    metadata: Metadatas = msgspec.field(default_factory=Raw)
    remember: Remember = True
    replace: Replace = False
    scores: Annotated[bool, Meta(description="Also answer every class's score and probability.")] = False


class FeedbackBatchBody(Struct, forbid_unknown_fields=True):
    """`labels`, and `ids` or `features` or both, all of one length.

    With `on_error` set to `skip`, a row that breaks this schema is listed in `skipped` and the rest are learned.
    """

    labels: Labels
    ids: Ids = msgspec.field(default_factory=Raw)
    features: OptionalRows = msgspec.field(default_factory=Raw)
    images: Images = msgspec.field(default_factory=Raw)
    weights: Weights = msgspec.field(default_factory=Raw)
    source: Source | None = None
    metadata: Metadatas = msgspec.field(default_factory=Raw)
    replace: Correct = False
    wait: Wait = True
    on_error: Literal["refuse", "skip"] = "refuse"


class EvaluateBody(Struct, forbid_unknown_fields=True):
    labels: Labels
    features: OptionalRows = msgspec.field(default_factory=Raw)
    images: Images = msgspec.field(default_factory=Raw)


class FeaturesBody(Struct, forbid_unknown_fields=True):
    image: Image


class VocabularyBody(Struct, forbid_unknown_fields=True):
    images: Images


EITHER: dict[type[Struct], tuple[str, ...]] = {
    PredictBody: ("features", "image"),
    FeedbackBody: ("id", "features", "image"),
    PredictBatchBody: ("features", "images"),
    FeedbackBatchBody: ("ids", "features", "images"),
    EvaluateBody: ("features", "images"),
    FeaturesBody: ("image",),
    VocabularyBody: ("images",),
}
"""Fields of which a body needs at least one."""
