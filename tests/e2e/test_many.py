"""`--attempts` and files of many tasks, through the real CLI. Where there is a model, it is scripted."""

import hashlib
import json
import signal
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from taskcell.proof import read_verdict, verify
from taskcell_api.scripted_model import Call, Say
from tests.support.commands import Commands, read_until
from tests.support.lanes import long_in_a_vm
from tests.support.origins import serving
from tests.support.repos import branches, git, make_repo
from tests.support.servers import eventually, running_server
from tests.support.tasks import Tasks, scripted
from tests.support.terminals import on_terminal

CHECK = "grep -q 'a + b' calc.py"
FIX = "sed -i 's/a - b/a + b/' calc.py"
WORDY = f"{FIX}; seq 5 > notes.txt"


def by_attempt(*commands):
    cases = " ".join(f"{slot}) {command};;" for slot, command in enumerate(commands, 1))
    return "--attempts", str(len(commands)), "--command", f"case $TASKCELL_ATTEMPT in {cases} esac"


def task_file(folder, **keys):
    (path := folder / "tasks.yaml").write_text(yaml.safe_dump(keys, sort_keys=False))
    return path


@pytest.fixture(scope="module")
def roomy_server(tmp_path_factory, namespace_driver):
    with running_server(tmp_path_factory.mktemp("roomy"), TASKCELL_MAX_RUNS="3") as server:
        yield server


@pytest.fixture
def roomy(roomy_server, tmp_path):
    return Tasks(roomy_server, tmp_path)


@long_in_a_vm()
def test_the_smallest_proven_change_is_delivered_once_and_its_proof_names_every_attempt(tasks):
    repo, client = tasks.repo(), tasks.server.client
    ended = tasks.run(repo, "--check", CHECK, *by_attempt(WORDY, f"{FIX}; echo mended", "echo > calc.py"))
    task = ended.result["task"]

    assert (ended.verdict, ended.result["chosen"]) == ("pr", f"{task}-2"), ended
    assert sorted(branches(repo)) == ["main", f"taskcell/{task}"]
    assert git(repo, "diff", "--name-only", "main", f"taskcell/{task}") == "calc.py"
    records = read_verdict(ended.bundle).attempts
    assert [(each.proven, each.chosen) for each in records] == [(True, False), (True, True), (False, False)]
    assert records[1].commit == ended.result["commit"]
    for record, run in zip(records, client.runs(task), strict=False):
        bundle = Path(run.result.bundle)
        assert (verify(bundle, client.key().encode()).faults, run.result.branch) == ((), None)
        assert hashlib.sha256((bundle / "attestation.json").read_bytes()).hexdigest() == record.seal_sha256
        assert f"#{record.slot}  agent" in ended.progress
    for name in ("pr.md", "summary.html"):
        assert "chosen: it is the smallest proven change" in (ended.bundle / name).read_text()
    assert "mended" in (ended.bundle / "pr.md").read_text()


@pytest.mark.fast
def test_an_attempt_that_failed_is_not_made_proven_by_passing_checks_afterwards(fast_tasks):
    repo = fast_tasks.repo()
    ended = fast_tasks.run(repo, "--check", CHECK, *by_attempt("true", f"{FIX}; echo gave up; exit 7"))
    assert (ended.verdict, ended.result["branch"]) == (["agent_failed"], None), ended
    assert "In attempt 2" in ended.messages
    shown = fast_tasks.taskcell("show", ended.result["task"]).out
    assert "| gave up" in shown
    assert f"--run {ended.result['chosen']}" in shown
    assert "+    return a + b" in (ended.bundle / "change.patch").read_text()
    assert branches(repo) == ["main"]


@pytest.mark.fast
@pytest.mark.long
def test_a_change_that_fails_when_checked_again_gives_way_to_the_next(fast_tasks):
    flaky = f"{CHECK} && {{ test -f notes.txt || curl -s http://api.test/ | grep -q yes; }}"
    with serving() as origin:
        answers = iter([b"yes", b"no"])
        origin.files = SimpleNamespace(get=lambda *_: next(answers))
        rule = {"allow": "api.test", "to": origin.to, "phases": ["check"]}
        flags = "--check", flaky, "--policy", fast_tasks.policy(network={"rules": [rule]})
        ended = fast_tasks.run(fast_tasks.repo(), *flags, *by_attempt(FIX, WORDY))
    assert ended.verdict == "pr", ended
    assert [each.why for each in read_verdict(ended.bundle).attempts] == [
        "it did not pass when it was checked again",
        "it is the next smallest proven change",
    ]


