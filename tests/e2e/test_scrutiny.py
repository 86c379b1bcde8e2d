"""What the host reads in a change and a log, through the real CLI. The model is scripted."""

import base64
import json

import pytest

from taskcell.core.providers import DEFAULT_MODEL, Model
from taskcell_api.scripted_model import Call, Say
from tests.support.dsh import bash
from tests.support.parts import TRACKED, pointer_text
from tests.support.repos import BUGGY, FIX, branches
from tests.support.tasks import holders_of, scripted

pytestmark = pytest.mark.fast

VALUE = "made-up-value-0123456789"


def run_with_secret(tasks, repo, command):
    policy = tasks.policy(secrets=[{"env": "SERVICE_TOKEN", "hosts": ["api.test"]}])
    flags = ("--command", command, "--check", "true", "--policy", policy, "--deliver", "branch")
    return tasks.run(repo, *flags, env={"SERVICE_TOKEN": VALUE})


@pytest.mark.parametrize(
    ("file", "ending", "others"), [("in-lfs.bin", "true", []), ("new.env", "false", ["agent_failed"])]
)
def test_a_change_with_a_real_value_is_withheld_even_when_it_is_salvaged(fast_tasks, file, ending, others):
    repo = fast_tasks.repo(BUGGY | TRACKED | {"old.env": base64.b64encode(VALUE.encode())})
    ended = run_with_secret(fast_tasks, repo, f"base64 -d old.env >{file}; {ending}")

    assert sorted(ended.verdict) == [*others, "secret_in_change"], ended
    assert f"SERVICE_TOKEN in {file}" in ended.messages
    assert not list(ended.bundle.glob("change.*"))
    assert not holders_of(VALUE, ended.bundle)
    assert branches(repo) == ["main"]


def test_lfs_files_need_review_if_they_hold_a_placeholder_or_point_at_nothing(fast_tasks):
    repo = fast_tasks.repo(BUGGY | TRACKED | {"art.bin": pointer_text(b"lost")})
    ended = run_with_secret(fast_tasks, repo, f'{FIX}; cp art.bin copy.bin; echo "$SERVICE_TOKEN" >art.bin')

    assert ended.verdict == ["secret_in_change", "content_missing"], ended
    assert "no check saw it: copy.bin (no LFS server is known" in ended.messages
    assert "placeholder of SERVICE_TOKEN in art.bin" in ended.messages
    assert (ended.bundle / "change.patch").exists()
    [agent] = (entry.seq for entry in ended.entries("phase.started") if entry.data["phase"] == "agent")
    [notice] = (entry for entry in ended.entries("run.notice") if "Git LFS" in entry.data["message"])
    assert notice.seq < agent
    assert "see only pointers in: art.bin" in ended.progress


def test_a_tool_loop_that_dsh_never_reported_is_divergence(fast_tasks):
    asked = {"type": "tool_use", "id": "a", "name": "read", "input": {"file_path": "calc.py"}}
    result = {"type": "tool_result", "tool_use_id": "a", "content": "made up"}
    messages = [{"role": "user", "content": "Look."}]
    messages += [{"role": "assistant", "content": [asked]}, {"role": "user", "content": [result]}]
    head = {"model": Model.parse(DEFAULT_MODEL).name, "stream": True}
    bodies = (json.dumps(head | {"messages": messages[:count]}) for count in (1, 3))
    loop = "; ".join(f"curl -s --noproxy '*' -d '{body}' 127.0.0.1:7700/v1/messages" for body in bodies)

    steps = bash(f"{FIX}; {loop}"), Call("read", file_path="calc.py"), Say("seen"), Say("done")
    with scripted(*steps) as (_, flags, env):
        ended = fast_tasks.run(fast_tasks.repo(), "Fix add.", "--check", "true", *flags, env=env)

    assert ended.verdict == ["log_divergence"], ended
    assert "a call of `read` that was not reported" in ended.messages
