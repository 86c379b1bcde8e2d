"""Stands between a visit and a browser's pipe. Each DATA frame that the browser gets is a picture."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager

from taskcell.core.errors import BadInput
from taskcell.core.text import one_line
from taskcell.core.units import KIB
from taskcell.core.visits import Error, Frame, Pipe, Resize, Tag
from taskcell.run.sandbox.racing import first, forever
from taskcell_api.console.terminal.picture import Emulator

MAX_ROWS, MAX_COLUMNS = 100, 300
BACKLOG = 256 * KIB  # of output not yet drawn; past it the guest waits

_SLICE = 0.01  # seconds of drawing at a stretch
_PICTURE_SECONDS = 0.04  # between two pictures, at least


class Viewer:
    """A visit's `Pipe`. All viewers that share `turns` take at most half of their event loop's time."""

    def __init__(self, browser: Pipe, rows: int, columns: int, turns: asyncio.Lock) -> None:
        self._browser = browser
        self._turns = turns
        self._emulator = Emulator(rows, columns)
        self._backlog = bytearray()
        self._news, self._room = asyncio.Event(), asyncio.Event()
        self._last: Frame | None = None
        self._over = self._gone = False

    async def serve(self, visit: Callable[[Pipe], Awaitable[None]]) -> None:
        """Until the browser has gone, or has been shown all of the visit."""

        async def attend() -> None:
            await visit(self)
            self._over = True
            self._news.set()
            if not self._gone:
                await forever()

        await first(attend(), self._show())

    async def send(self, frame: Frame) -> None:
        match frame.tag:
            case Tag.DATA | Tag.STDERR:
                while len(self._backlog) >= BACKLOG:
                    self._room.clear()
                    await self._room.wait()
                self._backlog += frame.payload
                self._news.set()
            case Tag.EXIT:
                self._last = frame
            case Tag.ERROR:
                self._last = Frame.of(Error(message=one_line(frame.read(Error).message, 1000)))
            case _:
                await self._browser.send(frame)

    async def receive(self) -> Frame | None:
        """A browser that asks for an impossible size is told so, and counts as gone."""
        frame = await self._browser.receive()
        try:
            if frame and frame.tag is Tag.RESIZE:
                await self._resize(frame.read(Resize))
        except BadInput as error:
            await self._browser.send(Frame.of(Error(message=str(error))))
            frame = None
        self._gone = frame is None
        return frame

    async def _resize(self, size: Resize) -> None:
        if size.rows > MAX_ROWS or not 2 <= size.columns <= MAX_COLUMNS:
            raise BadInput(f"A terminal here has up to {MAX_ROWS} rows, of 2 to {MAX_COLUMNS} columns.")
        async with self._turn():
            self._emulator.resize(size.rows, size.columns)
        self._news.set()

    async def _show(self) -> None:
        while self._backlog or not self._over:
            if not self._backlog:
                await self._news.wait()
            self._news.clear()
            steps = self._emulator.steps(bytes(self._backlog))
            self._backlog.clear()
            self._room.set()
            while await self._draw(steps):
                await self._send_picture()
            await self._send_picture()
            await asyncio.sleep(_PICTURE_SECONDS)
        if self._last:
            await self._browser.send(self._last)

    async def _draw(self, steps: Iterator[None]) -> bool:
        """Until a picture is due. Says whether steps are left."""
        more, due = True, time.monotonic() + _PICTURE_SECONDS
        while more and time.monotonic() < due:
            async with self._turn():
                end = time.monotonic() + _SLICE
                more = any(time.monotonic() > end for _ in steps)
        return more

    async def _send_picture(self) -> None:
        async with self._turn():
            picture = self._emulator.picture()
        await self._browser.send(Frame(Tag.DATA, picture))

    @asynccontextmanager
    async def _turn(self) -> AsyncIterator[None]:
        async with self._turns:
            started = time.monotonic()
            yield
            await asyncio.sleep(time.monotonic() - started)
