"""Tasks, their runs, and the hosts that carry them out."""

from sqlalchemy import JSON, BigInteger, Column, Double, Index, UniqueConstraint
from sqlmodel import Field, SQLModel

from taskcell.fleet.tables import Document

INDEXED_TEXT = 500  # characters; PostgreSQL refuses an index entry of more than 2,704 bytes


class TaskRow(SQLModel, table=True):
    """A task is in the state of its latest run."""

    __tablename__ = "task"
    __table_args__ = (
        UniqueConstraint("project", "idempotency_key", name="task_idempotency"),
        Index("task_by_age", "project", "created", "id"),
        Index("task_by_repository", "project", "repository", "created", "id"),
        Index("task_by_submitter", "project", "submitter", "created", "id"),
    )

    id: str = Field(primary_key=True)
    project: str
    principal: Document = Field(sa_type=JSON)
    idempotency_key: str | None
    request: str | None = None  # a digest of what was submitted, which a repeat must match
    spec: Document = Field(sa_type=JSON)
    policy: Document = Field(sa_type=JSON)
    base: Document = Field(sa_type=JSON)
    created: float = Field(sa_type=Double)
    latest_run: str
    delivering_run: str | None = None  # set once
    begun: bool = False  # one of its --attempts has started, so it is running while its deciding run waits
    changed_policy: Document | None = Field(default=None, sa_type=JSON)  # in mid-run; a retry starts with it
    cancelled_by: Document | None = Field(default=None, sa_type=JSON)
    accepted: Document | None = Field(default=None, sa_type=JSON)
    acceptance_envelope: bytes | None = None  # set once, with `accepted`
    # What a list is narrowed by, so that it parses no document.
    repository: str = ""  # its base's, cut to INDEXED_TEXT
    submitter: str = ""  # its principal's name
    follows: str | None = Field(default=None, index=True)  # the task that it resumes or forks


class CredentialsRow(SQLModel, table=True):
    """Exists only while its task is unfinished."""

    __tablename__ = "credentials"

    task: str = Field(primary_key=True, foreign_key="task.id")
    ciphertext: bytes


class HostRow(SQLModel, table=True):
    """A capacity of None is no limit."""

    __tablename__ = "host"

    id: str = Field(primary_key=True)
    isolation: str
    max_runs: int
    lease_expires: float = Field(sa_type=Double)  # by the database's clock, as all leases are
    name: str = ""
    address: str | None = None  # of its link
    version: str = ""
    full: bool = False  # its enforcement
    cpus: int | None = None
    memory: int | None = Field(default=None, sa_type=BigInteger)
    disk: int | None = Field(default=None, sa_type=BigInteger)
    starting: bool = False
    stopping: bool = False  # the worker's own choice, until it starts again
    draining: bool = False  # the operator's, which outlasts a restart
    removed: bool = False


class RunRow(SQLModel, table=True):
    __tablename__ = "run"
    __table_args__ = (
        UniqueConstraint("task", "attempt", name="run_attempt"),
        Index("run_by_turn", "state", "project", "rank", "created"),
        Index("run_by_outcome", "state", "outcome", "reason"),
    )

    id: str = Field(primary_key=True)
    task: str = Field(foreign_key="task.id")
    attempt: int
    slot: int | None = None  # which of its task's --attempts it is
    state: str = Field(index=True)
    host: str | None = Field(default=None, foreign_key="host.id")  # where it started
    started: float | None = Field(default=None, sa_type=Double, index=True)
    finished: float | None = Field(default=None, sa_type=Double, index=True)
    result: Document | None = Field(default=None, sa_type=JSON)
    outcome: str | None = None  # the result's
    reason: str | None = None  # the code of its first reason
    # What the scheduler needs, so that it reads no task.
    project: str = ""
    rank: int = 0  # its task's priority, negated
    created: float = Field(default=0, sa_type=Double)  # its task's time, so a retry keeps its turn
    cpus: int = 0
    memory: int = Field(default=0, sa_type=BigInteger)
    disk: int = Field(default=0, sa_type=BigInteger)
    sandbox: bool = False
    full: bool = False
    cancelled: bool = False
    held: bool = False  # a deciding run, until its task's attempts have ended
    sealed_by: str | None = None  # the host whose bundle counts
    removal: Document | None = Field(default=None, sa_column=Column(JSON(none_as_null=True)))  # of its bundle


class SessionRow(SQLModel, table=True):
    """A host's right to carry out a run or to seal it, and the room kept for that. Deleting it revokes it."""

    __tablename__ = "session"

    id: str = Field(primary_key=True)  # the run's
    project: str
    host: str = Field(foreign_key="host.id", index=True)
    lease_expires: float = Field(sa_type=Double)
    ticket: str | None = None  # its workflow's id, until the host's queue has that
    runs: int = 0
    sandboxes: int = 0
    cpus: int = 0
    memory: int = Field(default=0, sa_type=BigInteger)
    disk: int = Field(default=0, sa_type=BigInteger)


class ArchiveRow(SQLModel, table=True):
    """A sealed bundle in the bucket. A run has a second one if its lost host came back."""

    __tablename__ = "archive"

    run: str = Field(primary_key=True, foreign_key="run.id")
    host: str = Field(primary_key=True)
    key: str
    size: int = Field(sa_type=BigInteger)


class SigningKeyRow(SQLModel, table=True):
    __tablename__ = "signing_key"

    id: str = Field(primary_key=True)
    node: str = Field(index=True)
    pem: str
    added: float = Field(sa_type=Double)
    withdrawn: float | None = Field(default=None, sa_type=Double)


class FactRow(SQLModel, table=True):
    """What all of a fleet's nodes must agree on."""

    __tablename__ = "fact"

    name: str = Field(primary_key=True)
    value: str
