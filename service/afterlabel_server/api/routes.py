"""The routes that manage and inspect models, keys and the service."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Query, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from pydantic import Field

from afterlabel_server import limits
from afterlabel_server.api import monitoring
from afterlabel_server.api.access import PRINTABLE, model_name
from afterlabel_server.api.openapi import answers
from afterlabel_server.api.replies import json_response
from afterlabel_server.engine.engine import Engine
from afterlabel_server.engine.keys import IssuedKey, Key, Permission
from afterlabel_server.engine.messages import Description, Listing, Metrics, ModelState, Status
from afterlabel_server.learners import Strict
from afterlabel_server.model.spec import Spec
from afterlabel_server.problems import Problem

router = APIRouter()
MODEL = "/v1/models/{name}"


# FastAPI would send a plain function to a thread.
async def _engine(request: Request) -> Engine:
    engine: Engine = request.app.state.engine
    return engine


async def _name(name: str) -> str:
    return model_name(name)


async def _allowed_prefix(request: Request) -> str:
    key: Key | None = request.scope["key"]
    return key.prefix if key else ""


TheEngine = Annotated[Engine, Depends(_engine)]
Name = Annotated[str, Depends(_name)]
AllowedPrefix = Annotated[str, Depends(_allowed_prefix)]
Text = Annotated[str, Query(max_length=limits.NAME_CHARS, pattern=PRINTABLE)]


@router.get("/v1/models", tags=["models"], responses=answers(Listing))
async def list_models(
    engine: TheEngine,
    allowed: AllowedPrefix,
    prefix: Text = "",
    cursor: Text = "",
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Response:
    """Models in the order of their names. A limited key sees only its own."""
    shorter, longer = sorted([prefix, allowed], key=len)
    listing = await engine.models(longer, cursor, limit) if longer.startswith(shorter) else Listing([], None)
    return json_response(listing)


@router.put(MODEL, tags=["models"], responses=answers(Description, 200, 201))
async def create_model(
    engine: TheEngine,
    name: Name,
    request: Request,
    spec: Annotated[
        Spec, Body(default_factory=Spec, examples=[{}, {"learner": "perceptron", "classes": ["cat", "dog"]}])
    ],
) -> Response:
    """Make a model: 201 if it is new, 200 if it exists with this spec, 409 if with another."""
    made = await engine.create(name, spec, request.scope["by"])
    return json_response(await engine.describe(name), 201 if made else 200)


@router.get(MODEL, tags=["models"], responses=answers(Description))
async def describe_model(engine: TheEngine, name: Name) -> Response:
    """The spec with every default filled in, and the classes known now."""
    return json_response(await engine.describe(name))


@router.delete(MODEL, tags=["models"], status_code=204)
async def delete_model(engine: TheEngine, name: Name) -> None:
    """Erase the model with its history and its pending predictions."""
    await engine.delete(name)


@router.get(f"{MODEL}/metrics", tags=["models"], responses=answers(Metrics))
async def model_metrics(engine: TheEngine, name: Name) -> Response:
    """How the served answers compare with their labels, and how far back data is kept."""
    return json_response(await engine.metrics(name))


@router.get(f"{MODEL}/state", tags=["models"], responses=answers(ModelState))
async def model_state(
    engine: TheEngine,
    name: Name,
    limit: Annotated[int, Query(ge=0, le=1_000_000, description="About the most numbers to list.")] = 20_000,
) -> Response:
    """What the learner holds: weights, support vectors or experts."""
    return json_response(await engine.state(name, limit))


class KeyRequest(Strict):
    name: str = Field(
        "", max_length=limits.NAME_CHARS, pattern=PRINTABLE, description="Who or what holds the key."
    )
    prefix: str = Field(
        "",
        max_length=limits.NAME_CHARS,
        pattern=PRINTABLE,
        description="Only models whose names start with this.",
    )
    permissions: list[Permission] = Field(min_length=1, max_length=3)


@router.post("/v1/keys", tags=["keys"], status_code=201, responses=answers(IssuedKey, 201))
async def issue_key(
    engine: TheEngine,
    request: Request,
    wanted: Annotated[
        KeyRequest, Body(examples=[{"name": "line 3", "prefix": "line-3/", "permissions": ["predict"]}])
    ],
) -> Response:
    """Issue a limited key. Its secret is in this answer only."""
    if not request.app.state.settings.api_key:
        raise Problem("forbidden", "With no admin key set, a key would limit nobody. Set AFTERLABEL_API_KEY.")
    return json_response(await engine.keys.issue(wanted.name, wanted.prefix, wanted.permissions), 201)


@router.get("/v1/keys", tags=["keys"], responses=answers(list[Key]))
async def list_keys(engine: TheEngine) -> Response:
    """The issued keys, without their secrets."""
    return json_response(await engine.keys.all())


@router.delete("/v1/keys/{id}", tags=["keys"], status_code=204)
async def revoke_key(engine: TheEngine, id: str) -> None:
    """Answers once no worker accepts the key any more."""
    await engine.keys.revoke(id)


_OPEN: dict[str, Any] = {"tags": ["service"], "responses": answers(Status), "openapi_extra": {"security": []}}


@router.get("/healthz", **_OPEN)
async def alive() -> Response:
    """The process runs, whatever the state of the store."""
    return json_response(Status("ok"))


@router.get("/readyz", **_OPEN)
async def ready(engine: TheEngine) -> Response:
    """The store answers."""
    await engine.store.ping()
    return json_response(Status("ready"))


@router.get(
    "/metrics", tags=["service"], response_class=Response, responses={200: {"content": {"text/plain": {}}}}
)
async def prometheus(engine: TheEngine, request: Request, allowed: AllowedPrefix) -> Response:
    """Metrics for Prometheus."""
    text = await monitoring.scrape(engine, allowed, request.app.state.settings.metrics_models)
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
