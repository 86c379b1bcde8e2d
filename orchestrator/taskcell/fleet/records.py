"""What the API reads and changes of a task. Each method is one blocking transaction."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from sqlalchemy import Engine, Update, bindparam, exists, or_, update
from sqlmodel import Session, col, select

from taskcell.core.acceptance import Acceptance
from taskcell.core.errors import BadInput, NotFound
from taskcell.core.principal import Principal
from taskcell.core.task import Base, TaskSpec
from taskcell.core.text import one_line
from taskcell.fleet.access.destinations import Binding
from taskcell.fleet.rows import newest_tasks, run_view_of, view_of
from taskcell.fleet.scheduling.succession import first_runs
from taskcell.fleet.tables.access import LoanRow
from taskcell.fleet.tables.runs import (
    INDEXED_TEXT,
    ArchiveRow,
    CredentialsRow,
    HostRow,
    RunRow,
    SessionRow,
    TaskRow,
)
from taskcell.fleet.views import Accepted, RunView, State, TaskView
from taskcell.policy.document import Policy

_OF_PROJECT = newest_tasks(None).order_by(None).where(TaskRow.project == bindparam("project"))
_BY_ID = _OF_PROJECT.where(TaskRow.id == bindparam("id"))
_BY_KEY = _OF_PROJECT.where(col(TaskRow.idempotency_key).in_(bindparam("keys", expanding=True)))


@dataclass(frozen=True)
class NewTask:
    id: str
    project: str
    principal: Principal
    spec: TaskSpec
    policy: Policy
    base: Base
    ciphertext: bytes | None = None  # of its credentials
    idempotency_key: str | None = None
    priority: int = 0  # within its project; higher goes first
    loans: Mapping[str, Binding] = field(default_factory=dict)  # of the stored secrets among its credentials
    request: str | None = None  # a digest of what was submitted


@dataclass(frozen=True)
class Whereabouts:
    state: State
    host: str | None  # that has it or is about to; None while it waits for one, or its own is lost
    address: str | None
    sealed_by: str | None


class Records:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def add(self, new: NewTask) -> TaskView:
        return self.add_all([new])[0]

    def add_all(self, tasks: Sequence[NewTask]) -> list[TaskView]:
        """All or none. Raises `IntegrityError` if an idempotency key is taken."""
        now = time.time()
        # Each has a time of its own, so that they start in this order.
        rows = [_rows_of(new, now + place * 1e-5) for place, new in enumerate(tasks)]
        views = [view_of(task, runs[-1]) for task, runs in rows]
        with Session(self._engine) as db, db.begin():
            db.add_all(task for task, _ in rows)
            db.flush()  # the other rows refer to them
            db.add_all(run for _, runs in rows for run in runs)
            db.add_all(row for new in tasks for row in _secret_rows(new))
        return views

    def find(self, project: str, prefix: str) -> TaskView:
        with Session(self._engine) as db:
            found = db.exec(_BY_ID, params={"project": project, "id": prefix}).all()
            if not found:  # no index helps with a prefix
                begins = col(TaskRow.id).startswith(prefix, autoescape=True)
                found = db.exec(newest_tasks(project).where(begins).limit(4)).all()
        if not found:
            raise NotFound(f"there is no task {one_line(prefix, 40)!r}; `taskcell list` shows the ids")
        if len(found) > 1:
            some = ", ".join(task.id for task, _ in found)
            raise BadInput(f"{prefix!r} starts the ids of several tasks, such as {some}; give more of the id")
        return view_of(*found[0])

    def find_submitted(self, project: str, keys: Sequence[str]) -> dict[str, TaskView]:
        """By those of the idempotency keys that are taken."""
        with Session(self._engine) as db:
            found = db.exec(_BY_KEY, params={"project": project, "keys": keys})
            return {str(task.idempotency_key): view_of(task, run) for task, run in found}

    def runs(self, *states: State, project: str | None = None) -> list[str]:
        """Oldest first."""
        query = select(RunRow.id).where(col(RunRow.state).in_(states))
        if project is not None:
            query = query.where(RunRow.project == project)
        with Session(self._engine) as db:
            return list(db.exec(query.order_by(col(RunRow.created))))

    def open_sandboxes(self, project: str | None = None) -> list[TaskView]:
        """Newest first, in one project or in all."""
        query = newest_tasks(project).where(
            col(RunRow.state).in_((State.QUEUED, State.RUNNING)),
            col(RunRow.sandbox),
        )
        with Session(self._engine) as db:
            return [view_of(task, run) for task, run in db.exec(query)]

    def policy(self, task: str) -> Policy:
        """As submitted. Later versions are in the run's log."""
        with Session(self._engine) as db:
            return Policy.model_validate(db.get_one(TaskRow, task).policy)

    def request(self, task: str) -> str | None:
        with Session(self._engine) as db:
            return db.get_one(TaskRow, task).request

    def is_finished(self, run: str) -> bool:
        with Session(self._engine) as db:
            return db.get_one(RunRow, run).state == State.FINISHED

    def note_cancel(self, task: str, by: Principal) -> list[str]:
        """Returns its unfinished runs. The task's row is locked first, so a retry cannot slip past."""
        change = update(TaskRow).where(col(TaskRow.id) == task)
        runs = update(RunRow).where(col(RunRow.task) == task, col(RunRow.state) != State.FINISHED)
        with self._engine.begin() as db:
            db.execute(change.values(cancelled_by=by.model_dump(mode="json")))
            return list(db.execute(runs.values(cancelled=True).returning(col(RunRow.id))).scalars())

    def whereabouts(self, run: str) -> Whereabouts:
        query = (
            select(RunRow, HostRow)
            .outerjoin(SessionRow, col(SessionRow.id) == col(RunRow.id))
            .outerjoin(HostRow, col(HostRow.id) == col(SessionRow.host))
        )
        with Session(self._engine) as db:
            row, host = db.exec(query.where(RunRow.id == run)).one()
        if host is None or row.host not in (None, host.id):
            return Whereabouts(State(row.state), None, None, row.sealed_by)
        return Whereabouts(State(row.state), host.id, host.address, row.sealed_by)

    def history(self, *tasks: str, project: str | None = None) -> tuple[RunView, ...]:
        theirs = [col(RunRow.task).in_(tasks), *([col(RunRow.project) == project] if project else [])]
        order = col(RunRow.created), col(RunRow.task), col(RunRow.attempt)
        with Session(self._engine) as db:
            runs = db.exec(select(RunRow).where(*theirs).order_by(*order)).all()
            archives = db.exec(select(ArchiveRow).join(RunRow).where(*theirs)).all()
        return tuple(run_view_of(run, archives) for run in runs)

    def accept(self, acceptance: Acceptance, envelope: bytes) -> None:
        """Keep a task's first acceptance, if its run has ended and can claim the right to deliver."""
        claim = delivery_claim(acceptance.task, acceptance.run).where(
            col(TaskRow.acceptance_envelope).is_(None),
            exists().where(col(RunRow.id) == acceptance.run, col(RunRow.state) == State.FINISHED),
        )
        accepted = Accepted(acceptance=acceptance).model_dump(mode="json")
        with self._engine.begin() as db:
            db.execute(claim.values(accepted=accepted, acceptance_envelope=envelope))

    def acceptance_envelope(self, task: str) -> bytes | None:
        with Session(self._engine) as db:
            return db.get_one(TaskRow, task).acceptance_envelope

    def note_delivered(self, accepted: Accepted) -> None:
        change = update(TaskRow).where(col(TaskRow.id) == accepted.acceptance.task)
        with self._engine.begin() as db:
            db.execute(change.values(accepted=accepted.model_dump(mode="json")))


