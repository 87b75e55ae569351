"""A loopback TCP relay that hangs up in the middle of some replies, after the server has acted."""

import asyncio
from contextlib import closing, suppress


class Cutter:
    def __init__(self, upstream_port, chance, random):
        self.cuts = 0
        self._upstream_port, self._chance, self._random = upstream_port, chance, random

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._relay, "127.0.0.1", 0)
        self.port = self._server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self._server.close()

    async def _relay(self, from_client, to_client):
        # Before Python 3.12 a handler that ends cancelled is logged as an error.
        with closing(to_client), suppress(OSError, asyncio.CancelledError):
            from_server, to_server = await asyncio.open_connection("127.0.0.1", self._upstream_port)
            await asyncio.gather(
                self._pump(from_client, to_server, 0), self._pump(from_server, to_client, self._chance)
            )

    async def _pump(self, source, sink, chance):
        with closing(sink), suppress(OSError):
            while (data := await source.read(1 << 20)) and not sink.is_closing():
                if self._random.random() < chance:
                    self.cuts += 1
                    sink.write(data[: self._random.randrange(len(data))])
                    return
                sink.write(data)
