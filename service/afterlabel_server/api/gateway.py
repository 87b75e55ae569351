"""What every request passes: access, limits and errors. It serves the data routes, and FastAPI the rest."""

import asyncio
import time
from codecs import BOM_UTF8
from collections.abc import Awaitable, Callable
from functools import lru_cache
from typing import Any

from fastapi import FastAPI
from starlette.requests import ClientDisconnect
from starlette.types import Message, Receive, Scope, Send

from afterlabel_server import limits
from afterlabel_server.api import dashboard, replies
from afterlabel_server.api.access import UNKNOWN, Access, model_name, require, signature
from afterlabel_server.api.data_routes import ROUTES, Call, Route
from afterlabel_server.api.intake import Admission, Intake
from afterlabel_server.api.monitoring import observe
from afterlabel_server.engine.engine import Engine
from afterlabel_server.engine.keys import Key
from afterlabel_server.engine.messages import Predictions
from afterlabel_server.problems import Problem

PUBLIC = frozenset({"/", "/healthz", "/readyz", "/openapi.json", "/docs"})
_MODELS = "/v1/models/"
INLINE_BYTES = 64 << 10
_READABLE = frozenset({"/v1/models", "/metrics"})


class Gateway:
    def __init__(self, app: FastAPI, engine: Engine, admin_key: str | None) -> None:
        self._app = app
        self._engine = engine
        self._access = Access(admin_key, engine.keys)
        self._keyed = bool(admin_key)
        self._intake = Intake()
        self._running: set[asyncio.Future[Any]] = set()
        """The event loop keeps no task alive."""

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        start = time.perf_counter()
        try:
            reply = await self._answer(scope, receive)
        except ClientDisconnect:
            return None
        except Exception as error:
            reply = replies.failure(error)
        # Counted first, so that a scrape that follows an answer includes it.
        observe(scope.get("operation", "other"), reply.status, time.perf_counter() - start)
        if reply.status >= 400 and "body_read" not in scope:
            return await reply.send_early(scope, receive, send)
        if reply.rest:
            return await reply.stream(reply.rest, receive, send)
        return await reply.send(send)

    def take(
        self, path: bytes, headers: dict[bytes, bytes], data: bytes, respond: Callable[[replies.Reply], None]
    ) -> None:
        """A small POST to a data route, served without a task of its own wherever nothing has to be looked up."""
        start, operation = time.perf_counter(), "other"

        def finish(reply: replies.Reply) -> None:
            observe(operation, reply.status, time.perf_counter() - start)
            respond(reply)

        def done(answer: asyncio.Future[Any]) -> None:
            self._intake.leave()
            self._running.discard(answer)
            if not answer.cancelled():
                try:
                    reply = replies.ok(answer.result())
                except Exception as error:
                    reply = replies.failure(error)
                finish(reply)

        def begin(key: Key | None) -> Awaitable[Any]:
            nonlocal operation
            name, route = _locate(path)
            assert name
            assert route
            call = self._call(key, route, name, headers, b"")
            operation = route.handle.__name__
            return route.prepare(call, data)()

        async def look_up() -> Any:
            return await begin(await self._access.caller(headers))

        try:
            self._access.refuse_foreign_pages(headers)
            self._intake.enter()
        except Problem as problem:
            return finish(replies.failure(problem))
        try:
            key = self._access.known(headers)
            answer = asyncio.ensure_future(look_up() if key is UNKNOWN else begin(key))
        except Exception as error:
            self._intake.leave()
            return finish(replies.failure(error))
        self._running.add(answer)
        return answer.add_done_callback(done)

    def _call(
        self, key: Key | None, route: Route, name: str, headers: dict[bytes, bytes], query: bytes
    ) -> Call:
        if key:
            require(key, route.permission, name)
        return Call(self._engine, name, headers, signature(key, self._keyed), query)

    async def _answer(self, scope: Scope, receive: Receive) -> replies.Reply:
        headers = dict(scope["headers"])
        # Routing on the undecoded path lets a name hold a slash, and gives access and routing one view of it.
        path = scope["path"] = scope["raw_path"].decode("latin-1")
        self._access.refuse_foreign_pages(headers)
        if path in PUBLIC or path.startswith(dashboard.FILES):
            return await self._through_fastapi(scope, b"")

        # Looking a key up may wait for the store, so it counts as being in flight.
        with Admission(self._intake) as admission:
            if path == dashboard.ACCESS:
                scope["rights"] = await dashboard.rights(self._access, headers, self._keyed)
                return await self._through_fastapi(scope, b"")
            key = scope["key"] = await self._access.caller(headers)
            name, route = _locate(scope["raw_path"])
            if route is None or name is None:
                return await self._manage(scope, receive, admission, name)
            call = self._call(key, route, name, headers, scope["query_string"])
            if scope["method"] != route.method:
                raise _not_allowed({route.method})
            scope["operation"] = route.handle.__name__
            data = await admission.body(receive, headers, limits.BODY_BYTES)
            scope["body_read"] = True
            small = len(data) <= INLINE_BYTES
            work = route.prepare(call, data) if small else await asyncio.to_thread(route.prepare, call, data)
            answer = await work()
            if isinstance(answer, Predictions) and answer.scores:
                return await asyncio.to_thread(replies.ok, answer)
            return replies.ok(answer)

    async def _manage(
        self, scope: Scope, receive: Receive, admission: Admission, name: str | None
    ) -> replies.Reply:
        key, path = scope["key"], scope["path"]
        if key:
            require(key, _permission(scope["method"], path, name, key), name)
        scope["by"] = signature(key, self._keyed)
        if name is not None and _verb(path) == "import":
            scope["receive"] = receive  # a file of any size, which the route writes to disk
            return await self._through_fastapi(scope, b"")
        spec = await admission.body(receive, dict(scope["headers"]), limits.SPEC_BYTES)
        scope["body_read"] = True
        return await self._through_fastapi(scope, spec.removeprefix(BOM_UTF8))

    async def _through_fastapi(self, scope: Scope, body: bytes) -> replies.Reply:
        # `curl -d` calls its JSON a form.
        kept = [(name, value) for name, value in scope["headers"] if name != b"content-type"]
        scope["headers"] = [*kept, (b"content-type", b"application/json")]
        sent: list[Message] = []

        async def receive() -> Message:
            return {"type": "http.request", "body": body}

        async def send(message: Message) -> None:
            sent.append(message)

        try:
            await self._app(scope, receive, send)
        finally:
            if "endpoint" in scope:
                scope["operation"] = scope["endpoint"].__name__
        start, *parts = sent
        headers = [(name, value) for name, value in start["headers"] if name != b"content-length"]
        return replies.Reply(
            start["status"], headers, b"".join(part["body"] for part in parts), scope.get("stream")
        )