def delivery_claim(task: str, run: str) -> Update:
    return (
        update(TaskRow)
        .where(
            col(TaskRow.id) == task,
            col(TaskRow.latest_run) == run,
            or_(col(TaskRow.delivering_run).is_(None), col(TaskRow.delivering_run) == run),
        )
        .values(delivering_run=run)
    )


def _rows_of(new: NewTask, created: float) -> tuple[TaskRow, list[RunRow]]:
    runs = first_runs(new.id, new.spec, new.policy, new.project, -new.priority, created)
    parent = new.base.lineage.parent if new.base.lineage else None
    task = TaskRow(
        id=new.id,
        project=new.project,
        principal=new.principal.model_dump(mode="json"),
        idempotency_key=new.idempotency_key,
        request=new.request,
        spec=new.spec.model_dump(mode="json"),
        policy=new.policy.model_dump(mode="json"),
        base=new.base.model_dump(mode="json"),
        created=created,
        latest_run=runs[-1].id,
        repository=new.base.repository[:INDEXED_TEXT],
        submitter=new.principal.name,
        follows=parent.task if parent and parent.kind != "replay" else None,
    )
    return task, runs


def _secret_rows(new: NewTask) -> Iterator[CredentialsRow | LoanRow]:
    if new.ciphertext is not None:
        yield CredentialsRow(task=new.id, ciphertext=new.ciphertext)
    for name, binding in new.loans.items():
        yield LoanRow(task=new.id, name=name, hosts=list(binding.hosts), plaintext=binding.plaintext)
