"""A project's webhooks. Each method is one blocking transaction, for a caller who is known to be an admin."""

import re
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TypeVar

from sqlalchemy import Engine, delete, func, tuple_
from sqlmodel import Session, col, select
from sqlmodel.sql.expression import SelectOfScalar

from taskcell.core.errors import Conflict, NotFound
from taskcell.core.ids import new_id
from taskcell.fleet.access.callers import Caller
from taskcell.fleet.access.paging import page_of, unknown_cursor
from taskcell.fleet.access.projects import project_row
from taskcell.fleet.access.vault import Vault
from taskcell.fleet.tables.webhooks import DeliveryRow, WebhookRow
from taskcell.fleet.webhooks.signing import encrypted, new_secret
from taskcell.fleet.webhooks.views import (
    DeliveryPage,
    DeliveryState,
    DeliveryView,
    IssuedWebhook,
    WebhookPage,
    WebhookRequest,
    WebhookView,
)

MAX_WEBHOOKS = 20  # in one project

_CURSOR = re.compile(r"([0-9]{1,12}\.[0-9]{1,20})-([0-9a-z_]{1,64})")

_Row = TypeVar("_Row", WebhookRow, DeliveryRow)


class Webhooks:
    def __init__(self, engine: Engine, vault: Vault) -> None:
        self._engine = engine
        self._vault = vault

    def create(self, caller: Caller, wanted: WebhookRequest) -> IssuedWebhook:
        webhook, secret = new_id(), new_secret()
        row = WebhookRow(
            id=webhook,
            project=caller.project_named(wanted.project),
            url=wanted.url,
            events=list(dict.fromkeys(wanted.events)),
            ciphertext=encrypted(self._vault, webhook, secret),
            made_by=caller.principal.model_dump(mode="json"),
            created=time.time(),
        )
        with Session(self._engine) as db, db.begin():
            project_row(db, row.project, lock=True)
            db.add(row)
            if db.exec(select(func.count()).where(WebhookRow.project == row.project)).one() > MAX_WEBHOOKS:
                raise Conflict(f"the project has {MAX_WEBHOOKS} webhooks already; delete one")
            return IssuedWebhook(**dict(_view(row)), secret=secret.get_secret_value())

    def page(self, project: str, cursor: str | None, limit: int) -> WebhookPage:
        with Session(self._engine) as db:
            query = select(WebhookRow).where(WebhookRow.project == project_row(db, project).name)
            rows, following = _page(db, WebhookRow, query, cursor, limit)
        return WebhookPage(webhooks=tuple(map(_view, rows)), next=following)

    def delete(self, caller: Caller, webhook: str) -> WebhookView:
        """Its deliveries go with it, sent or not."""
        with Session(self._engine) as db, db.begin():
            view = _view(_own(db, caller, webhook))
            db.exec(delete(WebhookRow).where(col(WebhookRow.id) == webhook))
            return view

    def deliveries(self, caller: Caller, webhook: str, cursor: str | None, limit: int) -> DeliveryPage:
        with Session(self._engine) as db:
            query = select(DeliveryRow).where(DeliveryRow.webhook == _own(db, caller, webhook).id)
            rows, following = _page(db, DeliveryRow, query, cursor, limit)
        return DeliveryPage(deliveries=tuple(map(_delivery_view, rows)), next=following)


def _own(db: Session, caller: Caller, webhook: str) -> WebhookRow:
    row = db.get(WebhookRow, webhook)
    if row is None or not (caller.is_admin or row.project == caller.project):
        raise NotFound("there is no webhook with that id; list the project's webhooks to see the ids")
    return row


def _page(
    db: Session, table: type[_Row], query: SelectOfScalar[_Row], cursor: str | None, limit: int
) -> tuple[Sequence[_Row], str | None]:
    """A cursor holds a place, and so outlives the row that was there."""
    if cursor is not None:
        if not (place := _CURSOR.fullmatch(cursor)):
            raise unknown_cursor()
        query = query.where(tuple_(col(table.created), col(table.id)) < (float(place[1]), place[2]))
    rows = db.exec(query.order_by(col(table.created).desc(), col(table.id).desc()).limit(limit + 1)).all()
    return page_of(rows, limit, lambda row: f"{row.created!r}-{row.id}")


def _view(row: WebhookRow) -> WebhookView:
    shown = row.model_dump(exclude={"ciphertext"})
    return WebhookView.model_validate(shown | {"created": datetime.fromtimestamp(row.created, UTC)})


def _delivery_view(row: DeliveryRow) -> DeliveryView:
    times = {
        "created": datetime.fromtimestamp(row.created, UTC),
        "next_try" if row.state == DeliveryState.PENDING else "ended": datetime.fromtimestamp(row.due, UTC),
    }
    return DeliveryView.model_validate(row.model_dump(exclude={"webhook", "body", "due"}) | times)
