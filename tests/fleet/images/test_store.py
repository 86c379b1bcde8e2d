"""On both databases. The store never looks inside an archive that a run keeps, so any bytes will do."""

import asyncio
import hashlib
import os
import time
from dataclasses import replace

import pytest

from taskcell.core.errors import Conflict, NotFound
from taskcell.core.home import Home
from taskcell.core.images import PinnedImage
from taskcell.core.principal import Principal
from taskcell.core.task import Base
from taskcell.core.upload import TooLarge
from taskcell.fleet.access.callers import Caller, Forbidden
from taskcell.fleet.images import store as stored_images
from taskcell.fleet.images.store import StoredImages
from taskcell.fleet.images.views import ImageArchive
from taskcell.fleet.records import Records
from taskcell.fleet.scheduling.leases import Leases
from taskcell.fleet.storage.objects import FolderObjects
from taskcell.fleet.workers.sessions import Sessions
from tests.support.records import HOST, execute, new_task, result_of, start

ADA = Caller(Principal(name="ada", kind="person"), "default", "a test", scopes=("submit",))
BOB = replace(ADA, principal=Principal(name="ada", kind="machine"), delegate_of="bob")  # under Ada's name
ADMIN = Caller(Principal(name="root", kind="person"), "default", "a test")


class Store:
    def __init__(self, engine, folder):
        self.engine, self.folder = engine, folder
        self.objects = FolderObjects(folder / "objects")
        self.images = StoredImages(engine, self.objects, Home(folder / "home", folder / "cache"))

    @property
    def held(self):
        return {(self.folder / "objects" / each.key).read_bytes() for each in self.objects.list("")}

    def keep(self, content):
        (self.folder / "archive").write_bytes(content)
        digest = hashlib.sha256(content).hexdigest()
        archive = ImageArchive(reference=f"upload:{digest}", digest=f"sha256:{digest}", size=len(content))
        self.images.keep("default", archive, self.folder / "archive")
        return archive

    def begin(self, caller, name):
        task = new_task()
        self.images.names.reserve(caller, name, task.id)
        start(self.engine, run := Records(self.engine).add(task).run)
        return run

    def end(self, run, name=None, content=None):
        try:
            if name:
                self.images.names.point("default", name, self.keep(content).reference, run, HOST.id)
        finally:
            Sessions(self.engine, HOST.id).finish(result_of(run))

    def build(self, caller, name, content):
        self.end(self.begin(caller, name), name, content)

    def read(self, image):
        async def staged():
            async with self.images.staged("default", self.images.resolve("default", image).reference) as path:
                return path.read_bytes()

        return asyncio.run(staged())

    def age(self, seconds):
        execute(self.engine, f"UPDATE image SET used = used - {seconds}")


@pytest.fixture
def store(either_engine, tmp_path):
    with Leases(either_engine, HOST, term=60):
        yield Store(either_engine, tmp_path)


def test_a_name_is_its_owners_and_stands_for_the_latest_build_to_be_submitted(store):
    store.end(store.begin(BOB, "tools"))  # a build that fails leaves the name free
    with pytest.raises(NotFound, match="as in tools:latest"):
        store.images.resolve("default", "tools")
    early, late = store.begin(ADA, "tools"), store.begin(ADA, "tools")
    with pytest.raises(Conflict, match="still being built"):
        store.images.resolve("default", "tools")
    with pytest.raises(Conflict, match="no longer has the run"):
        store.images.names.point("default", "tools", "upload:0", late, "another-host")
    store.end(late, "tools", b"late")
    with pytest.raises(Conflict, match="went to a later build"):
        store.end(early, "tools", b"early")
    assert store.read("tools") == b"late"
    for elsewhere in ("tools:latest", "docker://tools", "team/tools", "/tools"):
        assert store.images.resolve("default", elsewhere) is None
    for ours in ("tools", store.images.names.get("default", "tools").reference):
        with pytest.raises(NotFound):
            store.images.resolve("another", ours)

    for attempt in (lambda: store.begin(BOB, "tools"), lambda: store.images.remove(BOB, "tools")):
        with pytest.raises(Forbidden, match="is ada's"):
            attempt()
    overtaken = store.begin(ADA, "tools")
    store.build(ADMIN, "tools", b"admin's")
    with pytest.raises(Conflict):
        store.end(overtaken, "tools", b"ada's")
    store.build(BOB, "zsh", b"bob's")
    first = store.images.names.page("default", None, 1)
    pages = (*first.images, *store.images.names.page("default", first.next, 1).images)
    assert [(image.name, image.owner) for image in pages] == [("tools", "root"), ("zsh", "bob")]


def test_an_archive_stays_while_a_name_or_a_task_has_it_and_no_longer(store):
    for name, content in (("a", b"replaced"), ("a", b"named"), ("b", b"in use"), ("c", b"unused")):
        store.build(ADA, name, content)
    used = store.images.resolve("default", "b")
    pinned = PinnedImage(reference="b", digest=used.digest, content=used.reference)
    run = Records(store.engine).add(new_task(base=Base(repository="/r", commit="0", image=pinned))).run
    store.images.remove(ADA, "b")
    store.images.remove(ADA, "c")
    with pytest.raises(NotFound, match="no image c"):
        store.images.remove(ADA, "c")
    assert store.images.collect(dry_run=False) == []
    assert store.held == {b"replaced", b"named", b"in use"}
    assert store.read(used.reference) == b"in use"

    store.age(stored_images.KEPT + 1)
    assert [each.size for each in store.images.collect(dry_run=True)] == [len(b"replaced")]
    start(store.engine, run)
    store.end(run)
    for name, age in (("stray", stored_images.KEPT + 1), ("arriving", 0)):
        (path := store.folder / "objects/images" / name).write_text(name)
        os.utime(path, (time.time() - age,) * 2)
    assert len(store.images.collect(dry_run=False)) == 3
    assert store.held == {b"named", b"arriving"}


def test_a_full_project_gives_up_idle_archives_only_if_that_makes_room(store, monkeypatch):
    monkeypatch.setattr(stored_images, "PROJECT_LIMIT", 10)
    store.build(ADA, "a", b"named")
    store.keep(b"idle")
    with pytest.raises(TooLarge, match="taskcell image list"):
        store.keep(b"new")  # the other has only just come
    store.age(3600)
    with pytest.raises(TooLarge):
        store.keep(b"too big")
    assert store.held == {b"named", b"idle"}
    store.keep(b"new")
    assert store.held == {b"named", b"new"}


def test_an_archive_that_the_bucket_has_lost_can_be_sent_again(store):
    archive = store.keep(b"lost")
    store.objects.delete(next(store.objects.list("")).key)
    with pytest.raises(NotFound, match="submit its archive again"):
        store.read(archive.reference)
    store.keep(b"lost")
    assert store.read(archive.reference) == b"lost"
