"""The OpenAPI document: FastAPI's, with the data routes and msgspec's declarations added."""

from typing import Any

import msgspec
from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi

from afterlabel_server import limits
from afterlabel_server.api.access import PRINTABLE
from afterlabel_server.api.bodies import EITHER, MatrixFeatures, SparseFeatures, WireLabel
from afterlabel_server.api.data_routes import ROUTES, Route
from afterlabel_server.api.replies import PROBLEM_TYPE, ProblemDocument

_NAME = {
    "name": "name",
    "in": "path",
    "required": True,
    "description": "The model's name, percent-encoded.",
    "schema": {
        "type": "string",
        "minLength": 1,
        "maxLength": limits.NAME_CHARS,
        "pattern": PRINTABLE,
        "not": {"enum": [".", ".."]},
    },
    "example": "pets",
}
_TITLE = _NAME | {"name": "title", "description": "Its name, percent-encoded.", "example": "first"}
_OPTIONAL_BODIES = {"": "put", "/snapshots/{title}": "put", "/review": "post"}
_RETRY = {"Retry-After": {"description": "Seconds to wait.", "required": True, "schema": {"type": "integer"}}}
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
    parameters = []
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


def _state_rules(schemas: dict[str, Any]) -> None:
    """Adds what validators check, and so no declaration shows."""
    for body, fields in EITHER.items():
        given = [{"required": [field], "properties": {field: {"not": {"type": "null"}}}} for field in fields]
        schemas[body.__name__] = schemas[body.__name__] | {"anyOf": given}
    spec = schemas["Spec"]
    spec["properties"]["classes"]["anyOf"][0] |= {"items": _schema(WireLabel), "uniqueItems": True}
    spec["anyOf"] = [
        {"required": ["classes"], "properties": {"classes": {"type": "array", "minItems": 2}}},
        {"required": ["new_classes"], "properties": {"new_classes": {"const": "allow"}}},
        {"properties": {"classes": {"type": "null"}, "new_classes": {"const": "allow"}}},
    ]


def document(app: FastAPI) -> dict[str, Any]:
    spec = get_openapi(title=app.title, version=app.version, summary=app.summary, routes=app.routes)
    own = {
        f"/v1/models/{{name}}/{verb}": {route.method.lower(): _operation(route)}
        for verb, route in ROUTES.items()
    }
    spec["paths"] = own | spec["paths"]
    content = {PROBLEM_TYPE: {"schema": _schema(ProblemDocument)}}
    for path, operations in spec["paths"].items():
        for operation in operations.values():
            if "{name}" in path:
                others = [each for each in operation["parameters"] if each["in"] != "path"]
                operation["parameters"] = [_NAME, *[_TITLE] * ("{title}" in path), *others]
            operation["responses"].pop("422", None)
            operation["responses"] |= {
                "429": {"description": "Too much is in flight.", "content": content, "headers": _RETRY},
                "4XX": {"description": "Refused, and nothing changed.", "content": content},
                "503": {"description": "The store is away or full.", "content": content, "headers": _RETRY},
            }
    # FastAPI reads a body of null as no body.
    for route, method in _OPTIONAL_BODIES.items():
        body = spec["paths"]["/v1/models/{name}" + route][method]["requestBody"]["content"][
            "application/json"
        ]
        examples = body["schema"].pop("examples")
        body["schema"] = {"anyOf": [body["schema"], {"type": "null"}], "examples": examples}
    _schema(SparseFeatures)
    _schema(MatrixFeatures)
    schemas = spec["components"]["schemas"]
    del schemas["HTTPValidationError"], schemas["ValidationError"]
    schemas |= _components
    _state_rules(schemas)
    spec["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    spec["security"] = [{"key": []}] if app.state.settings.api_key else []
    return spec
