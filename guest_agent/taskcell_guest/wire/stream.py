"""One stream of a channel: ordered bytes each way, with a window, so a slow reader holds up nobody else."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

from taskcell_guest.wire.backlog import Backlog
from taskcell_guest.wire.frames import MAX_PAYLOAD, Frame, Kind, ProtocolError
from taskcell_guest.wire.link import Link

WINDOW = 1024 * 1024  # bytes that may be sent and not yet read
CHUNK = 64 * 1024  # what a read takes, unless it says otherwise
_CREDIT_STEP = WINDOW // 4
MAX_PEEK = WINDOW - _CREDIT_STEP  # what a sender can always deliver without further credit
_MAX_REASON = 500


class StreamClosed(ConnectionError):
    """Nobody will read what is written to this stream."""


@dataclass(frozen=True)
class Request:
    """What a stream's opener asked for. Only the service parses the arguments."""

    service: str
    arguments: bytes = b""


class Stream:
    def __init__(self, number: int, request: Request, link: Link, on_close: Callable[[], object]) -> None:
        self.request = request
        self.complete = False  # the peer ended its data with EOF, rather than just going away
        self.reason = ""  # why the peer closed, if it said
        self._number = number
        self._link = link
        self._on_close = on_close
        self._buffer = Backlog()
        self._unacknowledged = 0  # read, but not yet credited to the peer
        self._credit = WINDOW
        self._wrote_eof = False
        self._closed = False
        self._failure: Callable[[], Exception] | None = None
        # One event for each kind of waiter, so that a frame wakes only the task that it concerns.
        self._arrived, self._credited, self._ended = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._writing = asyncio.Lock()

    async def peek(self, count: int) -> bytes:
        """The next `count` bytes, left unread. Fewer only at the end. `count` is at most `MAX_PEEK`."""
        await self._fill(count)
        return b"".join(self._buffer.front(count))

    async def read(self, limit: int = CHUNK) -> bytes:
        """Up to `limit` bytes, or b"" at the end."""
        await self._fill(1)
        data = self._buffer.take(limit)
        self._unacknowledged += len(data)
        if self._unacknowledged >= _CREDIT_STEP:
            self._send(Kind.CREDIT, self._unacknowledged.to_bytes(4))
            self._unacknowledged = 0
        return data

    async def readexactly(self, count: int) -> bytes:
        """Raises `asyncio.IncompleteReadError` if the stream ends first."""
        data = bytearray()
        while len(data) < count:
            if not (piece := await self.read(count - len(data))):
                raise asyncio.IncompleteReadError(bytes(data), count)
            data += piece
        return bytes(data)

    async def write(self, data: bytes) -> None:
        """Waits for the peer to make room. Writes from several tasks do not interleave."""
        async with self._writing:
            sent = 0
            while sent < len(data):
                while not (self._credit or self._closed):
                    self._credited.clear()
                    await self._credited.wait()
                await self._link.room()
                if self._failure:
                    raise self._failure()
                if self._closed or self._wrote_eof:
                    raise StreamClosed(self.reason or "the stream is closed")
                piece = data[sent : sent + min(self._credit, MAX_PAYLOAD)]
                self._send(Kind.DATA, piece)
                self._credit -= len(piece)
                sent += len(piece)

    def write_eof(self) -> None:
        if not self._wrote_eof:
            self._wrote_eof = True
            self._send(Kind.EOF)

    def close(self, reason: str = "") -> None:
        """The peer can still read all that was written."""
        self._send(Kind.CLOSE, reason.encode(errors="replace")[:_MAX_REASON])
        self._end()

    async def wait_closed(self) -> None:
        """Returns once either side has closed the stream, or the channel has ended."""
        await self._ended.wait()

    def deliver(self, frame: Frame) -> None:
        """For the channel: take in a frame from the peer."""
        match frame.kind:
            case Kind.DATA:
                if self.complete:
                    raise ProtocolError("data came after the end of a stream")
                if self._buffer.size + self._unacknowledged + len(frame.payload) > WINDOW:
                    raise ProtocolError("a stream overran its window")
                self._buffer.add(frame.payload)
                self._arrived.set()
            case Kind.CREDIT:
                self._credit += int.from_bytes(frame.payload[:4])
                if len(frame.payload) != 4 or self._credit > WINDOW:
                    raise ProtocolError("a stream got credit for more than it sent")
                self._credited.set()
            case Kind.EOF:
                self.complete = True
                self._arrived.set()
            case Kind.CLOSE:
                self.reason = frame.payload[:_MAX_REASON].decode(errors="replace")
                self._end()
            case _:
                raise ProtocolError(f"{frame.kind.name} came on an open stream")

    def fail(self, failure: Callable[[], Exception]) -> None:
        """For the channel: it has ended."""
        self._failure = failure
        self._end()

    def _send(self, kind: Kind, payload: bytes = b"") -> None:
        if not self._closed:
            self._link.send(Frame(kind, self._number, payload))

    def _end(self) -> None:
        if not self._closed:
            self._closed = True
            for event in (self._arrived, self._credited, self._ended):
                event.set()
            self._on_close()

    async def _fill(self, count: int) -> None:
        while self._buffer.size < count and not (self.complete or self._closed):
            self._arrived.clear()
            await self._arrived.wait()
        if self._failure and self._buffer.size < count and not self.complete:
            raise self._failure()
