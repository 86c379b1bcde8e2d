"""When the local server stops: on request, on a signal, when idle, or when nobody can reach it any more."""

import asyncio
import logging
import math
import os
import time
from pathlib import Path

from fastapi import APIRouter
from fastapi.requests import HTTPConnection

from taskcell.core.errors import BadInput, Conflict
from taskcell.core.principal import Principal
from taskcell.core.units import parse_duration
from taskcell.fleet.access.callers import Caller
from taskcell.fleet.access.tokens import Tokens
from taskcell.fleet.operations.tasks import Tasks
from taskcell_api.server.backing import Authenticated
from taskcell_api.server.guards.peers import authenticate_peer
from taskcell_api.wire import ServerInfo

_ITSELF = Principal(name="the local server", kind="machine")
_WATCHED = 90.0  # seconds; a browser lets a hidden tab ask only once a minute

logger = logging.getLogger(__name__)


def idle_limit() -> float:
    try:
        return max(0.5, parse_duration(os.environ.get("TASKCELL_IDLE") or "10m"))
    except ValueError as error:
        raise BadInput(f"TASKCELL_IDLE: {error}") from None


class Lifetime:
    def __init__(self, tasks: Tasks, tokens: Tokens, info: ServerInfo) -> None:
        self._tasks = tasks
        self._tokens = tokens
        self._info = info
        self._last_used = time.monotonic()
        self._last_watched = -math.inf
        self._stop: asyncio.Future[Principal] = asyncio.get_running_loop().create_future()

    async def authenticate(self, request: HTTPConnection) -> Caller:
        self._last_used = time.monotonic()
        return await authenticate_peer(request, self._tokens)

    def note_console(self) -> None:
        self._last_used = self._last_watched = time.monotonic()

    async def _close_if_idle(self) -> bool:
        return time.monotonic() - self._last_watched > _WATCHED and await self._tasks.close_if_idle()

    def stop(self, why: str, by: Principal = _ITSELF) -> None:
        if not self._stop.done():
            logger.info("stopping: %s", why)
            self._stop.set_result(by)

    async def until_stopped(self, idle: float, socket: Path) -> Principal:
        """Returns in whose name the unfinished tasks are to be cancelled."""
        while not self._stop.done():
            await asyncio.wait([self._stop], timeout=min(idle / 4, 2))
            if not socket.exists():
                self.stop("its socket was removed")
            elif await self._tasks.unfinished():
                self._last_used = time.monotonic()
            elif time.monotonic() - self._last_used > idle and await self._close_if_idle():
                self.stop("idle")
        return self._stop.result()

    def routes(self) -> APIRouter:
        router = APIRouter()

        @router.get("/server")
        async def describe_server() -> ServerInfo:
            """The local server's process, and the code and settings that it started with."""
            return self._info

        @router.post("/server/shutdown", status_code=202)
        async def stop_server(caller: Authenticated, if_idle: bool = False) -> ServerInfo:
            """Cancel unfinished tasks and exit; with `if_idle`, refuse if there are any, or a console."""
            if if_idle and not await self._close_if_idle():
                raise Conflict(
                    "the server has unfinished tasks or an open console; wait, or leave out if_idle"
                )
            self.stop(f"asked by {caller.principal.name}", caller.principal)
            return self._info

        return router
