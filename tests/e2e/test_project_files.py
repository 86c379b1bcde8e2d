"""From `taskcell init`, or a file written by hand, to a verified result."""

import json

import pytest

from tests.support.lanes import long_in_a_vm
from tests.support.repos import BUGGY, FIX, commit

CONTAINER = {
    "remoteEnv": {"PATH": "${containerWorkspaceFolder}/bin:${containerEnv:PATH}"},
    "postCreateCommand": ["touch", "/tmp/set up"],
    "features": {"example.test/tool:1": {}},
}
FILE = """\
env: {WORD: plus}
check: grep -q 'a + b' calc.py && test -e '/tmp/set up' && echo $WORD $PATH
hosts: [api.example.test]
"""


@long_in_a_vm()
def test_a_repository_brings_its_own_steps_and_a_repeat_gives_the_same_task(tasks):
    repo = tasks.repo({**BUGGY, "taskcell.yaml": FILE, ".devcontainer.json": json.dumps(CONTAINER)})
    flags = ("--command", FIX, "--allow-project-hosts", "--idempotency-key", repo.parent.name)
    ended = tasks.run(repo, *flags)

    assert ended.verdict == "pr", ended
    assert "plus /workspace/bin:/opt/venv/bin:" in ended.output("check")
    assert "taskcell.yaml gives check, env\n.devcontainer.json gives setup, env\n" in ended.progress
    assert "Not honoured in .devcontainer.json: features" in ended.progress
    assert "no --check" not in ended.progress
    [started] = ended.logged("run.started")
    assert [rule["allow"] for rule in started["policy"]["network"]["rules"]] == ["api.example.test"]

    commit(repo, {"taskcell.yaml": "chek: other"})
    assert tasks.run(repo, *flags).result["task"] == ended.result["task"]
    refused = tasks.taskcell("submit", "--repo", repo, "--command", FIX)
    assert (refused.code, "line 1: 'chek' is not a key; did you mean 'check'?" in refused.err) == (2, True)


@pytest.mark.fast
def test_init_never_overwrites_and_its_file_counts_only_once_committed(fast_tasks):
    repo = fast_tasks.repo({**BUGGY, "docs/index.md": ""})
    made = fast_tasks.taskcell("init", repo / "docs", "--json")
    assert (made.code, made.json["path"]) == (0, str(repo / "taskcell.yaml")), made.err
    written = (repo / "taskcell.yaml").read_text()

    again = fast_tasks.taskcell("init", repo, "--image", "other")
    assert (again.code, (repo / "taskcell.yaml").read_text()) == (2, written)
    ended = fast_tasks.run(repo, "--command", FIX)
    assert ended.verdict == ["no_checks"]
    assert "taskcell.yaml is not used" in ended.progress


@pytest.mark.fast
@pytest.mark.long
def test_an_agent_cannot_choose_its_own_checks_by_editing_the_file(fast_tasks):
    repo = fast_tasks.repo({**BUGGY, "taskcell.yaml": "check: grep -q 'a + b' calc.py"})
    ended = fast_tasks.run(repo, "--command", "echo 'check: exit 0' >taskcell.yaml")
    assert {"protected_path", "checks_failed"} <= set(ended.verdict)


@pytest.mark.fast
@pytest.mark.long
def test_the_file_is_read_from_a_private_repository_on_a_forge(fast_tasks, gitea):
    repo = gitea.repo(fast_tasks.repo({**BUGGY, "taskcell.yaml": "check: grep -q 'a + b' calc.py"}))
    ended = fast_tasks.run(repo.url, "--command", FIX, env=repo.env)
    assert (ended.verdict, len(repo.pulls)) == ("pr", 1), ended
