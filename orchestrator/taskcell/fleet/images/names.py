"""The names of a project's images. Each method is one blocking transaction.

A name decides what other members' checks run in, so only its owner or an admin changes it.
"""

import time
from datetime import UTC, datetime

from sqlalchemy import Engine, func
from sqlmodel import Session, and_, col, select
from sqlmodel.sql.expression import Select

from taskcell.core.errors import Conflict, NotFound
from taskcell.core.ids import task_of
from taskcell.fleet.access.callers import Caller, Forbidden
from taskcell.fleet.access.paging import page_of
from taskcell.fleet.database import take_turn
from taskcell.fleet.images.views import ImagePage, ImageView
from taskcell.fleet.tables.images import ImageNameRow, ImageRow
from taskcell.fleet.tables.runs import RunRow, SessionRow
from taskcell.fleet.views import State

MAX_NAMES = 200  # in a project

_BUILDS = 32  # of one name, that may be under way at once


class ImageNames:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def reserve(self, caller: Caller, name: str, task: str) -> None:
        """Lets that task's build set the name. A new owner ends the last one's builds' right to."""
        with Session(self._engine) as db, db.begin():
            take_images_turn(db, caller.project)
            if (row := db.get(ImageNameRow, (caller.project, name))) is None:
                _require_room(db, caller.project)
                row = ImageNameRow(project=caller.project, name=name, owner=caller.member, builds=[])
            elif row.reference or _under_way(db, row):
                _require_owner(caller, row, "choose another name")
            earlier = row.builds if row.owner == caller.member else []
            row.owner, row.builds = caller.member, [*earlier, task][-_BUILDS:]
            row.changed = row.changed if row.reference else time.time()
            db.add(row)

    def point(self, project: str, name: str, reference: str, run: str, host: str) -> None:
        """Only for a host that has the run's session, and never over the work of a later build."""
        task = task_of(run)
        with Session(self._engine) as db, db.begin():
            take_images_turn(db, project)
            row, session = db.get(ImageNameRow, (project, name)), db.get(SessionRow, run)
            if session is None or session.host != host:
                raise Conflict("this host no longer has the run")
            if row is None or task not in row.builds:
                raise Conflict(f"the name {name} was removed, or went to a later build, while this one ran")
            row.builds = row.builds[row.builds.index(task) :]
            row.reference, row.task, row.changed = reference, task, time.time()

    def usable(self, project: str, name: str) -> ImageView:
        """For a submitter, who may have meant something else."""
        with Session(self._engine) as db:
            row = db.get(ImageNameRow, (project, name))
            if row and row.reference:
                return _view(*_built(db, project, name))
            if row and (task := _under_way(db, row)):
                raise Conflict(f"image {name} is still being built; `taskcell wait {task}` waits for it")
        raise NotFound(
            f"this project has built no image {name}; for a registry's, give its tag, as in {name}:latest, "
            "or see `taskcell image list`"
        )

    def get(self, project: str, name: str) -> ImageView:
        with Session(self._engine) as db:
            return _view(*_built(db, project, name))

    def page(self, project: str, cursor: str | None, limit: int) -> ImagePage:
        query = _named(project).where(ImageNameRow.name > (cursor or "")).order_by(col(ImageNameRow.name))
        with Session(self._engine) as db:
            rows, following = page_of(db.exec(query.limit(limit + 1)).all(), limit, lambda row: row[0].name)
        return ImagePage(images=tuple(_view(*row) for row in rows), next=following)

    def remove(self, caller: Caller, name: str) -> ImageView:
        """Its archive is then idle, unless something else needs it."""
        with Session(self._engine) as db, db.begin():
            take_images_turn(db, caller.project)
            row, archive = _built(db, caller.project, name)
            _require_owner(caller, row, "ask one of them")
            view, archive.used = _view(row, archive), 0
            db.delete(row)
            return view


def take_images_turn(db: Session, project: str) -> None:
    take_turn(db.connection(), f"images of {project}")


def _named(project: str) -> Select[ImageNameRow, ImageRow]:
    same = and_(ImageRow.project == ImageNameRow.project, ImageRow.reference == ImageNameRow.reference)
    return select(ImageNameRow, ImageRow).join(ImageRow, same).where(ImageNameRow.project == project)


def _built(db: Session, project: str, name: str) -> tuple[ImageNameRow, ImageRow]:
    if found := db.exec(_named(project).where(ImageNameRow.name == name)).first():
        return found
    raise NotFound(f"this project has no image {name}; `taskcell image list` shows those that it has")


def _under_way(db: Session, row: ImageNameRow) -> str | None:
    unfinished = select(RunRow.task).where(col(RunRow.task).in_(row.builds), RunRow.state != State.FINISHED)
    return db.exec(unfinished).first()


def _require_owner(caller: Caller, row: ImageNameRow, advice: str) -> None:
    if not caller.is_admin and caller.member != row.owner:
        raise Forbidden(f"image {row.name} is {row.owner}'s, so only they or an admin change it; {advice}")


def _require_room(db: Session, project: str) -> None:
    built = col(ImageNameRow.reference).is_not(None)
    query = select(func.count()).select_from(ImageNameRow).where(ImageNameRow.project == project, built)
    if db.exec(query).one() >= MAX_NAMES:
        raise Conflict(f"the project has {MAX_NAMES} images, the most it may; see `taskcell image rm`")


def _view(row: ImageNameRow, archive: ImageRow) -> ImageView:
    return ImageView(
        **archive.model_dump(include={"reference", "digest", "size"}),
        **row.model_dump(include={"name", "owner", "task"}),
        built=datetime.fromtimestamp(row.changed, UTC),
    )
