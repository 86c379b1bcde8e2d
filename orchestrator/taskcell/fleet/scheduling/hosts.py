"""What an operator can do with hosts. Each method is one blocking transaction."""

from dataclasses import asdict

from sqlalchemy import Engine, delete, func, or_
from sqlmodel import Session, col, select

from taskcell.core.errors import BadInput, Conflict, NotFound
from taskcell.fleet.access.paging import page_of
from taskcell.fleet.access.trust import TrustedKeys
from taskcell.fleet.database import now, take_turn
from taskcell.fleet.scheduling.queue import Sender
from taskcell.fleet.scheduling.rounds import reserved, room_of
from taskcell.fleet.tables.runs import HostRow, SessionRow
from taskcell.fleet.views import Amounts, HostPage, HostState, HostView


class Hosts:
    """A host is named by its id, or by its name if no other has that."""

    def __init__(self, engine: Engine, sender: Sender) -> None:
        self._engine = engine
        self._sender = sender

    def page(self, cursor: str | None, limit: int) -> HostPage:
        query = select(HostRow).where(~col(HostRow.removed), HostRow.id > (cursor or ""))
        with Session(self._engine) as db:
            found = db.exec(query.order_by(col(HostRow.id)).limit(limit + 1)).all()
            rows, following = page_of(found, limit, lambda row: row.id)
            return HostPage(hosts=_views(db, *rows), next=following)

    def get(self, host: str) -> HostView:
        with Session(self._engine) as db:
            return _views(db, _find(db, host))[0]

    def set_draining(self, host: str, draining: bool) -> HostView:
        with Session(self._engine) as db, db.begin():
            take_turn(db.connection(), "scheduling")  # so no round that began earlier places a run there
            row = _find(db, host)
            row.draining = draining
            return _views(db, row)[0]

    def remove(self, host: str, *, distrust: bool) -> HostView:
        """Its keys stay trusted, so that its bundles go on verifying, unless it is distrusted."""
        with Session(self._engine) as db, db.begin():
            take_turn(db.connection(), "scheduling")
            row = _find(db, host)
            if row.lease_expires > now(db.connection()) and not distrust:
                raise Conflict(f"host {row.id} is alive; drain it and stop its worker first")
            row.removed = True
            db.exec(delete(SessionRow).where(col(SessionRow.host) == row.id))
            [view] = _views(db, row)
        if distrust:
            TrustedKeys(self._engine).withdraw(view.id)
        self._sender.forget(view.id)
        return view


def _find(db: Session, host: str) -> HostRow:
    named = (col(HostRow.name) == host) & ~col(HostRow.removed)
    rows = db.exec(select(HostRow).where(or_(col(HostRow.id) == host, named)).limit(4)).all()
    if not rows:
        raise NotFound(f"there is no host {host}; `taskcell host list` shows them")
    if len(rows) > 1:
        raise BadInput(f"{host} is the name of {', '.join(row.id for row in rows)}; give one of those ids")
    return rows[0]


def _views(db: Session, *rows: HostRow) -> tuple[HostView, ...]:
    moment, used = now(db.connection()), reserved(db)
    sessions = dict(db.exec(select(SessionRow.host, func.count()).group_by(col(SessionRow.host))).all())
    return tuple(
        HostView(
            id=row.id,
            name=row.name or row.id,
            state=_state(row, moment, sessions.get(row.id, 0)),
            version=row.version,
            isolation=row.isolation,
            enforcement="full" if row.full else "partial",
            address=row.address,
            capacity=Amounts(**asdict(room_of(row))),
            reserved=Amounts(**asdict(used[row.id])),
            sessions=sessions.get(row.id, 0),
        )
        for row in rows
    )


def _state(row: HostRow, moment: float, sessions: int) -> HostState:
    if row.removed:
        return "removed"
    if row.lease_expires <= moment:
        return "lost" if row.lease_expires else "stopped"
    if row.stopping:
        return "stopping"
    if row.draining:
        return "draining" if sessions else "drained"
    return "starting" if row.starting else "ready"
