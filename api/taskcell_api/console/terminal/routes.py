"""The terminal's page, and the WebSocket that makes its visit."""

import asyncio
from functools import cache
from typing import Annotated

from fastapi import APIRouter, FastAPI, Query, Request, WebSocket
from fastapi.responses import HTMLResponse

from taskcell.core.visits import ExecVisit, Terminal
from taskcell_api.console.pages import needs, render
from taskcell_api.console.terminal.sequences import SCROLLBACK
from taskcell_api.console.terminal.viewer import MAX_COLUMNS, MAX_ROWS, Viewer
from taskcell_api.server.backing import Authenticated, Backed, NamedTask
from taskcell_api.server.guards.scopes import scopes_for
from taskcell_api.server.routes.sockets import accepted

router = APIRouter(prefix="/console/tasks/{task}/terminal")


@router.get("", dependencies=[needs("read")])
async def terminal_page(request: Request, view: NamedTask, backing: Backed) -> HTMLResponse:
    """It opens no shell by itself, or a link from anywhere would make a visit in this person's name."""
    state = (await backing.sandboxes.view(view)).state
    limits = {"rows": MAX_ROWS, "columns": MAX_COLUMNS, "scrollback": SCROLLBACK}
    return render(request, "terminal.html", task=view, state=state, limits=limits)


@router.get("/state", dependencies=[needs("read")])
async def terminal_state(request: Request, view: NamedTask, backing: Backed) -> HTMLResponse:
    state = (await backing.sandboxes.view(view)).state
    response = render(request, "terminal_state.html", task=view, state=state)
    if state == "closed":
        response.headers["Live"] = "done"
    return response


@router.websocket("/socket", dependencies=[needs(*scopes_for("WEBSOCKET", "/tasks/{task}/visit"))])
async def terminal_socket(
    websocket: WebSocket,
    view: NamedTask,
    caller: Authenticated,
    backing: Backed,
    rows: Annotated[int, Query(ge=1, le=MAX_ROWS)] = 24,
    columns: Annotated[int, Query(ge=2, le=MAX_COLUMNS)] = 80,
) -> None:
    visit = ExecVisit(terminal=Terminal(rows=rows, columns=columns))
    async with accepted(websocket) as browser:
        viewer = Viewer(browser, rows, columns, _turns(websocket.app))
        await viewer.serve(lambda pipe: backing.sandboxes.visit(caller, view, visit, pipe, "console"))


@cache
def _turns(_server: FastAPI) -> asyncio.Lock:
    return asyncio.Lock()
