"""The routes for tasks, as thin as can be over `Tasks`."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from taskcell_api.server.backing import ID, Authenticated, Backed, NamedTask, TaskId
from taskcell_api.server.routes.task_filters import Filtered
from taskcell_api.wire import TaskPage, TaskView

router = APIRouter()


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
