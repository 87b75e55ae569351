"""What the calls return. Fields that a newer server adds are ignored."""

from typing import Any, TypeAlias

from msgspec import Struct, field

Label: TypeAlias = str | int | bool
Id: TypeAlias = str | int


class Candidate(Struct):
    label: Label
    score: float
    probability: float | None = None


class Prediction(Struct):
    """An answer. Pass it to `feedback`, here or pickled to another process, when the label arrives."""

    id: Id | None
    label: Label | None
    confidence: float | None
    top: list[Candidate]
    version: int
    # The field with the features or the image as it was sent, for when the server does not hold them.
    _features: Any = None
    _remembered: bool = True

    def __repr__(self) -> str:
        return f"Prediction(id={self.id!r}, label={self.label!r}, confidence={self.confidence})"


class Predictions(Struct, kw_only=True):
    """Answers for many rows. The columns of `scores` and `probabilities` follow `classes`."""

    ids: list[Id] | None = None
    labels: list[Label | None]
    confidences: list[float | None]
    version: int
    classes: list[Label] | None = None
    scores: list[list[float | None]] | None = None
    probabilities: list[list[float | None] | None] | None = None  # a row is None until two classes are known


class Feedback(Struct, kw_only=True):
    """What became of a label. `status` is `learned`, `corrected`, or `duplicate` if it had been learned already."""

    id: Id | None = None
    status: str
    label: Label
    predicted: Label | None = None
    correct: bool | None = None
    new_class: bool = False
    version: int
    rebuilding: bool = False  # a correction is durable, but not yet in effect


class RowError(Struct):
    row: int
    code: str
    detail: str


class BatchFeedback(Struct):
    learned: int
    duplicates: int
    skipped: list[RowError]
    mistakes: int
    version: int
    corrected: int = 0
    rebuilding: bool = False


class ClassMetrics(Struct):
    label: Label
    support: int
    predicted: int
    precision: float | None
    recall: float | None
    f1: float | None


class ConfusionCell(Struct):
    label: Label
    predicted: Label | None
    count: int


class Evaluation(Struct):
    """How answers compare with labels. A ratio is None when it is undefined."""

    labelled: int
    mistakes: int
    accuracy: float | None
    accuracy_interval: tuple[float, float] | None
    balanced_accuracy: float | None
    baseline_accuracy: float | None
    per_class: list[ClassMetrics]
    confusion: list[ConfusionCell]
    version: int


class Recent(Struct):
    labelled: int
    mistakes: int
    accuracy: float | None


class CurvePoint(Recent):
    recent_accuracy: float | None


class Horizons(Struct):
    pending_seconds: float | None
    oldest_pending_seconds: float | None
    pending_bytes: int
    evicted_early: int
    history_from_version: int | None
    history_bytes: int


class CalibrationBin(Struct):
    count: int
    confidence: float
    accuracy: float


class Calibration(Struct):
    error: float | None
    bins: list[CalibrationBin]


class Threshold(Struct):
    label: Label
    probability: float


class DriftAlert(Struct):
    version: int
    at: float  # Unix time
    labelled: int


class Drift(Struct):
    alerts: int
    latest: DriftAlert | None


class RandomReview(Recent):
    """The labels of what the review queue drew at random: a fair sample, unlike those chosen by doubt."""

    accuracy_interval: tuple[float, float] | None


class Comparison(Struct):
    """On `wins` examples only the challenger was right, and on `losses` only the champion."""

    labelled: int
    champion_accuracy: float | None
    challenger_accuracy: float | None
    wins: int
    losses: int
    p_value: float
    verdict: str  # "better", "worse" or "undecided"


class Challenger(Struct):
    name: str
    recipe: dict[str, Any]
    status: str  # "learning_history", "live" or "failed"
    failure: str | None
    overall: Comparison
    recent: Comparison


class Metrics(Evaluation):
    """The record of the answers that the model gave before it saw their labels."""

    update_mistakes: int
    skipped_updates: int
    recent: Recent
    curve: list[CurvePoint]
    calibration: Calibration
    drift: Drift
    random_review: RandomReview
    challengers: list[Challenger]
    rebuilding: bool
    pending: int
    horizons: Horizons


class ModelSummary(Struct):
    """One line of a listing."""

    name: str
    version: int
    learner: str
    labelled: int
    mistakes: int
    skipped_updates: int
    recent_accuracy: float | None
    baseline_accuracy: float | None
    drift_alerts: int
    latest_drift: DriftAlert | None
    rebuilding: bool
    pending: int
    horizons: Horizons


class ModelInfo(Struct):
    """A model's spec with its defaults filled in, and the `classes` and `dim` that it knows now."""

    name: str
    version: int
    learner: dict[str, Any]
    classes: list[Label]
    retired: list[Label]
    aliases: dict[str, Label]
    dim: int | None
    transform: list[dict[str, Any]]
    class_weight: str | dict[str, float] | None
    threshold: Threshold | None
    new_classes: str
    seed: int
    retention: dict[str, Any]
    columns: list[str] | None = None
    image: dict[str, Any] | None = None
    needs_vocabulary: bool = False
    has_vocabulary: bool = False
    from_: str | None = field(default=None, name="from")


class Key(Struct):
    """An API key that is limited to `permissions` on the models whose names start with `prefix`."""

    id: str
    name: str
    prefix: str
    permissions: list[str]
    created: float  # Unix time


class IssuedKey(Key):
    """A new key with its secret, `key`, which the server cannot show again."""

    key: str

    def __repr__(self) -> str:
        return f"IssuedKey(id={self.id!r}, prefix={self.prefix!r}, permissions={self.permissions})"
