"""The routes that change a model other than by a label: classes, retraction, rollback and challengers."""

from datetime import datetime
from functools import partial
from typing import Annotated, Self

from fastapi import APIRouter, Body, Depends, Header, Path, Query, Request, Response
from pydantic import AwareDatetime, BeforeValidator, Field, model_validator

from afterlabel_server import limits
from afterlabel_server.api.access import PRINTABLE, model_name
from afterlabel_server.api.openapi import answers
from afterlabel_server.api.replies import json_response
from afterlabel_server.api.routes import MODEL, Name, TheEngine
from afterlabel_server.engine import edits, reports
from afterlabel_server.engine.edits import Caller, Decide
from afterlabel_server.engine.messages import Description, Snapshot
from afterlabel_server.engine.rebuilder import LONGEST_WAIT, Rebuild
from afterlabel_server.engine.repairs import Changed, Wanted
from afterlabel_server.learners import Strict
from afterlabel_server.model.challenger import Standing
from afterlabel_server.model.labels import Label, clean
from afterlabel_server.model.recipe import Recipe
from afterlabel_server.problems import Problem

router = APIRouter(tags=["repair"])
CHANGED = answers(Changed)
Version = Annotated[int, Field(ge=0, lt=2**63)]
Given = Annotated[Label | float, Field(description="A class's label.")]
Wait = Annotated[bool, Query(description=f"Wait up to {LONGEST_WAIT:g} s for the change to take effect.")]


async def _caller(
    request: Request,
    idempotency_key: Annotated[
        str,
        Header(max_length=limits.ID_CHARS, description="A request that is repeated with it changes nothing."),
    ] = "",
) -> Caller:
    asked = f"{request.method} {request.scope['path']}".encode() + await request.body()
    return Caller(request.scope["by"], idempotency_key or None, asked)


async def _title(
    title: Annotated[str, Path(description="Percent-encoded, with the rules of a model's name.")],
) -> str:
    return model_name(title)


Who = Annotated[Caller, Depends(_caller)]
Title = Annotated[str, Depends(_title)]


class _Editor:
    def __init__(self, engine: TheEngine, name: Name, caller: Who, wait: Wait) -> None:
        self.apply = partial(engine.repairs.edit, name, caller=caller, wait=wait)

    async def __call__(self, decide: Decide) -> Response:
        return json_response(await self.apply(decide))


async def _editor(engine: TheEngine, name: Name, caller: Who, wait: Wait = True) -> _Editor:
    return _Editor(engine, name, caller, wait)


Edit = Annotated[_Editor, Depends(_editor)]


class ThresholdRequest(Strict):
    label: Given
    probability: float = Field(
        gt=0, lt=1, description="It is the answer exactly when it is this likely or more."
    )


@router.put(f"{MODEL}/threshold", responses=answers(Description))
async def set_threshold(
    engine: TheEngine,
    name: Name,
    edit: Edit,
    wanted: Annotated[ThresholdRequest, Body(examples=[{"label": "cat", "probability": 0.2}])],
) -> Response:
    """Trade precision for recall on one class, from the next prediction on. Learning is not affected."""
    await edit(partial(edits.set_threshold, wanted=(clean(wanted.label, "label"), wanted.probability)))
    return json_response(await engine.describe(name))


@router.delete(f"{MODEL}/threshold", responses=answers(Description))
async def clear_threshold(engine: TheEngine, name: Name, edit: Edit) -> Response:
    """Answer the class with the best score again."""
    await edit(partial(edits.set_threshold, wanted=None))
    return json_response(await engine.describe(name))


class ColumnsRequest(Strict):
    columns: list[Annotated[str, Field(max_length=limits.COLUMN_CHARS, pattern=PRINTABLE)]] = Field(
        min_length=1, max_length=limits.DENSE_DIM, json_schema_extra={"uniqueItems": True}
    )

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if len(set(self.columns)) < len(self.columns):
            raise ValueError("a name stands twice in `columns`")
        return self


