"""The events, and how each gets into the outbox."""

import asyncio
import logging
from collections.abc import Callable, Sequence

from sqlalchemy import Connection, Engine
from sqlalchemy.exc import SQLAlchemyError

from taskcell.core.approvals import Approval
from taskcell.core.result import Result
from taskcell.core.text import one_line
from taskcell.fleet.views import TaskView
from taskcell.fleet.webhooks.outbox import enqueue
from taskcell.fleet.webhooks.views import ApprovalWaiting, RunFinished
from taskcell.proof import Log
from taskcell.run.oversight.switch import Switch

_SETTLING = 0.2  # seconds: an approval is pending only just after its entry is durable, and logs can be busy
_AGAIN = 2.0  # seconds until the next try, when the database is away

logger = logging.getLogger(__name__)


def announce_finished(connection: Connection, task: TaskView, result: Result, retried: bool) -> None:
    """Call it in the transaction that records the result. A repeat adds nothing."""
    data = RunFinished(
        project=task.project,
        task=task.id,
        run=result.run,
        submitter=task.principal,
        retried=retried,
        result=result,
    )
    enqueue(connection, "run.finished", result.run, data)


async def announce_approvals(
    engine: Engine, project: str, run: str, log: Log, switch_of: Callable[[], Switch | None]
) -> None:
    """Until the log closes. It runs beside the run, so a database that is away delays no decision."""
    announced: set[str] = set()
    while not log.closed:
        seen = log.size
        await asyncio.sleep(_SETTLING)
        switch = switch_of()
        waiting = switch.pending if switch else ()
        if new := [approval for approval in waiting if approval.id not in announced]:
            try:
                await asyncio.to_thread(_announce_waiting, engine, project, new)
            except SQLAlchemyError as error:
                logger.warning("cannot announce the approvals of run %s yet: %s", run, one_line(str(error)))
                await asyncio.sleep(_AGAIN)
                continue
        announced = {approval.id for approval in waiting}
        await log.wait_beyond(seen)


def _announce_waiting(engine: Engine, project: str, approvals: Sequence[Approval]) -> None:
    with engine.begin() as connection:
        for approval in approvals:
            data = ApprovalWaiting(
                project=project,
                task=approval.task,
                run=approval.run,
                approval=approval.id,
                summary=one_line(approval.action.describe()),
                approver=approval.approver,
                expires=approval.expires,
            )
            enqueue(connection, "approval.waiting", f"{approval.run} {approval.id}", data)
