"""Uploads on real git, a real database and a folder of objects."""

import asyncio
import hashlib
import os
import time

import pytest

from taskcell.core import upload as limits
from taskcell.core.errors import BadInput, NotFound
from taskcell.core.home import Home
from taskcell.core.task import Base
from taskcell.core.upload import TooLarge, upload_name
from taskcell.delivery.local import LocalRepository
from taskcell.delivery.packing import packing
from taskcell.delivery.uploaded import UploadedRepository
from taskcell.delivery.workbench import Workbench
from taskcell.fleet.records import Records
from taskcell.fleet.storage import upload_store as module
from taskcell.fleet.storage.objects import FolderObjects, StoreUnavailable
from taskcell.fleet.storage.scratch import sweep_scratch
from taskcell.fleet.storage.upload_pins import UploadPins
from taskcell.fleet.storage.upload_store import KEPT
from taskcell.fleet.storage.uploads import Uploads
from tests.support.records import database, execute, new_task
from tests.support.repos import BUGGY, commit, git, git_bytes, make_repo
from tests.support.vms import until


class Store(Uploads):
    def __init__(self, engine, folder):
        self.engine, self.objects, self.home = engine, FolderObjects(folder / "objects"), folder / "home"
        super().__init__(engine, self.objects, Home(self.home, folder))

    async def take(self, content, project="default", after=None):
        async def chunks():
            for start in range(0, len(content), 100):
                yield content[start : start + 100]

        return await self.receive(project, chunks(), after)

    def age(self, seconds):
        execute(self.engine, f"UPDATE upload SET used = used - {seconds}")

    @property
    def keys(self):
        return [each.key for each in self.objects.list("uploads/")]


@pytest.fixture
def store(tmp_path):
    with database(tmp_path) as engine:
        yield Store(engine, tmp_path)
    assert list((tmp_path / "home").glob("staging/*")) == []


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo")


def bundle_of(repo, *revisions):
    return git_bytes(repo, "bundle", "create", "-q", "-", *(revisions or ["main"]))


async def packed(repo):
    start = await LocalRepository(repo).pin(None)
    async with packing(repo, [(start.branch, start.commit)]) as pack:
        return upload_name(pack.refs), (await pack.write()).read_bytes()


async def fetched(store, name, folder, ref=None):
    async with store.staged("default", name) as staged:
        repository = UploadedRepository(name, staged)
        base = await repository.pin(ref)
        await repository.fetch(Workbench(folder, base.commit))
    return base


@pytest.mark.parametrize("hashes", ["sha1", "sha256"])
async def test_only_the_start_its_history_and_its_tags_leave_the_machine(store, tmp_path, hashes):
    repo = make_repo(tmp_path / "a: b", BUGGY, f"--object-format={hashes}")
    git(repo, "tag", "-am", "one", "v1")
    start = commit(repo, {"more": "work"})
    git(repo, "switch", "-qc", "private")
    private = commit(repo, {"diary": "not for the fleet"})
    git(repo, "tag", "later")
    git(repo, "switch", "-q", "main")

    name, content = await packed(repo)
    assert (await store.take(content)).repo == name
    async with store.staged("default", name) as staged:
        assert private not in git(staged, "cat-file", "--batch-all-objects", "--batch-check")
    base = await fetched(store, name, tmp_path / "bench")
    assert base == Base(repository=name, commit=start, branch="main")
    assert git(tmp_path / "bench", "tag") == "v1"


async def test_both_ends_give_one_name_to_a_repository_on_gits_default_branch(store, repo):
    git(repo, "branch", "-m", "master")
    name, content = await packed(repo)
    assert (await store.take(content)).repo == name


async def test_a_shallow_clone_with_a_detached_head_can_be_sent(store, repo, tmp_path):
    tip = [commit(repo, {"n": str(number)}) for number in range(3)][-1]
    git(tmp_path, "clone", "-q", "--depth=2", f"file://{repo}", "shallow")
    git(tmp_path / "shallow", "switch", "-q", "--detach")
    name, content = await packed(tmp_path / "shallow")
    await store.take(content)
    assert (await fetched(store, name, tmp_path / "bench", tip)).branch is None
    assert git(tmp_path / "bench", "rev-list", "--count", tip) == "2"


