"""Learn any number of rows, a batch at a time."""

from typing import Any, Literal

from .._batching import MAX_IDS, Batch, Table
from .._progress import bar
from .._wire import Scope, Steps, invalid
from ..errors import AfterlabelError, ConnectionFailed, ServerError
from ..results import BatchFeedback, Predictions
from . import images, rebuilds
from .models import info

OnError = Literal["raise", "skip"]


def learn_many(
    scope: Scope,
    /,
    features: Any,
    labels: Any,
    *,
    ids: Any = None,
    shuffle: bool = False,
    weights: Any = None,
    source: str | None = None,
    metadata: Any = None,
    replace: bool = False,
    wait: bool = True,
    on_error: OnError = "raise",
    progress: bool = True,
) -> Steps[BatchFeedback]:
    """Learn rows in the order given. On failure, the error's `learned` says how many were learned.

    Args:
        features: A matrix (array, tensor, DataFrame, SciPy sparse), or any iterable of rows or of images.
        labels: One label a row.
        ids: One id a row. With ids, sending the same input again learns no row twice.
        shuffle: Learn in an order drawn from the model's seed, as data sorted by class needs.
            An iterator is read into memory first.
        weights: One weight a row.
        source: Who or what gave the labels.
        metadata: One dict or None a row.
        replace: Correct the ids that have another label.
        wait: Return only once the corrections are in effect.
        on_error: `"skip"` learns the good rows and lists the others in `skipped`.
        progress: Show a bar on standard error if the work proves long.
    """
    columns = {"features": features, "labels": labels}
    return _learn(
        scope,
        columns,
        {"ids": ids, "weights": weights, "metadata": metadata},
        source,
        replace,
        wait,
        on_error,
        progress,
        shuffle,
    )


def feedback_many(
    scope: Scope,
    /,
    ids: Any,
    labels: Any,
    *,
    features: Any = None,
    weights: Any = None,
    source: str | None = None,
    metadata: Any = None,
    replace: bool = False,
    wait: bool = True,
    on_error: OnError = "raise",
    progress: bool = True,
) -> Steps[BatchFeedback]:
    """Give the labels of earlier predictions, by their ids or by the result of `predict_many`.

    With `features`, rows that the server has forgotten are learned too. The rest is as in `learn_many`.
    """
    columns = {"ids": ids.ids if isinstance(ids, Predictions) else ids, "labels": labels}
    return _learn(
        scope,
        columns,
        {"features": features, "weights": weights, "metadata": metadata},
        source,
        replace,
        wait,
        on_error,
        progress,
    )


def _learn(
    scope: Scope,
    required: dict[str, Any],
    optional: dict[str, Any],
    source: str | None,
    replace: bool,
    wait: bool,
    on_error: OnError,
    progress: bool,
    shuffle: bool = False,
) -> Steps[BatchFeedback]:
    total = BatchFeedback(learned=0, duplicates=0, skipped=[], mistakes=0, version=-1)
    options: dict[str, Any] = {} if source is None else {"source": source}
    if replace:
        options |= {"replace": True, "wait": False}
    done = sent = 0
    try:
        if on_error == "skip":
            options["on_error"] = on_error
        elif on_error != "raise":
            raise invalid(f"on_error must be 'raise' or 'skip', not {on_error!r}")
        if "features" in required:
            required = (yield from images.examples(scope, required.pop("features"))) | required
        else:
            optional = (yield from images.examples(scope, optional.pop("features"))) | optional
        table = Table(required, **optional)
        # Corrections move no features, and each batch of them starts a rebuild.
        if not replace and "ids" in required and "images" not in optional and optional["features"] is None:
            table.most_rows = MAX_IDS
        if shuffle:
            table.shuffle((yield from info(scope)).seed)
        with bar("Learning", table.length, progress) as report:
            for batch in table:
                if on_error == "raise":
                    batch.check()
                total.skipped += batch.faults
                if batch.rows:
                    sent = batch.end
                    yield from _add(scope, batch, options, total)
                done = batch.end
                report(done)
    except BaseException as error:
        _account(error, total.learned, done, sent, shuffle)
        raise
    total.skipped.sort(key=lambda fault: fault.row)
    if total.version < 0:
        total.version = (yield from info(scope)).version
    if total.rebuilding and wait:
        yield from rebuilds.wait(scope, total.version, progress=progress)
        total.rebuilding = False
    return total


def _add(scope: Scope, batch: Batch, options: dict[str, Any], total: BatchFeedback) -> Steps[None]:
    reply = yield from scope.send("POST", "/feedback/batch", batch.columns | options, once=True)
    try:
        part = reply.result(BatchFeedback)
    except AfterlabelError as error:
        raise batch.locate(error) from None
    if reply.resent and not (part.learned or part.corrected):
        # These rows are duplicates of the attempt whose answer was lost.
        part.learned, part.duplicates = part.duplicates, 0
    total.learned += part.learned
    total.corrected += part.corrected
    total.rebuilding |= part.rebuilding
    total.duplicates += part.duplicates
    total.mistakes += part.mistakes
    total.skipped += batch.renumber(part.skipped)
    total.version = part.version


def _account(error: BaseException, learned: int, done: int, sent: int, shuffled: bool) -> None:
    """Say how far the work came, also when the cause is Ctrl-C or the caller's own iterator."""
    refused = isinstance(error, AfterlabelError) and not isinstance(error, ConnectionFailed | ServerError)
    note = f"{learned} rows were learned"
    if shuffled:
        note += " in shuffled order; with `ids`, the same call goes on from there"
    elif sent > done and not refused:
        note += f", and rows {done} to {sent - 1} were sent but not acknowledged, so they may be too"
    else:
        note += f", and none from row {done} on"
    if isinstance(error, AfterlabelError):
        error.learned, error.resume_at = learned, None if shuffled else done
        error.detail = f"{error.detail.rstrip('.')}. {note}"
    else:
        error.add_note(f"afterlabel: {note}")
