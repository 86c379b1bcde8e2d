"""The first page: what needs a person, and then what is under way."""

import asyncio

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from taskcell.fleet.listing import TaskFilter
from taskcell.fleet.views import State
from taskcell_api.console.held import waiting
from taskcell_api.console.pages import needs, render
from taskcell_api.console.task_rows import Row, rows_of
from taskcell_api.server.routes import Authenticated, Backed

router = APIRouter()

_SECTIONS = {  # by the list's `status` that shows the rest, with the most rows of each
    "unsettled": (TaskFilter(unsettled=True), 10),
    "running": (TaskFilter(state=State.RUNNING), 10),
    "queued": (TaskFilter(state=State.QUEUED), 5),
    "finished": (TaskFilter(state=State.FINISHED), 5),
}


@router.get("/console/", dependencies=[needs("read", "approve", "submit")])
async def inbox_page(request: Request, caller: Authenticated, backing: Backed) -> Response:
    if "read" not in caller.scopes:
        return RedirectResponse("/console/approvals" if "approve" in caller.scopes else "/console/new", 303)
    pages = {
        name: await backing.tasks.page(caller, None, most, only) for name, (only, most) in _SECTIONS.items()
    }
    shown = {task.id: task for page in pages.values() for task in page.tasks}
    rows = {row.task.id: row for row in await rows_of(backing.tasks, caller.project, list(shown.values()))}
    sections: dict[str, list[Row]] = {name: [] for name in pages}
    for name, page in pages.items():  # a task that fits two sections stands in the first
        sections[name] = [rows.pop(task.id) for task in page.tasks if task.id in rows]
    return await asyncio.to_thread(
        render,
        request,
        "inbox.html" if "x-live" in request.headers else "inbox_page.html",
        approvals=await waiting(caller, backing),
        sections=sections,
        more={name for name, page in pages.items() if page.next},
    )
