"""The servers at the far end. They do as little as they can, so as not to be what is measured."""

import asyncio
import os
import socket
import socketserver
import struct
import threading
import zlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from taskcell.core.units import MIB
from taskcell_api.scripted_model import Forever, Say, ScriptedModel
from tests.support.origins import OriginCa

BODY = 1024  # bytes in each request to `echoing`
BLOCK = MIB
ORDER = struct.Struct(">xI?")  # to `hauling`: how many blocks, and whether to sum them
RECEIPT = struct.Struct(">I")


@asynccontextmanager
async def echoing(folder: Path) -> AsyncIterator[tuple[int, Path]]:
    """HTTPS for `localhost`, which answers each request with its body. Yields its port and its CA's file."""
    ca = OriginCa(folder)
    loop = asyncio.get_running_loop()
    server = await loop.create_server(_Echo, "127.0.0.1", 0, ssl=ca.context("localhost"))
    yield server.sockets[0].getsockname()[1], ca.path
    server.close()


class _Echo(asyncio.Protocol):
    _HEAD = b"HTTP/1.1 200 OK\r\nContent-Type: application/octet-stream\r\nContent-Length: %d\r\n\r\n" % BODY

    def connection_made(self, transport: asyncio.Transport) -> None:
        self._transport, self._request = transport, b""

    def data_received(self, data: bytes) -> None:
        self._request += data
        if len(body := self._request.partition(b"\r\n\r\n")[2]) == BODY:
            self._request = b""
            self._transport.write(self._HEAD + body)


@asynccontextmanager
async def hauling() -> AsyncIterator[int]:
    """Takes an `ORDER` and its blocks, then sends as many of its own, then a `RECEIPT`. Yields its port.

    The receipt is the CRC-32 of all the blocks in both directions, if the order asked for that.
    """
    with socketserver.TCPServer(("127.0.0.1", 0), _Haul) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield server.server_address[1]
        server.shutdown()


class _Haul(socketserver.BaseRequestHandler):
    _block = os.urandom(BLOCK)  # as TLS is, which is what tunnels mostly carry

    def handle(self) -> None:
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        blocks, summed = ORDER.unpack(self.request.recv(ORDER.size, socket.MSG_WAITALL))
        room, crc = bytearray(BLOCK), 0
        for _ in range(blocks):
            if self.request.recv_into(room, BLOCK, socket.MSG_WAITALL) != BLOCK:
                return
            crc = zlib.crc32(room, crc) if summed else 0
        for _ in range(blocks):
            self.request.sendall(self._block)
            crc = zlib.crc32(self._block, crc) if summed else 0
        self.request.sendall(RECEIPT.pack(crc))


@asynccontextmanager
async def scripted(words: str, key: str) -> AsyncIterator[str]:
    """The scripted model, which says `words` to every request. Yields its URL."""
    with ScriptedModel([Forever(Say(words))]) as model:
        yield model.url()
    if any(request.headers["x-api-key"] != key for request in model.requests):
        raise RuntimeError("A request reached the model without the real key.")
