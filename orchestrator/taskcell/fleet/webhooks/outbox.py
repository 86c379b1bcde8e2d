"""The deliveries that wait in the database. Everything here blocks.

A node claims a try by a compare-and-swap that also moves the delivery's turn past the try's end. So if the
node dies, the turn simply comes again, and no lock is held while a receiver thinks.
"""

import hashlib
import json
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime

from sqlalchemy import Connection, Engine, Update, delete, event, func, update
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.pool import ConnectionPoolEntry
from sqlmodel import Session, col, select

from taskcell.fleet.tables.webhooks import DeliveryRow, WebhookRow
from taskcell.fleet.webhooks.views import ApprovalWaiting, DeliveryState, EventType, RunFinished

KEPT = 7 * 86400  # seconds that a delivery is shown after its end
LONGEST_WAIT = 30 * 86400  # seconds; bounds the backlog of a receiver that is slower than its events

_NEWS = "taskcell.webhooks"  # marks a connection that has added to the outbox
_PENDING = col(DeliveryRow.state) == DeliveryState.PENDING
_RIVALS = 16  # deliveries read beyond those wanted, since other nodes may claim the first


@dataclass(frozen=True)
class Claim:
    """The right to make one try."""

    delivery: str
    number: int  # of the try, from 1
    body: bytes
    webhook: str
    url: str
    ciphertext: bytes


def enqueue(
    connection: Connection, kind: EventType, subject: str, data: RunFinished | ApprovalWaiting
) -> None:
    """For each webhook that wants it. The id follows from `subject`, so a repeat adds nothing."""
    # Either lock makes a webhook's deletion wait, which would otherwise fail the caller's transaction.
    on_sqlite = connection.dialect.name == "sqlite"
    if on_sqlite and not connection.connection.in_transaction:
        connection.exec_driver_sql("BEGIN IMMEDIATE")
    query = select(WebhookRow.id, WebhookRow.events).where(WebhookRow.project == data.project)
    found = connection.execute(query.with_for_update(read=True, key_share=True))
    if not (webhooks := [webhook for webhook, events in found if kind in events]):
        return
    now = time.time()
    timestamp = datetime.fromtimestamp(now, UTC).isoformat().replace("+00:00", "Z")
    message = {"type": kind, "timestamp": timestamp, "data": data.model_dump(mode="json")}
    shared = {
        "event": kind,
        "run": data.run,
        "body": json.dumps(message, separators=(",", ":")).encode(),
        "created": now,
        "state": DeliveryState.PENDING,
        "tries": 0,
        "due": now,
    }
    rows = [shared | {"id": _id(webhook, kind, subject), "webhook": webhook} for webhook in webhooks]
    insert = sqlite.insert(DeliveryRow) if on_sqlite else postgresql.insert(DeliveryRow)
    connection.execute(insert.on_conflict_do_nothing(), rows)
    connection.info[_NEWS] = True


def collect(engine: Engine) -> int:
    """Give up on deliveries that have waited too long, and forget old ones. Returns how many it forgot."""
    now = time.time()
    stale = update(DeliveryRow).where(_PENDING, col(DeliveryRow.created) < now - LONGEST_WAIT)
    ended = col(DeliveryRow.state).in_((DeliveryState.DELIVERED, DeliveryState.FAILED))
    with engine.begin() as db:
        db.execute(stale.values(state=DeliveryState.FAILED, due=now, trouble="it waited for 30 days"))
        return db.execute(delete(DeliveryRow).where(ended, col(DeliveryRow.due) < now - KEPT)).rowcount


class Outbox:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    @contextmanager
    def watched(self, callback: Callable[[], object]) -> Iterator[None]:
        """Inside it, `callback` follows each transaction of this engine's that added a delivery."""
        watching = True

        # The engine's `commit` event comes before the commit, when nobody else can see the rows yet.
        def returned(_: object, entry: ConnectionPoolEntry) -> None:
            if watching and entry.info.pop(_NEWS, False):
                callback()

        event.listen(self._engine, "checkin", returned)
        try:
            yield
        finally:
            watching = False  # removing a listener would break any thread that is calling it

    def turns(self) -> dict[str, float]:
        """When each webhook's next try is due. It costs a look in an index for each, whatever the backlog."""
        first = select(func.min(DeliveryRow.due)).where(_PENDING, DeliveryRow.webhook == WebhookRow.id)
        with Session(self._engine) as db:
            found = db.exec(select(WebhookRow.id, first.scalar_subquery()))
            return {webhook: due for webhook, due in found if due is not None}

    def claim(self, webhook: str, most: int, seconds: float) -> list[Claim]:
        """Tries that are due, longest overdue first. No other node makes them for `seconds`."""
        now, claims = time.time(), list[Claim]()
        query = (
            select(DeliveryRow, WebhookRow)
            .join(WebhookRow)
            .where(_PENDING, DeliveryRow.webhook == webhook, DeliveryRow.due <= now)
        )
        with Session(self._engine) as db:
            found = db.exec(query.order_by(col(DeliveryRow.due)).limit(most + _RIVALS)).all()
        for row, target in found:
            swap = _at_try(row.id, row.tries).where(col(DeliveryRow.due) <= now)
            with self._engine.begin() as connection:  # one row at a time, so that nodes cannot deadlock
                if connection.execute(swap.values(tries=row.tries + 1, due=now + seconds)).rowcount:
                    claims.append(
                        Claim(row.id, row.tries + 1, row.body, webhook, target.url, target.ciphertext)
                    )
            if len(claims) == most:
                break
        return claims

    def settle(self, claim: Claim, status: int | None, trouble: str | None, again: float | None) -> None:
        """`again` is the seconds until the next try, if any. A claim that another node took over is void."""
        if trouble is None:
            state = DeliveryState.DELIVERED
        else:
            state = DeliveryState.FAILED if again is None else DeliveryState.PENDING
        ending = {"state": state, "due": time.time() + (again or 0), "status": status, "trouble": trouble}
        with self._engine.begin() as db:
            db.execute(_at_try(claim.delivery, claim.number).values(ending))

    def release(self, claim: Claim) -> None:
        """Hand back a try that was cut short through no fault of the receiver's."""
        with self._engine.begin() as db:
            db.execute(_at_try(claim.delivery, claim.number).values(tries=claim.number - 1, due=time.time()))


def _at_try(delivery: str, number: int) -> Update:
    return update(DeliveryRow).where(
        _PENDING, col(DeliveryRow.id) == delivery, col(DeliveryRow.tries) == number
    )


def _id(webhook: str, kind: EventType, subject: str) -> str:
    return "msg_" + hashlib.sha256(f"{webhook} {kind} {subject}".encode()).hexdigest()[:32]
