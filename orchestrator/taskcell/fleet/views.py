"""What the records show to the layers above. Clients import this, so it needs no database."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from taskcell.core.acceptance import Acceptance
from taskcell.core.principal import Principal
from taskcell.core.result import Enforcement, Result
from taskcell.core.task import Base, TaskSpec
from taskcell.core.units import Duration
from taskcell.core.value import Value
from taskcell.policy.document import Policy

MAX_BATCH = 100  # tasks in one request


class State(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    FINISHED = "finished"


class Accepted(Value):
    """A person's decision on a task that needs review. It has no branch until it has been delivered."""

    acceptance: Acceptance
    branch: str | None = None
    pr_url: str | None = None


class TaskView(Value):
    """A task as it stands. It has a result exactly when it is finished, and that result never changes."""

    id: str
    project: str
    principal: Principal
    state: State
    run: str  # the one that gives it its result
    spec: TaskSpec
    base: Base
    created: datetime
    finished: datetime | None = None
    result: Result | None = None
    accepted: Accepted | None = None


class TaskList(Value):
    tasks: tuple[TaskView, ...]


class TaskPage(Value):
    """Newest first. `next` is the cursor of the following page, if there is one."""

    tasks: tuple[TaskView, ...]
    next: str | None = None


class Removal(Value):
    """What stays of a bundle that retention or `taskcell gc` removed."""

    time: datetime
    by: str


class RunView(Value):
    """One run of a task. `sealed_by` differs from `host` if that host was lost."""

    id: str
    attempt: int
    slot: int | None = None  # which of --attempts it is; such a run delivers nothing
    state: State
    host: str | None = None
    sealed_by: str | None = None
    started: datetime | None = None
    finished: datetime | None = None
    result: Result | None = None
    removal: Removal | None = None
    late: tuple[str, ...] = ()  # hosts that came back with a fuller log, which `?host=` on the bundle gives


class RunList(Value):
    """Oldest first."""

    runs: tuple[RunView, ...]


class Amounts(Value):
    """In a capacity, None is no limit."""

    runs: int | None = None
    cpus: int | None = None
    memory: int | None = None
    disk: int | None = None


HostState = Literal["starting", "ready", "draining", "drained", "stopping", "stopped", "lost", "removed"]


class HostView(Value):
    """`drained` means that it is alive, takes no work and has none."""

    id: str
    name: str
    state: HostState
    version: str
    isolation: str
    enforcement: Enforcement
    address: str | None = None
    capacity: Amounts
    reserved: Amounts
    sessions: int  # the runs and sandboxes that it carries out or seals


class HostPage(Value):
    hosts: tuple[HostView, ...]
    next: str | None = None


class GcRequest(Value):
    """Without `bundles_older_than`, the operator's `retention` holds; without either, every bundle stays."""

    model_config = ConfigDict(defer_build=False)

    bundles_older_than: Annotated[Duration, Field(ge=0, le=36500 * 86400)] | None = None
    dry_run: bool = False


class Collected(Value):
    kind: Literal["bundle", "upload", "image", "mirror", "copy"]
    name: str  # a run, or a key in the store
    size: int


class GcReport(Value):
    """`more` says that one call's limit was reached, and another will remove more."""

    dry_run: bool
    removed: tuple[Collected, ...]
    more: bool = False


class DoorView(Value):
    """A run that is under way, as its worker sees it."""

    state: Literal["starting", "ready", "paused", "closing"]
    logged: int


class SandboxView(Value):
    id: str
    state: Literal["starting", "ready", "paused", "closing", "closed"]
    logged: int = 0  # entries in its log so far, while it is open
    task: TaskView


class PolicyView(Value):
    """Version 1 is the policy that the task was submitted with."""

    task: str
    version: int
    policy: Policy
