"""The local server's ports for the console. They are opened on demand, and only to the socket's owner."""

import asyncio
import os
import secrets
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import Self

from sqlalchemy import Engine
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from taskcell.core.errors import Conflict, TaskcellError
from taskcell.fleet.access.browser_sessions import erase_loopback_sessions, erasing_ended_sessions
from taskcell_api.server.guards.headers import SecurityHeaders
from taskcell_api.server.listening import bound, serving
from taskcell_api.server.problems import problem

MAX_PORTS = 8


class ConsolePorts(AsyncExitStack):
    """`used` is called after each request of a browser that is signed in."""

    def __init__(self, engine: Engine, used: Callable[[], None]) -> None:
        super().__init__()
        self._engine = engine
        self._used = used
        self._hosts: dict[int | None, str] = {}  # by the port that was asked for

    async def __aenter__(self) -> Self:
        erase_loopback_sessions(self._engine)  # a killed server's
        self.callback(erase_loopback_sessions, self._engine)
        self.enter_context(erasing_ended_sessions(self._engine))
        return self

    async def open(self, app: ASGIApp, port: int | None) -> str:
        """Its origin. A port that is named is on 127.0.0.1, where a tunnel can reach it by the same name."""
        if port not in self._hosts:
            if len(self._hosts) >= MAX_PORTS and port is not None:
                raise Conflict(f"the console is on {MAX_PORTS} ports already; leave out --port")
            address = "127.0.0.1" if port else _unused_address()
            try:
                listener = self.enter_context(bound(address, port or 0, "--port"))
            except TaskcellError as error:
                raise Conflict(str(error)) from None
            self._hosts[port] = host = f"{address}:{listener.getsockname()[1]}"
            await self.enter_async_context(serving(_OwnerOnly(app, host, self._used), [listener]))
        return f"http://{self._hosts[port]}"


def _unused_address() -> str:
    """A browser sends a cookie to every port of its address, and keeps an earlier site's service worker."""
    return ".".join(["127", *(str(2 + secrets.randbelow(253)) for _ in range(3))])


class _OwnerOnly:
    def __init__(self, app: ASGIApp, host: str, used: Callable[[], None]) -> None:
        self._app = app
        self._host = host
        self._used = used

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = HTTPConnection(scope)
        if why := await self._refusal(request):
            return await SecurityHeaders(problem(403, why))(scope, receive, send)
        request.state.loopback = f"http://{self._host}"
        try:
            await self._app(scope, receive, send)
        finally:
            if hasattr(request.state, "caller"):
                self._used()

    async def _refusal(self, request: HTTPConnection) -> str | None:
        if await asyncio.to_thread(request.state.peer_owner) != os.geteuid():
            return "this console belongs to another user; `taskcell console` opens your own"
        # Any site can make its own name resolve to this address.
        if request.headers.get("host") != self._host:
            return f"this console answers only as http://{self._host}/console/; open that"
        return None