@pytest.mark.fast
@pytest.mark.long
def test_the_tasks_tokens_are_those_of_all_its_agents(namespace_driver, tmp_path):
    steps = [Call("bash", command=FIX, description="Fix"), Say("Fixed add."), Say("I see no bug.")]
    with running_server(tmp_path, TASKCELL_MAX_RUNS="1") as server, scripted(*steps) as (_, flags, env):
        tasks = Tasks(server, tmp_path)
        ended = tasks.run(tasks.repo(), "fix add", "--attempts", "2", "--check", CHECK, *flags, env=env)
        *attempts, deciding = (run.result.tokens for run in server.client.runs(ended.result["task"]))
    assert ended.verdict == "pr", ended
    assert all(each.total for each in attempts)
    assert deciding == attempts[0] + attempts[1]
    assert "Fixed add." in (ended.bundle / "pr.md").read_text()


@pytest.mark.fast
@pytest.mark.long
def test_approvals_policy_changes_and_ctrl_c_reach_attempts_that_run_at_once(roomy):
    client, policy = roomy.server.client, roomy.policy(network={"rules": [{"ask": "api.test"}]})
    command = f"{FIX}; curl -s http://api.test/; sleep 600"
    flags = "--attempts", "2", "--command", command, "--check", CHECK, "--policy", policy
    with roomy.start(roomy.repo(), *flags) as process:
        task = read_until(process.stderr, "starts from").split("starts from")[0].split()[-1]
        waiting = eventually(lambda: len(found := client.approvals(task)) == 2 and found)
        assert {each.run for each in waiting} == {f"{task}-1", f"{task}-2"}
        assert client.get(task).state == "running"
        assert "takes no visitors" in roomy.taskcell("sandbox", "exec", task, "--", "true").err
        current = client.policy(task).policy
        assert client.set_policy(task, current.allowing(["other.test"])).version == 2
        process.send_signal(signal.SIGINT)
        ended = roomy.finish(process)
    assert ended.verdict == ["cancelled"], ended
    records = read_verdict(ended.bundle).attempts
    assert [(each.reasons, each.size.files, each.policy_version) for each in records] == [
        (("cancelled",), 1, 2)
    ] * 2


@pytest.mark.fast
def test_a_file_of_tasks_starts_all_or_none_and_gives_one_array_in_its_order(fast_tasks, tmp_path):
    repo, client = fast_tasks.repo(), fast_tasks.server.client
    shared = {"repo": str(repo), "check": CHECK, "idempotency-key": tmp_path.name}
    listed = [{"command": FIX}, {"command": "exit 0", "check": []}]
    before = len(list(client.list()))
    path = task_file(tmp_path, **shared, tasks=[*listed, {"command": FIX, "ref": "nowhere"}])
    refused = fast_tasks.taskcell("submit", "-f", path)
    assert (refused.code, len(list(client.list()))) == (2, before)
    assert "tasks.yaml, line 8: " in refused.err

    path = task_file(tmp_path, **shared, tasks=listed)
    ran = fast_tasks.taskcell("submit", "-f", path, "--json", "--out", "kept")
    assert (ran.code, [result["outcome"] for result in ran.json]) == (3, ["pr", "needs_review"]), ran.err
    ids = [result["task"] for result in ran.json]
    assert [result["bundle"] for result in ran.json] == [str(tmp_path / "kept" / task) for task in ids]
    assert verify(Path(ran.json[0]["bundle"]), client.key().encode()).ok
    assert "needs_review (no_change)" in ran.err
    assert "\x1b" not in ran.err
    assert fast_tasks.taskcell("submit", "-f", path, "--detach").out.split() == ids


@pytest.mark.fast
@pytest.mark.long
def test_a_terminal_shows_one_live_table_and_ctrl_c_cancels_every_task(roomy, tmp_path):
    listed = [{"prompt": f"wait {number} \x1b[2J"} for number in range(5)]
    path = task_file(tmp_path, repo=str(roomy.repo()), command="sleep 600", tasks=listed)
    with on_terminal(roomy.taskcell, "submit", "-f", path, env={"TERM": "xterm"}) as screen:
        screen.expect(r"(?s)\x1b\[7A.* agent +wait 0.*2 queued, 3 running, 0 finished")
        screen.type("\x03")
        ran = screen.finish()
    assert (ran.code, ran.out.count("needs_review (cancelled)")) == (3, 5), ran.out
    assert "\x1b[2J" not in ran.err + ran.out


@pytest.mark.fast
@pytest.mark.long
def test_on_a_fleet_a_file_with_attempts_lands_each_branch_in_the_clone(fleet, tmp_path):
    repo, (_, count, _, command) = make_repo(tmp_path / "repo"), by_attempt(WORDY, FIX)
    listed = [{"command": command, "attempts": int(count)}, {"command": WORDY}]
    path = task_file(tmp_path, repo="repo", check=CHECK, tasks=listed)
    ran = Commands(fleet.env(tmp_path / "home"), tmp_path)("submit", "-f", path, "--json")
    assert ran.code == 0, ran.err + json.dumps(ran.json)
    changed = [git(repo, "diff", "--name-only", "main", result["branch"]).split() for result in ran.json]
    assert changed == [["calc.py"], ["calc.py", "notes.txt"]]
