"""Puts the service together."""

import asyncio
import gc
import logging
import os
import sys
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import cache, partial
from importlib.metadata import version

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from threadpoolctl import threadpool_limits

from afterlabel_server.api import dashboard, history_routes, openapi, repair_routes, routes
from afterlabel_server.api.gateway import Gateway, pass_on
from afterlabel_server.api.settings import Settings
from afterlabel_server.engine.engine import Engine
from afterlabel_server.store.protocol import Unavailable

_PATIENCE_SECONDS = 5


async def start(engine: Engine, stack: AsyncExitStack) -> None:
    """Waits a little, since a store that was started at the same time may still be loading."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            await stack.enter_async_context(engine)
            return
        except Unavailable:
            if time.monotonic() > deadline:
                raise
            await asyncio.sleep(0.25)


def create(settings: Settings, engine: Engine) -> Gateway:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            try:
                await start(engine, stack)
            except Unavailable as error:
                if settings.workers > 1:
                    # uvicorn stops every worker when one fails to start, but replaces one that just ends.
                    logging.getLogger(__name__).warning("A new worker cannot reach the store yet: %s", error)
                    os._exit(1)
                raise
            yield

    app = FastAPI(
        title="afterlabel",
        version=version("afterlabel"),
        summary="Predict now, and learn when the label arrives.",
        lifespan=lifespan,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={HTTPException: pass_on, RequestValidationError: pass_on},
    )
    app.state.engine, app.state.settings = engine, settings
    for module in routes, repair_routes, history_routes, dashboard:
        app.include_router(module.router)
    app.openapi = cache(partial(openapi.document, app))  # type: ignore[method-assign]
    return Gateway(app, engine, settings.api_key.get_secret_value() if settings.api_key else None)


def worker() -> Gateway:
    """The app for a process that does nothing else."""
    logging.captureWarnings(True)
    settings = Settings()
    app = create(settings, settings.engine())
    # Several BLAS threads would split sums differently from host to host, and fight other workers for cores.
    threadpool_limits(1)
    # By default the event loop waits 5 ms each time it needs the GIL back from a batch in a thread.
    sys.setswitchinterval(0.0001)
    # Full collections would walk every imported module, and show in the 99th percentile.
    gc.freeze()
    gc.set_threshold(20_000, 20, 100)
    return app
