"""Held requests, answered in every way, with real terminals and a real origin. Guests are in namespaces."""

import re
import subprocess
import sys
from contextlib import contextmanager

import pytest

from taskcell_api.scripted_model import Call, Say
from tests.support.commands import read_until
from tests.support.origins import OriginCa, serving
from tests.support.servers import eventually
from tests.support.tasks import scripted
from tests.support.terminals import on_terminal, persons_token

pytestmark = pytest.mark.fast

QUESTION = r"(\w{14}) \(\w+ left\) allow \[o\]nce"
CLAIMS_A_PROMPT = (
    "import sys; from taskcell_api.client import Client; "
    "Client.from_environment().answer(sys.argv[1], 'once', channel='prompt', prompted=True)"
)


@pytest.fixture
def origin():
    with serving() as origin:
        yield origin


@pytest.fixture
def cli(fast_tasks):
    return fast_tasks.taskcell


@pytest.fixture
def asking(fast_tasks, origin):
    """The arguments of a task that fetches each path in turn, under a rule that asks."""

    def arguments(*paths, approver="any", timeout="2m", then="true"):
        rule = {"ask": "api.test", "to": origin.to, "paths": ["/**"], "approver": approver}
        policy = fast_tasks.policy(network={"rules": [rule]}, approvals={"timeout": timeout})
        command = "; ".join([*(f"curl -s http://api.test{path}" for path in paths), then, "echo done"])
        return (
            "submit",
            "--repo",
            fast_tasks.repo(),
            "--json",
            "--report",
            "--policy",
            policy,
            "--command",
            command,
        )

    return arguments


@contextmanager
def detached(server, cli, arguments):
    task = cli(*arguments, "--detach").json["task"]
    try:
        yield task
    finally:
        server.client.cancel(task)
        server.client.wait(task)


def held(server, task):
    return eventually(lambda: server.client.approvals(task))[0].id


def logged(server, task, kind):
    return [entry.data for entry in server.client.events(task) if entry.type == kind]


def decisions(server, ran):
    return [data["resolution"] for data in logged(server, ran.json["task"], "approval.decided")]


def reached(origin):
    return [request.target for request in origin.requests]


def test_the_prompt_takes_each_answer_and_none_that_was_typed_ahead(fast_server, cli, asking, origin):
    with on_terminal(cli, *asking("/no", "/once", "/always", "/always", approver="human")) as screen:
        screen.type("o\no")
        screen.expect(r"\| send GET api.test:80/no in the agent phase\s+Why: ")
        screen.expect(QUESTION)
        screen.type("\n")  # would complete the second `o`
        screen.expect("/no in the agent phase")
        screen.expect(QUESTION)
        screen.type("r\nt\n")
        for path, keys in (("/once", "x\x7fo\n"), ("/always", "task\n")):
            screen.expect(rf"\| send GET api.test:80{path}")
            screen.expect(QUESTION)
            screen.type(keys)
        ran = screen.finish()
        assert screen.echoes
    assert reached(origin) == ["/once", "/always", "/always"]
    answers = [decision["answer"] for decision in decisions(fast_server, ran)]
    assert [answer["choice"] for answer in answers] == ["reject", "once", "task"]
    for answer in answers:
        assert (answer["principal"]["kind"], answer["channel"]) == ("person", "prompt")
        assert re.search(rf"process {screen.process.pid} .* terminal pts/\d+$", answer["evidence"])
    assert cli("policy", "show", ran.json["task"], "--json").json["version"] == 2


def test_progress_goes_on_and_the_prompt_goes_when_another_answers(fast_server, cli, asking, origin):
    with (
        detached(fast_server, cli, asking("/a", then="sleep 600")) as task,
        on_terminal(cli, "wait", task) as screen,
    ):
        approval = screen.expect(QUESTION)[1]
        screen.type("re")
        screen.expect(r"eject\? re")
        current = fast_server.client.policy(task).policy
        fast_server.client.set_policy(task, current.allowing(["other.test"]))
        screen.expect(r"version 2.*\n")
        screen.expect(r"eject\? re")

        answer = cli("approve", approval, "--json").json["answer"]
        assert (answer["principal"]["kind"], answer["channel"]) == ("machine", "cli")
        eventually(lambda: screen.echoes and reached(origin) == ["/a"])
        screen.type("\x03")
        assert screen.finish().code == 1
        assert not any("[o]nce" in row for row in screen.rows)
        assert cli("reject", approval).code == 2


def test_the_prompt_goes_when_time_runs_out(fast_server, cli, asking, origin):
    with on_terminal(cli, *asking("/late", timeout="3s")) as screen:
        screen.expect(QUESTION)
        ran = screen.finish()
        assert screen.echoes
    assert not any("[o]nce" in row for row in screen.rows)
    assert [decision["outcome"] for decision in decisions(fast_server, ran)] == ["unavailable"]
    assert reached(origin) == []


