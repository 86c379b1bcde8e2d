"""Submodules and Git LFS through the real CLI, with real git-lfs and a real Gitea."""

import pytest

from taskcell.fleet.access.views import ProjectSettings
from taskcell_api.scripted_model import Say
from tests.support.commands import Commands
from tests.support.dsh import bash
from tests.support.lanes import long_in_a_vm
from tests.support.parts import add_submodule, head, lfs_repo, nested_project, pin, pointer_text
from tests.support.repos import branches, commit, git, make_repo
from tests.support.tasks import Ended, holders_of, scripted

ALL_THERE = (
    "grep -q two vendor/lib/lib.txt && grep -q deep vendor/lib/inner/deep.txt"
    " && grep -q art vendor/lib/lib.bin && grep -q same 'same file.bin'"
)
REPAINT = r"printf 'new\0art' >art.bin; printf 'more\0art' >more.bin"
REPAINTED = "grep -q new art.bin && grep -q more more.bin"
CITED = "[deep](vendor/lib/inner/deep.txt#L1) [art](vendor/lib/lib.bin#L1) [pointer](art.bin#L3)"


def checked_out(repo, branch, *paths):
    git(repo, "checkout", "-q", branch)
    return [(repo / path).read_bytes() for path in paths]


@long_in_a_vm()
def test_a_clones_parts_reach_every_vm_and_new_content_comes_back(tasks, tmp_path):
    app = nested_project(tmp_path)
    setup = "git submodule update --init --recursive && echo built >vendor/lib/built.o"
    looks = "touch *.bin; git status --short -uno; git -C vendor/lib describe --tags"
    command = f"set -e; {ALL_THERE}; {looks}; {REPAINT}; git add art.bin; git commit -qm Paint"
    flags = ("--setup", setup, "--command", command, "--check", f"{ALL_THERE} && {REPAINTED}")
    ended = tasks.run(app, *flags)

    assert ended.verdict == "pr", ended
    assert ended.output("agent").startswith("v1-1-g")
    assert "has submodules: 2, LFS files: 3" in ended.progress
    assert not ended.logged("parts.requested")
    branch = ended.result["branch"]
    assert git(app, "diff", "--name-only", "main", branch).split() == ["art.bin", "more.bin"]
    assert git(app, "show", f"{branch}:art.bin") == pointer_text(b"new\0art").strip()
    assert checked_out(app, branch, "art.bin", "more.bin") == [b"new\0art", b"more\0art"]


@pytest.mark.fast
def test_edits_inside_submodules_are_kept_as_a_patch_and_never_proven(fast_tasks, tmp_path):
    app = nested_project(tmp_path)
    pin(app, "absent", "1" * 40, "https://forge.test/ada/absent.git")
    command = (
        "echo three >vendor/lib/lib.txt; rm vendor/lib/inner/deep.txt; rm -rf vendor/lib/.git; "
        r"printf 'a\0b' >'absent/new file'"
    )
    ended = fast_tasks.run(app, "--command", command)

    assert ended.verdict == ["content_missing"], ended
    assert "absent/new file, vendor/lib/lib.txt, vendor/lib/inner/deep.txt" in ended.messages
    assert "absent (the policy does not allow forge.test:443 (add --allow forge.test)" in ended.progress
    git(app, "apply", ended.bundle / "submodules.patch")
    assert (app / "vendor/lib/lib.txt").read_text() == "three\n"
    assert (app / "absent/new file").read_bytes() == b"a\0b"
    assert not (app / "vendor/lib/inner/deep.txt").exists()


@pytest.mark.fast
@pytest.mark.long
def test_a_moved_submodule_is_checked_at_its_new_commit_or_needs_review(fast_tasks, tmp_path):
    app = nested_project(tmp_path)
    flags = ("--may-change", "vendor/lib", "--check", "grep -q one vendor/lib/lib.txt")
    moved = fast_tasks.run(app, "--command", "git -C vendor/lib checkout -q v1", *flags)
    assert moved.verdict == "pr", moved
    assert git(app, "rev-parse", f"{moved.result['branch']}:vendor/lib") == git(
        tmp_path / "lib", "rev-parse", "v1"
    )

    command = "cd vendor/lib; echo one more >lib.txt; git commit -qam Mine"
    invented = fast_tasks.run(app, "--command", command, *flags[:2], "--check", "true")
    assert invented.verdict == ["content_missing"] * 2, invented
    assert "+one more" in (invented.bundle / "submodules.patch").read_text()


@pytest.mark.fast
@pytest.mark.long
def test_a_follow_up_starts_from_its_parents_content(fast_tasks, tmp_path):
    app = nested_project(tmp_path)
    command = f"if [ -e more.bin ]; then cp more.bin copy.txt; else {REPAINT}; fi"
    first = fast_tasks.run(app, "Paint", "--command", command, "--check", REPAINTED)
    assert first.verdict == "pr", first
    with fast_tasks.taskcell.start("resume", first.result["task"], "Copy it", "--json") as process:
        second = fast_tasks.finish(process)

    assert second.verdict == "pr", second
    assert checked_out(app, second.result["branch"], "copy.txt") == [b"more\0art"]


