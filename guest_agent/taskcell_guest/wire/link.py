"""Frames over a descriptor."""

import asyncio
from collections import deque

from taskcell_guest.wire.backlog import Backlog
from taskcell_guest.wire.descriptor import Descriptor
from taskcell_guest.wire.frames import Frame, Noise, Parser

_READ_SIZE = 256 * 1024
_WRITE_SIZE = 512 * 1024  # which also keeps the pieces of one write well below the kernel's limit
_CROWDED = 256 * 1024  # queued bytes past which streams hold their data back
_STALLED = 8 * 1024 * 1024  # only replies to a peer that asks without ever reading can pile up this high


class Link:
    """Owns `fd`. A failure of any kind shows in one place: `receive` returns None."""

    def __init__(self, fd: int) -> None:
        self._descriptor = Descriptor(fd)
        self._parser = Parser()
        self._received: deque[Frame | Noise] = deque()
        self._listening = False
        self._ended = False  # nothing more will be received
        self._arrived = asyncio.Event()
        self._queue = Backlog()
        self._progress = asyncio.Event()
        self._flusher: asyncio.Task[None] | None = None

    async def receive(self) -> Frame | Noise | None:
        while not self._received:
            if self._ended:
                return None
            self._listen(True)
            self._arrived.clear()
            await self._arrived.wait()
        return self._received.popleft()

    def send(self, frame: Frame) -> None:
        """Never waits. Frames that are sent in one turn of the loop leave in one write."""
        if self._descriptor.closed:
            return
        for part in frame.encode():
            self._queue.add(part)
        if self._queue.size > _STALLED:
            self.close()
        elif self._flusher is None:
            self._flusher = asyncio.create_task(self._flush())

    async def room(self) -> None:
        while self._queue.size > _CROWDED:
            self._progress.clear()
            await self._progress.wait()

    def close(self) -> None:
        self._descriptor.close()
        self._stop_receiving()
        self._queue.clear()
        self._progress.set()

    def _listen(self, wanted: bool) -> None:
        if wanted != self._listening:
            self._listening = wanted
            self._descriptor.on_readable(self._read if wanted else None)

    def _read(self) -> None:
        """One read for each turn of the loop, and none while frames wait: a peer can starve nobody."""
        if self._received:
            self._listen(False)
            return
        try:
            data = self._descriptor.read_now(_READ_SIZE)
        except OSError:
            data = b""
        if data == b"":
            self._stop_receiving()
        elif data and (frames := self._parser.feed(data)):
            self._received.extend(frames)
            self._arrived.set()

    def _stop_receiving(self) -> None:
        self._listen(False)
        self._ended = True
        self._arrived.set()

    async def _flush(self) -> None:
        try:
            while self._queue.size:
                if written := self._descriptor.write_now(*self._queue.front(_WRITE_SIZE)):
                    self._queue.drop(written)
                    self._progress.set()
                else:
                    await self._descriptor.writable()
        except OSError:
            self.close()
        finally:
            self._flusher = None
