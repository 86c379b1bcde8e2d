"""The routes for tasks, as thin as can be over `Tasks`. Their docstrings are the OpenAPI text."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query, Response
from fastapi.requests import HTTPConnection
from starlette.types import ASGIApp

from taskcell.fleet.callers import Caller, Forbidden
from taskcell.fleet.node import Node
from taskcell.fleet.readiness import readiness
from taskcell_api.server.task_filters import Filtered
from taskcell_api.ssh.hostkey import HostKey
from taskcell_api.wire import TaskPage, TaskView

ID = r"^[0-9a-z]{1,64}$"
HOST = r"^[0-9a-z-]{1,64}$"

router = APIRouter()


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


@router.get("/tasks")
async def list_tasks(
    caller: Authenticated,
    backing: Backed,
    only: Filtered,
    cursor: Annotated[str | None, Query(pattern=ID)] = None,
    limit: Annotated[int, Query(ge=1, le=200)] = 50,
) -> TaskPage:
    """The project's tasks that fit every filter, newest first."""
    return await backing.tasks.page(caller, cursor, limit, only)


@router.get("/tasks/{task}")
async def get_task(
    task: TaskId, caller: Authenticated, backing: Backed, wait: Annotated[float, Query(ge=0, le=60)] = 0
) -> TaskView:
    """The task, as soon as it has finished or `wait` seconds have passed."""
    return await backing.tasks.get(caller, task, wait)


@router.post("/tasks/{task}/cancel", status_code=202)
async def cancel_task(view: NamedTask, caller: Authenticated, backing: Backed) -> TaskView:
    """Ask the task to end. It still gets a result and a bundle."""
    await backing.tasks.cancel(caller, view)
    return await backing.tasks.get(caller, view.id)


@router.get("/key", response_class=Response)
def get_key(backing: Backed) -> Response:
    """The public key that verifies this server's new bundles. A fleet gives those of all its hosts."""
    pem = backing.keys.current().public_pem if backing.alone else backing.trusted_pem()
    return Response(pem, media_type="application/x-pem-file")
