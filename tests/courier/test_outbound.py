"""What a task on a clone becomes, where it needs no upload, and the flags that only a server acts on."""

import pytest

from taskcell.core.errors import BadInput
from taskcell.core.task import TaskSpec
from taskcell_api.cli import grammar
from taskcell_api.cli.submitting.submission import read_submission
from taskcell_api.courier.outbound import prepare
from tests.support.repos import git, make_repo


@pytest.mark.parametrize(("target", "aimed"), [(None, "main"), ("release", "release")])
async def test_a_pull_request_names_the_origin_and_the_exact_commit(tmp_path, target, aimed):
    git(make_repo(tmp_path), "remote", "add", "origin", "git@forge.example:ada/calc.git")
    spec = TaskSpec(repo=str(tmp_path), command="true", deliver="pr", target=target)
    sent, _ = await prepare(None, spec, tmp_path, print)
    head = git(tmp_path, "rev-parse", "HEAD")
    assert (sent.repo, sent.ref, sent.target) == ("https://forge.example/ada/calc", head, aimed)


def test_a_task_file_can_name_a_stored_policy_but_not_add_to_it(tmp_path):
    (file := tmp_path / "task.yaml").write_text("repo: .\ncommand: x\nstored-policy: ci\npriority: 5\n")
    parse = grammar.submit_task().parse
    submission = read_submission(parse(["-f", str(file), "--idempotency-key", "k1"]))
    assert (submission.sent_policy, submission.priority, submission.idempotency_key) == ("ci", 5, "k1")
    with pytest.raises(BadInput, match="is the whole policy"):
        read_submission(parse(["-f", str(file), "--allow", "a.example"]))