@router.put(f"{MODEL}/columns", responses=answers(Description))
async def name_columns(
    engine: TheEngine,
    name: Name,
    edit: Edit,
    wanted: Annotated[ColumnsRequest, Body(examples=[{"columns": ["width", "height", "weight"]}])],
) -> Response:
    """Name the features once, so that a table with its columns in another order can be read rightly."""
    await edit(partial(edits.name_columns, columns=wanted.columns))
    return json_response(await engine.describe(name))


class ClassRequest(Strict):
    label: Given


class RenameRequest(ClassRequest):
    to: Given


class MergeRequest(ClassRequest):
    into: Given


@router.post(f"{MODEL}/classes/add", responses=CHANGED)
async def add_class(
    edit: Edit, wanted: Annotated[ClassRequest, Body(examples=[{"label": "fox"}])]
) -> Response:
    """Add a class, also where new ones are refused, or bring a retired one back."""
    return await edit(partial(edits.add_class, label=clean(wanted.label, "label")))


@router.post(f"{MODEL}/classes/rename", responses=CHANGED)
async def rename_class(
    edit: Edit, wanted: Annotated[RenameRequest, Body(examples=[{"label": "cat", "to": "feline"}])]
) -> Response:
    """Answer a class under another name. The old one stays as an alias."""
    return await edit(
        partial(edits.rename_class, label=clean(wanted.label, "label"), to=clean(wanted.to, "to"))
    )


@router.post(f"{MODEL}/classes/merge", responses=CHANGED)
async def merge_classes(
    edit: Edit, wanted: Annotated[MergeRequest, Body(examples=[{"label": "cat", "into": "dog"}])]
) -> Response:
    """Make it as if every label of one class had been of the other. The old name stays as an alias."""
    label, into = clean(wanted.label, "label"), clean(wanted.into, "into")
    return await edit(partial(edits.merge_classes, label=label, into=into))


@router.post(f"{MODEL}/classes/retire", responses=CHANGED)
async def retire_class(
    edit: Edit, wanted: Annotated[ClassRequest, Body(examples=[{"label": "cat"}])]
) -> Response:
    """Stop answering a class and taking its labels. Its history stays."""
    return await edit(partial(edits.retire_class, label=clean(wanted.label, "label")))


Id = (
    Annotated[str, Field(min_length=1, max_length=limits.ID_CHARS)]
    | Annotated[int, Field(ge=-(2**63), lt=2**63)]
)
# Pydantic's own parser would take any number too, and read a large one as milliseconds.
_Iso = Annotated[
    AwareDatetime,
    BeforeValidator(lambda given: datetime.fromisoformat(given if isinstance(given, str) else "")),
]
Time = Annotated[float, Field(ge=0, le=1e11)] | _Iso


class RetractRequest(Strict):
    """The labels that meet every given condition. Ranges include both ends."""

    ids: list[Id] | None = Field(None, min_length=1, max_length=limits.BATCH_ROWS)
    source: str | None = Field(None, max_length=limits.LABEL_CHARS)
    from_version: Version | None = None
    to_version: Version | None = None
    since: Time | None = Field(None, description="Unix time, or ISO 8601 with a zone.")
    until: Time | None = None
    dry_run: bool = Field(False, description="Only count them.")

    @model_validator(mode="after")
    def _selects(self) -> Self:
        if self.wanted() == Wanted():
            raise ValueError("give `ids`, `source`, `from_version`, `to_version`, `since` or `until`")
        "".join(map(str, [self.source, *(self.ids or ())])).encode()  # refuses a lone surrogate
        return self

    def wanted(self) -> Wanted:
        return Wanted(
            self.ids, self.source, self.from_version, self.to_version, *map(_micro, (self.since, self.until))
        )


def _micro(time: float | datetime | None) -> int | None:
    return None if time is None else round((time.timestamp() if isinstance(time, datetime) else time) * 1e6)