def test_with_no_terminal_the_printed_command_answers(cli, asking, origin):
    with cli.start(*asking("/a")) as process:
        [command] = re.findall(r"allow once: +taskcell (.*)", read_until(process.stderr, "taskcell reject"))
        [pending] = cli("approvals", "--json").json
        assert command == f"approve {pending['id']}"
        assert "allowed-once" in cli(*command.split()).out
        assert cli.finish(process).code == 0
    assert reached(origin) == ["/a"]


def test_only_a_confirmation_or_a_persons_token_counts_as_a_person(fast_server, cli, asking, origin):
    token = persons_token(cli, "ada")
    with detached(fast_server, cli, asking("/a", "/b", approver="human")) as task:
        first = held(fast_server, task)
        assert cli("approve", first).code == 2
        claim = [sys.executable, "-c", CLAIMS_A_PROMPT, first]
        assert subprocess.run(claim, env=cli.env, capture_output=True, start_new_session=True).returncode
        assert (
            "foreground of no terminal"
            in logged(fast_server, task, "approval.answer_refused")[-1]["answer"]["evidence"]
        )
        with on_terminal(cli, "approve", first, "--yes") as screen:
            assert screen.finish().code == 2
        for keys, code in (("\n", 1), ("y\n", 0)):
            assert reached(origin) == []
            with on_terminal(cli, "approve", first) as screen:
                screen.expect(r"(?s)api.test:80/a.*\[y/N\]")
                screen.type(keys)
                assert screen.finish().code == code

        second = held(fast_server, task)
        answer = cli("approve", second, "--json", env={"TASKCELL_TOKEN": token["token"]}).json["answer"]
        assert answer["principal"] == {"name": "ada", "kind": "person"}
        assert re.match(rf"token {token['id']}, made by .* terminal pts/", answer["evidence"])
        assert fast_server.client.wait(task).result.outcome == "report"
    assert reached(origin) == ["/a", "/b"]
    assert re.search(rf"{token['id']} +ada +person +\S*admin +active", cli("token", "list").out)
    assert "revoked" in cli("token", "revoke", token["id"]).out
    assert "revoked" in cli("list", env={"TASKCELL_TOKEN": token["token"]}).err


def test_an_unattended_run_never_waits_and_lists_what_was_denied(fast_server, cli, asking, origin):
    ran = cli(*asking("/a", then="curl -s http://other.test:8080/"), "--never-ask")
    assert logged(fast_server, ran.json["task"], "approval.asked") == []
    assert reached(origin) == []
    [suggestion] = [denial["suggestion"] for denial in ran.json["denied"] if denial["host"] == "other.test"]
    shown = cli("show", ran.json["task"]).out
    assert re.search(rf"other.test:8080 in agent.*\n +to allow it: {re.escape(suggestion)}", shown)


def test_a_shown_policy_can_be_edited_and_set(fast_server, cli, asking, origin):
    with detached(fast_server, cli, asking("/a")) as task:
        held(fast_server, task)
        shown = cli("policy", "show", task).out
        assert "version 1" in shown
        (cli.cwd / "next.yaml").write_text(shown.replace("ask: api.test", "allow: api.test"))
        assert "version 2" in cli("policy", "set", task, "next.yaml").out
        fast_server.client.wait(task)
    assert reached(origin) == ["/a"]
    assert "allow: api.test" in cli("policy", "show", task).out
    assert cli("policy", "set", task, "next.yaml", "--json").json["error"]["code"] == "conflict"


def test_a_task_brings_its_own_ca_and_secret_to_a_server_that_has_neither(fast_tasks, tmp_path):
    ca = OriginCa(tmp_path)
    with serving(ca.context("api.test")) as origin:
        policy = fast_tasks.policy(
            network={"rules": [{"allow": "api.test", "to": origin.to}]},
            secrets=[{"env": "SERVICE_TOKEN", "hosts": ["api.test"]}],
        )
        command = 'curl -sS -H "Authorization: Bearer $SERVICE_TOKEN" https://api.test/'
        env = {"SSL_CERT_FILE": ca.path.name, "SERVICE_TOKEN": "made-up-0123456789"}
        ended = fast_tasks.run(
            fast_tasks.repo(), "--report", "--policy", policy, "--command", command, env=env
        )
    assert [request.headers["authorization"] for request in origin.requests] == [
        "Bearer made-up-0123456789"
    ], ended


def test_a_tool_call_is_shown_whole_and_ctrl_c_cancels_it(fast_tasks, fast_server, cli):
    command = f"echo {'x' * 3000}\x1b[2K; echo the end"
    policy = fast_tasks.policy(tools=[{"ask": "bash", "match": "echo*"}])
    task = ("submit", "fix it", "--repo", fast_tasks.repo(), "--json", "--policy", policy)
    with (
        scripted(Call("bash", command=command, description="say it"), Say("done")) as (_, flags, env),
        on_terminal(cli, *task, *flags, env=env) as screen,
    ):
        screen.expect(r"\| call bash with .*x{3000}\\u001b\[2K; echo the end")
        screen.expect(QUESTION)
        screen.type("\x03")
        ran = screen.finish()
        assert screen.echoes
    assert [decision["outcome"] for decision in decisions(fast_server, ran)] == ["cancelled"]