@pytest.mark.fast
@pytest.mark.long
def test_dsh_is_told_of_submodules_and_git_works_for_it_in_read_only_mode(fast_tasks, tmp_path):
    app = nested_project(tmp_path)
    with scripted(
        bash("git hash-object art.bin && echo status-$(git status -s)-clean"), Say("Seen.")
    ) as played:
        model, flags, env = played  # the model is scripted
        policy = fast_tasks.policy(mode="read-only")
        ended = fast_tasks.run(app, "Look", "--report", "--policy", policy, *flags, env=env)

    assert ended.verdict == "report", ended
    told = str(model.requests[-1].body["messages"])
    assert "no edit inside one is checked or delivered: vendor/lib, vendor/lib/inner" in told
    assert git(app, "rev-parse", "HEAD:art.bin") in told
    assert "status--clean" in told


@pytest.fixture
def forge_project(gitea, tmp_path):
    """Private repositories: `app` names `lib` by a relative URL, and `lib` names `inner` as SSH does."""
    inner = gitea.repo(make_repo(tmp_path / "inner", {"deep.txt": "deep\n"}))
    lib = gitea.repo(lfs_repo(tmp_path / "lib", {"lib.txt": "two\n", "lib.bin": b"lib\0art"}))
    pin(lib.clone, "inner", head(inner.clone), f"git@127.0.0.1:{inner.url.split('/', 3)[3]}.git")
    app = gitea.repo(lfs_repo(tmp_path / "app", {"art.bin": b"old\0art", "same file.bin": b"same\0art"}))
    pin(app.clone, "vendor/lib", head(lib.clone), f"../{lib.url.rpartition('/')[2]}.git")
    for repo in (lib, app):
        repo.git("push", "-q", "origin", "main")
    return app, lib


@pytest.mark.fast
def test_a_forge_gives_the_parts_once_and_has_new_content_before_the_branch(fast_tasks, forge_project):
    app, _ = forge_project
    flags = ("--command", REPAINT, "--check", f"{ALL_THERE} && {REPAINTED}")
    ended = fast_tasks.run(app.url, *flags, env=app.env)

    assert ended.verdict == "pr", ended
    assert ended.logged("parts.gathered")[0]["lfs_downloaded"] == 22
    assert holders_of(app.gitea.token, fast_tasks.server.home.root) == []
    app.git("fetch", "-q", "origin")
    app.git("checkout", "-q", ended.result["branch"])
    assert (app.clone / "more.bin").read_bytes() == b"more\0art"

    again = fast_tasks.run(app.url, "--command", f"{ALL_THERE} && echo '{CITED}'", "--report", env=app.env)
    assert again.verdict == ["bad_citation"], again
    assert "does not have: art.bin has no line 3. " in again.messages
    assert again.logged("parts.gathered")[0]["lfs_downloaded"] == 0


@pytest.mark.fast
@pytest.mark.long
def test_a_fleet_gets_a_clones_parts_in_the_upload(fleet, tmp_path):
    app, taskcell = nested_project(tmp_path), Commands(fleet.env(tmp_path / "home"), tmp_path)
    shallow = tmp_path / "shallow"
    make_repo(shallow, {"a": "1"})
    commit(shallow, {"a": "2"})
    git(app, "clone", "-q", "--depth=1", f"file://{shallow}", "cut")
    add_submodule(app, "https://forge.test/ada/cut", "cut")
    flags = ("--command", REPAINT, "--check", f"{ALL_THERE} && {REPAINTED} && git -C cut log")
    ended = Ended(taskcell("submit", "--repo", app, "--json", *flags))

    assert ended.verdict == "pr", ended
    assert len(branches(app)) == 2
    assert checked_out(app, ended.result["branch"], "more.bin") == [b"more\0art"]


@pytest.mark.fast
@pytest.mark.long
def test_a_members_submodule_reaches_only_the_projects_repositories(fleet, forge_project, tmp_path):
    app, lib = forge_project
    admin = fleet.client()
    admin.projects.set("parts", ProjectSettings(repositories=(app.url, lib.url)))
    token = admin.create_token("ada", "person", scopes=("submit", "read"), project="parts").token
    taskcell = Commands(fleet.env(tmp_path / "home", token) | app.env, tmp_path)
    command = "ls vendor/lib/lib.txt vendor/lib/inner"
    ended = Ended(taskcell("submit", "--repo", app.url, "--json", "--report", "--command", command))

    assert (ended.bundle / "report.md").read_text().split() == ["vendor/lib/lib.txt", "vendor/lib/inner:"]
    assert "vendor/lib/inner (the policy does not allow 127.0.0.1" in ended.progress
