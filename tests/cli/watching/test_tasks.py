"""What the commands print and how they end, against a real server with guests in namespaces."""

import os
import re
import shutil
import signal
import subprocess
import sys

import pytest

from taskcell.proof import Signer
from taskcell_api.scripted_model import Say, ScriptedModel
from tests.support.commands import ASCII_LOCALE, Commands, read_until
from tests.support.repos import FIX, PYTEST, branches, git, make_repo
from tests.support.servers import running_server

pytestmark = pytest.mark.fast

SLEEPER = ("submit", "--repo", ".", "--command", "sleep 600", "--check", "false")
HEAVY = {
    *("alembic", "boto3", "dbos", "fastapi", "paramiko", "psycopg", "rich", "sqlalchemy", "starlette"),
    *("uvicorn", "taskcell.delivery", "taskcell.gateway", "taskcell.vm", "taskcell_api.bodies"),
}
EVIDENCE = {"asyncio", "cryptography", "jinja2", "tarfile", "tenacity", "taskcell.proof"}  # to read a verdict
ESCAPE = r"printf '\033]0;title\007\377\n'"


@pytest.fixture
def cli(fast_server, tmp_path):
    return Commands(fast_server.env, make_repo(tmp_path / "my repo"))


@pytest.fixture(scope="module")
def proven(fast_server, tmp_path_factory):
    """One task that passed, in a repository with an uncommitted file."""
    folder = tmp_path_factory.mktemp("proven")
    cli = Commands(fast_server.env, make_repo(folder / "repo"))
    (cli.cwd / "draft.txt").touch()
    ran = cli("submit", "--repo", ".", "--command", FIX, "--check", PYTEST, "--out", "../proof", "--json")
    assert ran.code == 0, ran.err
    return ran


def follow_advice(ran, label, cli):
    [command] = re.findall(rf"^  {label}  +(.*)$", ran.out, re.MULTILINE)
    return subprocess.run(
        command, shell=True, cwd="/", env=cli.env, capture_output=True, text=True, check=True
    )


def test_json_has_the_result_on_stdout_and_the_progress_on_stderr(proven):
    result = proven.json
    assert (result["outcome"], result["branch"]) == ("pr", f"taskcell/{result['task']}")
    assert result["bundle"].endswith("/proof")
    assert re.search(r"\d  agent\n.*\d  check\n.*check passed", proven.err, re.DOTALL)
    assert proven.err.count("draft.txt") == 1


def test_a_finished_task_can_be_looked_at_in_every_way(cli, proven):
    task = proven.json["task"]
    assert re.search(rf"{task} +\d+[sm] +pr +sed", cli("list").out)
    assert task in [listed["task"] for listed in cli("list", "--json").json]
    assert cli("show", task[:-2], "--json").json["result"]["commit"] == proven.json["commit"]
    assert "return a + b" in follow_advice(cli("show", task), "read it", cli).stdout
    assert "Proven: the check passed in a fresh VM." in cli("wait", task).out
    assert "had ended already: pr" in cli("cancel", task).out
    assert re.search(r"check_vm +check.finished .*\| 1 passed", cli("logs", task).out, re.DOTALL)
    entries = cli("logs", task, "--follow", "--json").json
    assert [entry["seq"] for entry in entries] == list(range(len(entries)))
    assert entries[-1]["type"] == "run.ended"


def test_the_list_has_the_tasks_as_show_has_them(cli, proven):
    shown = cli("show", proven.json["task"], "--json").json
    assert shown in cli("list", "--json").json


