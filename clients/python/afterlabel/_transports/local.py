"""The server's own routes and engine, called in this process."""

import os
import time

from .._wire import Reply, Request
from ..errors import AfterlabelError


class Local:
    def __init__(self, store: str | os.PathLike[str] | None) -> None:
        try:
            from afterlabel_server.api.local import LocalService
        except ModuleNotFoundError as cause:
            raise AfterlabelError(
                "server_not_installed",
                f"a local client needs the server's packages ({cause}); "
                "install the distribution `afterlabel` in place of `afterlabel-client`",
            ) from cause
        self._service = LocalService(None if store is None else os.fspath(store))

    def send(self, request: Request) -> Reply:
        if request.wait:
            time.sleep(request.wait)
        return Reply(
            *self._service.request(
                request.method, request.target, request.headers, request.body, request.source, request.sink
            )
        )

    def close(self) -> None:
        self._service.close()
