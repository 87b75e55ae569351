"""What `afterlabel serve` does: checks the set-up once, with plain messages, and then starts the workers."""

import asyncio
import logging.config
import os
import signal
import sys
from contextlib import AsyncExitStack, ExitStack
from tempfile import TemporaryDirectory
from typing import Any

import uvicorn
from pydantic import ValidationError

from afterlabel_server.api.app import start
from afterlabel_server.api.settings import Settings
from afterlabel_server.store import default_path
from afterlabel_server.store.protocol import StoreError, Unavailable

log = logging.getLogger(__name__)


def run(options: dict[str, Any]) -> None:
    # Workers are separate processes, and read their settings from the environment.
    os.environ.update({f"AFTERLABEL_{name.upper()}": str(value) for name, value in options.items()})
    try:
        settings = Settings()
        asyncio.run(_check_store(settings))
    except ValidationError as error:
        sys.exit("\n".join(map(_explain, error.errors())))
    except StoreError as error:
        sys.exit(str(error))
    except Unavailable as error:
        sys.exit(f"The store cannot be reached. {error}")

    # uvicorn raises the signal again after its shutdown; as an exit, that still removes the folder.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with ExitStack() as stack:
        if settings.workers > 1:
            folder = stack.enter_context(TemporaryDirectory(prefix="afterlabel-metrics-"))
            os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        config = _logging(settings)
        logging.config.dictConfig(config)
        if not settings.store:
            log.info("Models are kept in %s", default_path())
        uvicorn.run(
            "afterlabel_server.api.app:worker",
            factory=True,
            host=settings.host,
            port=settings.port,
            workers=settings.workers,
            lifespan="on",
            http="afterlabel_server.api.connection:Connection",
            ws="none",
            log_config=config,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,
            timeout_graceful_shutdown=25,
            timeout_worker_healthcheck=30,
        )


async def _check_store(settings: Settings) -> None:
    async with AsyncExitStack() as stack:
        await start(settings.engine(), stack)


def _explain(error: Any) -> str:
    option = "".join(f"--{str(part).replace('_', '-')}: " for part in error["loc"][:1])
    return option + str(error["msg"]).removeprefix("Value error, ")


def _logging(settings: Settings) -> dict[str, Any]:
    """Lines of JSON for a collector; plain lines for a person at a terminal."""
    structured = {
        "()": "pythonjsonlogger.json.JsonFormatter",
        "fmt": "%(levelname)s %(name)s %(process)d %(message)s",
        "rename_fields": {"levelname": "level", "name": "logger"},
        "reserved_attrs": [*vars(logging.makeLogRecord({})), "message", "color_message"],
        "timestamp": True,
    }
    plain = {
        "()": "logging.Formatter",
        "fmt": "%(levelname)-7s %(model)s: %(message)s",
        "defaults": {"model": "afterlabel"},
    }
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"line": plain if sys.stderr.isatty() else structured},
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "line"}},
        "root": {"handlers": ["stderr"], "level": "WARNING"},
        "loggers": {name: {"level": settings.log_level.upper()} for name in ("afterlabel_server", "uvicorn")},
    }
