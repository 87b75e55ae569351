"""HTTP through aiohttp, and a blocking transport moved off the event loop."""

import asyncio
from collections.abc import AsyncIterator
from functools import cached_property
from typing import IO

import aiohttp
from yarl import URL

from .._wire import Reply, Request
from . import CHUNK_BYTES, CONNECTIONS, Address, Transport


class AsyncHttp:
    def __init__(self, address: Address) -> None:
        self._address = address
        self._base = str(URL(address.url)).rstrip("/")

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        """Made on first use, because it needs a running event loop and the client's constructor does not."""
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=CONNECTIONS),
            headers=self._address.headers,
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def send(self, request: Request) -> Reply:
        if request.wait:
            await asyncio.sleep(request.wait)
        body = aiohttp.BytesPayload(request.body) if request.body else None
        timeout = aiohttp.ClientTimeout(total=request.timeout)
        if request.sink:
            timeout = aiohttp.ClientTimeout(connect=request.timeout, sock_read=request.timeout)
        try:
            async with self._session.request(
                request.method,
                URL(self._base + request.target, encoded=True),
                data=_chunks(request.source) if request.source else body,
                headers=request.headers,
                timeout=timeout,
                allow_redirects=False,
            ) as response:
                if request.sink and response.status == 200:
                    async for chunk in response.content.iter_chunked(CHUNK_BYTES):
                        await asyncio.to_thread(request.sink.write, chunk)
                return Reply(response.status, response.headers, await response.read())
        except TimeoutError:
            raise self._address.timed_out(request) from None
        except aiohttp.ClientError as cause:
            raise self._address.failed(cause) from None

    async def close(self) -> None:
        await self._session.close()


async def _chunks(file: IO[bytes]) -> AsyncIterator[bytes]:
    """Given the file itself, aiohttp would close it, and a retry needs it again."""
    while chunk := await asyncio.to_thread(file.read, CHUNK_BYTES):
        yield chunk


class Threaded:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def send(self, request: Request) -> Reply:
        return await asyncio.to_thread(self._transport.send, request)

    async def close(self) -> None:
        await asyncio.to_thread(self._transport.close)