async def test_a_bundle_made_by_hand_has_the_documented_name_and_is_kept_once(store, repo, tmp_path):
    (tmp_path / "x.bundle").write_bytes(content := bundle_of(repo, "HEAD", "main"))
    heads = git_bytes(repo, "bundle", "list-heads", tmp_path / "x.bundle").splitlines(keepends=True)
    name = "upload:" + hashlib.sha256(b"".join(sorted(heads))).hexdigest()
    assert [(await store.take(content)).repo for _ in range(2)] == [name, name]
    assert len(store.keys) == 1
    assert (await fetched(store, name, tmp_path / "bench")).branch == "main"
    with pytest.raises(BadInput, match="no branch, tag or commit 'other'"):
        await fetched(store, name, tmp_path / "bench", "other")


async def test_another_project_cannot_tell_that_it_exists(store, repo):
    name = (await store.take(bundle_of(repo))).repo
    with pytest.raises(NotFound):
        store.find("other", name)
    with pytest.raises(NotFound):
        async with store.staged("other", name):
            pass


async def test_what_is_not_a_whole_bundle_is_refused_and_not_kept(store, repo):
    tip = commit(repo, {"more": "work"})
    whole = bundle_of(repo)
    header, _, pack = whole.partition(b"\n\n")
    lone_commit = git_bytes(repo, "pack-objects", "-q", "--stdout", stdin=f"{tip}\n".encode())
    flawed = {
        "empty": b"",
        "text": b"hello\0\xff",
        "cut short": whole[:-30],
        "needs a base": bundle_of(repo, "main~..main"),
        "lacks its files": header + b"\n\n" + lone_commit,
        "names another commit": whole.replace(tip.encode(), b"1" * 40),
        "escaping ref": whole.replace(b"refs/heads/main", b"refs/heads/../../../escaped"),
        "no branch": whole.replace(b"refs/heads/main", b"refs/replace/" + tip.encode()),
        "too many refs": header + f"\n{tip} refs/tags/t".encode() * 20_001 + b"\n\n" + pack,
    }
    for flaw, content in flawed.items():
        with pytest.raises(BadInput, match="not a whole git bundle") as refusal:
            await store.take(content)
        assert str(store.home) not in str(refusal.value), flaw
    assert store.keys == []


async def test_an_endless_body_is_cut_off_at_the_limit(store, monkeypatch):
    async def endless():
        while True:
            yield b"x" * 1000

    monkeypatch.setattr(limits, "UPLOAD_LIMIT", 4096)
    with pytest.raises(TooLarge, match="shallow clone"):
        await store.receive("default", endless())


async def test_a_full_project_gives_up_its_idle_uploads_and_no_others(store, repo, monkeypatch):
    first = await store.take(bundle_of(repo))
    commit(repo, {"more": "work"})
    second = bundle_of(repo)
    monkeypatch.setattr(module, "PROJECT_LIMIT", len(second) + 1)
    await store.take(second, "other")
    with pytest.raises(TooLarge, match="in use"):
        await store.take(second)
    store.age(3600)
    name = (await store.take(second)).repo
    assert store.find("other", name) == store.find("default", name)
    with pytest.raises(NotFound):
        store.find("default", first.repo)


async def test_a_full_project_gives_up_nothing_for_an_upload_that_could_not_fit(store, repo, monkeypatch):
    first = await store.take(bundle_of(repo))
    store.age(3600)
    commit(repo, {"more": "work"})
    monkeypatch.setattr(module, "PROJECT_LIMIT", len(bundle_of(repo)) - 1)
    with pytest.raises(TooLarge):
        await store.take(bundle_of(repo))
    assert store.find("default", first.repo) == first


