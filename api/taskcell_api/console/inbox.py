"""The first page: what needs a person, and then what is under way."""

import asyncio
from datetime import UTC, datetime, timedelta

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from taskcell.fleet.access.callers import Caller
from taskcell.fleet.operations.listing import TaskFilter
from taskcell.fleet.operations.tasks import Tasks
from taskcell.fleet.views import State, TaskView
from taskcell_api.console.held import as_seen_by
from taskcell_api.console.pages import needs, render
from taskcell_api.console.task_rows import Row, rows_of
from taskcell_api.server.backing import Authenticated, Backed

router = APIRouter()

_PRESSING = timedelta(days=7)  # a result that nobody wants has no other way out of the inbox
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
    approvals, trouble = await backing.oversight.survey(caller.project)
    sections, more = await _sections(caller, backing.tasks)
    return await asyncio.to_thread(
        render,
        request,
        "inbox.html" if "x-live" in request.headers else "inbox_page.html",
        approvals=await as_seen_by(caller, backing, approvals),
        trouble=trouble,
        sections=sections,
        more=more,
    )


async def _sections(caller: Caller, tasks: Tasks) -> tuple[dict[str, list[Row]], set[str]]:
    """Each one's rows, and the names of those that have more. A task stands in the first that it fits."""
    sections: dict[str, list[Row]] = {}
    more, seen = set(), set()
    for name, (only, most) in _SECTIONS.items():
        page = await tasks.page(caller, None, most, only)
        views = [task for task in page.tasks if not (only.unsettled and _is_stale(task))]
        if page.next or len(views) < len(page.tasks):
            more.add(name)
        sections[name] = await rows_of(tasks, caller.project, [task for task in views if task.id not in seen])
        seen |= {task.id for task in views}
    return sections, more


def _is_stale(task: TaskView) -> bool:
    return task.finished is not None and datetime.now(UTC) - task.finished > _PRESSING
