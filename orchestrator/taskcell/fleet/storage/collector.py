"""Bounds what is stored: `taskcell gc`, and the same by itself every hour.

A bundle goes only when someone has named an age, and never silently: its run keeps the date and the name
of whoever removed it, and the server logs it.
"""

import asyncio
import logging
import shutil
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from datetime import UTC, datetime

from sqlalchemy import Engine, delete, exists, or_, update
from sqlalchemy.orm import aliased
from sqlmodel import Session, col, select

from taskcell.core.home import Home
from taskcell.core.units import format_duration
from taskcell.delivery.trimming import trim
from taskcell.fleet.images.store import StoredImages
from taskcell.fleet.scheduling.queue import Sender
from taskcell.fleet.search.index import catch_up, forget_run
from taskcell.fleet.storage.bundles import Bundles
from taskcell.fleet.storage.copies import COPIES
from taskcell.fleet.storage.objects import Objects
from taskcell.fleet.storage.uploads import Uploads
from taskcell.fleet.tables.runs import ArchiveRow, RunRow
from taskcell.fleet.views import Collected, GcReport, Removal
from taskcell.fleet.webhooks import outbox
from taskcell.policy.operator import load_config
from taskcell.proof.anchor import awaits_anchor

MAX_BUNDLES = 1000  # in one call

_FIRST, _EVERY = 60.0, 3600.0  # seconds
_TIDYING = 60.0
_INDEXING = 10.0  # seconds in each round, for runs that search does not know yet

logger = logging.getLogger(__name__)


class Collector:
    def __init__(
        self, home: Home, engine: Engine, objects: Objects, sender: Sender, bundles: Bundles
    ) -> None:
        self._home = home
        self._engine = engine
        self._objects = objects
        self._sender = sender
        self._bundles = bundles

    def collect(self, by: str, older_than: float | None = None, *, dry_run: bool = False) -> GcReport:
        """Blocks."""
        age = load_config(self._home).retention if older_than is None else older_than
        due = [] if age is None else self._older(age)
        removed = [self._remove(run, by, dry_run) for run in due[:MAX_BUNDLES]]
        uploads = Uploads(self._engine, self._objects, self._home).collect(dry_run)
        removed += [Collected(kind="upload", name=each.key, size=each.size) for each in uploads]
        mirrors = trim(self._home, dry_run=dry_run)
        removed += [Collected(kind="mirror", name=each.folder.name, size=each.size) for each in mirrors]
        images = StoredImages(self._engine, self._objects, self._home).collect(dry_run)
        removed += [Collected(kind="image", name=each.key, size=each.size) for each in images]
        removed += self._stray_copies(dry_run)
        if not dry_run:
            outbox.collect(self._engine)
            self._sender.collect()
        return GcReport(dry_run=dry_run, removed=tuple(removed), more=len(due) > MAX_BUNDLES)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        collecting = asyncio.create_task(self._keep_collecting(), name="collector")
        try:
            yield
        finally:
            collecting.cancel()

    async def _keep_collecting(self) -> None:
        due = time.monotonic() + _FIRST
        while True:
            await asyncio.sleep(_TIDYING)
            try:
                await asyncio.to_thread(self._bundles.tidy)
                await asyncio.to_thread(catch_up, self._engine, self._bundles, _INDEXING)
                if time.monotonic() >= due:
                    age = load_config(self._home).retention
                    report = await asyncio.to_thread(
                        self.collect, f"a retention of {format_duration(age or 0)}"
                    )
                    due = time.monotonic() + (0 if report.more else _EVERY)
            except Exception as error:
                logger.warning("could not collect: %s", error)

    def _older(self, age: float) -> list[str]:
        """With those whose removal was cut off. One that the anchor still lacks stays."""
        left = or_(col(RunRow.removal).is_(None), exists().where(col(ArchiveRow.run) == col(RunRow.id)))
        deciding = aliased(RunRow)  # which has yet to read its task's attempts
        undecided = exists().where(col(deciding.task) == col(RunRow.task), col(deciding.finished).is_(None))
        unneeded = or_(col(RunRow.slot).is_(None), ~undecided)
        query = select(RunRow.id).where(col(RunRow.finished) <= time.time() - age, left, unneeded)
        with Session(self._engine) as db:
            runs = db.exec(query.order_by(col(RunRow.finished)).limit(2 * MAX_BUNDLES)).all()
        return [run for run in runs if not awaits_anchor(self._home, run)]

    def _remove(self, run: str, by: str, dry_run: bool) -> Collected:
        folder = self._bundles.home.bundle(run)
        with Session(self._engine) as db:
            archives = db.exec(select(ArchiveRow).where(ArchiveRow.run == run)).all()
        size = sum(each.size for each in archives) or sum(each.stat().st_size for each in folder.rglob("*"))
        if not dry_run:
            removal = Removal(time=datetime.now(UTC), by=by).model_dump(mode="json")
            noting = update(RunRow).where(col(RunRow.id) == run, col(RunRow.removal).is_(None))
            with self._engine.begin() as connection:
                connection.execute(noting.values(removal=removal))
                forget_run(connection, run)
            logger.info("removing the bundle of run %s, by %s", run, by)
            shutil.rmtree(folder, ignore_errors=True)
            for archive in archives:
                self._objects.delete(archive.key)
            with self._engine.begin() as connection:
                connection.execute(delete(ArchiveRow).where(col(ArchiveRow.run) == run))
        return Collected(kind="bundle", name=run, size=size)

    def _stray_copies(self, dry_run: bool) -> Iterator[Collected]:
        """A lost host may add to its copy after another has sealed the run."""
        for stored in self._objects.list(COPIES):
            with Session(self._engine) as db:
                run = db.get(RunRow, stored.key.split("/")[1])
                sealed = run and (run.removal or db.get(ArchiveRow, (run.id, run.sealed_by or "")))
            if sealed:
                if not dry_run:
                    self._objects.delete(stored.key)
                yield Collected(kind="copy", name=stored.key, size=stored.size)
