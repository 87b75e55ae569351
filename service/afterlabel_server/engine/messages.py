"""What the engine answers. The API sends these as they are, and documents them from these declarations."""

from typing import Annotated

from msgspec import UNSET, Meta, Struct, UnsetType

from afterlabel_server.model.calibration import Calibration
from afterlabel_server.model.challenger import Standing
from afterlabel_server.model.drift import Alert, DriftReport
from afterlabel_server.model.entries import Id, Threshold
from afterlabel_server.model.labels import Label
from afterlabel_server.model.metrics import RECENT, Evaluation, Point, Score
from afterlabel_server.model.offers import RandomShare

Version = Annotated[int, Meta(description="Rises by one for each label or other change.")]
Rebuilding = Annotated[bool | UnsetType, Meta(description="A correction is durable, but not yet in effect.")]


class Candidate(Struct, gc=False):
    label: Label
    score: float
    probability: float | None


class Prediction(Struct, gc=False):
    id: Annotated[Id | None, Meta(description="Send it with the label. Null if nothing is remembered.")]
    label: Annotated[Label | None, Meta(description="Null while the model knows no class.")]
    confidence: Annotated[float | None, Meta(description="Null until the model knows two classes.")]
    top: list[Candidate]
    version: Version


class Predictions(Struct):
    ids: list[Id] | None
    labels: list[Label | None]
    confidences: list[float | None]
    version: Version
    classes: list[Label] | UnsetType = UNSET
    scores: list[list[float]] | UnsetType = UNSET
    probabilities: list[list[float] | None] | UnsetType = UNSET


class Learned(Struct, gc=False):
    id: Id
    status: Annotated[str, Meta(extra_json_schema={"enum": ["learned", "corrected", "duplicate"]})]
    label: Label
    predicted: Annotated[Label | None, Meta(description="The answer last served for this id.")]
    correct: Annotated[bool | None, Meta(description="Null for a duplicate that had no prediction.")]
    new_class: bool
    version: Version
    rebuilding: Rebuilding = UNSET


class RowError(Struct):
    row: int
    code: str
    detail: str


class LearnedBatch(Struct):
    learned: int
    corrected: int
    duplicates: int
    skipped: list[RowError]
    mistakes: int
    version: Version
    rebuilding: Rebuilding = UNSET


class Horizons(Struct):
    pending_seconds: Annotated[
        float,
        Meta(
            description="How far back a prediction can be labelled by its id alone: the spec's retention, "
            "or less while predictions are being evicted early."
        ),
    ]
    oldest_pending_seconds: float | None
    pending_bytes: int
    evicted_early: Annotated[int, Meta(description="Predictions dropped for room before their time.")]
    history_from_version: Annotated[int, Meta(description="The log holds every label after this version.")]
    history_bytes: int


class Metrics(Evaluation):
    update_mistakes: Annotated[int, Meta(description="Mistakes of the weights as they were at each update.")]
    skipped_updates: Annotated[int, Meta(description="Labels whose update would not have been finite.")]
    recent: Annotated[Score, Meta(description=f"The latest {RECENT:,} labels.")]
    curve: list[Point]
    calibration: Calibration
    drift: DriftReport
    random_review: Annotated[RandomShare, Meta(description="Labels of what the review queue drew at random.")]
    challengers: list[Standing]
    rebuilding: bool
    pending: int
    horizons: Horizons


class Summary(Struct):
    """The few figures that listings and monitoring show, without loading the model."""

    version: Version = 0
    labelled: int = 0
    mistakes: int = 0
    skipped_updates: int = 0
    recent_accuracy: float | None = None
    baseline_accuracy: float | None = None
    learner: str = ""
    drift_alerts: int = 0
    latest_drift: Alert | None = None
    rebuilding: bool = False


class Listed(Summary, kw_only=True):
    name: str
    pending: int
    horizons: Horizons


class Listing(Struct):
    models: list[Listed]
    cursor: Annotated[str | None, Meta(description="Pass it back for the next page; null on the last.")]


class Description(Struct):
    """A model. Beside these stand all the fields of its `Spec`."""

    name: str
    classes: list[Label]
    dim: int | None
    threshold: Threshold | None
    columns: list[str] | None
    needs_vocabulary: bool
    has_vocabulary: bool
    retired: list[Label]
    aliases: Annotated[dict[str, Label], Meta(description="Old names that still lead to a class.")]
    version: Version


class ModelState(Struct):
    """Beside these stand the learner's own fields. A list by class is in the order of `classes`."""

    learner: str
    classes: list[Label]
    version: Version


class Features(Struct):
    features: list[float]


class Snapshot(Struct):
    name: str
    version: int
    kept: Annotated[bool, Meta(description="False once the history is trimmed past it.")]


class Status(Struct):
    status: str
