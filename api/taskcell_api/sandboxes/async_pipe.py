"""The asynchronous client's end of a visit."""

from contextlib import suppress
from typing import Any, Self

import httpx
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidHandshake, InvalidStatus
from websockets.protocol import State

from taskcell.core.visits import MAX_PAYLOAD, Frame, Visit
from taskcell_api.sandboxes.pipe import (
    HANDSHAKE,
    frame_of,
    offered,
    refusal,
    require_orderly,
    require_ready,
)
from taskcell_api.spares import REUSABLE, NotBegun
from taskcell_api.transport.carriers import AsyncCarrier
from taskcell_api.transport.connection import Connection


class AsyncPipe:
    """Any task may send while one receives. Closing it ends the visit, and kills its command."""

    def __init__(self, websocket: ClientConnection) -> None:
        self._websocket = websocket

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    @property
    def is_reusable(self) -> bool:
        return self._websocket.subprotocol == REUSABLE

    def is_quiet(self) -> bool:
        return self._websocket.state is State.OPEN

    def drop(self) -> None:
        self._websocket.transport.abort()  # a closing handshake would wait behind input that nobody reads

    async def begin(self, visit: Visit | None) -> None:
        """Returns when the host says READY."""
        if visit is not None:
            with suppress(ConnectionClosed):  # a refusal may be waiting
                await self._websocket.send(visit.model_dump_json())
        require_ready(await self.receive())

    async def send(self, frame: Frame) -> None:
        """Waits for room. Raises `ConnectionError` once the visit has ended; `receive` says why."""
        try:
            await self._websocket.send(frame.encode())
        except ConnectionClosed:
            raise ConnectionResetError("the visit has ended") from None

    async def receive(self) -> Frame | None:
        """None at the visit's orderly end. An ERROR frame, or a broken connection, is raised."""
        try:
            return frame_of(await self._websocket.recv(decode=False))
        except ConnectionClosed as end:
            ending = end.rcvd
        require_orderly(ending)
        return None

    async def close(self) -> None:
        self.drop()
        await self._websocket.wait_closed()


class _Connect(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        return exc  # the token is for this address alone


async def open_pipe(
    connection: Connection[AsyncCarrier], path: str, visit: Visit | None, *, reusable: bool = False
) -> AsyncPipe:
    """Only the handshake is ever repeated, since a command must not run twice."""

    async def shake_hands() -> ClientConnection:
        await connection.ensure_server()
        address = connection.address()
        way: dict[str, Any] = {"unix": True, "path": address.unix} if address.unix else {"ssl": address.tls}
        async with connection.explaining():
            try:
                return await _Connect(
                    f"{address.url('ws')}/v1{path}",
                    additional_headers=connection.headers,
                    subprotocols=offered(reusable),
                    proxy=None,
                    compression=None,
                    open_timeout=HANDSHAKE,
                    ping_interval=None,  # its answer would wait behind the input
                    max_size=MAX_PAYLOAD + 1,
                    **way,
                )
            except InvalidStatus as error:
                raise refusal(error.response) from None
            except (OSError, InvalidHandshake) as error:
                raise httpx.ConnectError(str(error)) from error

    if reusable and (spare := connection.spares.take(path)):
        with suppress(NotBegun):
            return await _begun(spare, visit)
    return await _begun(AsyncPipe(await connection.persist(shake_hands)), visit)


async def _begun(pipe: AsyncPipe, visit: Visit | None) -> AsyncPipe:
    try:
        await pipe.begin(visit)
    except BaseException:
        await pipe.close()
        raise
    return pipe
