"""The two ways in which a client waits. Everything above them is written once, as coroutines.

`BlockingCarrier` does its waiting in the calling thread. A coroutine that awaits only it never suspends, so
`finish` can run one to its end with no event loop.
"""

import threading
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from functools import partial
from pathlib import Path
from typing import IO, Protocol, TypeVar

import httpx

from taskcell_api.transport.address import Address

_T = TypeVar("_T")

Reader = Callable[[], Awaitable[bytes]]  # gives the next part of a body, which is empty at its end

_CHUNK = 2**20  # bytes
# A connection is dropped before the server's five seconds are up, so that no request races its closing.
_LIMITS = httpx.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=2)


class Carrier(Protocol):
    async def send(self, address: Address, request: httpx.Request, file: Path | None) -> httpx.Response:
        """Gives the response before its body has come. `file` is the request's body."""

    def reader(self, response: httpx.Response) -> Reader: ...

    async def release(self, response: httpx.Response) -> None: ...

    async def sleep(self, seconds: float) -> None: ...

    async def offload(self, work: Callable[[], _T]) -> _T:
        """For work on files and processes, which has no asynchronous form."""

    async def close(self) -> None: ...


class BlockingCarrier:
    """Any thread may use it."""

    def __init__(self) -> None:
        self._transport: httpx.HTTPTransport | None = None
        self._making = threading.Lock()

    async def send(self, address: Address, request: httpx.Request, file: Path | None) -> httpx.Response:
        with self._making:
            if self._transport is None:
                # With no TLS, `verify=False` only spares every command the loading of the trust store.
                self._transport = httpx.HTTPTransport(address.tls or False, uds=address.unix, limits=_LIMITS)
            transport = self._transport
        return transport.handle_request(_sending(request, file, self))

    def reader(self, response: httpx.Response) -> Reader:
        parts = response.iter_bytes()

        async def read() -> bytes:
            return next(parts, b"")

        return read

    async def release(self, response: httpx.Response) -> None:
        response.close()

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    async def offload(self, work: Callable[[], _T]) -> _T:
        return work()

    async def close(self) -> None:
        if self._transport is not None:
            self._transport.close()
            self._transport = None


class AsyncCarrier:
    """For one asyncio event loop. It imports asyncio late, since no command needs it."""

    def __init__(self) -> None:
        self._transport: httpx.AsyncHTTPTransport | None = None

    async def send(self, address: Address, request: httpx.Request, file: Path | None) -> httpx.Response:
        if self._transport is None:
            self._transport = httpx.AsyncHTTPTransport(address.tls or False, uds=address.unix, limits=_LIMITS)
        return await self._transport.handle_async_request(_sending(request, file, self))

    def reader(self, response: httpx.Response) -> Reader:
        parts = response.aiter_bytes()
        return lambda: anext(parts, b"")

    async def release(self, response: httpx.Response) -> None:
        await response.aclose()

    async def sleep(self, seconds: float) -> None:
        import asyncio

        await asyncio.sleep(seconds)

    async def offload(self, work: Callable[[], _T]) -> _T:
        import asyncio

        return await asyncio.to_thread(work)

    async def close(self) -> None:
        if self._transport is not None:
            await self._transport.aclose()
            self._transport = None


def finish(call: Awaitable[_T]) -> _T:
    """The result of a coroutine that runs on a `BlockingCarrier`."""
    try:
        next(call.__await__())
    except StopIteration as end:
        result: _T = end.value
        return result
    raise RuntimeError("a blocking call awaited something other than its carrier")


def each(items: AsyncGenerator[_T, None]) -> Generator[_T, None, None]:
    """The items of a generator that runs on a `BlockingCarrier`."""
    try:
        while True:
            yield finish(anext(items))
    except StopAsyncIteration:
        return
    finally:
        finish(items.aclose())


def _sending(request: httpx.Request, file: Path | None, carrier: Carrier) -> httpx.Request:
    if file is not None:
        request.headers["Content-Length"] = str(file.stat().st_size)
        request.stream = _FileBody(file, carrier)
    return request


class _FileBody(httpx.SyncByteStream, httpx.AsyncByteStream):
    def __init__(self, path: Path, carrier: Carrier) -> None:
        self._path = path
        self._carrier = carrier

    def __iter__(self) -> Generator[bytes, None, None]:
        return each(self.__aiter__())

    async def __aiter__(self) -> AsyncGenerator[bytes, None]:
        file: IO[bytes]
        with self._path.open("rb") as file:
            while chunk := await self._carrier.offload(partial(file.read, _CHUNK)):
                yield chunk
