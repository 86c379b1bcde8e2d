"""Proves that a host is alive, and tells it when it has lost a session.

Renewal has a thread of its own: however busy the event loop is, a live host never looks dead. A second
thread only watches the clock, since a renewal can hang for longer than the lease lasts.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from typing import Self

from sqlalchemy import Engine, update
from sqlalchemy.exc import SQLAlchemyError
from sqlmodel import Session, col

from taskcell.fleet.database import now
from taskcell.fleet.tables.runs import HostRow, SessionRow

TERM = 30.0  # seconds, unless a fleet sets another
_RENEWALS_PER_TERM = 6

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Host:
    id: str  # stays the same across restarts, which is how a worker finds what it left behind
    isolation: str
    max_runs: int
    name: str = ""
    address: str | None = None
    version: str = ""
    full: bool = False
    cpus: int | None = None
    memory: int | None = None
    disk: int | None = None
    starting: bool = False  # it is given nothing until `take_work`


class Leases:
    """`alone` is for a host with no rival, which keeps its runs however long it was suspended."""

    def __init__(self, engine: Engine, host: Host, term: float = TERM, *, alone: bool = False) -> None:
        self.host = host
        self._engine = engine
        self._term = term
        self._held: dict[str, Callable[[], object]] = {}
        self._renewed = time.monotonic()
        self._stopping = threading.Event()
        jobs = (self._keep,) if alone else (self._keep, self._watch)
        self._threads = [threading.Thread(target=job, name="leases", daemon=True) for job in jobs]

    def __enter__(self) -> Self:
        with Session(self._engine) as db, db.begin():
            row = db.get(HostRow, self.host.id) or HostRow(**asdict(self.host), lease_expires=0)
            row.sqlmodel_update(asdict(self.host))
            row.stopping, row.removed, row.lease_expires = False, False, now(db.connection()) + self._term
            db.add(row)
        self._renewed = time.monotonic()
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        for thread in self._threads:
            thread.join()
        with suppress(SQLAlchemyError):  # then it runs out by itself
            self._set(stopping=True, lease_expires=0)

    def take_work(self) -> None:
        self._set(starting=False)

    def take_no_more(self) -> None:
        self._set(stopping=True)

    @contextmanager
    def holding(self, session: str, on_lost: Callable[[], object]) -> Iterator[None]:
        """Keep an existing session leased. `on_lost` is called at most once, from another thread."""
        self.hold(session, on_lost)
        try:
            yield
        finally:
            self._held.pop(session, None)

    def hold(self, session: str, on_lost: Callable[[], object]) -> None:
        """Again, within `holding`, once the records have shown that the session is still this host's."""
        self._held[session] = on_lost

    def _keep(self) -> None:
        while not self._stopping.wait(self._term / _RENEWALS_PER_TERM):
            held, began = set(self._held.copy()), time.monotonic()
            try:
                self._lose(held - self._renew(held))
                self._renewed = began
            except Exception as error:
                logger.warning("could not renew this host's leases: %s", error)

    def _watch(self) -> None:
        while not self._stopping.wait(self._term / _RENEWALS_PER_TERM):
            # Past the term, others may take this host for dead and run its tasks again.
            if time.monotonic() - self._renewed > self._term:
                self._lose(set(self._held.copy()))

    def _lose(self, sessions: set[str]) -> None:
        for session in sessions:
            if on_lost := self._held.pop(session, None):
                logger.warning("lost the lease on session %s", session)
                on_lost()

    def _renew(self, sessions: set[str]) -> set[str]:
        mine = update(SessionRow).where(
            col(SessionRow.host) == self.host.id, col(SessionRow.id).in_(sessions)
        )
        with self._engine.begin() as db:
            expiry = now(db) + self._term
            db.execute(update(HostRow).where(col(HostRow.id) == self.host.id).values(lease_expires=expiry))
            return set(db.scalars(mine.values(lease_expires=expiry).returning(col(SessionRow.id))))

    def _set(self, **values: object) -> None:
        with self._engine.begin() as db:
            db.execute(update(HostRow).where(col(HostRow.id) == self.host.id).values(**values))
