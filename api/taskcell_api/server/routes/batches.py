"""The routes that take many tasks in, and show how they fare."""

import asyncio
from typing import Annotated, Self

from fastapi import APIRouter, Query
from pydantic import ConfigDict, Field, model_validator

from taskcell.core.errors import TaskcellError
from taskcell.core.ids import IDEMPOTENCY_KEY
from taskcell.core.value import Value
from taskcell.fleet.operations.admission import require_room
from taskcell.fleet.records import NewTask
from taskcell.fleet.views import MAX_BATCH, RunList, TaskList
from taskcell_api.bodies import Submission
from taskcell_api.server.backing import Authenticated, Backed
from taskcell_api.wire import TaskView

router = APIRouter()

_IDS = rf"^[0-9a-z]{{1,64}}(,[0-9a-z]{{1,64}}){{0,{MAX_BATCH - 1}}}$"


class BatchSubmission(Submission):
    idempotency_key: Annotated[str, Field(pattern=f"^{IDEMPOTENCY_KEY}$")] | None = None


class Batch(Value):
    model_config = ConfigDict(hide_input_in_errors=True, defer_build=False)

    tasks: Annotated[tuple[BatchSubmission, ...], Field(min_length=1, max_length=MAX_BATCH)]

    @model_validator(mode="after")
    def _distinct_keys(self) -> Self:
        keys = [task.idempotency_key for task in self.tasks if task.idempotency_key]
        if len(set(keys)) < len(keys):
            raise ValueError("two tasks have the same idempotency key; give each its own")
        return self


@router.post("/batches", status_code=201)
async def submit_batch(batch: Batch, caller: Authenticated, backing: Backed) -> TaskList:
    """Queue all of these tasks, in this order, or none. A refusal of one starts with `tasks[N]: `, from 0."""

    async def admit(place: int) -> NewTask | TaskView:
        task = batch.tasks[place]
        try:
            admitted = await backing.submissions.admit(
                caller,
                task.spec,
                task.stored_policy or task.policy,
                task.credentials,
                task.idempotency_key,
                task.settings,
                task.priority,
            )
            if isinstance(admitted, NewTask):
                await asyncio.to_thread(require_room, backing.engine, admitted)
        except TaskcellError as error:
            error.args = (f"tasks[{place}]: {error}",)
            raise
        return admitted

    admitted = [await admit(place) for place in range(len(batch.tasks))]
    added = await backing.tasks.add_all([each for each in admitted if isinstance(each, NewTask)])
    known = {view.id: view for view in (*admitted, *added) if isinstance(view, TaskView)}
    # One that is missing lost its key to another node's request, which admitting it again compares it with.
    views = [known.get(each.id) or await admit(place) for place, each in enumerate(admitted)]
    return TaskList.model_validate({"tasks": views})


@router.get("/runs")
async def list_runs_of_tasks(
    caller: Authenticated,
    backing: Backed,
    tasks: Annotated[str | None, Query(pattern=_IDS, description="Whole ids, with commas between")] = None,
) -> RunList:
    """The runs of several tasks, oldest first. An id that the project does not have is passed over."""
    return RunList(runs=await backing.tasks.runs_of(caller.project, tasks.split(",") if tasks else ()))