def _verb(path: str) -> str:
    return path[len(_MODELS) :].partition("/")[2]


def _permission(method: str, path: str, name: str | None, key: Key) -> str | None:
    if method == "GET" and name is not None and _verb(path) == "rebuild" and "feedback" in key.permissions:
        return "feedback"  # whoever may correct a label may wait for the correction
    if method == "GET":
        return "read" if name is not None or path in _READABLE else None
    # A reviewer takes items and undoes single labels. The route keeps wider retractions to the admin.
    return "feedback" if name is not None and _verb(path) in ("review", "retract") else None


@lru_cache(1024)
def _locate(raw_path: bytes) -> tuple[str | None, Route | None]:
    path = raw_path.decode("latin-1")
    if not path.startswith(_MODELS):
        return None, None
    segment, _, verb = path[len(_MODELS) :].partition("/")
    return model_name(segment), ROUTES.get(verb)


def _not_allowed(methods: set[str]) -> Problem:
    allowed = ", ".join(sorted(methods))
    problem = Problem("method_not_allowed", f"This path takes {allowed}.")
    problem.headers["allow"] = allowed
    return problem


async def pass_on(request: Any, error: Exception) -> Any:
    """Has FastAPI leave its errors to the gateway, which answers all errors alike."""
    if getattr(error, "status_code", None) == 405:
        template = request.scope["route"].path if "route" in request.scope else None
        raise _not_allowed(
            {method.upper() for method in request.app.openapi()["paths"].get(template, ["get"])}
        )
    raise error
