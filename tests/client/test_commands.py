"""The commands for running a fleet, through TLS. Most run in this process, which saves a start-up each."""

import io
import json
import sys

import pytest

from taskcell.fleet.records import Records
from taskcell.fleet.views import TaskPage
from taskcell_api.cli import grammar
from taskcell_api.cli.dispatch import dispatch
from tests.support.commands import Commands, Ran
from tests.support.fronts import Answer, problem, scripted_server
from tests.support.records import database, new_task
from tests.support.terminals import on_terminal

VALUE = "sk-made-up-0123456789"


@pytest.fixture
def run(monkeypatch, capsys, tmp_path):
    monkeypatch.setenv("TASKCELL_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("TASKCELL_TOKEN", "made-up")
    monkeypatch.chdir(tmp_path)

    def run(line, stdin=b"", url=None):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
        if url:
            monkeypatch.setenv("TASKCELL_URL", url)
        ran = Ran(dispatch(grammar.taskcell(), line.split()), *capsys.readouterr())
        assert "a bug in taskcell" not in ran.err
        return ran

    return run


@pytest.fixture
def taskcell(run, front, monkeypatch):
    for name, value in {"URL": front.url, "TOKEN": front.token, "CA": str(front.ca)}.items():
        monkeypatch.setenv(f"TASKCELL_{name}", value)
    return run


@pytest.mark.fast
def test_a_project_is_made_changed_in_part_and_changed_from_its_own_file(taskcell, tmp_path):
    assert "project create" in taskcell("project set web --max-runs 2").err
    assert (
        taskcell("project create web --max-runs 2 --max-memory 8GiB --repository https://forge.test/a").code
        == 0
    )
    assert taskcell("project create web --json").json["error"]["code"] == "conflict"
    changed = taskcell("project set web --max-runs none --separate-approver --json").json["settings"]
    kept = {"max_memory": 8 << 30, "repositories": ["https://forge.test/a"]}
    assert changed.items() >= (kept | {"max_runs": None, "separate_approver": True}).items()

    (tmp_path / "web.yaml").write_text(taskcell("project show web").out)
    assert "max_memory: 8GiB" in (tmp_path / "web.yaml").read_text()
    taskcell("project set web --repository none --no-separate-approver")
    assert taskcell("project set web -f web.yaml --json").json["settings"] == changed
    assert "separate approver" in taskcell("project list").out
    refused = taskcell("project set web --repository nonsense")
    assert (refused.code, "--repository" in refused.err) == (2, True)


@pytest.mark.fast
def test_a_token_gets_its_scopes_and_its_project(taskcell, monkeypatch):
    taskcell("project create scoped")
    token = taskcell("token create ci --machine --scope submit,read --project scoped").out.strip()
    assert "submit,read" in taskcell("token list --project scoped").out
    assert "--scope" in taskcell("token create ci --machine --scope write").err
    monkeypatch.setenv("TASKCELL_TOKEN", token)
    assert taskcell("whoami --json").json["scopes"] == ["submit", "read"]
    assert taskcell("project show").out.startswith("# project scoped")
    assert "needs the scope admin" in taskcell("host list").err


@pytest.mark.fast
@pytest.mark.parametrize(
    "piped", [f"{VALUE}\n".encode(), f"{VALUE}\r\n".encode("utf-16")], ids=["sh", "powershell"]
)
def test_a_secret_is_read_from_stdin_and_never_shown(taskcell, piped):
    shown = [
        taskcell("secret set MY_KEY --host api.test", stdin=piped),
        taskcell("secret list"),
        taskcell("secret rm MY_KEY --json"),
    ]
    assert all("api.test" in ran.out and VALUE not in ran.out + ran.err for ran in shown)
    assert taskcell("secret list --json").json == []


def test_a_secret_is_typed_unseen_on_a_terminal(tmp_path):
    with scripted_server(problem(403)) as server:
        commands = Commands({"TASKCELL_URL": server.url, "TASKCELL_TOKEN": "made-up"}, tmp_path)
        with on_terminal(commands, "secret", "set", "MY_KEY", "--host", "api.test") as screen:
            screen.expect("hidden")
            screen.type(f"{VALUE}\n")
            assert VALUE not in screen.finish().err
    assert json.loads(server.asked[0].body)["value"] == VALUE


@pytest.mark.parametrize(
    ("words", "stdin", "advice"),
    [
        (f"MY_KEY {VALUE}", "", "never one"),
        (f"MY_KEY --value={VALUE}", "", "never one"),
        (f"MY_KEY={VALUE}", "", "a variable's"),
        ("MY_KEY", " \n", "is empty"),
        ("MY_KEY", f"{VALUE}\nmore", "one line"),
        ("MY_KEY", VALUE * 5000, "at most 8192"),
    ],
    ids=["argument", "flag", "assignment", "empty", "two lines", "long"],
)
def test_a_misplaced_secret_is_neither_sent_nor_quoted(run, words, stdin, advice):
    with scripted_server(problem(500)) as server:
        refused = run(f"secret set {words} --host api.test", stdin.encode(), server.url)
    assert (refused.code, server.asked) == (2, [])
    assert advice in refused.err
    assert VALUE not in refused.err


@pytest.mark.fast
def test_a_stored_policy_comes_back_as_a_file_that_can_be_stored_again(taskcell, tmp_path):
    (file := tmp_path / "p.yaml").write_text("network: {rules: [{allow: api.test}]}")
    stored = taskcell("policy store narrow p.yaml --json").json["policy"]
    file.write_text(taskcell("policy get narrow").out)
    assert taskcell("policy store narrow p.yaml --json").json["policy"] == stored
    assert "narrow" in taskcell("policy list").out
    assert (taskcell("policy rm narrow").code, taskcell("policy get narrow").code) == (0, 2)


@pytest.mark.fast
def test_a_webhooks_secret_is_printed_alone_and_once(taskcell):
    taskcell("project create hooked")
    secret = taskcell("webhook add http://127.0.0.1:9/ --event run.finished --project hooked").out
    assert secret.startswith("whsec_")
    [webhook] = taskcell("webhook list --project hooked --json").json
    assert (webhook["events"], "secret" in webhook) == (["run.finished"], False)
    assert taskcell(f"webhook deliveries {webhook['id']} --json").json == []
    assert "removed" in taskcell(f"webhook rm {webhook['id']}").out


def host(state, sessions=0):
    named = {"id": "h1", "name": "w1", "version": "1", "isolation": "firecracker", "enforcement": "full"}
    amounts = {"capacity": {"runs": 4, "memory": 8 << 30}, "reserved": {"runs": sessions, "memory": 2 << 30}}
    return named | amounts | {"state": state, "sessions": sessions}


def test_hosts_are_listed_with_what_they_have_reserved(run):
    with scripted_server(Answer(body={"hosts": [host("ready", 1)]})) as server:
        row = run("host list", url=server.url).out.splitlines()[1]
    assert row.split()[:6] == ["h1", "w1", "ready", "1/4", "0", "2GiB/8GiB"]


@pytest.mark.parametrize(("state", "code"), [("drained", 0), ("lost", 1), ("ready", 1)])
def test_waiting_for_a_drain_fails_unless_the_host_drains(run, state, code):
    with scripted_server(Answer(body=host("draining", 2)), Answer(body=host(state))) as server:
        ran = run("host drain w1 --wait", url=server.url)
    assert (ran.code, f"w1 is {state}" in ran.out + ran.err) == (code, True)


def test_gc_goes_on_while_there_is_more_and_names_what_it_removed_before_a_failure(run):
    batches = [
        {"dry_run": False, "removed": [{"kind": "bundle", "name": name, "size": 1}], "more": True}
        for name in ("r1", "r2")
    ]
    with scripted_server(*(Answer(body=batch) for batch in batches), Answer(502)) as server:
        ran = run("gc --bundles-older-than 90d --json", url=server.url)
    assert (ran.code, len(server.asked)) == (1, 3)
    assert ran.err.startswith("removed bundle r1 (1B)\nremoved bundle r2 (1B)\n")
    assert json.loads(server.asked[0].body) == {"bundles_older_than": 90 * 86400, "dry_run": False}


@pytest.mark.parametrize("age", ["90", "3m", "3 M"])
def test_gc_removes_nothing_at_an_age_that_might_mean_days_or_months(run, age, monkeypatch):
    with scripted_server(problem(500)) as server:
        monkeypatch.setenv("TASKCELL_URL", server.url)
        code = dispatch(grammar.taskcell(), ["gc", "--bundles-older-than", age])
    assert (code, server.asked) == (2, [])


@pytest.mark.parametrize("body", [b"<html>", b"[]", b'{"tasks": [{"id": "a"}], "next": null}'])
def test_a_list_that_cannot_be_read_is_explained(run, body):
    with scripted_server(Answer(200, body)) as server:
        ran = run("list", url=server.url)
    assert ran.code == 1
    assert "not one that this version of taskcell can read" in ran.err


def test_the_list_follows_pages_only_when_asked_for_all(run, tmp_path):
    with database(tmp_path) as engine:
        views = [Records(engine).add(new_task()) for _ in range(2)]
    pages = [TaskPage(tasks=views[:1], next="more"), TaskPage(tasks=views[1:])]
    first, second = (Answer(200, page.model_dump_json().encode()) for page in pages)
    with scripted_server(first, first, second) as server:
        newest, every = run("list", url=server.url), run("list --all")
    assert (views[1].id in newest.out, "list --all" in newest.err) == (False, True)
    assert [line.split()[0] for line in every.out.splitlines()[1:]] == [view.id for view in views]
