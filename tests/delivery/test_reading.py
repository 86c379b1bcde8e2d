"""Reading a commit's files, and what a forge is asked for. The forge is a mock whose git is real."""

import random

import pytest
from pydantic import SecretStr

from taskcell.core.errors import BadInput
from taskcell.core.home import Home
from taskcell.core.task import Base, ForgeAddress, TaskSpec
from taskcell.delivery.git import GitError
from taskcell.delivery.local import LocalRepository
from taskcell.delivery.mirror import Mirrors
from taskcell.delivery.reading import READ_LIMIT, Unread
from taskcell.delivery.repository import open_repository, pin
from taskcell.delivery.workbench import Workbench
from tests.support.forges import TOKEN, MockGitHub, serving
from tests.support.repos import commit, git, make_repo

BULK = 200_000
EXPECTED = {
    "a.yaml": b"\xef\xbb\xbfa: 1\r\n",
    "dir/b.json": b"{}",
    "link": Unread("it is a symlink"),
    "large": Unread("it is larger than 1MiB"),
    "folder": Unread("it is a folder"),
}
ASKED = [*EXPECTED, "absent", "linked/b.json", "*.yaml"]


class Metered(MockGitHub):
    sent = 0

    def answer(self, *request):
        answer = super().answer(*request)
        self.sent += len(answer[2])
        return answer

    def opened(self, token=TOKEN):
        forge = ForgeAddress(kind="github", root=self.origin)
        base = Base(repository=self.url, commit=self.tip, forge=forge)
        return open_repository(base, {"GITHUB_TOKEN": SecretStr(token)}, {})

    @property
    def tip(self):
        return self.refs["refs/heads/main"]


@pytest.fixture
def repo(tmp_path):
    repo = make_repo(tmp_path / "repo", {"folder/bulk": random.Random(0).randbytes(BULK)})
    (repo / "link").symlink_to("a.yaml")
    (repo / "linked").symlink_to("dir")
    commit(repo, {"a.yaml": EXPECTED["a.yaml"], "dir/b.json": "{}", "large": bytes(READ_LIMIT + 1)})
    return repo


@pytest.fixture
def forge(tmp_path, repo):
    with serving(Metered(tmp_path / "forge", repo)) as mock:
        yield mock


@pytest.fixture
def mirrors(tmp_path):
    return Mirrors(Home(tmp_path / "home", tmp_path / "cache"), "default")


async def test_files_come_from_the_commit_and_not_the_work_tree(repo, mirrors):
    (repo / "a.yaml").write_text("edited")
    (repo / "absent").write_text("untracked")
    assert await LocalRepository(repo).read(git(repo, "rev-parse", "HEAD"), ASKED, mirrors) == EXPECTED


async def test_a_forge_sends_the_history_once_and_is_asked_with_each_tasks_token(forge, repo, mirrors):
    async def fetch(name, token=TOKEN):
        await forge.opened(token).fetch(Workbench(mirrors.home.workbench(name), forge.tip, mirrors))

    assert await forge.opened().read(forge.tip, ASKED, mirrors) == EXPECTED
    assert forge.sent < BULK / 10
    await fetch("first")
    assert forge.sent > BULK

    commit(repo, {"more": "work"})
    git(repo, "push", "-q", forge.bare, "main")
    forge.sent = 0
    assert await forge.opened().read(forge.tip, ASKED, mirrors) == EXPECTED
    await fetch("second")
    assert forge.sent < 3000

    with pytest.raises(GitError, match="could not read Username"):
        await fetch("third", "revoked")
    with pytest.raises(GitError, match="could not read Username"):
        await forge.opened("revoked").read(forge.tip, ASKED, mirrors)


async def test_a_forge_that_cannot_leave_files_out_is_read_all_the_same(forge, mirrors):
    git(forge.bare, "config", "uploadpack.allowFilter", "false")
    assert await forge.opened().read(forge.tip, ASKED, mirrors) == EXPECTED


async def test_a_forges_commits_are_fetched_once_and_a_rewritten_one_is_no_longer_found(forge, repo, mirrors):
    async def pinned(ref):
        forge.sent = 0
        spec = TaskSpec(repo=forge.url, forge="github", command="true", deliver="branch")
        token = {"GITHUB_TOKEN": SecretStr(TOKEN)}
        return (await pin(spec, token, {}, lambda opened: opened.pin(ref), None, mirrors)).commit

    old = commit(repo, {}, random.Random(0).randbytes(10_000).hex())
    doomed = commit(repo, {"more": "work"})
    git(repo, "push", "-q", forge.bare, "main")
    assert await pinned(old[:12]) == old
    assert 10_000 < forge.sent < BULK

    git(repo, "commit", "-q", "--amend", "-m", "rewritten")
    git(repo, "push", "-qf", forge.bare, "main")
    assert await pinned(old) == old
    assert forge.sent < 3000
    with pytest.raises(BadInput, match="has no branch, tag or commit"):
        await pinned(doomed)
