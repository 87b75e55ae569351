"""One exception tree. The class says what kind of remedy applies, and `code` says exactly what happened."""

from .results import RowError


class AfterlabelError(Exception):
    """The root of the tree.

    Attributes:
        code: A stable name, such as `dimension_mismatch`.
        detail: The cause and the remedy.
        status: The HTTP status, or None if the server gave no answer.
        errors: The rows at fault in a refused batch, numbered from 0 over the whole input.
        learned: After `learn_many` or `feedback_many`, the rows known to be learned before the failure.
        resume_at: After the same calls, the first row that the server has not acknowledged.
    """

    def __init__(self, code: str, detail: str, status: int | None = None) -> None:
        super().__init__(code, detail, status)
        self.code = code
        self.detail = detail
        self.status = status
        self.errors: list[RowError] = []
        self.learned: int | None = None
        self.resume_at: int | None = None

    def __str__(self) -> str:
        return f"{self.detail} [{self.code}]"


class InvalidRequest(AfterlabelError, ValueError):
    """The input is wrong or too large (413, 422), as found by the server or before sending."""


class AccessDenied(AfterlabelError):
    """The API key is missing, wrong or not allowed to do this (401, 403)."""


class NotFound(AfterlabelError):
    """The model or the prediction does not exist (404)."""


class Conflict(AfterlabelError):
    """The request contradicts an earlier one (409)."""


class ServerError(AfterlabelError):
    """The server failed, or what answered is not afterlabel."""


class Unavailable(ServerError):
    """The server was still overloaded or out of service after the retries (429, 502, 503, 504)."""


class ConnectionFailed(AfterlabelError):
    """No whole answer came, even after the retries. The request may have taken effect."""


class TimedOut(ConnectionFailed):
    """No answer came in time."""
