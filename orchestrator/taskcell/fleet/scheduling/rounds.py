"""One round of scheduling, as one transaction: revoke what has run out, and give waiting runs to hosts."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass

from sqlalchemy import Engine, delete, exists, func, or_, update
from sqlmodel import Session, col, select

from taskcell.core.ids import new_id
from taskcell.core.reasons import ReasonCode
from taskcell.fleet.database import now, take_turn
from taskcell.fleet.scheduling.placement import Line, Offer, Room, Use, Waiting, assign_chores, place
from taskcell.fleet.tables.access import ProjectRow
from taskcell.fleet.tables.runs import HostRow, RunRow, SessionRow
from taskcell.fleet.views import State

_LOOKED_AT = 200  # of each project's waiting runs in a round, and as many of its sandboxes
_UNPLACED = ~col(RunRow.held) & ~exists().where(col(SessionRow.id) == col(RunRow.id))
_NEXT_IN_LINE = (
    select(RunRow.id, RunRow.task, RunRow.attempt)
    .add_columns(*map(col, (RunRow.cpus, RunRow.memory, RunRow.disk, RunRow.sandbox, RunRow.full)))
    .where(col(RunRow.state) == State.QUEUED, ~col(RunRow.cancelled), _UNPLACED)
    .order_by(col(RunRow.rank), col(RunRow.created), col(RunRow.attempt))
    .limit(_LOOKED_AT)
)

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Ticket:
    """A session that its host's queue may not have heard of."""

    id: str
    run: str
    host: str


def play_round(engine: Engine, term: float, *, reap: bool) -> list[Ticket]:
    with Session(engine) as db, db.begin():
        if not _is_needed(db):
            return []
    with Session(engine) as db, db.begin():
        take_turn(db.connection(), "scheduling")
        moment = now(db.connection())
        if reap:
            _reap(db, moment)
        alive = db.exec(select(HostRow).where(HostRow.lease_expires > moment, ~col(HostRow.removed))).all()
        for session in (*_chores(db, alive), *_placements(db, alive)):
            session.lease_expires, session.ticket = moment + term, f"{session.id}.{new_id()}"
            db.add(session)
        unsent = db.exec(select(SessionRow).where(col(SessionRow.ticket).is_not(None)))
        return [Ticket(str(each.ticket), each.id, each.host) for each in unsent]


def note_handed_over(engine: Engine, tickets: list[Ticket]) -> None:
    for ticket in tickets:  # one by one, since a renewal locks several in an order of its own
        sent = update(SessionRow).where(col(SessionRow.id) == ticket.run, col(SessionRow.ticket) == ticket.id)
        with engine.begin() as db:
            db.execute(sent.values(ticket=None))


def room_of(host: HostRow) -> Room:
    return Room(host.max_runs, host.cpus, host.memory, host.disk)


def quota_of(project: ProjectRow) -> Room:
    return Room(project.max_runs, project.max_cpus, project.max_memory)


def reserved(db: Session, *, by_project: bool = False) -> defaultdict[str, Use]:
    """By host, where a sandbox is no run, or by project, where it is."""
    key = col(SessionRow.project if by_project else SessionRow.host)
    runs = col(SessionRow.runs) + (col(SessionRow.sandboxes) if by_project else 0)
    sums = map(func.sum, (runs, col(SessionRow.cpus), col(SessionRow.memory), col(SessionRow.disk)))
    rows = db.connection().execute(select(key).add_columns(*sums).group_by(key))
    return defaultdict(Use, {name: Use(*map(int, amounts)) for name, *amounts in rows})


def _is_needed(db: Session) -> bool:
    waiting = exists().where(col(RunRow.state).in_((State.QUEUED, State.RUNNING)), _UNPLACED)
    due = or_(col(SessionRow.lease_expires) < now(db.connection()), col(SessionRow.ticket).is_not(None))
    return bool(db.exec(select(or_(waiting, exists().where(due)))).one())


def _reap(db: Session, moment: float) -> None:
    # One that is locked is being renewed or finished.
    expired = select(SessionRow.id).where(SessionRow.lease_expires < moment).with_for_update(skip_locked=True)
    revoking = delete(SessionRow).where(col(SessionRow.id).in_(expired))
    for run, host in db.connection().execute(revoking.returning(col(SessionRow.id), col(SessionRow.host))):
        logger.warning("host %s is silent, and loses run %s", host, run)


def _chores(db: Session, alive: Sequence[HostRow]) -> list[SessionRow]:
    """Lost and cancelled runs need no VM, so they wait for no room."""
    lost, cancelled = col(RunRow.state) == State.RUNNING, col(RunRow.state) == State.QUEUED
    query = select(RunRow).where(or_(lost, cancelled & col(RunRow.cancelled)), _UNPLACED)
    runs = {run.id: run for run in db.exec(query)}
    willing = [host.id for host in alive if _takes_work(host)] or [h.id for h in alive if _is_settled(h)]
    return [
        SessionRow(id=run, project=runs[run].project, host=host, lease_expires=0)
        for run, host in assign_chores({run.id: run.host for run in runs.values()}, willing).items()
    ]


def _placements(db: Session, alive: Sequence[HostRow]) -> list[SessionRow]:
    if not any(map(_takes_work, alive)):
        return []
    on_hosts, in_projects = reserved(db), reserved(db, by_project=True)
    offers = [
        Offer(host.id, room_of(host), on_hosts[host.id], host.full) for host in alive if _takes_work(host)
    ]
    # With no such host at all, a run that requires one goes where it is refused, and is told why.
    any_full = db.exec(select(exists().where(col(HostRow.full), ~col(HostRow.removed)))).one()
    lines: dict[str, Line] = {}
    projects: dict[str, str] = {}  # by run
    for name in db.exec(select(RunRow.project).where(RunRow.state == State.QUEUED).distinct()).all():
        project, waiting = db.get(ProjectRow, name) or ProjectRow(name=name), _waiting(db, name, any_full)
        lines[name] = Line(waiting, project.priority, quota_of(project), in_projects[name])
        projects |= dict.fromkeys((each.run for each in waiting), name)
    return [
        SessionRow(
            id=waiting.run,
            project=projects[waiting.run],
            host=host,
            lease_expires=0,
            sandboxes=int(waiting.sandbox),
            **asdict(waiting.on_host),
        )
        for waiting, host in place(lines, offers)
    ]


def _waiting(db: Session, project: str, any_full: bool) -> list[Waiting]:
    """Sandboxes first, since someone is waiting at each."""
    query = _NEXT_IN_LINE.where(col(RunRow.project) == project)
    kinds = (col(RunRow.sandbox), ~col(RunRow.sandbox))
    runs = [run for kind in kinds for run in db.connection().execute(query.where(kind))]
    tried = defaultdict(set)
    if retried := [run.task for run in runs if run.attempt > 1]:
        lost = col(RunRow.reason).in_((ReasonCode.HOST_LOST, ReasonCode.DELIVERY_FAILED))
        hosts = select(RunRow.task, RunRow.host).where(col(RunRow.task).in_(retried), lost)
        for task, host in db.exec(hosts):
            tried[task].add(str(host))
    return [
        Waiting(
            run.id,
            Use(1, run.cpus, run.memory, run.disk),
            run.sandbox,
            run.full and any_full,
            frozenset(tried[run.task]),
        )
        for run in runs
    ]


def _takes_work(host: HostRow) -> bool:
    return _is_settled(host) and not host.draining


def _is_settled(host: HostRow) -> bool:
    return not (host.starting or host.stopping)
