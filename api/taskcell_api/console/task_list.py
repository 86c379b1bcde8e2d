"""The list of tasks. Its filters and search are in its URL, so a view can be kept and shared."""

import asyncio
from dataclasses import replace
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from taskcell.core.errors import BadInput
from taskcell.core.result import Outcome
from taskcell.fleet.operations.listing import Listing, TaskFilter
from taskcell.fleet.search.by_task import Found, find_tasks
from taskcell.fleet.views import State, TaskPage
from taskcell_api.console.pages import needs, render
from taskcell_api.console.task_rows import rows_of, short_name
from taskcell_api.server.backing import Authenticated, Backed

router = APIRouter(dependencies=[needs("read")])

_PAGE = 50
_MOST_CHOICES = 50
_STATUSES = {
    "": ("Any", TaskFilter()),
    "queued": ("Queued", TaskFilter(state=State.QUEUED)),
    "running": ("Running", TaskFilter(state=State.RUNNING)),
    "finished": ("Finished", TaskFilter(state=State.FINISHED)),
    "pr": ("PR", TaskFilter(outcome=Outcome.PR)),
    "report": ("Report", TaskFilter(outcome=Outcome.REPORT)),
    "needs_review": ("Needs review", TaskFilter(outcome=Outcome.NEEDS_REVIEW)),
    "unsettled": ("Needs review, unsettled", TaskFilter(unsettled=True)),
}

_Text = Annotated[str, Field(max_length=4096, pattern=r"^[^\x00]*$")]


class Asked(BaseModel):
    """A form sends what was left blank as empty text."""

    q: _Text = ""
    status: _Text = ""
    repository: _Text = ""
    submitter: _Text = ""
    cursor: Annotated[str, Field(pattern=r"^[0-9a-z]{0,64}$")] = ""

    @property
    def narrows(self) -> bool:
        return any((self.q.strip(), self.status, self.repository, self.submitter))

    def only(self) -> TaskFilter:
        if self.status not in _STATUSES:
            raise BadInput("there is no such status; choose one from the list")
        _, only = _STATUSES[self.status]
        return replace(only, repository=self.repository or None, submitter=self.submitter or None)

    def url(self, **changes: str) -> str:
        query = urlencode({name: value for name, value in (self.model_dump() | changes).items() if value})
        return f"/console/tasks?{query}".removesuffix("?")


@router.get("/console/tasks")
async def tasks_page(
    request: Request, caller: Authenticated, backing: Backed, asked: Annotated[Asked, Query()]
) -> Response:
    engine, project, refusal = backing.engine, caller.project, None
    try:
        found = await asyncio.to_thread(
            find_tasks, engine, backing.bundles, project, asked.q, asked.only(), asked.cursor or None, _PAGE
        )
    except BadInput as error:  # shown under the form, which keeps what was typed
        found, refusal = Found(TaskPage(tasks=())), str(error)
    rows = await rows_of(backing.tasks, project, found.page.tasks, found.snippets)
    listed = {"asked": asked, "rows": rows, "older": found.page.next, "pending": found.pending}
    if "x-live" in request.headers:
        return await asyncio.to_thread(render, request, "task_list.html", **listed)

    recent = await asyncio.to_thread(Listing(engine).recent, project)
    return await asyncio.to_thread(
        render,
        request,
        "task_list_page.html",
        422 if refusal else 200,
        refusal=refusal,
        statuses={value: label for value, (label, _) in _STATUSES.items()},
        repositories=_labelled(_choices(recent.repositories, asked.repository)),
        submitters={name: name for name in _choices(recent.submitters, asked.submitter)},
        **listed,
    )


def _choices(recent: tuple[str, ...], chosen: str) -> list[str]:
    return sorted({*recent[:_MOST_CHOICES], chosen} - {""})


def _labelled(repositories: list[str]) -> dict[str, str]:
    """By their short names, where those tell them apart."""
    names = [short_name(repository) for repository in repositories]
    return {
        repository: name if names.count(name) == 1 else repository
        for repository, name in zip(repositories, names, strict=True)
    }
