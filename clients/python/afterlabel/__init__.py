"""The Python SDK of afterlabel: predict now, learn when the label arrives."""

from ._async import AsyncClient, AsyncModel
from ._sync import Client, Model
from .errors import (
    AccessDenied,
    AfterlabelError,
    Conflict,
    ConnectionFailed,
    InvalidRequest,
    NotFound,
    ServerError,
    TimedOut,
    Unavailable,
)
from .results import (
    BatchFeedback,
    Evaluation,
    Feedback,
    IssuedKey,
    Key,
    Metrics,
    ModelInfo,
    ModelSummary,
    Prediction,
    Predictions,
    RowError,
)

__all__ = [
    "AccessDenied",
    "AfterlabelError",
    "AsyncClient",
    "AsyncModel",
    "BatchFeedback",
    "Client",
    "Conflict",
    "ConnectionFailed",
    "Evaluation",
    "Feedback",
    "InvalidRequest",
    "IssuedKey",
    "Key",
    "Metrics",
    "Model",
    "ModelInfo",
    "ModelSummary",
    "NotFound",
    "Prediction",
    "Predictions",
    "RowError",
    "ServerError",
    "TimedOut",
    "Unavailable",
]
