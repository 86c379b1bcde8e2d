"""Records a task, unless it could never have its turn, or would make its project's queue too long."""

from collections.abc import Sequence
from contextlib import suppress

from sqlalchemy import Engine, func
from sqlalchemy.exc import IntegrityError
from sqlmodel import Session, col, select

from taskcell.core.errors import BadInput, TaskcellError
from taskcell.fleet.errors import QueueFull
from taskcell.fleet.records import NewTask, Records
from taskcell.fleet.scheduling.placement import Room, need_of
from taskcell.fleet.scheduling.rounds import quota_of
from taskcell.fleet.tables.access import ProjectRow
from taskcell.fleet.tables.runs import HostRow, RunRow
from taskcell.fleet.views import State, TaskView


class Admission:
    """Its methods block. With `max_sandboxes`, one too many is refused and not queued."""

    def __init__(self, engine: Engine, max_sandboxes: int | None) -> None:
        self._engine = engine
        self._records = Records(engine)
        self._max_sandboxes = max_sandboxes

    def accept_each(
        self, project: str, requests: Sequence[Sequence[NewTask]]
    ) -> Sequence[list[TaskView] | Exception]:
        """Each request is taken whole or refused by itself. Where all pass, they share one transaction."""
        with suppress(TaskcellError, IntegrityError):
            views = iter(self._add([new for request in requests for new in request]))
            return [[next(views) for _ in request] for request in requests]
        outcomes: list[list[TaskView] | Exception] = []
        for request in requests:
            try:
                outcomes.append(self._accept(project, request))
            except Exception as error:  # those before it are recorded, and must be told so
                outcomes.append(error)
        return outcomes

    def _accept(self, project: str, tasks: Sequence[NewTask]) -> list[TaskView]:
        views = self._earlier(project, tasks)
        if fresh := [new for new in tasks if new.id not in views]:
            try:
                views |= {view.id: view for view in self._add(fresh)}
            except IntegrityError:
                if self._earlier(project, fresh):  # another node took the same request meanwhile
                    return self._accept(project, tasks)
                raise
        return [views[new.id] for new in tasks]

    def _earlier(self, project: str, tasks: Sequence[NewTask]) -> dict[str, TaskView]:
        """By the id of the task that repeats it."""
        repeating = {new.idempotency_key: new.id for new in tasks if new.idempotency_key}
        found = self._records.find_submitted(project, list(repeating))
        return {repeating[key]: view for key, view in found.items()}

    def _add(self, tasks: Sequence[NewTask]) -> list[TaskView]:
        most, sandboxes = self._max_sandboxes, sum(new.spec.sandbox is not None for new in tasks)
        if sandboxes and most is not None and len(self._records.open_sandboxes()) + sandboxes > most:
            raise QueueFull(
                f"this host has no room for another sandbox, since it takes {most} at a time; "
                "end one with `taskcell sandbox close` or `rm`, or raise the server's TASKCELL_MAX_SANDBOXES"
            )
        require_room(self._engine, *tasks)
        return self._records.add_all(tasks)


def require_room(engine: Engine, *tasks: NewTask) -> None:
    """Blocks. They are of one project. With no host enrolled yet, a task of any size may wait for one."""
    name = tasks[0].project
    queued = select(func.count()).where(RunRow.state == State.QUEUED, RunRow.project == name)
    sizes = select(HostRow.cpus, HostRow.memory, HostRow.disk).where(~col(HostRow.removed)).distinct()
    with Session(engine) as db:
        project = db.get(ProjectRow, name) or ProjectRow(name=name)
        rooms = [Room(None, *size) for size in db.exec(sizes)]
        waiting = db.exec(queued.where(~col(RunRow.held))).one()
    for new in tasks:
        _require_fit(new, project, rooms)
    wanted, most = sum(new.spec.attempts for new in tasks if not new.spec.sandbox), project.max_queued
    if wanted > max(most, 1):
        raise BadInput(f"that makes {wanted} runs, and project {name} may queue {most}; submit fewer at once")
    if wanted and waiting + wanted > most:
        more = f", which leaves no room for {wanted} more" if waiting < most else ""
        raise QueueFull(f"{waiting} tasks are queued already{more}; wait for some to start, or cancel some")


def _require_fit(new: NewTask, project: ProjectRow, rooms: Sequence[Room]) -> None:
    if new.spec.attempts > 1 and not new.spec.check:
        raise BadInput("--attempts picks a proven change, and with no check none can be; give --check")
    need = need_of(new.spec, new.policy)
    advice = "lower `limits` in its policy"
    if need.cpus > new.policy.limits.cpus:
        advice += ", or give --retries 0, with which its two VMs never run at once"
    if not quota_of(project).holds(need):
        raise BadInput(f"the task needs {need}, which is over the quota of project {project.name}; {advice}")
    if rooms and not any(room.holds(need) for room in rooms):
        raise BadInput(f"the task needs {need}, and no host of the fleet is that large; {advice}")
