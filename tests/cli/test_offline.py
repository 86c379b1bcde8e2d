"""What the commands do before, or without, a server."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from taskcell.core.task import TaskSpec
from taskcell_api.cli import doctor, grammar, main
from tests.support.commands import ASCII_LOCALE, Commands
from tests.support.fronts import Answer, scripted_server

TASK = ("submit", "fix it", "--repo", ".")


@pytest.fixture
def cli(tmp_path):
    home = tmp_path / "home"
    yield Commands({"TASKCELL_HOME": str(home), "TASKCELL_DRIVER": "qemu"}, tmp_path)
    assert not home.exists() or not any(home.iterdir()), "a server was started"


def test_help_loads_no_library(cli):
    ran = cli("--help", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert ran.code == 0
    assert "taskcell demo" in ran.out
    assert "argparse" in ran.imported
    assert not ran.imported & {"pydantic", "httpx", "yaml", "cryptography"}


def test_verify_loads_nothing_of_the_client_or_the_server(cli):
    ran = cli("verify", ".", env={"PYTHONPROFILEIMPORTTIME": "1"})
    assert ran.code == 1
    assert "attestation.json is missing" in ran.out
    assert "taskcell.proof" in ran.imported
    assert not ran.imported & {"httpx", "fastapi", "dbos", "sqlalchemy", "taskcell.vm", "taskcell.fleet"}


def test_every_field_of_a_task_has_a_flag_and_every_flag_is_in_the_manual():
    without_a_flag = TaskSpec.model_fields.keys() - vars(grammar.submit_task().parse([])).keys()
    assert without_a_flag == {"language_servers", "sandbox", "build", "parent"}  # a file or another command
    manual = (Path(__file__).parents[2] / "docs/cli.md").read_text()
    flags = set(re.findall(r"--[a-z-]+", grammar.submit_task().format_help()))
    assert {flag for flag in flags if flag not in manual} == {"--help", "--version", "--file"}


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (("lsit",), "did you mean list?"),
        ((*TASK, "--chek", "make"), "did you mean --check?"),
        (("submit", "fix", "it", "--repo", "."), "put quotes around"),
        (("submit", "fix it"), "--repo . for this folder's"),
        (("submit", "--repo", "."), "give a prompt, or --command"),
        (("submit", b"caf\xe9", "--repo", "."), "not valid UTF-8"),
        ((*TASK, "--timeout", "soon"), "--timeout: 'soon' is not a duration"),
        ((*TASK, "--policy", b"\xff.yaml"), "--policy: it is not valid UTF-8"),
        ((*TASK, "--out", "new", "--detach"), "use `taskcell bundle`"),
        ((*TASK, "--out", "/dev/null/new"), "cannot write to /dev/null/new"),
        (("submit", "-f", "absent.yaml"), "cannot read absent.yaml"),
        (("verify", "absent"), "there is no bundle at absent"),
        (("verify", ".", "--key", "absent.pem"), "cannot read absent.pem"),
        (("demo", "--scripted", "--model", "openai/x"), "uses no real model"),
        (("demo", "--model", "openai/x"), "needs OPENAI_API_KEY"),
    ],
)
def test_bad_input_exits_2_with_one_json_error(cli, argv, message):
    ran = cli(*argv, "--json")
    assert ran.code == 2
    assert message in ran.json["error"]["message"]
    assert message in ran.err


def test_a_fleet_with_no_worker_says_why_it_has_no_key(cli):
    with scripted_server(Answer(body=b"")) as fleet:
        ran = cli("key", env={"TASKCELL_URL": fleet.url, "TASKCELL_TOKEN": "taskcell_x"})
    assert (ran.code, ran.out) == (1, "")
    assert "each worker adds its own" in ran.err


def test_on_a_fleets_node_a_command_for_the_local_server_is_warned_of(cli, tmp_path):
    (node := tmp_path / "node").mkdir()
    assert not cli("down", env={"TASKCELL_HOME": str(node)}).err
    (node / "fleet.yaml").touch()
    assert "set TASKCELL_URL and TASKCELL_TOKEN" in cli("down", env={"TASKCELL_HOME": str(node)}).err


@pytest.mark.parametrize("out", ["kept", "kept/notes.txt"])
def test_out_is_refused_up_front_if_it_holds_anything(cli, tmp_path, out):
    (tmp_path / "kept").mkdir()
    (tmp_path / "kept/notes.txt").write_text("mine")
    ran = cli(*TASK, "--out", out)
    assert (ran.code, ran.out) == (2, "")
    assert "not an empty folder" in ran.err
    assert (tmp_path / "kept/notes.txt").read_text() == "mine"


def test_an_ascii_locale_and_control_characters_still_give_a_plain_message(cli, tmp_path):
    (tmp_path / "\x1b[2J.yaml").write_text("naïve: 1", encoding="utf-8")
    ran = cli("submit", "-f", "\x1b[2J.yaml", env=ASCII_LOCALE)
    assert ran.code == 2
    assert ran.err.startswith(r"error: \x1b[2J.yaml, line 1: 'na\xefve' is not a key")


def test_a_closed_pipe_ends_the_command_quietly(cli):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        ran = cli("--help", stdout=pipe)
        assert (ran.code, ran.err) == (1, "")
        assert cli("lsit", stderr=pipe, stdout=subprocess.DEVNULL).code == 2


def test_a_full_disk_under_stdout_is_reported(cli):
    with open("/dev/full", "wb") as full:
        ran = cli("--help", stdout=full)
    assert (ran.code, ran.err) == (1, "error: No space left on device\n")


def test_a_bug_is_one_line_unless_debugging(monkeypatch, capsys):
    monkeypatch.setattr(doctor, "doctor", lambda *_: 1 / 0)
    assert main(["doctor"]) == 1
    assert "error: ZeroDivisionError: division by zero" in capsys.readouterr().err
    monkeypatch.setenv("TASKCELL_DEBUG", "1")
    with pytest.raises(ZeroDivisionError):
        main(["doctor"])


def test_doctor_names_what_is_missing_and_the_command_that_installs_it(cli):
    ran = cli("doctor", "--json", env={"PATH": "/nonexistent"})
    [programs] = [finding for finding in ran.json["findings"] if finding["status"] == "missing"]
    assert (ran.code, ran.json["ready"]) == (1, False)
    assert re.search(r"apt-get install .*git .*qemu-system-x86", programs["fix"])
    assert ran.json["isolation"]["name"].startswith("qemu")


def test_doctor_names_the_supported_platforms_on_another(monkeypatch, capsys):
    monkeypatch.setattr("platform.machine", lambda: "arm64")
    assert main(["doctor"]) == 1
    assert re.search(
        r"arm64.* is not supported.*Supported: Linux on x86-64", capsys.readouterr().out, re.DOTALL
    )


def test_the_demo_starts_nothing_on_a_machine_that_cannot_run_it(cli):
    ran = cli("demo", env={"PATH": "/nonexistent"})
    assert ran.code == 1
    assert "apt-get install" in ran.err
