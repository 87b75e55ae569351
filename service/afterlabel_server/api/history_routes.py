"""The routes to a model's past and to what still waits: events, history, review, export and import."""

import asyncio
import shutil
from collections.abc import AsyncIterator
from tempfile import TemporaryFile, gettempdir
from typing import Annotated, Any

from fastapi import APIRouter, Body, Query, Request, Response
from pydantic import Field
from starlette.requests import ClientDisconnect

from afterlabel_server import limits
from afterlabel_server.api.openapi import answers
from afterlabel_server.api.replies import json_response
from afterlabel_server.api.routes import MODEL, Name, TheEngine
from afterlabel_server.engine import archive, reports
from afterlabel_server.engine.messages import Description
from afterlabel_server.engine.review import Known, Queue
from afterlabel_server.learners import Strict
from afterlabel_server.model.ledger import Event
from afterlabel_server.problems import Problem

router = APIRouter(tags=["history"])
_FILE, _LINES = "application/octet-stream", "application/x-ndjson"
_BINARY: dict[str, Any] = {"content": {_FILE: {"schema": {"type": "string", "format": "binary"}}}}
_IDLE_SECONDS = 60


async def _streamed(request: Request, chunks: AsyncIterator[bytes], media_type: str) -> Response:
    """The first chunk is made here, so that a refusal is still an ordinary answer. The gateway sends the rest."""
    first = await anext(chunks, b"")
    request.scope["stream"] = chunks
    return Response(first, media_type=media_type)


@router.get(f"{MODEL}/events", responses=answers(list[Event]))
async def list_events(engine: TheEngine, name: Name) -> Response:
    """What changed the model, when, and by which key; and its drift alerts. Oldest first."""
    return json_response(await engine.look(name, reports.events))


@router.get(f"{MODEL}/history", response_class=Response, responses={200: {"content": {_LINES: {}}}})
async def labelled_history(
    engine: TheEngine,
    name: Name,
    request: Request,
    after: Annotated[
        int, Query(description="Only later versions. If negative, counted back from the newest.")
    ] = 0,
    source: Annotated[str | None, Query(max_length=limits.LABEL_CHARS)] = None,
    features: bool = True,
    thumbnails: bool = False,
) -> Response:
    """The kept labels as they stand now, oldest first, as JSON Lines."""
    return await _streamed(request, await engine.history(name, after, source, features, thumbnails), _LINES)


@router.get(f"{MODEL}/prediction", responses=answers(Known))
async def look_up(
    engine: TheEngine, name: Name, id: Annotated[str, Query(min_length=1, max_length=limits.ID_CHARS)]
) -> Response:
    """What is kept of an id: the answer that it got, its metadata, and its label if it has one."""
    return json_response(await engine.look_up(name, id))


class ReviewRequest(Strict):
    count: int = Field(10, ge=1, le=200)
    random: float = Field(0.1, ge=0, le=1, description="The share to draw at random rather than by doubt.")
    lease_seconds: float = Field(
        300.0, gt=0, le=86_400, description="How long no other call gets these items."
    )


@router.post(f"{MODEL}/review", responses=answers(Queue))
async def review(
    engine: TheEngine,
    name: Name,
    wanted: Annotated[ReviewRequest, Body(default_factory=ReviewRequest, examples=[{"count": 10}])],
) -> Response:
    """Take the pending predictions that are most worth a label. Label them by their ids."""
    return json_response(await engine.review(name, wanted.count, wanted.random, wanted.lease_seconds))


@router.get(f"{MODEL}/export", response_class=Response, responses={200: _BINARY})
async def export_model(engine: TheEngine, name: Name, request: Request) -> Response:
    """The model with its history and pending predictions, as one file."""
    return await _streamed(request, engine.export(name), _FILE)


@router.put(
    f"{MODEL}/import",
    status_code=201,
    responses=answers(Description, 201),
    openapi_extra={"requestBody": _BINARY | {"required": True}},
)
async def import_model(engine: TheEngine, name: Name, request: Request) -> Response:
    """Make a model from an export file, which is checked whole before anything is stored."""
    room = min(max((await engine.janitor.budgets()).values()), shutil.disk_usage(gettempdir()).free // 2)
    too_large = Problem(
        "too_large", f"The file is over {room // limits.MIB:,} MiB, which is the room that there is."
    )
    if int(request.headers.get("content-length", 0)) > room:
        raise too_large
    with TemporaryFile() as file:
        start, more = b"", True
        while more:
            try:
                message = await asyncio.wait_for(request.scope["receive"](), _IDLE_SECONDS)
            except TimeoutError:
                raise Problem("overloaded", f"Nothing of the file came for {_IDLE_SECONDS} s.") from None
            if message["type"] == "http.disconnect":
                raise ClientDisconnect
            chunk, more = message.get("body", b""), message.get("more_body", False)
            if not more:
                request.scope["body_read"] = True
            if len(start := start + chunk[: len(archive.START) - len(start)]) == len(archive.START):
                archive.check_start(start)
            if file.tell() + len(chunk) > room:
                raise too_large
            await asyncio.to_thread(file.write, chunk)
        await engine.import_file(name, file, request.scope["by"])
    return json_response(await engine.describe(name), 201)
