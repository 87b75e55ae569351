"""HTTP through urllib3."""

import os
import time

import urllib3
from urllib3.exceptions import HTTPError, NewConnectionError

from .._wire import Reply, Request
from . import CHUNK_BYTES, CONNECTIONS, Address


class Http:
    def __init__(self, address: Address) -> None:
        self._address = address
        self._prefix = urllib3.util.parse_url(address.url).path or ""
        self._open()

    def _open(self) -> None:
        self._pool = urllib3.connection_from_url(
            self._address.url, maxsize=CONNECTIONS, retries=False, blocksize=CHUNK_BYTES
        )
        self._process = os.getpid()

    def send(self, request: Request) -> Reply:
        if request.wait:
            time.sleep(request.wait)
        if self._process != os.getpid():
            # After a fork, processes that shared a socket would read each other's answers.
            self._open()
        try:
            response = self._pool.urlopen(
                request.method,
                self._prefix + request.target,
                body=request.source or request.body or None,
                headers=request.headers | self._address.headers,
                timeout=urllib3.Timeout(total=request.timeout),
                redirect=False,
                assert_same_host=False,
                preload_content=not request.sink,
            )
            if request.sink and response.status == 200:
                with response:
                    request.sink.writelines(response.stream(CHUNK_BYTES))
                return Reply(response.status, response.headers, b"")
            return Reply(response.status, response.headers, response.data)
        except NewConnectionError as cause:  # urllib3 files a refused connection under its time-outs
            raise self._address.failed(cause) from None
        except urllib3.exceptions.TimeoutError:
            raise self._address.timed_out(request) from None
        except HTTPError as cause:
            raise self._address.failed(cause) from None

    def close(self) -> None:
        self._pool.close()
