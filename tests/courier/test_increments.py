"""Uploads that build on earlier ones: the real client's side against the real store, with no HTTP between."""

import asyncio
import random
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from taskcell.core import upload as limits
from taskcell.core.errors import BadInput, NotFound
from taskcell.core.task import Base, TaskSpec
from taskcell.fleet.records import Records
from taskcell.fleet.storage import uploads
from taskcell.fleet.storage.upload_store import KEPT
from taskcell_api.courier.outbound import prepare
from tests.courier.test_uploads import Store, bundle_of, fetched
from tests.support.records import database, execute, new_task
from tests.support.repos import BUGGY, commit, git, make_repo

BULK = 50_000


class Fleet(Store):
    def __init__(self, engine, folder):
        super().__init__(engine, folder)
        self.sent, self.downloaded = [], []

    def upload(self, file, after=None):
        self.sent.append(file.stat().st_size)
        with ThreadPoolExecutor(1) as elsewhere:
            return elsewhere.submit(asyncio.run, self.take(file.read_bytes(), after=after)).result()

    def find_upload(self, repo):
        with suppress(NotFound):
            return self.find("default", repo)

    def recent_uploads(self):
        return self.recent("default")

    def download(self, row, into):
        self.downloaded.append(row.repo)
        super().download(row, into)

    async def send(self, repo):
        return (await prepare(self, TaskSpec(repo=str(repo), command="true"), repo, print))[0].repo

    def forget_what_was_opened(self):
        shutil.rmtree(self.home / "mirrors")


@pytest.fixture
def fleet(tmp_path):
    with database(tmp_path) as engine:
        yield Fleet(engine, tmp_path)


@pytest.fixture
def repo(tmp_path, request):
    files = BUGGY | {"bulk": random.Random(0).randbytes(BULK)}
    return make_repo(tmp_path / "repo", files, f"--object-format={getattr(request, 'param', 'sha1')}")


@pytest.mark.parametrize("repo", ["sha1", "sha256"], indirect=True)
async def test_a_later_upload_sends_only_what_is_new_and_a_node_downloads_each_once(fleet, repo, tmp_path):
    git(repo, "tag", "v1")
    first = await fleet.send(repo)
    git(repo, "switch", "-qc", "same-commit")
    second = await fleet.send(repo)
    git(repo, "branch", "-m", "main", "old")
    git(repo, "switch", "-qc", "main/work")
    tip = commit(repo, {"more": "work"})
    third = await fleet.send(repo)
    assert fleet.sent[0] > BULK > 50 * max(fleet.sent[1:])
    assert fleet.downloaded == []

    fleet.forget_what_was_opened()
    await fetched(fleet, second, tmp_path / "earlier")
    for bench in ("one", "two"):
        base = await fetched(fleet, third, tmp_path / bench)
        assert base == Base(repository=third, commit=tip, branch="main/work")
        assert git(tmp_path / bench, "tag") == "v1"
    assert fleet.downloaded == [first, second, third]


async def test_the_whole_is_sent_when_the_earlier_upload_lacks_history(fleet, repo, tmp_path):
    commit(repo, {"bulk": "gone"})
    git(tmp_path, "clone", "-q", "--depth=1", f"file://{repo}", "shallow")
    await fleet.send(tmp_path / "shallow")
    commit(tmp_path / "shallow", {"more": "work"})
    await fetched(fleet, await fleet.send(tmp_path / "shallow"), tmp_path / "short")
    git(tmp_path / "shallow", "fetch", "-q", "--unshallow")
    await fetched(fleet, await fleet.send(tmp_path / "shallow"), tmp_path / "long")
    assert [git(tmp_path / bench, "rev-list", "--count", "--all") for bench in ("short", "long")] == [
        "2",
        "3",
    ]
    assert [size > BULK for size in fleet.sent] == [False, False, False, True]


async def test_a_bundle_made_by_hand_builds_only_on_its_own_projects_and_within_the_limit(
    fleet, repo, monkeypatch
):
    first = await fleet.send(repo)
    commit(repo, {"more": "work"})
    rest = bundle_of(repo, "main~..main")
    with pytest.raises(NotFound):
        await fleet.take(rest, "other", first)
    assert fleet.recent("other") == ()
    with monkeypatch.context() as patch, pytest.raises(BadInput, match="packs to more"):  # noqa: PT012
        patch.setattr(limits, "UPLOAD_LIMIT", BULK)
        await fleet.take(rest, after=first)
    assert (await fleet.take(rest, after=first)).size == len(rest)


async def test_a_long_chain_is_made_whole_by_the_server(fleet, repo, tmp_path, monkeypatch):
    monkeypatch.setattr(uploads, "CHAIN_LIMIT", 2)
    for number in range(3):
        commit(repo, {"n": str(number)})
        name = await fleet.send(repo)
    assert fleet.sent[-1] < BULK
    assert len(fleet.chain("default", name)) == 1
    assert (await fetched(fleet, name, tmp_path / "bench")).commit == git(repo, "rev-parse", "HEAD")


async def test_gc_keeps_what_a_needed_upload_builds_on(fleet, repo):
    for number in range(3):
        commit(repo, {"n": str(number)})
        name = await fleet.send(repo)
    Records(fleet.engine).add(new_task(base=Base(repository=name, commit="0" * 40)))
    fleet.age(2 * KEPT)
    assert fleet.collect(dry_run=False) == []
    execute(fleet.engine, "UPDATE run SET state = 'finished', finished = 1")
    assert len(fleet.collect(dry_run=False)) == 3


async def test_a_lost_bundle_or_a_damaged_copy_is_got_again(fleet, repo, tmp_path):
    first = await fleet.send(repo)
    commit(repo, {"more": "work"})
    fleet.objects.delete(fleet.chain("default", await fleet.send(repo))[0].key)
    name = await fleet.send(repo)
    assert fleet.sent[-1] > BULK
    assert fleet.find_upload(first) is None
    for pack in fleet.home.glob("mirrors/*/*/*.pack"):
        pack.write_bytes(b"x" * 100)
    await fetched(fleet, name, tmp_path / "bench")
    assert fleet.downloaded == [name]
