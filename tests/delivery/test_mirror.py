"""Mirrors on real git. The forge is a mock whose git is real."""

import asyncio
import os
import random
import shutil

import pytest

from taskcell.core.home import Home
from taskcell.delivery import history, trimming
from taskcell.delivery.git import GitError
from taskcell.delivery.local import LocalRepository
from taskcell.delivery.mirror import BASES, Mirrors
from taskcell.delivery.workbench import Workbench
from tests.support.repos import BUGGY, commit, git, git_bytes, make_repo

BULK = 200_000


class Host:
    def __init__(self, folder):
        self.home, self.benches = Home(folder / "home", folder / "cache"), 0

    async def fetch(self, repo, base=None, project="default"):
        """Whatever the mirror holds, the workbench must be as a plain fetch would leave it."""
        self.benches += 1
        base = base or git(repo, "rev-parse", "HEAD")
        bench = Workbench(self.home.workbench(str(self.benches)), base, Mirrors(self.home, project))
        await LocalRepository(repo).fetch(bench)
        tags = git(repo, "for-each-ref", f"--merged={base}", "--format=%(objectname) %(refname)", "refs/tags")
        refs = git(bench.folder, "for-each-ref", "--format=%(objectname) %(refname)").splitlines()
        assert refs == [*tags.splitlines(), f"{base} refs/taskcell/base"]
        needed = git(repo, "rev-list", "--objects", "--no-object-names", base, *tags.split()[::2])
        assert packed(bench.base_packs) == set(needed.split())
        return bench

    @property
    def entries(self):
        return sorted(path.name for path in self.home.root.glob("mirrors/*/[!.]*"))


def packed(packs):
    listings = (
        git("/", "-C", p.parent, "show-index", stdin=p.with_suffix(".idx").read_bytes()) for p in packs
    )
    return {line.split()[1] for listing in listings for line in listing.splitlines()}


def added(bench, *earlier):
    """The bytes of its packs that are not the very files of an earlier workbench."""
    shared = {pack.stat().st_ino for each in earlier for pack in each.base_packs}
    return sum(pack.stat().st_size for pack in bench.base_packs if pack.stat().st_ino not in shared)


@pytest.fixture
def host(tmp_path):
    return Host(tmp_path)


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo", BUGGY | {"bulk": random.Random(0).randbytes(BULK)})


async def test_a_later_task_adds_only_what_is_new_and_other_projects_share_nothing(host, repo):
    git(repo, "tag", "-am", "one", "v1")
    first = await host.fetch(repo)
    assert added(await host.fetch(repo), first) == 0
    commit(repo, {"more": "work"})
    git(repo, "tag", "-am", "late", "v0", "HEAD~")
    assert 0 < added(await host.fetch(repo), first) < 1000
    assert added(await host.fetch(repo, project="other"), first) > BULK


async def test_no_other_branch_later_commit_or_rewritten_one_reaches_a_workbench(host, repo):
    start = git(repo, "rev-parse", "HEAD")
    benches = []
    for branch in ("one", "two", "three"):
        git(repo, "switch", "-qc", branch, start)
        commit(repo, {branch: f"private to {branch}"})
        git(repo, "tag", "-am", branch, f"tag-{branch}")
        benches.append(await host.fetch(repo))
    assert added(benches[2], benches[1]) < 1000  # what they have in common was kept by itself
    git(repo, "commit", "-q", "--amend", "-m", "rewritten")
    await host.fetch(repo)
    git(repo, "merge", "-q", "--no-edit", "one")
    await host.fetch(repo)
    await host.fetch(repo, start)


