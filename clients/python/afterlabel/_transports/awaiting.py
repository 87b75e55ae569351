"""HTTP through aiohttp, and a blocking transport moved off the event loop."""

import asyncio
from functools import cached_property

import aiohttp
from yarl import URL

from .._wire import Reply, Request
from . import CONNECTIONS, Address, Transport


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
        try:
            async with self._session.request(
                request.method,
                URL(self._base + request.target, encoded=True),
                data=aiohttp.BytesPayload(request.body) if request.body else None,
                headers=request.headers,
                timeout=aiohttp.ClientTimeout(total=request.timeout),
                allow_redirects=False,
            ) as response:
                return Reply(response.status, response.headers, await response.read())
        except TimeoutError:
            raise self._address.timed_out(request) from None
        except aiohttp.ClientError as cause:
            raise self._address.failed(cause) from None

    async def close(self) -> None:
        await self._session.close()


class Threaded:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    async def send(self, request: Request) -> Reply:
        return await asyncio.to_thread(self._transport.send, request)

    async def close(self) -> None:
        await asyncio.to_thread(self._transport.close)
