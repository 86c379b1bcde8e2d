"""The two ends of relayed HTTP. Each turns its own faults into the ending that names the culprit."""

import asyncio

import h11

from taskcell.gateway.egress.endings import Failed, Refused, Stopped
from taskcell.gateway.egress.pipes import PIECE
from taskcell.gateway.http import MAX_HEAD, ByteStream

_EVENTS_A_TURN = 16  # a buffer full of one-byte chunks must not keep the event loop
_END = h11.EndOfMessage()


class _Peer:
    def __init__(self, pipe: ByteStream, http: h11.Connection) -> None:
        self.pipe = pipe
        self.http = http
        self._events = 0

    def ready(self) -> h11.Event | None:
        """The next event, if it has already arrived."""
        try:
            event = self.http.next_event()
        except h11.RemoteProtocolError as error:
            raise self._malformed(error) from None
        return None if isinstance(event, type) else event  # NEED_DATA and PAUSED are classes

    async def receive(self) -> h11.Event:
        self._events += 1
        if self._events % _EVENTS_A_TURN == 0:
            await asyncio.sleep(0)
        while (event := self.ready()) is None:
            self.http.receive_data(await self._read())
        return event

    def encode(self, event: h11.Event) -> bytes:
        # Trailers are left behind: they are headers that nothing has checked.
        return self.http.send(_END if type(event) is h11.EndOfMessage else event) or b""

    def next_cycle(self) -> bool:
        """False if the connection can carry no more."""
        if self.http.our_state is not h11.DONE or self.http.their_state is not h11.DONE:
            return False
        self.http.start_next_cycle()
        return True

    async def _read(self) -> bytes:
        return await self.pipe.read(PIECE)

    def _malformed(self, error: h11.RemoteProtocolError) -> Exception:
        raise NotImplementedError


class Client(_Peer):
    def __init__(self, pipe: ByteStream, early: bytes = b"") -> None:
        super().__init__(pipe, h11.Connection(h11.SERVER, max_incomplete_event_size=MAX_HEAD))
        self.method = b""  # of the request at hand
        if early:
            self.http.receive_data(early)

    async def request(self, seconds: float) -> h11.Request | None:
        """None if the client has finished, or has not sent a whole head in time."""
        self.method = b""
        try:
            async with asyncio.timeout(seconds):
                event = await self.receive()
        except TimeoutError:
            return None
        if not isinstance(event, h11.Request):
            return None
        self.method = event.method
        return event

    async def explain(self, ending: Stopped, subject: str) -> bool:
        """False if it is too late, because a response has begun."""
        if self.http.our_state not in (h11.IDLE, h11.SEND_RESPONSE):
            return False
        body = ending.explain(subject).encode()
        headers = [
            ("Content-Type", "text/plain; charset=utf-8"),
            ("Content-Length", str(len(body))),
            ("Connection", "close"),
        ]
        # Many clients show the reason phrase and no body.
        reason = b" ".join(ending.explain(subject).encode("ascii", "replace").split())[:500]
        head = self.encode(h11.Response(status_code=ending.status, headers=headers, reason=reason))
        await self.pipe.write(head if self.method == b"HEAD" else head + body)
        return True

    def _malformed(self, error: h11.RemoteProtocolError) -> Exception:
        if self.http.trailing_data[1]:
            return ConnectionResetError()
        return Refused("the request is not valid HTTP/1.1, or its head is too long", error.error_status_hint)


class Server(_Peer):
    def __init__(self, pipe: ByteStream) -> None:
        super().__init__(pipe, h11.Connection(h11.CLIENT, max_incomplete_event_size=MAX_HEAD))

    async def offer(self, data: bytes) -> bool:
        """False if the server has stopped reading. Its reply may say why."""
        try:
            await self.pipe.write(data)
        except OSError:
            return False
        return True

    async def _read(self) -> bytes:
        try:
            return await super()._read()
        except OSError:
            raise Failed("the server broke the connection") from None

    def _malformed(self, error: h11.RemoteProtocolError) -> Exception:
        return Failed("the server's reply is cut short, or is not HTTP/1.1")
