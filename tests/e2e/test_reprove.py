"""`taskcell reprove`: a verdict for exactly a branch's tip, with no agent."""

import re

import pytest

from taskcell.core.errors import BadInput
from taskcell.core.task import TaskSpec
from taskcell.proof.verifier import verify_verdict
from tests.support.repos import FIX, PYTEST, commit, git, git_bytes

pytestmark = pytest.mark.fast


def reprove(tasks, *argv):
    with tasks.taskcell.start("reprove", "--json", *argv) as process:
        return tasks.finish(process)


def heads(repo):
    return git(repo, "for-each-ref", "refs/heads")


def published(tasks, repo, tip):
    content = git_bytes(repo, "show", f"refs/taskcell/verdicts/{tip}:verdict.json")
    return verify_verdict(content, tasks.server.client.key().encode()).verdict


def test_a_rebased_and_edited_branch_is_proven_by_the_earlier_tasks_checks(fast_tasks):
    repo = fast_tasks.repo()
    first = fast_tasks.run(repo, "--command", FIX, "--check", PYTEST, "--allow", "service.test").result
    newer = commit(repo, {"README": "main moved on\n"})
    git(repo, "rebase", "main", first["branch"])
    tip = commit(repo, {"NOTES": "by hand\n"})
    before = heads(repo)

    ended = reprove(fast_tasks, first["task"])

    assert ended.verdict == "pr", ended
    assert (ended.result["commit"], ended.result["base"]) == (tip, newer)
    assert heads(repo) == before
    verdict = published(fast_tasks, repo, tip)
    assert (verdict.run, verdict.outcome, verdict.checks) == (ended.result["run"], "pr", (PYTEST,))
    client = fast_tasks.server.client
    assert client.policy(ended.result["task"]).policy == client.policy(first["task"]).policy
    assert "agent" not in [entry["phase"] for entry in ended.logged("phase.started")]
    patch = (ended.bundle / "change.patch").read_text()
    assert "+by hand" in patch
    assert "+    return a + b" in patch
    shown = fast_tasks.taskcell("show", ended.result["task"]).out
    assert re.search(rf"failed \(1 failed\) +passed \(1 passed\) +{PYTEST}\n +fixed: .*test_add", shown), (
        shown
    )


def test_every_commit_since_the_merge_base_is_examined_even_in_a_shallow_clone(fast_tasks):
    origin, repo = fast_tasks.repo(), fast_tasks.folder / "shallow"
    commit(origin, {"HISTORY": "the clone lacks what came before\n"})
    git(origin, "clone", "-q", "--depth=1", f"file://{origin}", str(repo))
    fork = git(repo, "rev-parse", "HEAD")
    git(repo, "switch", "-qc", "feature")
    commit(repo, {"test_calc.py": "def test_add():\n    pass\n", ".github/workflows/ci.yml": "on: push\n"})
    tip = commit(repo, {"NOTES": "an innocent last commit\n"})
    git(repo, "tag", "later")
    git(repo, "switch", "-q", "main")
    commit(repo, {"README": "main moved on\n"})
    before = heads(repo)

    ended = reprove(fast_tasks, "--repo", repo, "--ref", "feature", "--target", "main", "--check", PYTEST)

    assert sorted(ended.verdict) == ["checks_weakened", "protected_path"], ended
    assert (ended.result["commit"], ended.result["base"]) == (tip, fork)
    assert "main has moved on" in ended.progress
    assert published(fast_tasks, repo, tip).outcome == "needs_review"
    assert heads(repo) == before


def test_a_branch_with_nothing_to_prove_is_refused_before_it_is_queued(fast_tasks):
    repo, client = fast_tasks.repo(), fast_tasks.server.client
    git(repo, "branch", "merged")
    git(repo, "tag", "v1")
    git(repo, "branch", "unrelated", git(repo, "commit-tree", "HEAD^{tree}", "-m", "another root"))
    refusals = {
        "merged": "no commit that main lacks",
        "unrelated": "no commit in common",
        "v1": "is not a branch",
        "absent": "has no branch",
    }
    for ref, message in refusals.items():
        with pytest.raises(BadInput, match=message):
            client.submit(TaskSpec(repo=str(repo), reprove=True, ref=ref, target="main", check=PYTEST))


@pytest.mark.long
def test_the_project_file_is_read_again_at_the_new_merge_base(fast_tasks):
    repo = fast_tasks.repo()
    commit(repo, {"taskcell.yaml": "check: ['true']\n"})
    first = fast_tasks.run(repo, "--command", FIX, "--setup", "echo given").result
    resume = ("resume", first["task"], "More", "--command", "touch more", "--json")
    second = fast_tasks.taskcell(*resume).json
    commit(repo, {"taskcell.yaml": "check: ['true', 'test -e more']\nsetup: echo described\n"})
    git(repo, "rebase", "main", first["branch"])

    ended = reprove(fast_tasks, second["task"])

    verdict = published(fast_tasks, repo, ended.result["commit"])
    assert (verdict.checks, verdict.setup) == (("true", "test -e more"), "echo given")
