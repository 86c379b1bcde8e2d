"""A socket, pipe or character device on the event loop. asyncio's transports do not cover the last."""

import asyncio
import os
from collections.abc import Callable

_WORTH_A_TURN = 64 * 1024  # bytes; joining such a piece to the next would cost more than a turn of the loop


class Descriptor:
    """Owns `fd`. One task may read while another writes; closing wakes both."""

    def __init__(self, fd: int) -> None:
        os.set_blocking(fd, False)
        self.fd = fd
        self._loop = asyncio.get_running_loop()
        self._readable = asyncio.Event()
        self._writable = asyncio.Event()

    @property
    def closed(self) -> bool:
        return self.fd < 0

    def read_now(self, limit: int) -> bytes | None:
        """What has arrived: b"" at the end, None if nothing yet."""
        pieces: list[bytes] = []
        try:
            # A virtio port gives one page for each call, and a turn of the loop costs far more than a call.
            while limit and not self.closed and (piece := os.read(self.fd, limit)):
                pieces.append(piece)
                limit -= len(piece)
                if len(piece) > _WORTH_A_TURN:
                    break
        except BlockingIOError:
            if not pieces:
                return None
        except OSError:
            if not pieces:
                raise
        return b"".join(pieces)

    async def read(self, limit: int) -> bytes:
        """Always lets other tasks run first, so a peer that never pauses cannot starve them."""
        while True:
            await self.readable()
            if (data := self.read_now(limit)) is not None:
                return data

    def write_now(self, *pieces: bytes | bytearray | memoryview) -> int:
        if self.closed:
            raise BrokenPipeError
        try:
            return os.writev(self.fd, pieces)
        except BlockingIOError:
            return 0

    async def write(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest := rest[self.write_now(rest) :]:
            await self.writable()

    async def readable(self) -> None:
        if self.closed:
            return
        self._readable.clear()
        self._loop.add_reader(self.fd, self._readable.set)
        try:
            await self._readable.wait()
        finally:
            if not self.closed:
                self._loop.remove_reader(self.fd)

    async def writable(self) -> None:
        if self.closed:
            return
        self._writable.clear()
        self._loop.add_writer(self.fd, self._writable.set)
        try:
            await self._writable.wait()
        finally:
            if not self.closed:
                self._loop.remove_writer(self.fd)

    def on_readable(self, callback: Callable[[], object] | None) -> None:
        """Holds until called with None. Cheaper than `readable` for each read; do not mix the two."""
        if self.closed:
            return
        if callback:
            self._loop.add_reader(self.fd, callback)
        else:
            self._loop.remove_reader(self.fd)

    def close(self) -> None:
        if self.closed:
            return
        self._loop.remove_reader(self.fd)
        self._loop.remove_writer(self.fd)
        os.close(self.fd)
        self.fd = -1
        self._readable.set()
        self._writable.set()
