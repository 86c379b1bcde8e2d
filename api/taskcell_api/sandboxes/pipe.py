"""The client's end of a visit.

The blocking client of `websockets` reads nothing while one of its sends waits, which would deadlock a
command that echoes a large input. So this drives the library's protocol over a socket itself.
"""

import select
import socket
import threading
from collections import deque
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from typing import Self

import httpx
from websockets.client import ClientProtocol
from websockets.frames import Close, CloseCode, Opcode
from websockets.frames import Frame as Message
from websockets.http11 import Response
from websockets.protocol import Event, State
from websockets.typing import Subprotocol
from websockets.uri import parse_uri

from taskcell.core.errors import TaskcellError
from taskcell.core.units import KIB
from taskcell.core.visits import MAX_PAYLOAD, Error, Frame, Tag, Visit
from taskcell_api.sandboxes.streams import Stream, dial
from taskcell_api.spares import DIAL_ANEW, REUSABLE, NotBegun
from taskcell_api.transport.carriers import BlockingCarrier
from taskcell_api.transport.connection import Connection
from taskcell_api.transport.messages import error_of

CHUNK = 64 * KIB

LOST = "lost the server during the visit; `taskcell sandbox list` shows whether the sandbox is still there"
HANDSHAKE = 60.0  # seconds


class BlockingPipe:
    """Any thread may send while one receives. Closing it ends the visit, and kills its command."""

    def __init__(self, stream: Stream, uri: str, *, reusable: bool) -> None:
        self._stream = stream
        self._protocol = ClientProtocol(
            parse_uri(uri), subprotocols=offered(reusable), max_size=MAX_PAYLOAD + 1
        )
        self._events: deque[Event] = deque()
        self._using_protocol = threading.Lock()  # never held while waiting
        self._sending = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_reusable(self) -> bool:
        return self._protocol.subprotocol == REUSABLE

    def is_quiet(self) -> bool:
        waiting = select.poll()
        waiting.register(self._stream.socket, select.POLLIN)
        return not (self._events or waiting.poll(0))

    def shake_hands(self, headers: Mapping[str, str]) -> None:
        request = self._protocol.connect()
        request.headers.update(headers)
        self._protocol.send_request(request)
        self._stream.socket.settimeout(HANDSHAKE)
        with suppress(OSError):  # reading meets it too
            self._stream.write(b"".join(self._protocol.data_to_send()))
        response = self._next_event()
        if not isinstance(response, Response):
            raise httpx.ReadError("no answer to the handshake")
        if self._protocol.handshake_exc is not None:
            raise refusal(response)
        self._stream.socket.settimeout(None)

    def begin(self, visit: Visit | None) -> None:
        """Returns when the host says READY."""
        if visit is not None:
            with suppress(ConnectionError):  # a refusal may be waiting
                self._send(visit.model_dump_json().encode(), as_text=True)
        require_ready(self.receive())

    def send(self, frame: Frame) -> None:
        """Waits for room. Raises `ConnectionError` once the visit has ended; `receive` says why."""
        self._send(frame.encode())

    def receive(self) -> Frame | None:
        """None at the visit's orderly end. An ERROR frame, or a broken connection, is raised."""
        content = b""
        while isinstance(message := self._next_event(), Message) and message.opcode is not Opcode.CLOSE:
            if message.opcode in (Opcode.BINARY, Opcode.CONT):
                content += message.data
                if message.fin:
                    return frame_of(content)
        require_orderly(self._protocol.close_rcvd)
        return None

    def close(self) -> None:
        with suppress(OSError):
            self._stream.socket.shutdown(socket.SHUT_RDWR)  # wakes the threads that wait on it
        with self._sending:
            self._stream.socket.close()

    drop = close

    def _send(self, content: bytes, *, as_text: bool = False) -> None:
        with self._sending:
            with self._using_protocol:
                if self._protocol.state is not State.OPEN:
                    raise ConnectionResetError("the visit has ended")
                (self._protocol.send_text if as_text else self._protocol.send_binary)(content)
                data = b"".join(self._protocol.data_to_send())  # with any pongs, which nobody waits for
            try:
                self._stream.write(data)
            except OSError:
                raise ConnectionResetError("the visit has ended") from None

    def _next_event(self) -> Event | None:
        while not self._events:
            if self._protocol.close_rcvd or self._protocol.parser_exc:
                return None
            try:
                data = self._stream.read()
            except OSError:
                return None
            if not data:
                return None
            with self._using_protocol:
                self._protocol.receive_data(data)
                self._events.extend(self._protocol.events_received())
        return self._events.popleft()


async def open_pipe(
    connection: Connection[BlockingCarrier], path: str, visit: Visit | None, *, reusable: bool = False
) -> BlockingPipe:
    """Only the handshake is ever repeated, since a command must not run twice. Any thread may call this."""

    async def connect() -> BlockingPipe:
        await connection.ensure_server()
        address = connection.address()
        async with connection.explaining():
            try:
                pipe = BlockingPipe(dial(address), f"{address.url('ws')}/v1{path}", reusable=reusable)
            except OSError as error:
                raise httpx.ConnectError(str(error)) from error
            with ExitStack() as undo:
                undo.push(pipe)
                pipe.shake_hands(connection.headers)
                undo.pop_all()
        return pipe

    if reusable and (spare := connection.spares.take(path)):
        with suppress(NotBegun):
            return _begun(spare, visit)
    return _begun(await connection.persist(connect), visit)


def _begun(pipe: BlockingPipe, visit: Visit | None) -> BlockingPipe:
    with ExitStack() as undo:
        undo.push(pipe)
        pipe.begin(visit)
        undo.pop_all()
    return pipe


def offered(reusable: bool) -> list[Subprotocol] | None:
    return [Subprotocol(REUSABLE)] if reusable else None


def refusal(response: Response) -> TaskcellError:
    retry_after = next(iter(response.headers.get_all("Retry-After")), None)
    return error_of(response.status_code, bytes(response.body), retry_after)


def frame_of(message: bytes) -> Frame:
    frame = Frame.decode(message)
    if frame.tag is Tag.ERROR:
        raise TaskcellError(frame.read(Error).message)
    return frame


def require_orderly(ending: Close | None) -> None:
    if ending is None or ending.code != CloseCode.NORMAL_CLOSURE:
        raise NotBegun(LOST) if ending and ending.code == DIAL_ANEW else TaskcellError(LOST)


def require_ready(first: Frame | None) -> None:
    if first is None or first.tag is not Tag.READY:
        raise TaskcellError(LOST)
