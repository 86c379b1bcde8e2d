"""What secrets and stored policies share: a project has a bounded number of each, under names."""

from collections.abc import Sequence
from typing import TypeVar

from sqlalchemy import func
from sqlmodel import Session, col, select

from taskcell.core.errors import Conflict
from taskcell.fleet.access.paging import page_of
from taskcell.fleet.access.projects import project_row
from taskcell.fleet.tables.access import SecretRow, StoredPolicyRow

_Row = TypeVar("_Row", SecretRow, StoredPolicyRow)


def put_row(db: Session, row: _Row, most: int, plural: str) -> _Row:
    """Adds it, or replaces the one of its name. Call it in a transaction."""
    table = type(row)
    project_row(db, row.project, lock=True)
    if (
        db.exec(select(func.count()).where(table.project == row.project, table.name != row.name)).one()
        >= most
    ):
        raise Conflict(f"project {row.project} has {most} {plural} already; remove some")
    return db.merge(row)


def page_by_name(
    db: Session, table: type[_Row], project: str, cursor: str | None, limit: int
) -> tuple[Sequence[_Row], str | None]:
    project_row(db, project)
    query = (
        select(table).where(table.project == project, table.name > (cursor or "")).order_by(col(table.name))
    )
    return page_of(db.exec(query.limit(limit + 1)).all(), limit, lambda row: row.name)
