"""Bounds a store whose rows each name one object: a project's uploads, or its images. Calls block.

A row is written after its object and deleted before it, so a crash leaves at worst an object that no row has.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Generic, TypeVar

from sqlalchemy import Engine, delete, func
from sqlmodel import Session, col, select

from taskcell.fleet.storage.objects import Objects, Stored
from taskcell.fleet.tables.images import ImageRow
from taskcell.fleet.tables.uploads import UploadRow

_Row = TypeVar("_Row", ImageRow, UploadRow)


@dataclass(frozen=True)
class Eviction(Generic[_Row]):
    engine: Engine
    objects: Objects
    table: type[_Row]
    prefix: str  # of its objects' keys
    # The rows that nothing has needed since a time, in one project or in all, the longest idle first.
    idle: Callable[[float, str | None], list[_Row]]

    def remove(self, row: _Row) -> bool:
        """Unless it has been used since the row was read."""
        unused = delete(self.table).where(col(self.table.key) == row.key, col(self.table.used) == row.used)
        with self.engine.begin() as db:
            if db.execute(unused).rowcount == 0:
                return False
        self.objects.delete(row.key)
        return True

    def make_room(self, project: str, size: int, limit: int, before: float) -> bool:
        """Whether `size` more bytes fit. Those that arrive together can each pass, and exceed the limit."""
        with Session(self.engine) as db:
            held = db.exec(select(func.sum(self.table.size)).where(self.table.project == project)).one()
        excess = int(held or 0) + size - limit
        idle = self.idle(before, project) if excess > 0 else []
        if sum(row.size for row in idle) < excess:
            return False  # so none goes in vain
        for row in idle:
            if excess > 0 and self.remove(row):
                excess -= row.size
        return excess <= 0

    def collect(self, before: float, dry_run: bool) -> list[Stored]:
        """Removes the rows that have been idle since that time, and the older objects that no row has."""
        rows = [row for row in self.idle(before, None) if dry_run or self.remove(row)]
        with Session(self.engine) as db:
            recorded = set(db.exec(select(self.table.key)))
        old = (each for each in self.objects.list(self.prefix) if each.modified.timestamp() < before)
        strays = [each for each in old if each.key not in recorded]
        for stray in () if dry_run else strays:
            self.objects.delete(stray.key)
        return [Stored(row.key, row.size, datetime.fromtimestamp(row.used, UTC)) for row in rows] + strays