async def test_gc_keeps_an_upload_until_its_last_task_is_long_over(store, repo):
    name = (await store.take(bundle_of(repo))).repo
    assert store.collect(dry_run=False) == []
    Records(store.engine).add(new_task(base=Base(repository=name, commit="0" * 40)))
    store.age(2 * KEPT)
    assert store.collect(dry_run=False) == []
    execute(store.engine, f"UPDATE run SET state = 'finished', finished = {time.time()}")
    assert store.collect(dry_run=False) == []

    execute(store.engine, f"UPDATE run SET finished = finished - {2 * KEPT}")
    assert [each.key for each in store.collect(dry_run=True)] == store.keys != []
    assert len(store.collect(dry_run=False)) == 1
    assert store.keys == []
    with pytest.raises(NotFound, match="submit the repository again"):
        store.find("default", name)


async def test_what_a_killed_node_left_is_removed(store, repo):
    await store.take(bundle_of(repo))
    [key] = store.keys
    execute(store.engine, "DELETE FROM upload")
    assert store.collect(dry_run=False) == []  # its row may be about to be written
    os.utime(store.objects.url(key), (0, 0))
    assert [each.key for each in store.collect(dry_run=False)] == [key]

    (store.home / "staging/abandoned").mkdir()
    name = (await store.take(bundle_of(repo))).repo
    async with store.staged("default", name) as staged:
        await sweep_scratch(Home(store.home, store.home))
        assert list(store.home.glob("staging/*")) == [staged.parent]


async def test_a_lost_object_is_forgotten_so_that_the_client_sends_it_again(store, repo):
    name = (await store.take(bundle_of(repo))).repo
    store.objects.delete(*store.keys)
    with pytest.raises(NotFound, match="has been removed"):
        async with store.staged("default", name):
            pass
    with pytest.raises(NotFound):
        store.find("default", name)


async def test_a_node_with_no_usable_disk_says_to_try_again(store, repo):
    store.home.write_text("not a folder")
    with pytest.raises(StoreUnavailable, match="cannot hold the upload"):
        await store.take(bundle_of(repo))


@pytest.fixture
async def pinned(store, tmp_path, monkeypatch):
    """Pins and reads an upload as a submission does. `stagings` counts the times that git was needed."""
    repo = make_repo(tmp_path / "pinned")
    git(repo, "branch", "old")
    commit(repo, {"calc.py": "new", "large": "x" * 100_000})
    name = (await store.take(git_bytes(repo, "bundle", "create", "-", "--all"))).repo
    pins, staged = UploadPins(store), store.staged

    async def read(ref, path="calc.py", project="default"):
        async with pins.opened(project, name) as upload:
            return (await upload.read((await upload.pin(ref)).commit, [path], None))[path]

    def counting(*named):
        read.stagings += 1
        return staged(*named)

    read.stagings = 0
    monkeypatch.setattr(store, "staged", counting)
    return read


async def test_git_is_asked_once_for_each_ref_but_a_large_file_or_a_failure_is_not_kept(pinned, store):
    assert await asyncio.gather(pinned("main"), pinned("main")) == [b"new", b"new"]
    assert (await pinned("old"), await pinned("main")) == (BUGGY["calc.py"].encode(), b"new")
    assert pinned.stagings == 2
    for _ in range(2):
        assert len(await pinned("main", "large")) == 100_000
        with pytest.raises(BadInput, match="no branch"):
            await pinned("absent")
    assert pinned.stagings == 6
    assert list((store.home / "staging").glob("*/")) == []


async def test_what_is_remembered_serves_neither_another_project_nor_a_removed_upload(pinned, store):
    await pinned("main")
    with pytest.raises(NotFound):
        await pinned("main", project="other")
    store.objects.delete(*store.keys)
    with pytest.raises(NotFound):
        await pinned("main")


async def test_a_cancelled_pin_leaves_the_question_to_whoever_waits(pinned):
    first, second = asyncio.create_task(pinned("main")), asyncio.create_task(pinned("main"))
    await until(lambda: pinned.stagings)
    first.cancel()
    assert await second == b"new"
