"""A real log is copied off one home, and sealed in another."""

import pytest

from taskcell.core.events.lifecycle import Notice
from taskcell.core.home import Home
from taskcell.fleet.storage.copies import Copier
from taskcell.fleet.storage.objects import FolderObjects
from taskcell.fleet.workers.salvage import adopt
from taskcell.proof import Log, Signer, read_blob, read_entries, verify
from taskcell.run.ending.recovery import seal_abandoned
from taskcell.run.order import Order, Site
from taskcell.vm.launcher import Launcher
from taskcell.vm.qemu import QemuDriver
from tests.support.records import new_task

TASK = new_task()
ORDER = Order(
    TASK.id, f"{TASK.id}-1", TASK.project, TASK.principal, TASK.spec, TASK.policy, TASK.base, {}, None
)


def site_in(folder):
    home = Home(folder, folder / "cache")
    return Site(home, Signer.generate(), Launcher(home, QemuDriver()))


@pytest.fixture
async def copied(tmp_path):
    """Three entries and a blob are copied, in pieces and twice over as after a restart. A fourth is not."""
    site, objects = site_in(tmp_path / "lost"), FolderObjects(tmp_path / "objects")
    log = await Log.create(site.home.bundle(ORDER.run), ORDER.origin, site.signer)
    copier = Copier(objects, ORDER.run, log.folder)
    digest = await log.put_blob(b"large")
    for event, by in (
        (ORDER.started(site), copier),
        (Notice(message="one"), copier),
        (Notice(message="two"), Copier(objects, ORDER.run, log.folder)),
    ):
        await log.append(event)
        (log.folder / "checkpoint").write_text((await log.checkpoint()).note)
        by.catch_up()
    await log.append(Notice(message="too late"))
    await log.close()
    return objects, site.signer.public_key, digest


async def salvaged(tmp_path, objects, keys):
    site = site_in(tmp_path / "other")
    await adopt(objects, site, ORDER, "host-a", keys)
    await seal_abandoned(site, ORDER)
    folder = site.home.bundle(ORDER.run)
    assert verify(folder, site.signer.public_pem).trusted
    return folder, [entry.data["message"] for entry in read_entries(folder, types=[Notice.type])]


async def test_the_bundle_has_what_was_copied_and_says_where_that_ends(tmp_path, copied):
    objects, key, digest = copied
    folder, notices = await salvaged(tmp_path, objects, [Signer.generate().public_key, key])
    assert (notices[:2], len(notices), read_blob(folder, digest)) == (["one", "two"], 3, b"large")
    assert "host-a was lost, and 3 entries" in notices[2]


async def test_a_copy_by_an_untrusted_key_is_left_out(tmp_path, copied):
    _, [notice] = await salvaged(tmp_path, copied[0], [Signer.generate().public_key])
    assert "trusted key" in notice


async def test_a_damaged_copy_is_left_out(tmp_path, copied):
    objects, key, _ = copied
    (tmp_path / "objects" / next(objects.list("copies/")).key).write_bytes(b"not an archive")
    _, [notice] = await salvaged(tmp_path, objects, [key])
    assert "is damaged" in notice
