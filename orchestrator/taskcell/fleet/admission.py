"""Refuses a task that could never have its turn, or that would make a project's queue too long."""

from collections.abc import Sequence

from sqlalchemy import Engine, func
from sqlmodel import Session, col, select

from taskcell.core.errors import BadInput
from taskcell.fleet.errors import QueueFull
from taskcell.fleet.placement import Room, need_of
from taskcell.fleet.records import NewTask
from taskcell.fleet.rounds import quota_of
from taskcell.fleet.tables.access import ProjectRow
from taskcell.fleet.tables.runs import HostRow, RunRow
from taskcell.fleet.views import State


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
