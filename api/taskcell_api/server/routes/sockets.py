"""A WebSocket as a `Pipe`: each binary message is one frame.

The web server reads no further while a message waits to be received, and a send waits while its buffer is
full, so a slow reader at either end slows the writer at the other.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress

from starlette.websockets import WebSocket, WebSocketDisconnect

from taskcell.core.errors import BadInput, TaskcellError
from taskcell.core.visits import Error, Frame, Tag, Visit, parse_visit
from taskcell.run.sandbox.racing import forever
from taskcell_api.spares import DIAL_ANEW, REUSABLE

_OPENING = 30.0  # seconds for a client to say what it has come for
_LINGERING = 10.0  # seconds that a socket waits for a further visit


class SocketPipe:
    def __init__(self, websocket: WebSocket, *, reusable: bool) -> None:
        self._websocket = websocket
        self._reusable = reusable
        self._gone = False
        self._between_visits = False
        self._following: str | None = None

    async def send(self, frame: Frame) -> None:
        if self._between_visits:  # nothing follows an EXIT
            return
        self._between_visits = self._reusable and frame.tag is Tag.EXIT
        try:
            await self._websocket.send_bytes(frame.encode())
        except (WebSocketDisconnect, RuntimeError):  # the latter once it is known to have closed
            raise ConnectionResetError("the visitor has gone") from None

    async def receive(self) -> Frame | None:
        """A visitor who sends anything but frames is told so, and counts as gone."""
        message = await self._next()
        if self._between_visits:  # whoever served the last one listens on, until it is cancelled
            self._keep_if_visit(message)
            await self._until_following()
            return None if self._gone else await forever()
        try:
            if isinstance(message, str):
                raise BadInput("A frame must be a binary message. Only the visit itself may be text.")
            return None if message is None else Frame.decode(message)
        except BadInput as error:
            self._gone = True
            await self.refuse(error)
            return None

    async def opening(self) -> Visit:
        try:
            message = await asyncio.wait_for(self._next(), _OPENING)
        except TimeoutError:
            message = None
        if message is None:
            raise BadInput(f"No visit came within {_OPENING:g}s. Send it first, as JSON.")
        return parse_visit(message)

    async def further_visit(self, admitted: Callable[[], Awaitable[bool]]) -> Visit | None:
        """The one that follows an EXIT. Where none is served, the close tells the visitor to dial anew."""
        if not self._between_visits:
            return None
        with suppress(TimeoutError):
            async with asyncio.timeout(_LINGERING):
                await self._until_following()
        message, self._following, self._between_visits = self._following, None, False
        if message is not None and await admitted():
            return parse_visit(message)
        with suppress(WebSocketDisconnect, RuntimeError):
            await self._websocket.close(DIAL_ANEW)
        return None

    async def refuse(self, error: TaskcellError) -> None:
        with suppress(ConnectionError):
            await self.send(Frame.of(Error(message=str(error))))

    async def _until_following(self) -> None:
        while self._following is None and not self._gone:
            self._keep_if_visit(await self._next())

    def _keep_if_visit(self, message: str | bytes | None) -> None:
        """Anything binary is a late frame of the visit that has ended."""
        if isinstance(message, str):
            self._following = message

    async def _next(self) -> str | bytes | None:
        if self._gone:
            return None
        message = await self._websocket.receive()
        self._gone = message["type"] == "websocket.disconnect"
        content: str | bytes | None = message.get("bytes")
        return message.get("text") if content is None else content


@asynccontextmanager
async def accepted(websocket: WebSocket, *, reusable: bool = False) -> AsyncIterator[SocketPipe]:
    """A `TaskcellError` in the block becomes an ERROR frame. It is `reusable` only if asked to be."""
    reusable = reusable and REUSABLE in websocket.scope["subprotocols"]
    await websocket.accept(REUSABLE if reusable else None)
    pipe = SocketPipe(websocket, reusable=reusable)
    try:
        yield pipe
    except TaskcellError as error:
        await pipe.refuse(error)
    except ConnectionError:
        return
    with suppress(WebSocketDisconnect, RuntimeError):
        await websocket.close()
