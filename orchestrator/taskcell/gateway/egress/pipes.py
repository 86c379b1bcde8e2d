"""Bytes each way: over a socket, and TLS over any other pipe.

Not asyncio's streams, which drop a reply that has already arrived once a write fails. That reply is often
the server's reason for refusing an upload.
"""

import asyncio
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress

from taskcell.core.units import KIB
from taskcell.gateway.http import ByteStream

PIECE = 64 * KIB
HAUL = 256 * KIB  # a piece of what is passed on unread


class SocketPipe:
    """`charge(sent, received)` is called before bytes are passed on, and may raise to stop them."""

    def __init__(self, connected: socket.socket, charge: Callable[[int, int], None]) -> None:
        self.close = connected.close
        self._socket = connected
        self._charge = charge
        self._loop = asyncio.get_running_loop()

    async def read(self, limit: int, /) -> bytes:
        data = await self._loop.sock_recv(self._socket, limit)
        self._charge(0, len(data))
        return data

    async def write(self, data: bytes, /) -> None:
        self._charge(len(data), 0)
        await self._loop.sock_sendall(self._socket, data)

    def write_eof(self) -> None:
        with suppress(OSError):  # the reader will find that the server has gone
            self._socket.shutdown(socket.SHUT_WR)

    @property
    def quiet(self) -> bool:
        """Still open, with nothing to read."""
        try:
            self._socket.recv(1, socket.MSG_PEEK)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False


class TlsPipe:
    """The client's side if given a `server_name`. One task may read while another writes."""

    def __init__(
        self, below: ByteStream, context: ssl.SSLContext, server_name: str | None = None, early: bytes = b""
    ) -> None:
        self._below = below
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._incoming.write(early)
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_name is None, server_name)
        self._over = False  # close_notify has come

    async def handshake(self) -> None:
        while True:
            try:
                self._tls.do_handshake()
            except ssl.SSLWantReadError:
                await self._flush()
                if not await self._fill():
                    raise ConnectionResetError from None
            else:
                return await self._flush()

    async def read(self, limit: int, /) -> bytes:
        data = b""
        # Asking OpenSSL only to hear that it has nothing costs as much as decrypting a request.
        if not (self._incoming.pending or self._tls.pending() or self._over or await self._fill()):
            return data
        while len(data) < limit:
            try:
                piece = self._tls.read(limit - len(data))
            except ssl.SSLWantReadError:
                if data or not await self._fill():
                    break
            except ssl.SSLZeroReturnError:
                self._over = True
                break
            else:
                data += piece
                self._over = not piece
                if not (piece and self._incoming.pending):
                    break
        return data

    async def write(self, data: bytes, /) -> None:
        self._tls.write(data)
        await self._flush()

    async def finish(self) -> None:
        """Send close_notify, by which a client tells the end of a reply from a cut."""
        with suppress(ssl.SSLError):
            self._tls.unwrap()
        await self._flush()

    async def _fill(self) -> bool:
        return self._incoming.write(await self._below.read(PIECE)) > 0

    async def _flush(self) -> None:
        if data := self._outgoing.read():
            await self._below.write(data)


async def pump(source: ByteStream, sink: ByteStream) -> None:
    while data := await source.read(HAUL):
        await sink.write(data)
