"""Which tasks a person may accept. Clients import this, to refuse before they ask anyone."""

from taskcell.core.errors import Conflict
from taskcell.core.reasons import ReasonCode
from taskcell.core.result import Outcome, Result
from taskcell.fleet.views import TaskView


def acceptable_result(task: TaskView) -> Result:
    """Raises `Conflict` with the obstacle, if there is one."""
    if why := obstacle(task):
        raise Conflict(f"task {task.id} {why}")
    assert task.result is not None
    return task.result


def obstacle(task: TaskView) -> str | None:
    result = task.result
    if result is None:
        return f"is still {task.state}; `taskcell wait {task.id}` waits for its end"
    if result.outcome is not Outcome.NEEDS_REVIEW:
        return f"ended as {result.outcome}, so it needs no accepting; see `taskcell show {task.id}`"
    if result.commit is None:
        # A change with a real secret is never kept. One that is kept under this reason has a placeholder.
        if any(reason.code is ReasonCode.SECRET_IN_CHANGE for reason in result.reasons):
            return (
                "put a real secret in its change, which nobody can accept; remove the cause and submit again"
            )
        return f"kept no change, so there is nothing to deliver; `taskcell show {task.id}` says why"
    return None
