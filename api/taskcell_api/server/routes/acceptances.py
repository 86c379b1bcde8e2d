"""The routes for a task's acceptance."""

import asyncio

from fastapi import APIRouter, Response

from taskcell_api.bodies import AcceptRequest
from taskcell_api.server.backing import Authenticated, Backed, NamedTask
from taskcell_api.server.routes.oversight import Cleared
from taskcell_api.wire import Accepted

router = APIRouter()


@router.put("/tasks/{task}/acceptance")
async def accept_task(
    view: NamedTask, request: AcceptRequest, caller: Authenticated, backing: Backed, clearance: Cleared
) -> Accepted:
    """Deliver a change that needs review, as a person's decision. A repeat keeps the first decision."""
    brought, settings = caller.completing(request.credentials, request.settings)
    credentials = await asyncio.to_thread(clearance.acceptance, caller, view, brought, settings)
    return await backing.acceptances.accept(
        request.claimed_by(caller), view, request.note, credentials, settings
    )


@router.get("/tasks/{task}/acceptance", response_class=Response)
async def get_acceptance(view: NamedTask, backing: Backed) -> Response:
    """The signed statement, as a DSSE envelope."""
    return Response(await backing.acceptances.envelope(view), media_type="application/json")
