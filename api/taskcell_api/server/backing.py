"""What every route stands on: its node, its caller, and the task that its path names."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Path
from fastapi.requests import HTTPConnection
from starlette.types import ASGIApp

from taskcell.fleet.access.callers import Caller, Forbidden
from taskcell.fleet.monitoring.readiness import readiness
from taskcell.fleet.nodes.node import Node
from taskcell_api.ssh.hostkey import HostKey
from taskcell_api.wire import TaskView

ID = r"^[0-9a-z]{1,64}$"
HOST = r"^[0-9a-z-]{1,64}$"


@dataclass(frozen=True)
class Backing(Node):
    authenticate: Callable[[HTTPConnection], Awaitable[Caller]]  # guards every route, and raises to refuse
    ssh_key: Callable[[], HostKey]  # blocks
    alone: bool  # it is the only node, and so signs every bundle
    open_console_port: Callable[[ASGIApp, int | None], Awaitable[str]] | None = None  # a local server's

    async def ready(self) -> dict[str, str | None]:
        return await readiness(self.engine, self.objects)

    def trusted_pem(self) -> bytes:
        """Blocks."""
        if not self.alone:
            return self.trusted.pem()
        return b"".join(key.pem for key in self.keys.public_keys())


async def _backing_of(request: HTTPConnection) -> Backing:
    backing: Backing = request.app.state.backing
    return backing


Backed = Annotated[Backing, Depends(_backing_of)]


async def caller_of(request: HTTPConnection) -> Caller:
    caller: Caller = request.state.caller  # the gate's, which has checked a session's origin
    # A browser lets any page open a WebSocket to any address, and always says which page did.
    if request.scope["type"] == "websocket" and "origin" in request.headers and caller.session is None:
        raise Forbidden("a web page may not open this WebSocket; use a client that sends no Origin header")
    return caller


Authenticated = Annotated[Caller, Depends(caller_of)]
TaskId = Annotated[str, Path(pattern=ID, description="An id, or a prefix that fits only one")]


async def _task_of(task: TaskId, caller: Authenticated, backing: Backed) -> TaskView:
    return await backing.tasks.get(caller, task)


NamedTask = Annotated[TaskView, Depends(_task_of)]
