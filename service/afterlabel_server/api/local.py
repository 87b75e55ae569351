"""The whole service inside the caller's process, with no socket. `Client.local` is built on it."""

import asyncio
import threading
from collections.abc import Coroutine, Iterator
from contextlib import ExitStack, contextmanager
from typing import IO, Any, TypeVar

from pydantic import SecretStr
from starlette.types import Message
from threadpoolctl import ThreadpoolController

from afterlabel_server.api import replies
from afterlabel_server.api.app import create
from afterlabel_server.api.settings import Settings
from afterlabel_server.problems import Problem
from afterlabel_server.store.protocol import CHUNK_BYTES, Diverged, Unavailable

T = TypeVar("T")


class _OneBlasThread:
    """Learns with the same arithmetic as a server, yet leaves the caller's own NumPy work its threads."""

    def __init__(self) -> None:
        self._blas = ThreadpoolController().select(user_api="blas")
        self._lock = threading.Lock()
        self._users = 0
        self._limit = ExitStack()

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._limit.enter_context(self._blas.limit(limits=1))
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._limit.close()


_one_blas_thread = _OneBlasThread()


class LocalService:
    """Thread-safe. It has its own event loop, so it also works where one is running, as in a notebook."""

    def __init__(self, store: str | None) -> None:
        place: dict[str, Any] = {"store": SecretStr(store)} if store else {}
        settings = Settings(host="127.0.0.1", port=0, api_key=None, **place)
        self._engine = settings.engine()
        self._app = create(settings, self._engine)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="afterlabel-local", daemon=True)
        self._thread.start()
        try:
            self._wait(self._engine.__aenter__())
        except BaseException:
            self._stop()
            raise

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()

    def request(
        self,
        method: str,
        target: str,
        headers: dict[str, str],
        body: bytes,
        source: IO[bytes] | None = None,
        sink: IO[bytes] | None = None,
    ) -> tuple[int, dict[str, str], bytes]:
        """`source` is read in place of `body`, and `sink` takes the body of an answer with status 200."""
        path, _, query = target.encode().partition(b"?")
        scope = {
            "type": "http",
            "scheme": "http",
            "method": method,
            "raw_path": path,
            "query_string": query,
            "headers": [(name.lower().encode(), value.encode()) for name, value in headers.items()],
        }
        sent: list[Message] = []

        async def receive() -> Message:
            chunk = source.read(CHUNK_BYTES) if source else body
            return {"type": "http.request", "body": chunk, "more_body": bool(source and chunk)}

        async def send(message: Message) -> None:
            if sink and sent and sent[0]["status"] == 200:
                sink.write(message["body"])
            else:
                sent.append(message)

        async def answer() -> None:
            try:
                await self._app(scope, receive, send)
            except (Problem, Diverged, Unavailable) as error:
                # A stream failed after its start, where a server would cut the connection.
                sent.clear()
                await replies.failure(error).send(send)

        with _one_blas_thread():
            self._wait(answer())
        start, *parts = sent
        return (
            start["status"],
            {name.decode(): value.decode() for name, value in start["headers"]},
            b"".join(part.get("body", b"") for part in parts),
        )

    def close(self) -> None:
        if not self._loop.is_closed():
            self._wait(self._engine.__aexit__())
            self._wait(self._loop.shutdown_default_executor())
            self._stop()

    def _stop(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
