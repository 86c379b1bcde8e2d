"""The routes for sandboxes, which `POST /tasks` creates, and for visits."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, WebSocket

from taskcell.core.errors import Conflict
from taskcell.core.visits import Visit
from taskcell_api.bodies import CloseRequest
from taskcell_api.server.backing import Authenticated, Backed, NamedTask
from taskcell_api.server.routes.sockets import accepted
from taskcell_api.wire import SandboxList, SandboxView, TaskView

router = APIRouter()


async def _sandbox_of(view: NamedTask) -> TaskView:
    if view.spec.sandbox is None:
        raise Conflict(f"{view.id} is a task, not a sandbox; `taskcell sandbox list` shows the sandboxes")
    return view


NamedSandbox = Annotated[TaskView, Depends(_sandbox_of)]


@router.get("/sandboxes")
async def list_sandboxes(caller: Authenticated, backing: Backed) -> SandboxList:
    """The project's sandboxes that have not ended, newest first."""
    return SandboxList(sandboxes=tuple(await backing.sandboxes.list(caller)))


@router.get("/sandboxes/{task}")
async def get_sandbox(
    view: NamedSandbox, backing: Backed, wait: Annotated[float, Query(ge=0, le=60)] = 0
) -> SandboxView:
    """The sandbox, as soon as it is no longer starting or `wait` seconds have passed."""
    return await backing.sandboxes.view(view, wait)


@router.post("/sandboxes/{task}/pause")
async def pause_sandbox(view: NamedSandbox, caller: Authenticated, backing: Backed) -> SandboxView:
    """Stop the guest's processors. It keeps its memory."""
    return await backing.sandboxes.pause(caller, view)


@router.post("/sandboxes/{task}/resume")
async def resume_sandbox(view: NamedSandbox, caller: Authenticated, backing: Backed) -> SandboxView:
    """Let a paused guest go on."""
    return await backing.sandboxes.resume(caller, view)


@router.post("/sandboxes/{task}/close", status_code=202)
async def close_sandbox(
    view: NamedSandbox, request: CloseRequest, caller: Authenticated, backing: Backed
) -> SandboxView:
    """End the sandbox and seal its bundle. With `deliver`, its work is checked and delivered first."""
    return await backing.sandboxes.close(caller, view, deliver=request.deliver)


@router.websocket("/tasks/{task}/visit")
async def visit(websocket: WebSocket, view: NamedTask, caller: Authenticated, backing: Backed) -> None:
    # A task's run may be another by the next visit. A sandbox has only one.
    async with accepted(websocket, reusable=view.spec.sandbox is not None) as pipe:
        asked: Visit | None = await pipe.opening()
        while asked:
            await backing.sandboxes.visit(caller, view, asked, pipe, "api")
            asked = await pipe.further_visit(websocket.state.passes_again)
