"""Where uploads are kept: a row and a bundle for each. One may build on another, which then stays for it.

A client sends one again whenever the server lacks it, so nothing is lost when an idle one is removed.
"""

import time
from pathlib import Path

from sqlalchemy import Engine, or_, update
from sqlalchemy.exc import IntegrityError
from sqlmodel import Session, col, select

from taskcell.core.errors import NotFound
from taskcell.core.ids import new_id
from taskcell.core.units import GIB, format_size
from taskcell.core.upload import TooLarge, Upload
from taskcell.fleet.storage.eviction import Eviction
from taskcell.fleet.storage.objects import Objects, Stored
from taskcell.fleet.storage.scratch import writing
from taskcell.fleet.tables.runs import RunRow, TaskRow
from taskcell.fleet.tables.uploads import UploadRow
from taskcell.fleet.views import State

PROJECT_LIMIT = 20 * GIB
KEPT = 86400.0  # seconds after its last use, or its last task's end
CHAIN_LIMIT = 32  # bundles that make up one upload

_KEPT_WHEN_FULL = 600.0  # seconds; enough for a client to submit the task that it uploaded for
_RECENT = 100
_PREFIX = "uploads/"


class UploadStore:
    """Its methods block."""

    def __init__(self, engine: Engine, objects: Objects) -> None:
        self._engine = engine
        self._objects = objects
        self._eviction = Eviction(engine, objects, UploadRow, _PREFIX, self._idle)

    def find(self, project: str, repo: str) -> Upload:
        """Whoever asks is about to use it, so it counts as a use."""
        return _view(self.chain(project, repo)[-1])

    def recent(self, project: str) -> tuple[Upload, ...]:
        latest = select(UploadRow).where(UploadRow.project == project).order_by(col(UploadRow.made).desc())
        with Session(self._engine) as db:
            return tuple(map(_view, db.exec(latest.limit(_RECENT))))

    def chain(self, project: str, repo: str) -> list[UploadRow]:
        """The whole bundle that it starts from, then each that builds on the one before. Counts as a use."""
        chain = [self._use(project, repo)]
        try:
            while (parent := chain[0].parent) and len(chain) < CHAIN_LIMIT:
                chain.insert(0, self._use(project, parent))
            if not chain[0].parent and all(self._objects.has(row.key) for row in chain):
                return chain
        except NotFound:
            pass
        # As after restoring an older database. With the rows gone, a client sends it anew.
        for row in chain:
            self._eviction.remove(row)
        raise NotFound(f"{repo} has been removed; submit the repository again")

    def download(self, row: UploadRow, into: Path) -> None:
        with writing(into) as file:
            self._objects.get(row.key, file)

    def keep(self, project: str, upload: Upload, bundle: Path, parent: str | None) -> Upload:
        try:
            return self.find(project, upload.repo)
        except NotFound:
            self._make_room(project, upload.size)
        key, now = f"{_PREFIX}{new_id()}.bundle", time.time()
        with bundle.open("rb") as file:
            self._objects.put(key, file)
        fields = upload.model_dump(mode="json")
        try:
            with Session(self._engine) as db, db.begin():
                db.add(UploadRow(project=project, key=key, used=now, made=now, parent=parent, **fields))
        except IntegrityError:  # another request brought the same repository meanwhile
            self._objects.delete(key)
        return upload

    def collect(self, dry_run: bool) -> list[Stored]:
        return self._eviction.collect(time.time() - KEPT, dry_run)

    def _make_room(self, project: str, size: int) -> None:
        if not self._eviction.make_room(project, size, PROJECT_LIMIT, time.time() - _KEPT_WHEN_FULL):
            raise TooLarge(
                f"the project's uploads in use would pass {format_size(PROJECT_LIMIT)}; "
                "try again when some of its tasks have ended, or give --repo a URL on a forge"
            )

    def _use(self, project: str, repo: str) -> UploadRow:
        named = (col(UploadRow.project) == project, col(UploadRow.repo) == repo)
        with Session(self._engine, expire_on_commit=False) as db, db.begin():
            db.exec(update(UploadRow).where(*named).values(used=time.time()))
            if row := db.get(UploadRow, (project, repo)):
                return row
        raise NotFound(f"this project has no {repo}; submit the repository again, which uploads it")

    def _idle(self, before: float, project: str | None) -> list[UploadRow]:
        """Those that nothing has needed since that time, the longest idle first."""
        unused = select(UploadRow).where(UploadRow.used < before).order_by(col(UploadRow.used))
        needed = (
            select(TaskRow.project, col(TaskRow.base)["repository"].as_string())
            .join(RunRow, col(RunRow.id) == TaskRow.latest_run)
            .where(or_(col(RunRow.state) != State.FINISHED, col(RunRow.finished) >= before))
            .distinct()
        )
        built = select(UploadRow).where(col(UploadRow.parent).is_not(None))
        if project is not None:
            built = built.where(UploadRow.project == project)
            unused = unused.where(UploadRow.project == project)
            needed = needed.where(TaskRow.project == project)
        with Session(self._engine) as db:
            rows = db.exec(unused).all()
            in_use = {tuple(pair) for pair in db.exec(needed)}
            children = db.exec(built).all()
        in_use |= {(child.project, child.repo) for child in children if child.used >= before}
        for _ in range(CHAIN_LIMIT):
            in_use |= {
                (each.project, each.parent) for each in children if (each.project, each.repo) in in_use
            }
        return [row for row in rows if (row.project, row.repo) not in in_use]


def _view(row: UploadRow) -> Upload:
    return Upload(repo=row.repo, size=row.size, commits=tuple(row.commits or ()))
