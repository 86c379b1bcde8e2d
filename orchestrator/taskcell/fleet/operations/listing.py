"""A project's tasks, newest first, narrowed in the database. Each method blocks."""

from collections.abc import Iterator
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Engine, exists, tuple_
from sqlalchemy.orm import aliased
from sqlmodel import Session, col, select

from taskcell.core.result import Outcome
from taskcell.fleet.access.paging import page_of, unknown_cursor
from taskcell.fleet.rows import newest_tasks, view_of
from taskcell.fleet.tables.runs import INDEXED_TEXT, RunRow, TaskRow
from taskcell.fleet.views import State, TaskPage

_RECENT = 1000  # tasks, whose repositories and submitters are offered as choices


@dataclass(frozen=True)
class TaskFilter:
    """A task must fit every part that is given."""

    state: State | None = None
    outcome: Outcome | None = None
    repository: str | None = None  # as in `Base.repository`
    submitter: str | None = None  # a principal's name
    unsettled: bool = False  # it needs review, and nobody has delivered, cancelled, resumed or forked it


@dataclass(frozen=True)
class Recent:
    """The latest used comes first."""

    repositories: tuple[str, ...] = ()
    submitters: tuple[str, ...] = ()


EVERY_TASK = TaskFilter()


class Listing:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def page(
        self,
        project: str,
        cursor: str | None,
        limit: int,
        only: TaskFilter = EVERY_TASK,
        *further: ColumnElement[bool],
    ) -> TaskPage:
        """The cursor is the last task of the page before, so new tasks never shift a page."""
        query = newest_tasks(project).where(*_conditions(project, only), *further)
        with Session(self._engine) as db:
            if cursor is not None:
                last = db.get(TaskRow, cursor)
                if last is None or last.project != project:
                    raise unknown_cursor()
                query = query.where(tuple_(col(TaskRow.created), col(TaskRow.id)) < (last.created, last.id))
            found, following = page_of(db.exec(query.limit(limit + 1)).all(), limit, lambda row: row[0].id)
        return TaskPage(tasks=tuple(view_of(task, run) for task, run in found), next=following)

    def recent(self, project: str) -> Recent:
        query = (
            select(TaskRow.repository, TaskRow.submitter)
            .where(TaskRow.project == project)
            .order_by(col(TaskRow.created).desc())
            .limit(_RECENT)
        )
        with Session(self._engine) as db:
            rows = db.exec(query).all()
        return Recent(
            repositories=tuple(dict.fromkeys(repository for repository, _ in rows if repository)),
            submitters=tuple(dict.fromkeys(submitter for _, submitter in rows if submitter)),
        )


def unfinished_in(project: str) -> ColumnElement[bool]:
    """Stated of the task's id, so that the database starts from the few such runs and not from every task."""
    run = aliased(RunRow)
    runs = select(run.task).where(col(run.state).in_((State.QUEUED, State.RUNNING)), run.project == project)
    return col(TaskRow.id).in_(runs)


def _conditions(project: str, only: TaskFilter) -> Iterator[ColumnElement[bool]]:
    state, begun = col(RunRow.state), col(TaskRow.begun)
    if only.state is State.FINISHED:
        yield state == State.FINISHED
    elif only.state is not None:
        queued = (state == State.QUEUED) & ~begun
        yield unfinished_in(project)
        yield queued if only.state is State.QUEUED else (state != State.FINISHED) & ~queued
    if only.outcome is not None:
        yield state == State.FINISHED  # the index of outcomes begins with it
        yield col(RunRow.outcome) == only.outcome
    if only.repository is not None:
        yield col(TaskRow.repository) == only.repository[:INDEXED_TEXT]
    if only.submitter is not None:
        yield col(TaskRow.submitter) == only.submitter
    if only.unsettled:
        heir = aliased(TaskRow)
        yield col(RunRow.outcome) == Outcome.NEEDS_REVIEW
        yield ~col(RunRow.cancelled)
        # The first test adds no row. It lets PostgreSQL see that most rows pass, and so use the index.
        yield col(TaskRow.acceptance_envelope).is_(None) | col(TaskRow.accepted)["branch"].as_string().is_(
            None
        )
        yield ~exists().where(col(heir.follows) == TaskRow.id)
