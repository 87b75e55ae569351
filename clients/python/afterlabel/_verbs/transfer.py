"""Move a model through a file."""

import os
from dataclasses import replace

from .._files import Path, replacing
from .._wire import Scope, Steps
from ..errors import Conflict
from . import rebuilds

SLOWEST_BYTES_A_SECOND = 1 << 20


def export(scope: Scope, /, path: Path) -> Steps[int]:
    """Write the model, its history and its pending predictions to one file, and return its size.

    The file appears whole or not at all, and only its owner can read it.
    """
    with replacing(path) as file:
        yield from scope.download("/export", file)
        return file.tell()


def import_file(scope: Scope, path: Path, wait: bool) -> Steps[None]:
    with open(path, "rb") as file:
        # The server checks and stores all of the file before it answers.
        extra = file.seek(0, os.SEEK_END) / SLOWEST_BYTES_A_SECOND
        patient = replace(scope, timeout=scope.timeout + extra, deadline=scope.deadline + extra)
        reply = yield from patient.send("PUT", "/import", source=file)
    try:
        reply.check()
    except Conflict as error:
        if reply.resent:
            error.detail += " An earlier attempt, whose answer was lost, may have made it; see its events."
        raise
    if wait:
        yield from rebuilds.wait(scope)
