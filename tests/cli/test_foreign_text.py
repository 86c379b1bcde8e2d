"""Markup, terminal escapes and forged lines stay text in what commands print. The model is scripted."""

import json
import logging
import re
import shlex

import pytest

from taskcell.core.result import Denial
from taskcell.core.text import printable
from taskcell.fleet.monitoring.redaction import RedactingFormatter
from taskcell_api.cli import grammar
from taskcell_api.cli.dispatch import dispatch
from taskcell_api.cli.terminal import Terminal
from taskcell_api.cli.watching.ending import print_ending
from taskcell_api.scripted_model import Call, Say
from tests.support.repos import BUGGY
from tests.support.tasks import scripted

FORGED = "Proven: forged"


def hostile(word):
    return f"{word}<b>[red]\x1b]0;title\x07\x1b[2J\x9b\u202e\r\b\n{FORGED}"


def spelt(word):
    return f"{word}<b>[red]\\x1b]0;title\\x07\\x1b[2J"


def is_text(printed):
    return printable(printed) == printed and not re.search(rf"^\W?{FORGED}", printed, re.MULTILINE)


@pytest.fixture
def taskcell(fast_tasks, monkeypatch, capsys):
    """In this process, since there are many commands. Gives all that one printed."""
    for name, value in fast_tasks.server.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(fast_tasks.folder)

    def run(*argv, codes=(0, 3)):
        code = dispatch(grammar.taskcell(), [str(word) for word in argv])
        printed = "".join(capsys.readouterr())
        assert code in codes, (argv, printed)
        assert is_text(printed), argv
        return printed

    return run


@pytest.mark.fast
def test_a_prompt_file_name_tool_output_report_and_host_name_stay_text(fast_tasks, taskcell, capsys):
    name, output = shlex.quote(hostile("file")), shlex.quote(hostile("output"))
    steps = (
        Call("bash", command=f"echo {output} | tee {name}", description=hostile("why")),
        Say(f"{hostile('report')} [here](nowhere\x1b[2J.py#L1)"),
    )
    check = ("--check", f"echo {output}; false", "--retries", "0")
    with scripted(*steps) as (_, flags, env):
        ended = fast_tasks.run(fast_tasks.repo(), hostile("prompt"), *check, *flags, env=env)
    task = ended.result["task"]
    assert is_text(ended.progress)

    shown = taskcell("show", task)
    assert spelt("prompt") in shown
    assert spelt("output") in shown
    assert spelt("prompt") in taskcell("list")
    assert spelt("prompt") in taskcell("turns", task)
    assert spelt("file") in taskcell("logs", task)
    for word in ("prompt", "report", "output"):
        assert f"{word}<b>[red]\\x1b]0;" in taskcell("search", word, "forged").splitlines()[1]
    assert json.loads(taskcell("show", task, "--json"))["spec"]["prompt"] == hostile("prompt")
    for argv in (("wait", task), ("runs", task), ("verify", ended.bundle), ("policy", "show", task)):
        assert taskcell(*argv)

    # No resolver passes such a host name on, so only a guest that had been taken over could send it.
    client = fast_tasks.server.client
    view = client.get(task)
    denial = Denial(
        host=hostile("host"), port=443, phase="agent", why=hostile("why"), count=1, suggestion=hostile("rule")
    )
    print_ending(client, view, view.result.model_copy(update={"denied": (denial,)}), Terminal(as_json=False))
    printed = capsys.readouterr().out
    assert is_text(printed)
    assert spelt("host") in printed


def test_warnings_tables_and_the_servers_log_stay_text(capsys):
    terminal = Terminal(as_json=False)
    terminal.warn(hostile("warning"))
    terminal.table([(hostile("name"), hostile("address"))])
    printed = "".join(capsys.readouterr())
    assert is_text(printed)
    assert all(spelt(word) in printed for word in ("warning", "name", "address"))
    assert spelt("log") in RedactingFormatter().format(logging.makeLogRecord({"msg": hostile("log")}))


@pytest.mark.fast
def test_a_report_and_its_links_stay_text(fast_tasks, taskcell):
    report = shlex.quote(f"{hostile('report')} [a](gone%1b[2J%0a{FORGED.replace(' ', '%20')}.py#L1)")
    repo = fast_tasks.repo()
    assert "bad_citation" in taskcell("submit", "--repo", repo, "--report", "--command", f"echo {report}")
    plain = f"echo {shlex.quote(hostile('report'))}"
    assert spelt("report") in taskcell("submit", "--repo", repo, "--report", "--command", plain)


@pytest.mark.fast
def test_names_that_are_refused_or_found_in_a_repository_stay_text(fast_tasks, taskcell):
    bad = hostile("name")
    (fast_tasks.folder / "keys.yaml").write_text(json.dumps({bad: bad}))
    repo = fast_tasks.repo(BUGGY | {"taskcell.yaml": json.dumps({"check": "true", bad: bad})})
    for argv in (
        ("submit", "--repo", repo, "--command", "true"),
        ("submit", "-f", "keys.yaml"),
        ("image", "build", "keys.yaml"),
        ("policy", "check", "keys.yaml"),
    ):
        assert "name<b>" in taskcell(*argv, codes=(2,))
    plain = fast_tasks.repo()
    for argv in (("--allow", bad), ("--image", bad), ("--ref", bad)):
        taskcell("submit", "--repo", plain, "--command", "true", *argv, codes=(2,))
    for argv in (("show",), ("host", "drain"), ("image", "rm"), ("verify",), ("init",), ("replay",), ()):
        taskcell(*argv, bad, codes=(1, 2))

    manifest = {"name": bad, "scripts": {"test": bad}, "engines": {"node": bad}, "packageManager": bad}
    assert "check" in taskcell("init", "--print", fast_tasks.repo({"package.json": json.dumps(manifest)}))
