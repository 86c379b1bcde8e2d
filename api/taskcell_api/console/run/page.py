"""A run on one page, whether it waits, runs or has ended."""

import asyncio
import hashlib
import secrets
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import urlencode

from fastapi import APIRouter, Depends, Query, Request, Response

from taskcell.core.errors import Conflict, NotFound, TaskcellError
from taskcell.fleet.errors import Unavailable
from taskcell.fleet.operations.acceptable import obstacle
from taskcell.fleet.operations.parentage import recorded_run
from taskcell.fleet.views import RunView, State, TaskView
from taskcell.proof.summary.checks import other_commands
from taskcell_api.console.held import Held, waiting
from taskcell_api.console.pages import needs, render
from taskcell_api.console.run.conversation import paired
from taskcell_api.console.run.follow_up import key_to_type
from taskcell_api.console.run.reading import Read, Reading
from taskcell_api.server.backing import Authenticated, Backed, NamedTask

_LATEST = 30  # entries of the conversation
_COMMANDS = 16
# Seconds spent on the log: little before the page is up, and then more than the pause between refreshes.
_FIRST_PATIENCE, _LATER_PATIENCE = 0.15, 3.0

router = APIRouter(dependencies=[needs("read")])


@dataclass(frozen=True)
class Subject:
    """The run that a page is about."""

    task: TaskView
    run: RunView
    runs: Sequence[RunView]
    named: bool  # if not, a retry takes its place
    approvals: Sequence[Held]

    @property
    def no_accepting(self) -> str | None:
        return obstacle(self.task)

    @property
    def can_be_followed(self) -> bool:
        """Not a run that lost to another, or was lost: a follow-up would continue the other."""
        try:
            return self.run.id in (recorded_run(self.task), self.task.run)
        except Conflict:
            return False


async def _subject_of(
    view: NamedTask, caller: Authenticated, backing: Backed, run: Annotated[str | None, Query()] = None
) -> Subject:
    runs = await backing.tasks.runs(view)
    if (found := next((each for each in runs if each.id == (run or view.run)), None)) is None:
        raise NotFound(f"task {view.id} has no such run; its latest is {view.run}")
    approvals: Sequence[Held] = ()
    if view.state is not State.FINISHED:
        with suppress(Unavailable):  # the log's part of the page says so
            approvals = await waiting(caller, backing, view)
    return Subject(view, found, runs, run is not None, approvals)


Shown = Annotated[Subject, Depends(_subject_of)]


@router.get("/console/tasks/{task}")
async def run_page(request: Request, subject: Shown, readings: Read) -> Response:
    return await _answer(request, "run/page.html", subject, readings, _FIRST_PATIENCE)


@router.get("/console/tasks/{task}/live")
async def run_refresh(request: Request, subject: Shown, readings: Read, seen: str = "") -> Response:
    return await _answer(request, "run/body.html", subject, readings, _LATER_PATIENCE, seen)


async def _answer(
    request: Request, template: str, subject: Subject, readings: Read, patience: float, seen: str = ""
) -> Response:
    task, run = subject.task, subject.run
    async with AsyncExitStack() as stack:
        reading = None if run.removal else await stack.enter_async_context(readings.of(run, patience))
        progress = reading and (reading.size, reading.whole, reading.trouble)
        stamp = hashlib.sha256(repr((subject, progress)).encode(errors="replace")).hexdigest()[:16]
        if stamp == seen:
            return Response(status_code=204)
        settled = task.state is run.state is State.FINISHED and (reading is None or reading.whole)
        query = urlencode({"seen": stamp} | ({"run": run.id} if subject.named else {}))
        live = f"/console/tasks/{task.id}/live?{query}"
        response = await asyncio.to_thread(
            render,
            request,
            template,
            subject=subject,
            task=task,
            run=run,
            reading=reading,
            live=None if settled else live,
            key_to_type=key_to_type(request.state.caller, task),
            once=secrets.token_hex(16),
            **(await _from_the_log(reading) if reading and reading.whole else {}),
        )
    response.headers.update({"Live": "done"} if settled else {"Live-Next": live})
    return response


async def _from_the_log(reading: Reading) -> dict[str, object]:
    views: dict[str, object] = {"parts": None, "commands": [], "latest": _LATEST}
    try:
        views["parts"] = paired(await reading.said(reading.conversation[-_LATEST:]))
        if reading.sealed is None:
            ran = sorted([*reading.subjects.get("command", ()), *reading.subjects.get("check", ())])
            views["commands"] = await reading.said(ran[-_COMMANDS:])
    except TaskcellError:
        if reading.trouble is None:  # or else the page says it already
            raise
    if sealed := reading.sealed:
        views["commands"] = await asyncio.to_thread(
            other_commands, sealed.folder, reading.record.commands, sealed.checks
        )
    return views
