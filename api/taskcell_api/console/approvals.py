"""The pages for approvals. The browser sends an answer to the API itself."""

import asyncio
import hashlib
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from taskcell.core.errors import NotFound
from taskcell.fleet.views import State
from taskcell_api.console.held import as_seen_by
from taskcell_api.console.pages import needs, render
from taskcell_api.server.backing import ID, Authenticated, Backed
from taskcell_api.server.routes.oversight import ApprovalId

router = APIRouter(prefix="/console", dependencies=[needs("read", "approve")])


@router.get("/approvals")
async def approvals_page(
    request: Request, caller: Authenticated, backing: Backed, seen: str = ""
) -> Response:
    """`seen` is the digest of the list that a live page has."""
    approvals, trouble = await backing.oversight.survey(caller.project)
    state = sorted((approval.id, approval.waiting) for approval in approvals), str(trouble)
    digest = hashlib.sha256(repr(state).encode()).hexdigest()[:16]
    is_live, following = "x-live" in request.headers, f"{request.url.path}?seen={digest}"
    if is_live and seen == digest:
        return Response(status_code=204)
    page = await asyncio.to_thread(
        render,
        request,
        "approvals_list.html" if is_live else "approvals_page.html",
        shown=await as_seen_by(caller, backing, approvals),
        total=len(approvals),
        trouble=trouble,
        following=following,
    )
    page.headers["Live-Next"] = following
    return page


@router.get("/approvals-count")
async def approvals_count(request: Request, caller: Authenticated, backing: Backed) -> Response:
    return render(request, "approvals_count.html", total=len(await backing.oversight.approvals(caller)))


@router.get("/approvals/{approval}")
async def approval_page(
    request: Request,
    approval: ApprovalId,
    caller: Authenticated,
    backing: Backed,
    task: Annotated[str | None, Query(pattern=ID)] = None,
) -> Response:
    """Only its task's log knows how an approval ended, so a link that names the task can still say."""
    held = resolution = None
    view = await backing.tasks.get(caller, task) if task and "read" in caller.scopes else None
    try:
        [held] = await as_seen_by(caller, backing, [await backing.oversight.approval(caller, approval)])
    except NotFound:
        resolution = view and await backing.oversight.resolution(view, approval)
    is_live = "x-live" in request.headers
    page = await asyncio.to_thread(
        render,
        request,
        "approval.html" if is_live else "approval_page.html",
        200 if held or resolution or is_live else 404,
        held=held,
        resolution=resolution,
        task=view,
    )
    # An approval stops waiting a moment before its ending is in the log.
    if held is None and (resolution or view is None or view.state is State.FINISHED):
        page.headers["Live"] = "done"
    return page
