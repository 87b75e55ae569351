"""Predict or evaluate any number of rows, and join the batches' answers into one."""

from collections import Counter
from collections.abc import Callable
from typing import Any, TypeVar

from .._batching import Table
from .._interval import wilson
from .._progress import bar
from .._wire import Scope, Steps, new_id
from ..errors import AfterlabelError
from ..results import ClassMetrics, ConfusionCell, Evaluation, Label, Predictions
from . import images
from .models import info

T = TypeVar("T")
Row = list[float | None]


def predict_many(
    scope: Scope,
    /,
    features: Any,
    *,
    ids: Any = None,
    remember: bool = True,
    scores: bool = False,
    replace: bool = False,
    metadata: Any = None,
    progress: bool = True,
) -> Steps[Predictions]:
    """Answer for any number of rows.

    Args:
        features: A matrix (array, tensor, DataFrame, SciPy sparse), or any iterable of rows or of images.
        ids: One id a row; by default random ones.
        remember: Have the server keep the rows for `feedback_many`. Turn it off if no labels will come.
        scores: Also return every class's score and probability.
        replace: Allow other features for ids that were predicted before.
        metadata: One dict or None a row.
        progress: Show a bar on standard error if the work proves long.
    """
    table = Table((yield from images.examples(scope, features)), ids=ids, metadata=metadata)
    table.short_answers = not scores
    options = {"remember": remember, "scores": scores, "replace": replace}
    parts = yield from _parts(scope, "/predict/batch", table, options, Predictions, progress)
    joined = Predictions(
        ids=[id for part in parts for id in part.ids or ()] if remember or ids is not None else None,
        labels=[label for part in parts for label in part.labels],
        confidences=[confidence for part in parts for confidence in part.confidences],
        version=parts[-1].version if parts else (yield from info(scope)).version,
    )
    if scores:
        keys = list(dict.fromkeys(_key(label) for part in parts for label in part.classes or ()))
        joined.classes = [label for label, _ in keys]
        joined.scores = []
        joined.probabilities = []
        for part in parts:
            align = _aligner(part.classes or [], keys)
            joined.scores += map(align, part.scores or ())
            joined.probabilities += [None if row is None else align(row) for row in part.probabilities or ()]
    return joined


def evaluate(scope: Scope, /, features: Any, labels: Any, *, progress: bool = True) -> Steps[Evaluation]:
    """Score the model on any number of labelled rows. Nothing is learned or kept."""
    table = Table((yield from images.examples(scope, features)) | {"labels": labels})
    parts = yield from _parts(scope, "/evaluate", table, {}, Evaluation, progress)
    if len(parts) == 1:
        return parts[0]
    return add_up(parts, parts[-1].version if parts else (yield from info(scope)).version)


def _parts(
    scope: Scope, route: str, table: Table, options: dict[str, bool], shape: type[T], progress: bool
) -> Steps[list[T]]:
    parts = []
    with bar("Scoring", table.length, progress) as report:
        for batch in table:
            batch.check()
            if options.get("remember") and "ids" not in batch.columns:
                # Made here, so that a retry leaves no second set of predictions pending.
                stem = new_id()
                batch.columns["ids"] = [f"{stem}-{row}" for row in batch.rows]
            reply = yield from scope.send("POST", route, batch.columns | options)
            try:
                parts.append(reply.result(shape))
            except AfterlabelError as error:
                raise batch.locate(error) from None
            report(batch.end)
    return parts


def _key(label: T) -> tuple[T, type]:
    """True and 1 are two classes, but would be one key of a dict."""
    return label, type(label)


def _aligner(classes: list[Label], keys: list[tuple[Label, type]]) -> Callable[[Row], Row]:
    """Put a part's rows in the columns of `keys`, with None for a class that the model met later."""
    own = {_key(label): column for column, label in enumerate(classes)}
    columns = [own.get(key) for key in keys]
    return lambda row: [None if column is None else row[column] for column in columns]


def add_up(parts: list[Evaluation], version: int) -> Evaluation:
    cells: Counter[Any] = Counter()
    support: Counter[Any] = Counter()
    answered: Counter[Any] = Counter()
    for part in parts:
        for cell in part.confusion:
            cells[_key(cell.label), _key(cell.predicted)] += cell.count
        for row in part.per_class:
            support[_key(row.label)] += row.support
            answered[_key(row.label)] += row.predicted
    per_class = [
        ClassMetrics(
            label=key[0],
            support=count,
            predicted=answered[key],
            precision=_ratio(cells[key, key], answered[key]),
            recall=_ratio(cells[key, key], count),
            f1=_ratio(2 * cells[key, key], count + answered[key]),
        )
        for key, count in support.items()
    ]
    labelled = sum(part.labelled for part in parts)
    mistakes = sum(part.mistakes for part in parts)
    recalls = [row.recall for row in per_class if row.recall is not None]
    return Evaluation(
        labelled=labelled,
        mistakes=mistakes,
        accuracy=_ratio(labelled - mistakes, labelled),
        accuracy_interval=wilson(labelled - mistakes, labelled),
        balanced_accuracy=_ratio(sum(recalls), len(recalls)),
        baseline_accuracy=_ratio(max(support.values(), default=0), labelled),
        per_class=per_class,
        confusion=[ConfusionCell(label[0], answer[0], count) for (label, answer), count in cells.items()],
        version=version,
    )


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None
