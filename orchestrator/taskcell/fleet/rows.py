"""Tasks and runs as the database has them, made into their views."""

from collections.abc import Sequence
from datetime import UTC, datetime

from sqlmodel import col, select
from sqlmodel.sql.expression import Select

from taskcell.core.principal import Principal
from taskcell.core.result import Result
from taskcell.core.task import Base, TaskSpec
from taskcell.fleet.tables.runs import ArchiveRow, RunRow, TaskRow
from taskcell.fleet.views import Accepted, Removal, RunView, State, TaskView


def newest_tasks(project: str | None) -> Select[TaskRow, RunRow]:
    """Each with its latest run, in one project or in all."""
    query = (
        select(TaskRow, RunRow)
        .join(RunRow, col(RunRow.id) == col(TaskRow.latest_run))
        .order_by(col(TaskRow.created).desc(), col(TaskRow.id).desc())
    )
    return query if project is None else query.where(TaskRow.project == project)


def view_of(task: TaskRow, run: RunRow) -> TaskView:
    return TaskView(
        id=task.id,
        project=task.project,
        principal=Principal.model_validate(task.principal),
        state=State.RUNNING if task.begun and run.state == State.QUEUED else State(run.state),
        run=run.id,
        spec=TaskSpec.model_validate(task.spec),
        base=Base.model_validate(task.base),
        created=datetime.fromtimestamp(task.created, UTC),
        finished=_moment(run.finished),
        result=Result.model_validate(run.result) if run.result else None,
        accepted=Accepted.model_validate(task.accepted) if task.accepted else None,
    )


def run_view_of(run: RunRow, archives: Sequence[ArchiveRow]) -> RunView:
    return RunView(
        id=run.id,
        attempt=run.attempt,
        slot=run.slot,
        state=State(run.state),
        host=run.host,
        sealed_by=run.sealed_by,
        started=_moment(run.started),
        finished=_moment(run.finished),
        result=Result.model_validate(run.result) if run.result else None,
        removal=Removal.model_validate(run.removal) if run.removal else None,
        late=tuple(each.host for each in archives if each.run == run.id and each.host != run.sealed_by),
    )


def _moment(seconds: float | None) -> datetime | None:
    return datetime.fromtimestamp(seconds, UTC) if seconds else None
