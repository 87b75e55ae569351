"""The OpenAPI document: FastAPI's, with the data routes and msgspec's declarations added."""

from typing import Any

import msgspec
from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi

from afterlabel_server import limits
from afterlabel_server.api.bodies import SparseFeatures
from afterlabel_server.api.data_routes import ROUTES, Route
from afterlabel_server.api.replies import PROBLEM_TYPE, ProblemDocument

NAME = f"Any text of up to {limits.NAME_CHARS} characters, percent-encoded."
_components: dict[str, Any] = {}


def _schema(shape: Any) -> dict[str, Any]:
    (schema,), components = msgspec.json.schema_components(
        [shape], ref_template="#/components/schemas/{name}"
    )
    _components.update(components)
    return schema


def answers(shape: Any, *statuses: int) -> dict[int | str, dict[str, Any]]:
    content = {"application/json": {"schema": _schema(shape)}}
    return {str(status): {"description": "Done.", "content": content} for status in statuses or [200]}


def _operation(route: Route) -> dict[str, Any]:
    parameters = [
        {
            "name": "name",
            "in": "path",
            "required": True,
            "description": NAME,
            "schema": {"type": "string"},
            "example": "pets",
        }
    ]
    if route.permission == "feedback":
        schema = {"type": "string", "maxLength": limits.ID_CHARS}
        description = "Any unique text. A request that is repeated with it is not learned again."
        parameters.append(
            {"name": "Idempotency-Key", "in": "header", "description": description, "schema": schema}
        )
    content = {"application/json": {"schema": _schema(route.body), "example": route.example}}
    return {
        "tags": ["learning"],
        "operationId": route.handle.__name__,
        "summary": route.handle.__name__.replace("_", " ").title(),
        "description": route.handle.__doc__,
        "parameters": parameters,
        "requestBody": {"required": True, "content": content},
        "responses": answers(route.reply),
    }


def document(app: FastAPI) -> dict[str, Any]:
    spec = get_openapi(title=app.title, version=app.version, summary=app.summary, routes=app.routes)
    own = {f"/v1/models/{{name}}/{verb}": {"post": _operation(route)} for verb, route in ROUTES.items()}
    spec["paths"] = own | spec["paths"]
    content = {PROBLEM_TYPE: {"schema": _schema(ProblemDocument)}}
    for operations in spec["paths"].values():
        for operation in operations.values():
            operation["responses"].pop("422", None)
            operation["responses"] |= {
                "4XX": {
                    "description": "Refused, and nothing changed. 429 has Retry-After.",
                    "content": content,
                },
                "503": {"description": "The store is away or full. Has Retry-After.", "content": content},
            }
    _schema(SparseFeatures)
    schemas = spec["components"]["schemas"]
    del schemas["HTTPValidationError"], schemas["ValidationError"]
    schemas |= _components
    spec["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    spec["security"] = [{"key": []}] if app.state.settings.api_key else []
    return spec
