"""Takes a client's requests to a server, and repeats those that may be. Subclasses know where that is.

Nothing from here down loads pydantic before it is asked for a typed value, since that alone takes longer than
all the rest of a quick command.
"""

import json
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar

import httpx

from taskcell.core.errors import TaskcellError
from taskcell_api.spares import Spares
from taskcell_api.transport.address import Address
from taskcell_api.transport.carriers import Carrier, Reader
from taskcell_api.transport.messages import Request, error_of, parse
from taskcell_api.transport.patience import Interrupted, Patience, Unavailable

if TYPE_CHECKING:
    from pydantic import BaseModel

    from taskcell.fleet.views import TaskView

C = TypeVar("C", bound=Carrier, covariant=True)
_T = TypeVar("_T")
_V = TypeVar("_V", bound="BaseModel")

SLOW = 600.0  # seconds; a large repository is slow to pin, and a large bundle to pack
CONNECTING = 10.0


class Reply:
    """An answer whose body is still coming. Leaving an `async with` block lets go of its connection.

    It is no generator: a loop that ends closes all of those at once, which nested ones do not survive.
    """

    def __init__(self, connection: "Connection[Any]", response: httpx.Response) -> None:
        self.status = response.status_code
        self.headers = response.headers
        self._connection = connection
        self._response = response
        self._read: Reader = connection.carrier.reader(response)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._connection.carrier.release(self._response)

    async def part(self) -> bytes:
        """Empty at the end."""
        try:
            return await self._read()
        except httpx.TransportError as error:
            raise self._connection.explain(error) from None

    async def whole(self) -> bytes:
        parts = []
        while part := await self.part():
            parts.append(part)
        return b"".join(parts)


class Connection(ABC, Generic[C]):
    remote: bool

    def __init__(self, carrier: C, notify: Callable[[str], None], token: str | None) -> None:
        self.carrier = carrier
        self.notify = notify
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}
        self.followed: TaskView | None = None  # as the last event stream ended
        self.spares = Spares()

    async def close(self) -> None:
        self.spares.close()
        await self.carrier.close()

    async def ask(self, kind: type[_V], request: Request) -> _V:
        return parse(kind, await self.fetch(request))

    async def every(self, kind: type[_V], request: Request, items: Callable[[_V], Sequence[_T]]) -> list[_T]:
        """The items of all pages."""
        found: list[_T] = []
        while True:
            page = await self.ask(kind, request)
            found += items(page)
            if (cursor := getattr(page, "next", None)) is None:
                return found
            request = replace(request, query={**request.query, "cursor": cursor})

    async def fetch(self, request: Request) -> bytes:
        async def once() -> bytes:
            async with await self.open(request) as reply:
                return await reply.whole()

        return await self.persist(once, request.shown_by)

    async def persist(self, attempt: Callable[[], Awaitable[_T]], shown_by: str | None = None) -> _T:
        patience = self.patience()
        while True:
            try:
                return await attempt()
            except Interrupted as error:
                # A local server closes connections as it idles out, before it has read what they carry.
                if shown_by and self.remote and not isinstance(error, Unavailable):
                    advice = f"The request may have taken effect, so see `taskcell {shown_by}` first."
                    raise Interrupted(f"{error}. {advice}") from None
                await self.carrier.sleep(patience.pause_after(error))

    async def open(self, request: Request) -> Reply:
        """One try, since only the caller knows where to resume."""
        await self.ensure_server()
        return await self._exchange(request)

    @asynccontextmanager
    async def explaining(self) -> AsyncIterator[None]:
        """Turns what goes wrong in getting an answer into a `TaskcellError`."""
        try:
            yield
        except httpx.TransportError as error:
            raise self.explain(error) from None

    @abstractmethod
    def address(self) -> Address: ...

    @abstractmethod
    def patience(self) -> Patience: ...

    @abstractmethod
    async def info(self) -> bytes | None:
        """A `ServerInfo`, as JSON. Starts nothing."""

    @abstractmethod
    async def ensure_server(self, *, with_my_settings: bool = False) -> None: ...

    @abstractmethod
    async def shutdown(self) -> bool: ...

    @abstractmethod
    def explain(self, error: httpx.TransportError) -> TaskcellError: ...

    @abstractmethod
    def _silence(self, request: Request) -> float: ...

    async def _exchange(self, request: Request) -> Reply:
        address = self.address()
        body = None if request.fields is None else json.dumps(request.fields).encode()
        timeout = httpx.Timeout(request.silence or self._silence(request), connect=CONNECTING)
        message = httpx.Request(
            request.method,
            f"{address}/v1{request.path}",
            params={name: value for name, value in request.query.items() if value is not None},
            headers={
                "User-Agent": "taskcell",
                **({"Content-Type": "application/json"} if body else {}),
                **self.headers,
                **request.headers,
            },
            content=body,
            extensions={"timeout": timeout.as_dict()},
        )
        async with self.explaining():
            reply = Reply(self, await self.carrier.send(address, message, request.file))
            if httpx.codes.is_success(reply.status) or reply.status == request.also_answers:
                return reply
            async with reply:
                raise error_of(reply.status, await reply.whole(), reply.headers.get("Retry-After"))
