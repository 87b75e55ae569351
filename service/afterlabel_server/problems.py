"""The one error type that callers see, and the table of its codes."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any

STATUS = {
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "model_not_found": 404,
    "prediction_not_found": 404,
    "key_not_found": 404,
    "snapshot_not_found": 404,
    "challenger_not_found": 404,
    "method_not_allowed": 405,
    "spec_conflict": 409,
    "id_conflict": 409,
    "label_conflict": 409,
    "idempotency_conflict": 409,
    "history_trimmed": 409,
    "vocabulary_missing": 409,
    "class_conflict": 409,
    "snapshot_conflict": 409,
    "challenger_not_ready": 409,
    "too_large": 413,
    "invalid_request": 422,
    "invalid_features": 422,
    "dimension_mismatch": 422,
    "unknown_class": 422,
    "invalid_image": 422,
    "invalid_export": 422,
    "overloaded": 429,
    "internal_error": 500,
    "store_unavailable": 503,
    "model_damaged": 503,
    "model_incomplete": 503,
}


class Problem(Exception):
    """A refusal. `detail` names the field, the cause and the remedy; `extra` joins the problem document."""

    def __init__(self, code: str, detail: str, **extra: Any) -> None:
        super().__init__(code, detail)
        self.code = code
        self.status = STATUS[code]
        self.detail = detail
        self.extra = extra
        self.headers: dict[str, str] = {}

    def __str__(self) -> str:
        return self.detail


def suggest(word: str, valid: Iterable[str]) -> str:
    """A remedy for a misspelt name: the nearest valid one, or else all of them."""
    names = list(valid)
    nearest = get_close_matches(word[:100].lower(), names, n=1, cutoff=0.5)
    return f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(names)}"
