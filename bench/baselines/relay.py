"""A plain asyncio relay: no policy, no log, no framing."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

_PIECE = 256 * 1024  # what asyncio takes from a socket at once; its default of 64 KiB would slow the relay


@asynccontextmanager
async def relaying(port: int) -> AsyncIterator[int]:
    """Yields a loopback port that leads to `port`."""

    async def relay(client_reader: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        server_reader, server = await asyncio.open_connection("127.0.0.1", port, limit=_PIECE)
        await asyncio.gather(_pump(client_reader, server), _pump(server_reader, client))

    listener = await asyncio.start_server(relay, "127.0.0.1", 0, limit=_PIECE)
    yield listener.sockets[0].getsockname()[1]
    listener.close()


async def _pump(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while data := await reader.read(_PIECE):
        writer.write(data)
        await writer.drain()
    writer.close()
