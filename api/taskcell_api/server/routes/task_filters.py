"""The query parameters that narrow a list of tasks."""

from typing import Annotated

from fastapi import Depends, Query

from taskcell.core.result import Outcome
from taskcell.core.task import Line
from taskcell.fleet.operations.listing import TaskFilter
from taskcell.fleet.views import State

_UNSETTLED = "Only those that need review, and that nobody has delivered, cancelled, resumed or forked"


async def _filter_of(
    state: State | None = None,
    outcome: Outcome | None = None,
    repository: Annotated[Line | None, Query(description="As in a task's `base.repository`")] = None,
    submitter: Annotated[Line | None, Query(description="A principal's name")] = None,
    unsettled: Annotated[bool, Query(description=_UNSETTLED)] = False,
) -> TaskFilter:
    return TaskFilter(state, outcome, repository, submitter, unsettled)


Filtered = Annotated[TaskFilter, Depends(_filter_of)]
