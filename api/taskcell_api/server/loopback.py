"""The local server's ports for the console. They are opened on demand, and only to the socket's owner."""

import asyncio
import os
from collections.abc import Callable
from contextlib import AsyncExitStack
from typing import Self

from sqlalchemy import Engine
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Receive, Scope, Send

from taskcell.core.errors import Conflict, TaskcellError
from taskcell.fleet.browser_sessions import erase_loopback_sessions, erasing_ended_sessions
from taskcell_api.server.headers import SecurityHeaders
from taskcell_api.server.listening import bound, serving
from taskcell_api.server.problems import problem

MAX_PORTS = 8


class ConsolePorts(AsyncExitStack):
    """`used` is called after each request of a browser that is signed in."""

    def __init__(self, engine: Engine, used: Callable[[], None]) -> None:
        super().__init__()
        self._engine = engine
        self._used = used
        self._ports: list[int] = []

    async def __aenter__(self) -> Self:
        erase_loopback_sessions(self._engine)  # a killed server's
        self.callback(erase_loopback_sessions, self._engine)
        self.enter_context(erasing_ended_sessions(self._engine))
        return self

    async def open(self, app: ASGIApp, port: int | None) -> str:
        """Its origin. With no port named, one that is open already will do."""
        port = port or next(iter(self._ports), 0)
        if port not in self._ports:
            if len(self._ports) >= MAX_PORTS:
                raise Conflict(f"the console is on {MAX_PORTS} ports already; leave out --port")
            try:
                listener = self.enter_context(bound("127.0.0.1", port, "--port"))
            except TaskcellError as error:
                raise Conflict(str(error)) from None
            self._ports.append(port := listener.getsockname()[1])
            await self.enter_async_context(serving(_OwnerOnly(app, port, self._used), [listener]))
        return f"http://127.0.0.1:{port}"


class _OwnerOnly:
    def __init__(self, app: ASGIApp, port: int, used: Callable[[], None]) -> None:
        self._app = app
        self._host = f"127.0.0.1:{port}"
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
            return "this console answers only programs of the user who opened it; run `taskcell console` yourself"
        # Any site can make its own name resolve to this address.
        if request.headers.get("host") != self._host:
            return f"this console answers only as http://{self._host}/console/; open that"
        return None