async def test_a_guests_objects_never_enter_it(host, repo):
    bench = await host.fetch(repo)
    blob = git(repo, "hash-object", "-w", "--stdin", stdin=b"by the agent")
    tree = git(repo, "mktree", stdin=f"100644 blob {blob}\tnew\n".encode())
    pack = bench.folder / "guest.pack"
    pack.write_bytes(git_bytes(repo, "pack-objects", "--revs", "--stdout", stdin=f"{tree}\n".encode()))
    assert await bench.take(pack, tree, author="a <a@localhost>", message="x")
    shutil.rmtree(host.home.root / "mirrors")
    await LocalRepository(repo).fetch(bench)
    await host.fetch(repo)
    assert blob not in packed(host.home.root.glob("mirrors/*/*/*.pack"))


async def test_bases_and_packs_stay_few(host, repo, monkeypatch):
    monkeypatch.setattr(history, "_MOST_PACKS", 3)
    first = await host.fetch(repo)
    for number in range(BASES):
        tip = commit(repo, {"n": str(number)})
        bench = await host.fetch(repo)
        assert len(bench.base_packs) <= 3
        assert added(bench, first) < BULK
    assert len(host.entries) == BASES
    assert tip in host.entries


async def test_tasks_that_start_together_fetch_once(host, repo):
    first, *others = await asyncio.gather(*(host.fetch(repo) for _ in range(3)))
    assert [added(bench, first) for bench in others] == [0, 0]


@pytest.mark.parametrize("moved_on", [False, True])
async def test_a_damaged_mirror_costs_only_a_fetch(host, repo, moved_on):
    await host.fetch(repo)
    [pack] = host.home.root.glob("mirrors/*/*/*.pack")
    os.truncate(pack, 1000)
    if moved_on:
        commit(repo, {"more": "work"})
    await host.fetch(repo)
    assert host.entries == []


async def test_a_mirror_that_cannot_be_written_is_done_without(host, repo):
    host.home.root.mkdir()
    (host.home.root / "mirrors").write_text("not a folder")
    await host.fetch(repo)


async def test_a_repository_that_has_gone_is_not_served_from_the_mirror(host, repo):
    base = (await host.fetch(repo)).base
    shutil.rmtree(repo / ".git")
    with pytest.raises(GitError, match="does not appear to be a git repository"):
        await host.fetch(repo, base)
    assert host.entries == [base]


async def test_a_clone_that_is_deepened_gives_its_whole_history(host, repo, tmp_path):
    commit(repo, {"more": "work"})
    git(tmp_path, "clone", "-q", "--depth=1", f"file://{repo}", "clone")
    assert ((await host.fetch(tmp_path / "clone")).folder / "shallow").exists()
    git(tmp_path / "clone", "fetch", "-q", "--unshallow")
    assert not ((await host.fetch(tmp_path / "clone")).folder / "shallow").exists()


async def test_idle_and_surplus_mirrors_go_and_running_tasks_do_not_notice(host, repo, monkeypatch):
    monkeypatch.setattr(trimming, "SIZE_LIMIT", BULK * 2.5)
    oldest, *_ = [await host.fetch(repo, project=project) for project in "abc"]
    assert [Mirrors(host.home, project).knows(str(repo)) for project in "abc"] == [False, True, True]
    git(oldest.folder, "fsck")

    assert trimming.trim(host.home) == []
    monkeypatch.setattr(trimming, "KEPT", -1)
    assert len(trimming.trim(host.home, dry_run=True)) == len(host.entries) == 2
    assert all(mirror.size > BULK for mirror in trimming.trim(host.home))
    assert list(host.home.root.glob("mirrors/*")) == []


async def test_a_pack_since_an_ancestor_holds_just_the_rest(host, repo):
    start = git(repo, "rev-parse", "HEAD")
    git(repo, "tag", "-am", "one", "v1")
    elsewhere = git(repo, "commit-tree", "-m", "x", "-p", start, f"{start}:")
    commit(repo, {"more": "work"})
    bench = await host.fetch(repo)
    new = git(repo, "rev-parse", "HEAD", "HEAD:", "HEAD:more", "v1").split()
    assert packed([await bench.pack_since(start)]) == set(new)
    assert packed([await bench.pack_since(bench.base)]) == {new[-1]}
    assert await bench.pack_since(elsewhere) is None
