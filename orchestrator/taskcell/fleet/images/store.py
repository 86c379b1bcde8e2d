"""The archives of a project's images: what its recipes made, and what its clients sent.

One stays while a name or an unfinished task has it, and for a week after its last use, for follow-ups.
"""

import asyncio
import hashlib
import time
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from sqlalchemy import Engine, delete, exists, update
from sqlmodel import Session, col, select

from taskcell.core.errors import BadInput, NotFound
from taskcell.core.home import Home
from taskcell.core.ids import new_id
from taskcell.core.images import RegistryImage, UploadedImage, parse_image
from taskcell.core.recipes import require_small_archive
from taskcell.core.units import GIB, format_size
from taskcell.core.upload import TooLarge
from taskcell.fleet.access.callers import Caller
from taskcell.fleet.database import patiently
from taskcell.fleet.images.names import ImageNames, take_images_turn
from taskcell.fleet.images.views import ImageArchive, ImageView
from taskcell.fleet.storage.eviction import Eviction
from taskcell.fleet.storage.objects import Objects, Stored
from taskcell.fleet.storage.scratch import scratch_folder, writing
from taskcell.fleet.tables.images import ImageNameRow, ImageRow
from taskcell.fleet.tables.runs import RunRow, TaskRow
from taskcell.fleet.views import State
from taskcell.run.images.root import pin_image

PROJECT_LIMIT = 50 * GIB
KEPT = 7 * 86400.0  # seconds

_KEPT_WHEN_FULL = 600.0  # seconds; enough to submit the task that it was sent for, or to name it
_PREFIX = "images/"


class StoredImages:
    """Methods block, unless they are coroutines."""

    def __init__(self, engine: Engine, objects: Objects, home: Home) -> None:
        self.names = ImageNames(engine)
        self._engine = engine
        self._objects = objects
        self._home = home
        self._eviction = Eviction(engine, objects, ImageRow, _PREFIX, self._idle)

    def resolve(self, project: str, image: str) -> ImageArchive | None:
        """None for a registry's or a path. For a name it is an `ImageView`.

        A bare name never means a registry's image, or a member could put their own in that one's place.
        """
        match parse_image(image):
            case UploadedImage(reference):
                return self.find(project, reference)
            case RegistryImage(bare_name=name) if name == image:
                view = self.names.usable(project, image)
                self._use(project, view.reference)
                return view
        return None

    def find(self, project: str, reference: str) -> ImageArchive:
        """Whoever asks is about to use it, so it counts as a use."""
        row = self._use(project, reference)
        return ImageArchive(reference=reference, digest=row.digest, size=row.size)

    async def receive(self, project: str, chunks: AsyncIterable[bytes]) -> ImageArchive:
        """Raises `BadInput` unless `chunks` are an archive of one image."""
        async with scratch_folder(self._home) as scratch:
            path, size, digest = scratch / "image.tar", 0, hashlib.sha256()
            with writing(path) as file:
                async for chunk in chunks:
                    require_small_archive(size := size + len(chunk))
                    digest.update(chunk)
                    await asyncio.to_thread(file.write, chunk)
            try:
                pinned = await pin_image(str(path), scratch)
            except BadInput as error:
                raise BadInput(str(error).replace(str(path), "that was sent")) from None
            archive = ImageArchive(reference=f"upload:{digest.hexdigest()}", digest=pinned.digest, size=size)
            await asyncio.to_thread(self.keep, project, archive, path)
            return archive

    def keep(self, project: str, archive: ImageArchive, path: Path) -> None:
        with suppress(NotFound):
            if self._objects.has(self._use(project, archive.reference).key):
                return
        self._make_room(project, archive.size)
        key = f"{_PREFIX}{new_id()}.tar"
        with path.open("rb") as file:
            self._objects.put(key, file)
        with Session(self._engine) as db, db.begin():  # gc takes the object of a row that this replaces
            take_images_turn(db, project)
            db.merge(ImageRow(project=project, key=key, used=time.time(), **archive.model_dump()))

    @asynccontextmanager
    async def staged(self, project: str, reference: str) -> AsyncIterator[Path]:
        async with scratch_folder(self._home) as scratch:
            path = scratch / "image.tar"
            await patiently(lambda: asyncio.to_thread(self._download, project, reference, path))
            yield path

    def remove(self, caller: Caller, name: str) -> ImageView:
        """The name goes at once. The archive goes too, or else when the tasks that use it have ended."""
        view = self.names.remove(caller, name)
        for row in self._idle(1, caller.project):
            self._eviction.remove(row)
        return view

    def collect(self, dry_run: bool) -> list[Stored]:
        """Removes the idle archives, any object that no row has, and the names that no build ever set."""
        before = time.time() - KEPT
        if not dry_run:
            unset = col(ImageNameRow.reference).is_(None), col(ImageNameRow.changed) < before
            with self._engine.begin() as db:
                db.execute(delete(ImageNameRow).where(*unset))
        return self._eviction.collect(before, dry_run)

    def _make_room(self, project: str, size: int) -> None:
        if not self._eviction.make_room(project, size, PROJECT_LIMIT, time.time() - _KEPT_WHEN_FULL):
            raise TooLarge(
                f"the project's images would pass {format_size(PROJECT_LIMIT)}; "
                "remove one that `taskcell image list` shows, or wait for the tasks that use others"
            )

    def _use(self, project: str, reference: str) -> ImageRow:
        this = (col(ImageRow.project) == project, col(ImageRow.reference) == reference)
        with Session(self._engine, expire_on_commit=False) as db, db.begin():
            db.exec(update(ImageRow).where(*this).values(used=time.time()))
            if row := db.get(ImageRow, (project, reference)):
                return row
        raise _gone(reference)

    def _download(self, project: str, reference: str, into: Path) -> None:
        row = self._use(project, reference)
        try:
            with writing(into) as file:
                self._objects.get(row.key, file)
        except NotFound:  # as after restoring an older database; with its row gone, a client sends it anew
            self._eviction.remove(row)
            raise _gone(reference) from None

    def _idle(self, before: float, project: str | None) -> list[ImageRow]:
        """Those that nothing needs, and that were last used before that time. The longest idle first."""
        named = exists().where(
            col(ImageNameRow.project) == ImageRow.project, col(ImageNameRow.reference) == ImageRow.reference
        )
        needed = exists().where(
            col(RunRow.state) != State.FINISHED,
            col(RunRow.task) == TaskRow.id,
            col(TaskRow.project) == ImageRow.project,
            col(TaskRow.base)[("image", "content")].as_string() == ImageRow.reference,
        )
        query = select(ImageRow).where(ImageRow.used < before, ~named, ~needed).order_by(col(ImageRow.used))
        with Session(self._engine) as db:
            return list(db.exec(query if project is None else query.where(ImageRow.project == project)))


def _gone(reference: str) -> NotFound:
    return NotFound(f"this project has no image {reference}; build it again, or submit its archive again")
