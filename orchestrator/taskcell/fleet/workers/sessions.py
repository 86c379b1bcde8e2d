"""What a worker reads and changes in the records. Each method is one blocking transaction.

Every change needs the host's session of that run, which is what fences a host that was taken for lost.
"""

import time
from dataclasses import dataclass
from enum import Enum, auto

from sqlalchemy import Engine, delete, update
from sqlmodel import Session, col, select

from taskcell.core.ids import task_of
from taskcell.core.principal import Principal
from taskcell.core.result import Result
from taskcell.fleet.database import forget_deleted_rows
from taskcell.fleet.records import delivery_claim
from taskcell.fleet.rows import view_of
from taskcell.fleet.scheduling.succession import release_if_due, retry_of
from taskcell.fleet.tables.runs import ArchiveRow, CredentialsRow, RunRow, SessionRow, TaskRow
from taskcell.fleet.views import State, TaskView
from taskcell.fleet.webhooks.events import announce_finished
from taskcell.policy.document import Policy


class Duty(Enum):
    RUN = auto()
    SEAL = auto()  # it started under a worker that is gone


@dataclass(frozen=True)
class Assignment:
    """What a worker needs to carry a run out, or to seal it."""

    task: TaskView
    policy: Policy
    ciphertext: bytes | None
    cancelled_by: Principal | None
    started_on: str | None
    sealed_by: str | None
    claimed: bool  # it holds the right to deliver
    slot: int | None = None


class Sessions:
    def __init__(self, engine: Engine, host: str, attempts: int = 1) -> None:
        self.engine = engine
        self.host = host
        self._attempts = attempts

    def held(self) -> list[str]:
        with Session(self.engine) as db:
            return list(db.exec(select(SessionRow.id).where(SessionRow.host == self.host)))

    def under_way(self) -> list[str]:
        """Those of them that have started."""
        query = select(RunRow.id).join(SessionRow, col(SessionRow.id) == col(RunRow.id))
        with Session(self.engine) as db:
            return list(db.exec(query.where(SessionRow.host == self.host, RunRow.state == State.RUNNING)))

    def cancellations(self) -> dict[str, Principal]:
        query = (
            select(SessionRow.id, TaskRow.cancelled_by)
            .join(RunRow, col(RunRow.id) == col(SessionRow.id))
            .join(TaskRow)
            .where(SessionRow.host == self.host, col(RunRow.cancelled))
        )
        with Session(self.engine) as db:
            return {run: Principal.model_validate(by) for run, by in db.exec(query)}

    def take(self, run: str) -> Duty | None:
        """None unless the run is this host's. `RUN` is given once only."""
        with Session(self.engine) as db, db.begin():
            if not self._lock(db, run):
                return None
            row = db.get_one(RunRow, run)
            if row.state != State.QUEUED:
                return Duty.SEAL
            if row.slot:  # the task's row before the run's, as everywhere
                db.exec(update(TaskRow).where(col(TaskRow.id) == row.task).values(begun=True))
            row.state, row.host, row.started = State.RUNNING, self.host, time.time()
            return Duty.RUN

    def assignment(self, run: str) -> Assignment | None:
        with Session(self.engine) as db:
            if (row := db.get(RunRow, run)) is None:
                return None
            task = db.get_one(TaskRow, row.task)
            credentials = db.get(CredentialsRow, task.id)
        return Assignment(
            task=view_of(task, row),
            policy=Policy.model_validate(task.changed_policy or task.policy),
            ciphertext=credentials.ciphertext if credentials else None,
            cancelled_by=Principal.model_validate(task.cancelled_by) if task.cancelled_by else None,
            started_on=row.host,
            sealed_by=row.sealed_by,
            claimed=task.delivering_run == run,
            slot=row.slot,
        )

    def claim_delivery(self, run: str) -> bool:
        """True for at most one run of a task: the latest, and only on the host that has its session."""
        with Session(self.engine) as db, db.begin():
            return self._lock(db, run) and db.exec(delivery_claim(task_of(run), run)).rowcount == 1

    def note_policy(self, run: str, policy: Policy) -> None:
        """So that a retry does not get back what someone took away."""
        with Session(self.engine) as db, db.begin():
            if self._lock(db, run):
                db.get_one(TaskRow, task_of(run)).changed_policy = policy.model_dump(mode="json")

    def note_archive(self, run: str, key: str, size: int) -> None:
        with Session(self.engine) as db, db.begin():
            db.merge(ArchiveRow(run=run, host=self.host, key=key, size=size))

    def is_published(self, run: str) -> bool:
        """Whether the bucket has this host's bundle of it, or had until it was removed."""
        with Session(self.engine) as db:
            row = db.get(RunRow, run)
            return bool(row and (row.removal or db.get(ArchiveRow, (run, self.host))))

    def finish(self, result: Result) -> bool:
        """Record a run's result and end its session. False if the result that counts is another host's."""
        with Session(self.engine) as db, db.begin():
            if not self._lock(db, result.run):
                return db.get_one(RunRow, result.run).sealed_by == self.host
            task = db.get_one(TaskRow, result.task, with_for_update=True)
            run = db.get_one(RunRow, result.run)
            run.state, run.finished, run.sealed_by = State.FINISHED, time.time(), self.host
            run.result, run.outcome = result.model_dump(mode="json"), result.outcome
            run.reason = result.reasons[0].code if result.reasons else None
            db.exec(delete(SessionRow).where(col(SessionRow.id) == run.id))
            runs = list(db.exec(select(RunRow).where(RunRow.task == task.id)))
            if retry := retry_of(task, runs, run, result, self._attempts):
                db.add(retry)
                runs.append(retry)
            if run.slot:
                release_if_due(runs)
                return True
            latest, forgotten = retry or run, 0
            task.latest_run = latest.id
            if retry is None:
                forgotten = db.exec(
                    delete(CredentialsRow).where(col(CredentialsRow.task) == task.id)
                ).rowcount
            announce_finished(db.connection(), view_of(task, latest), result, retry is not None)
        if forgotten:
            forget_deleted_rows(self.engine)
        return True

    def _lock(self, db: Session, run: str) -> bool:
        """Until this transaction ends, nobody can take the session away."""
        mine = update(SessionRow).where(col(SessionRow.id) == run, col(SessionRow.host) == self.host)
        return db.exec(mine.values(host=self.host)).rowcount == 1
