"""The host's end of the channel: dialling, the hello, and what happens when it breaks."""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator, Mapping
from contextlib import ExitStack, asynccontextmanager, suppress

from tenacity import AsyncRetrying, retry_if_exception_type, wait_exponential

from taskcell.core.errors import VmFailure
from taskcell.core.text import one_line
from taskcell.vm.driver import Vm
from taskcell_guest.wire import VERSION
from taskcell_guest.wire.channel import Channel, Service, Side
from taskcell_guest.wire.clock import Clock
from taskcell_guest.wire.frames import Frame, Kind, ProtocolError
from taskcell_guest.wire.link import Link
from taskcell_guest.wire.stream import WINDOW, Request, Stream, StreamClosed

__all__ = ["HostChannel", "Request", "Service", "Stream", "StreamClosed", "link_over", "open_channel"]

# Seconds at native speed.
_CONNECT_SECONDS = 20
_ATTEMPT_SECONDS = 2
_HELLO_INTERVAL = 0.5


class HostChannel:
    def __init__(self, link: Link, services: Mapping[str, Service]) -> None:
        self.clock = Clock()  # for every wait on the guest
        self._link = link
        self._channel = Channel(link, Side.HOST, services, failure=VmFailure, on_error=self._service_failed)
        self._ended = asyncio.Event()
        self._why = ""
        self._cause: Exception | None = None
        self._reader = asyncio.create_task(self._read())

    def open(self, request: Request) -> Stream:
        return self._channel.open(request)

    async def lost(self) -> VmFailure:
        """Returns when the channel has ended. If a service's error ended it, that is the `__cause__`."""
        await self._ended.wait()
        failure = VmFailure(self._why)
        failure.__cause__ = self._cause
        return failure

    async def close(self) -> None:
        self._end("The channel to the guest was closed.")
        self._reader.cancel()
        await self._channel.stop_services()
        await asyncio.wait([self._reader])

    async def _read(self) -> None:
        try:
            while not self._ended.is_set() and (frame := await self._link.receive()) is not None:
                self._channel.deliver(frame)
        except ProtocolError as error:
            self._end(f"The guest broke the protocol: {error}.")
        self._end("The channel to the guest was lost.")

    def _service_failed(self, error: Exception) -> None:
        # Fail closed: a gateway that cannot log, say, must not be asked again and again.
        self._cause = error
        self._end(f"The host could not serve the guest ({type(error).__name__}).")

    def _end(self, why: str) -> None:
        if not self._ended.is_set():
            self._why = why
            self._ended.set()
            self._channel.end(why)
            self._link.close()


def link_over(connection: socket.socket) -> Link:
    # The default buffer holds less than one full frame, so the two ends would take turns for each.
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, WINDOW)
    return Link(connection.detach())


@asynccontextmanager
async def open_channel(
    vm: Vm, services: Mapping[str, Service], *, patience: float
) -> AsyncIterator[HostChannel]:
    channel = HostChannel(await _reach(vm, patience), services)
    try:
        yield channel
    finally:
        await channel.close()


async def _reach(vm: Vm, patience: float) -> Link:
    seconds = _CONNECT_SECONDS * patience
    greeting = asyncio.create_task(_keep_greeting(vm, patience))
    death = asyncio.create_task(vm.wait())
    try:
        await asyncio.wait([greeting, death], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    except asyncio.CancelledError:
        if greeting.done() and greeting.exception() is None:
            greeting.result().close()
        raise
    finally:
        greeting.cancel()
        death.cancel()
    if greeting.done():
        return greeting.result()
    what = f"ended ({death.result()})" if death.done() else f"ran for {seconds:g}s"
    console = one_line(vm.console()[-600:], 600) or "nothing"
    raise VmFailure(f"The VM {what} before its guest agent answered. Its console last said: {console}")


async def _keep_greeting(vm: Vm, patience: float) -> Link:
    # Just after a restore, vsock may accept a connection and then drop it. Only an answer counts.
    retrying = AsyncRetrying(retry=retry_if_exception_type(OSError), wait=wait_exponential(0.01, max=0.25))
    return await retrying(_greet, vm, patience)


async def _greet(vm: Vm, patience: float) -> Link:
    hello = Frame(Kind.HELLO, VERSION, secrets.token_bytes(16))
    with ExitStack() as undo:
        async with asyncio.timeout(_ATTEMPT_SECONDS * patience):
            link = link_over(await vm.dial())
            undo.callback(link.close)
            version = None
            while version is None:
                # A serial port drops what arrives while the guest is resetting it. Repeats are ignored.
                link.send(hello)
                with suppress(TimeoutError):
                    async with asyncio.timeout(_HELLO_INTERVAL):
                        version = await _answer(link, hello)
        if version != VERSION:
            raise VmFailure(
                f"The guest agent speaks protocol {version}, and this host speaks {VERSION}. "
                "Delete the cached images, so that they are built again."
            )
        undo.pop_all()
    return link


async def _answer(link: Link, hello: Frame) -> int:
    """The guest's version. Whatever precedes our nonce was meant for an earlier host."""
    while (frame := await link.receive()) is not None:
        if isinstance(frame, Frame) and frame.kind is Kind.HELLO and frame.payload == hello.payload:
            return frame.stream
    raise ConnectionResetError