@pytest.mark.parametrize(
    ("line", "unneeded"),
    [
        ("list", {*EVIDENCE, "pydantic", "subprocess", "websockets", "yaml"}),
        ("show TASK", {"websockets"}),
        ("wait TASK", {"websockets"}),
        ("logs TASK", {*EVIDENCE, "websockets", "yaml"}),
        ("submit --repo . --ref absent --command true", {*EVIDENCE, "websockets"}),
        ("sandbox exec TASK -- true", {*EVIDENCE - {"tarfile"}, "yaml"}),
    ],
)
def test_a_common_command_loads_only_what_it_needs(cli, proven, line, unneeded):
    ran = cli(*line.replace("TASK", proven.json["task"]).split(), env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert "httpcore" in ran.imported, "it never reached the server"
    assert not ran.imported & (HEAVY | unneeded)


def test_an_unknown_task_is_bad_input(cli):
    ran = cli("show", "zzzz", "--json")
    assert (ran.code, ran.json["error"]["code"]) == (2, "not_found")


def test_verify_says_whose_key_it_trusted(cli, proven, tmp_path):
    bundle = cli("bundle", proven.json["task"], "--out", tmp_path / "new/copy", "--json").json["bundle"]
    (tmp_path / "key.pem").write_text(cli("key").out)
    elsewhere = {"TASKCELL_HOME": str(tmp_path / "elsewhere")}

    assert "signed by this home's own key" in cli("verify", bundle).out
    given = cli("verify", bundle, "--key", tmp_path / "key.pem", "--json", env=elsewhere)
    assert (given.code, given.json["status"], given.json["key_source"]) == (0, "verified", "--key")
    keyless = cli("verify", bundle, env=elsewhere)
    assert keyless.out.startswith("Consistent only")
    assert "verified" not in keyless.out.lower()
    assert not (tmp_path / "elsewhere").exists()

    Signer.load_or_create(tmp_path / "elsewhere/keys")
    foreign = cli("verify", bundle, "--json", env=elsewhere)
    assert foreign.json["status"] == "consistent"
    assert "own key did not sign" in foreign.err


def test_verify_names_the_fault_of_a_changed_bundle(cli, proven, tmp_path):
    bundle = shutil.copytree(proven.json["bundle"], tmp_path / "changed")
    (bundle / "change.patch").write_text("other")
    ran = cli("verify", bundle)
    assert ran.code == 1
    assert re.match(r"FAILED.*\n  fault +change.patch was changed", ran.out)


def test_a_failed_check_ends_with_its_last_lines_and_advice_that_works(cli):
    check = f"seq 100; {ESCAPE}; exit 1"
    ran = cli("submit", "--repo", ".", "--command", FIX, "--check", check)
    assert ran.code == 3
    assert "  | 100\n  | \\x1b]0;title\\x07\ufffd\n" in ran.out
    assert "| 50\n" not in ran.out
    assert re.search(r"Needs review.\n  checks_failed", ran.out)

    task = re.search(r"task (\w+)", ran.err)[1]
    shown = cli("show", task, cwd="/")
    assert "\x1b" not in ran.out + ran.err + shown.out + cli("logs", task).out
    assert branches(cli.cwd) == ["main"]
    follow_advice(shown, "take it", cli)
    assert "a + b" in git(cli.cwd, "show", f"taskcell/{task}:calc.py")
    assert "the work is NOT proven" in follow_advice(shown, "verify it", cli).stdout


def test_a_failed_setup_ends_with_its_last_lines(cli):
    ran = cli("submit", "--repo", ".", "--setup", "echo no $((6 * 7)) >&2; exit 1", "--command", FIX)
    assert ran.code == 3
    assert "  | no 42\n" in ran.out


def test_utf8_arguments_survive_an_ascii_locale_and_a_report_is_printed(cli):
    make_repo(cli.cwd / "é")
    ran = cli("submit", "--repo", "é", "--report", "--command", "echo café", env=ASCII_LOCALE)
    assert ran.code == 0
    assert ran.out.startswith("| caf\\xe9\n")


def test_a_task_goes_on_when_nobody_reads_its_progress(cli):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        ran = cli(
            "submit", "-f", "/dev/stdin", stdin=b"{repo: ., command: ls, report: yes, json: yes}", stderr=pipe
        )
    assert (ran.code, ran.json["outcome"]) == (0, "report")


def test_ctrl_c_cancels_and_waits_for_the_bundle(cli):
    with cli.start(*SLEEPER, "--json") as process:
        read_until(process.stderr, "  agent\n")
        process.send_signal(signal.SIGINT)
        ran = cli.finish(process)
    assert (ran.code, ran.json["reasons"][0]["code"]) == (3, "cancelled")
    assert cli("verify", ran.json["bundle"]).code == 0


def test_a_second_ctrl_c_leaves_even_if_the_server_is_stuck(cli, fast_server):
    with cli.start(*SLEEPER, "--json") as process:
        task = re.search(r"task (\w+)", read_until(process.stderr, "  agent\n"))[1]
        os.kill(fast_server.pid, signal.SIGSTOP)
        try:
            process.send_signal(signal.SIGINT)
            read_until(process.stderr, "Ctrl-C again")
            process.send_signal(signal.SIGINT)
            ran = cli.finish(process)
        finally:
            os.kill(fast_server.pid, signal.SIGCONT)
    assert (ran.code, ran.json["error"]["code"]) == (1, "interrupted")
    assert f"taskcell cancel {task}" in ran.err
    assert cli("cancel", task).code == 0


def test_a_detached_task_outlives_its_watchers_until_it_is_cancelled(cli):
    (cli.cwd / "draft.txt").touch()
    detached = cli(*SLEEPER, "--detach")
    task = detached.out.strip()
    assert detached.code == 0
    assert "draft.txt" in detached.err

    for argv, stream in ((["wait", task], "stderr"), (["logs", task, "--follow"], "stdout")):
        with cli.start(*argv) as process:
            read_until(getattr(process, stream), "  agent\n")
            process.send_signal(signal.SIGINT)
            assert "Stopped watching" in cli.finish(process).err
    assert cli("show", task, "--json").json["state"] == "running"
    assert cli("bundle", task, "--out", "early", "--json").json["error"]["code"] == "conflict"

    assert "needs_review (cancelled)" in cli("cancel", task).out
    assert cli("wait", task).code == 3


def test_a_queued_task_says_so_and_down_ends_it_without_starting_a_server(tmp_path):
    with running_server(tmp_path, TASKCELL_MAX_RUNS="1") as server:
        cli = Commands(server.env, make_repo(tmp_path / "repo"))
        assert cli(*SLEEPER, "--detach").code == 0
        with cli.start(*SLEEPER) as process:
            read_until(process.stderr, "still queued")
            assert cli("down", "--json").json == {"stopped": True}
            assert cli.finish(process).code == 3
        assert cli("down", "--json").json == {"stopped": False}


def test_the_demo_says_that_its_model_is_scripted_and_its_bug_is_real(cli, tmp_path):
    ran = cli("demo", "--json", env={"TMPDIR": str(tmp_path)})
    assert (ran.code, ran.json["scripted"], ran.json["verification"]["status"]) == (0, True, "verified")
    assert re.search(r"model is scripted.*read: .*edit: .*bash: ", ran.err, re.DOTALL)
    before = subprocess.run(
        [sys.executable, "-m", "unittest"], cwd=ran.json["repository"], capture_output=True
    )
    assert b"FAILED (failures=1)" in before.stderr


def test_the_demo_uses_the_provider_whose_key_is_set(cli, tmp_path):
    with ScriptedModel([Say("I would rather not.")]) as provider:
        env = {"OPENAI_API_KEY": "sk-demo-test", "TMPDIR": str(tmp_path)}
        ran = cli("demo", "--model-url", provider.url("openai"), env=env)
    assert ran.code == 3
    assert "The model is real: openai/" in ran.err
    assert provider.requests[0].headers["authorization"] == "Bearer sk-demo-test"