@router.post(f"{MODEL}/retract", responses=CHANGED)
async def retract(
    engine: TheEngine,
    name: Name,
    caller: Who,
    request: Request,
    wanted: Annotated[RetractRequest, Body(examples=[{"source": "night shift", "dry_run": True}])],
    wait: Wait = True,
) -> Response:
    """Make it as if these labels had never come. Their ids wait for a label again."""
    if request.scope["key"] and wanted.ids is None:
        raise Problem("forbidden", "Only the admin key may retract without `ids`.")
    return json_response(
        await engine.repairs.retract(name, wanted.wanted(), caller, dry_run=wanted.dry_run, wait=wait)
    )


class RollbackRequest(Strict):
    to: Version | Annotated[str, Field(max_length=limits.NAME_CHARS, pattern=PRINTABLE)] = Field(
        description="A version, or a snapshot's name."
    )
    dry_run: bool = Field(False, description="Only count the labels that it would take back.")


@router.post(f"{MODEL}/rollback", responses=CHANGED)
async def roll_back(
    engine: TheEngine,
    name: Name,
    caller: Who,
    wanted: Annotated[RollbackRequest, Body(examples=[{"to": 1}])],
    wait: Wait = True,
) -> Response:
    """Make the model what it was. This is itself a new version; rolling back to the one before undoes it."""
    return json_response(
        await engine.repairs.roll_back(name, wanted.to, caller, dry_run=wanted.dry_run, wait=wait)
    )


@router.get(f"{MODEL}/rebuild", responses=answers(Rebuild))
async def rebuild_status(
    engine: TheEngine,
    name: Name,
    wait: Annotated[float, Query(ge=0, le=LONGEST_WAIT, description="Seconds to wait for it to end.")] = 0,
    version: Annotated[int | None, Query(ge=0, description="Wait only for the edits up to here.")] = None,
) -> Response:
    """Whether edits wait for a rebuild, and how far that has come."""
    return json_response(await engine.rebuilder.wait(name, version, wait))


class SnapshotRequest(Strict):
    version: Version | None = Field(None, description="By default the newest.")


@router.put(f"{MODEL}/snapshots/{{title}}", responses=answers(Snapshot))
async def save_snapshot(
    engine: TheEngine,
    name: Name,
    title: Title,
    edit: Edit,
    wanted: Annotated[SnapshotRequest, Body(default_factory=SnapshotRequest, examples=[{}])],
) -> Response:
    """Give a version a name. A name that is taken keeps its version."""
    await edit(partial(edits.name_version, name=title, version=wanted.version))
    return json_response(
        Snapshot(title, await engine.look(name, partial(edits.version_named, to=title)), True)
    )


@router.delete(f"{MODEL}/snapshots/{{title}}", status_code=204)
async def delete_snapshot(title: Title, edit: Edit) -> None:
    await edit(partial(edits.forget_name, name=title))


@router.get(f"{MODEL}/snapshots", responses=answers(list[Snapshot]))
async def list_snapshots(engine: TheEngine, name: Name) -> Response:
    return json_response(await engine.look(name, reports.snapshots))


@router.put(f"{MODEL}/challengers/{{title}}", responses=CHANGED)
async def add_challenger(
    title: Title, edit: Edit, recipe: Annotated[Recipe, Body(examples=[{"learner": "logistic"}])]
) -> Response:
    """Have another learner learn the kept history, and then every label beside the champion."""
    return await edit(partial(edits.challenge, name=title, recipe=recipe))


@router.delete(f"{MODEL}/challengers/{{title}}", responses=CHANGED)
async def remove_challenger(title: Title, edit: Edit) -> Response:
    return await edit(partial(edits.dismiss, name=title))


@router.post(f"{MODEL}/challengers/{{title}}/promote", responses=CHANGED)
async def promote_challenger(title: Title, edit: Edit) -> Response:
    """The challenger answers from now on, and the champion takes its place and name."""
    return await edit(partial(edits.promote, name=title))


@router.get(f"{MODEL}/challengers", responses=answers(list[Standing]))
async def list_challengers(engine: TheEngine, name: Name) -> Response:
    """Each against the champion, on the same examples, scored before they were learned."""
    return json_response(await engine.look(name, reports.standings))
