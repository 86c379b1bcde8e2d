"""The WebSocket that carries SSH: READY, then its bytes in DATA frames. An ERROR says why it ended."""

import asyncio
from collections.abc import Callable, Coroutine

from fastapi import APIRouter, Response, WebSocket

from taskcell.core.errors import Conflict
from taskcell.core.visits import Frame, Pipe, Tag, Visit
from taskcell.fleet.access.callers import Caller
from taskcell_api.server.backing import Authenticated, Backed, Backing, NamedTask
from taskcell_api.server.routes.sockets import accepted
from taskcell_api.wire import TaskView

_POLL_SECONDS = 60

router = APIRouter()


@router.get("/ssh-key", response_class=Response)
def get_ssh_key(backing: Backed) -> Response:
    """The public key of the SSH server behind this API, as a known-hosts file has it."""
    return Response(f"{backing.ssh_key().public}\n", media_type="text/plain")


@router.websocket("/tasks/{task}/ssh")
async def carry_ssh(websocket: WebSocket, view: NamedTask, caller: Authenticated, backing: Backed) -> None:
    async def host(visit: Visit, pipe: Pipe) -> None:
        # A connection can outlast its token, so each channel is authorised afresh.
        await backing.sandboxes.visit(await backing.authenticate(websocket), view, visit, pipe, "ssh")

    async with accepted(websocket) as carrier:
        if view.result is not None:
            raise _ended(view)
        key = await asyncio.to_thread(backing.ssh_key)
        serve = await asyncio.to_thread(_load_server)
        await carrier.send(Frame(Tag.READY))
        async with asyncio.TaskGroup() as tasks:
            serving = tasks.create_task(serve(carrier, key, host))
            ending = tasks.create_task(_until_finished(backing, caller, view))
            serving.add_done_callback(lambda _: ending.cancel())
            ending.add_done_callback(lambda _: serving.cancel())
        if serving.cancelled():
            raise _ended(view)


def _load_server() -> Callable[..., Coroutine[None, None, None]]:
    """paramiko is slow to load, and most servers never need it."""
    from taskcell_api.ssh.connection import serve

    return serve


async def _until_finished(backing: Backing, caller: Caller, view: TaskView) -> None:
    """Or else `ssh -N`, which has no channel to end, would stay for ever."""
    while view.result is None:
        view = await backing.tasks.get(caller, view.id, _POLL_SECONDS)


def _ended(view: TaskView) -> Conflict:
    noun = "sandbox" if view.spec.sandbox else "task"
    return Conflict(f"{noun} {view.id} has ended, and its VM is gone; `taskcell show {view.id}` says how")
