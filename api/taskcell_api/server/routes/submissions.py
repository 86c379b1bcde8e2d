"""The route that takes a task in."""

from typing import Annotated

from fastapi import APIRouter, Header

from taskcell.core.ids import IDEMPOTENCY_KEY
from taskcell_api.bodies import Submission
from taskcell_api.server.backing import Authenticated, Backed
from taskcell_api.wire import TaskView

router = APIRouter()


@router.post("/tasks", status_code=201)
async def submit_task(
    submission: Submission,
    caller: Authenticated,
    backing: Backed,
    idempotency_key: Annotated[str | None, Header(pattern=f"^{IDEMPOTENCY_KEY}$")] = None,
) -> TaskView:
    """Pin the task's base commit and queue it. A repeat with the same key gives the same task."""
    return await backing.submissions.submit(
        caller,
        submission.spec,
        submission.stored_policy or submission.policy,
        submission.credentials,
        idempotency_key,
        submission.settings,
        submission.priority,
    )
