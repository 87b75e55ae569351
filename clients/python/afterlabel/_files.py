"""Files that appear whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from tempfile import mkstemp
from typing import IO, TypeAlias

from ._wire import invalid

Path: TypeAlias = str | os.PathLike[str]


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A new file beside `path`, which takes its place if the block ends well."""
    target = os.path.realpath(path)
    if os.path.exists(target) and not os.path.isfile(target):
        raise invalid(f"{os.fspath(path)!r} is a folder or a device; name a file")
    try:
        descriptor, partial = mkstemp(".partial", ".afterlabel-", os.path.dirname(target))
    except OSError as error:
        error.filename = os.fspath(path)
        raise
    try:
        with open(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, target)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(partial)
