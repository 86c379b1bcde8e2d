"""A run's pages, on real runs. The model is scripted."""

import re
import shutil

import pytest
from playwright.sync_api import expect

from taskcell.core.errors import BadInput
from taskcell.proof import verify
from taskcell_api.scripted_model import Call, Say
from tests.support.browser import HOSTILE, PHONE, console_link, signed_in
from tests.support.commands import Commands
from tests.support.repos import FIX, git, make_repo
from tests.support.servers import eventually, running_server
from tests.support.tasks import Tasks, scripted

pytestmark = pytest.mark.fast

SPELT_OUT = (
    "<img src=x onerror=alert(1)></textarea><script>alert(2)</script>\\x1b]0;title\\x07\\x1b[2J\\u202e"
)
ONCE = "0" * 32


def bash(command):
    return Call("bash", command=command, description="A step")


def post(http, path, **fields):
    csrf = re.search(r'name="csrf" content="(\w+)"', http.get("/console/").text)[1]
    return http.post(path, json=fields, headers={"X-CSRF-Token": csrf})


def test_a_run_is_watched_reviewed_accepted_and_followed_up(fast_tasks, browse):
    repo = fast_tasks.repo({"calc.py": "def add(a, b):\n    return a - b\n", "note": HOSTILE})
    steps = (
        bash("cat note"),
        bash(FIX),
        bash("cp note '<img src=x>'"),
        Say(f"Done. {HOSTILE}"),
        Say("Again."),
    )
    policy = fast_tasks.policy(tools=[{"ask": "bash", "match": "sed*"}])
    with scripted(*steps) as (model, flags, key):
        flags += ("--policy", policy, "--detach", "--json")
        task = fast_tasks.taskcell("submit", f"Fix {HOSTILE}", "--repo", repo, *flags, env=key).json["task"]
        page = browse(console_link(fast_tasks.taskcell, key))
        page.goto(f"/console/tasks/{task}")

        expect(page.locator("#waiting")).to_contain_text(FIX)
        expect(page.locator("#verdict")).to_contain_text("agent phase")
        expect(page.get_by_role("link", name="Open a terminal")).to_be_visible()
        call = page.locator("#conversation .call", has_text="cat note")
        call.locator("summary strong").click()
        expect(call.locator("pre").last).to_contain_text(SPELT_OUT)
        expect(call.locator(".source").first).to_have_text("host")
        page.get_by_role("button", name="Allow once").click()

        expect(page.locator("#verdict")).to_contain_text("no_checks")
        expect(page.locator("#verification")).to_contain_text("The bundle verifies")
        expect(page.locator("#conversation .reply")).to_contain_text(f"Done. {SPELT_OUT}")
        expect(call.locator("pre").last).to_be_visible()  # no refresh folded it
        expect(page.locator("#change .added")).to_have_text([f"+{SPELT_OUT}", "+    return a + b"])
        expect(page.locator("#change summary code")).to_have_text(["<img src=x>", "calc.py"])
        expect(page.locator("#approvals")).to_contain_text("via console")
        assert page.locator("main img").count() == 0

        with page.expect_download() as download:
            page.get_by_role("link", name="Download the bundle").click()
        assert verify(download.value.path(), fast_tasks.server.client.key().encode()).trusted

        page.get_by_text("Accept…").click()
        page.get_by_role("button", name="Accept and deliver").click()
        expect(page.locator(".accepted")).to_contain_text("no proof")
        assert "a + b" in git(repo, "show", f"taskcell/{task}:calc.py")

        page.get_by_text("Follow up…").click()
        page.get_by_label("What should it do next?").fill("Look once more")
        page.get_by_label("Fork").check()
        page.get_by_role("button", name="Start the follow-up").click()
        expect(page.locator("#about")).to_contain_text(f"forks run {task}-1")
        expect(page.locator("#conversation .reply")).to_contain_text("Again.")
        expect(page.locator("#verification")).to_contain_text("The bundle verifies")
        assert "Done." in str(model.requests[-1].body)


def test_a_run_is_cancelled_from_a_phone(fast_tasks, browse):
    flags = ("--command", f"sleep 600 # {'long' * 100}", "--detach", "--json")
    task = fast_tasks.taskcell("submit", "--repo", fast_tasks.repo(), *flags).json["task"]
    page = browse(console_link(fast_tasks.taskcell), **PHONE)
    page.goto(f"/console/tasks/{task}")
    page.get_by_role("button", name="Cancel the task").click()
    expect(page.locator("#verdict .reasons")).to_contain_text("cancelled")
    expect(page.locator("#cancel")).to_have_count(0)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["viewport"]["width"]


@pytest.fixture
def own_tasks(namespace_driver, tmp_path):
    """For a test that removes every bundle."""
    with running_server(tmp_path / "server") as server:
        yield Tasks(server, tmp_path)


def test_a_bundle_that_is_changed_swapped_or_removed_says_so(own_tasks):
    ended, other = (own_tasks.run(own_tasks.repo(), "--command", f"{FIX}; echo said") for _ in "ab")
    bundle, here = (
        own_tasks.server.home.bundle(ended.result["run"]),
        f"/console/tasks/{ended.result['task']}",
    )
    with signed_in(console_link(own_tasks.taskcell)) as http:
        assert "The bundle verifies" in http.get(f"{here}/verification").text
        assert http.get(f"{here}/live").headers["live"] == "done"
        assert "said" in http.get(f"{here}/conversation?page=99").text
        assert "a + b" in http.get(f"{here}/change/1").text
        assert http.get(f"{here}/patch").content == (bundle / "change.patch").read_bytes()
        checked = ended.entries("command.finished")[-1].seq
        assert "Download result.output" in http.get(f"{here}/log/{checked}").text
        assert f"/log/{checked}?" in http.get(f"{here}/log?about=command").text
        for missing in ("/log/99999", "/change/2", "?run=nosuch-1"):
            assert http.get(here + missing).status_code == 404
        assert post(http, f"{here}/follow-up", kind="fork", prompt=" ", once=ONCE).status_code in (400, 422)

        output = bundle / "blobs" / ended.logged("command.finished")[-1]["result"]["output"]
        for text in ("forged", "said"):
            output.chmod(0o600)
            output.write_text(f"{text}\n")
            assert f">{text}\n</pre>" in http.get(f"{here}/conversation").text
            assert ("The bundle verifies" in http.get(f"{here}/verification").text) == (text == "said")

        log = bundle / "log.jsonl"
        log.write_bytes(log.read_bytes().replace(b'{"seq":3,"time":"2', b'{"seq":3,"time":"x'))
        assert "log.jsonl was changed" in http.get(f"{here}/verification").text
        assert "line 4 of the log is damaged" in http.get(f"{here}/live").text

        (bundle / "verdict.json").write_text("{}")
        assert "records alone" in http.get(here).text

        shutil.rmtree(bundle)
        assert "does not verify" in http.get(f"{here}/verification").text
        shutil.copytree(other.bundle, bundle)
        assert "bundle is stored in its place" in http.get(f"{here}/verification").text

        assert own_tasks.taskcell("gc", "--bundles-older-than", "0s").code == 0
        removed = http.get(here).text
        assert "was removed" in removed
        assert "no_checks" in removed
        assert "Download the bundle" not in removed


@pytest.mark.long
def test_a_fleets_run_is_read_live_then_from_the_bucket_and_followed_up(fleet, tmp_path):
    taskcell, repo = Commands(fleet.env(tmp_path / "home"), tmp_path), make_repo(tmp_path / "repo")
    sandbox = taskcell("sandbox", "create", "--repo", repo, "--json").json["id"]
    here = f"/console/tasks/{sandbox}"
    assert taskcell("sandbox", "exec", sandbox, "--", "expr", "40000", "+", "2").code == 0
    with signed_in(console_link(taskcell)) as http:
        live = http.get(f"{here}/live")
        assert "40002" in live.text
        eventually(lambda: http.get(http.get(f"{here}/live").headers["live-next"]).status_code == 204)
        assert taskcell("sandbox", "rm", sandbox).code == 0

        flags = ("--command", "echo more >> calc.py", "--check", "true", "--json")
        here = f"/console/tasks/{taskcell('submit', '--repo', repo, *flags).json['task']}"
        assert "+more" in http.get(here).text
        assert "The bundle verifies" in http.get(f"{here}/verification").text
        first, again = (
            post(http, f"{here}/follow-up", kind="resume", prompt="Go on", once=ONCE) for _ in "ab"
        )
        assert first.status_code == 201, first.text
        assert again.json()["id"] == first.json()["id"]
        assert taskcell("wait", first.json()["id"]).code == 0
        assert http.get(f"/console/tasks/{first.json()['id']}/change/1").text.count("+more") == 2


@pytest.mark.long
def test_a_page_offers_only_what_its_viewer_may_do(fleet, tmp_path):
    taskcell, repo = Commands(fleet.env(tmp_path / "home"), tmp_path), make_repo(tmp_path / "repo")
    policy, forge = tmp_path / "policy.yaml", {"GITHUB_TOKEN": "not-a-real-token"}
    policy.write_text("secrets: [{env: GITHUB_TOKEN, hosts: [api.example.com]}]")
    flags = (
        "--command",
        FIX,
        "--check",
        "false",
        "--attempts",
        "2",
        "--policy",
        policy,
        "--detach",
        "--json",
    )
    task = taskcell("submit", "--repo", repo, *flags, env=forge).json["task"]
    here = f"/console/tasks/{task}"

    def session(name, scopes):
        token = taskcell("token", "create", name, "--person", "--scope", scopes).out.strip()
        return signed_in(console_link(taskcell, {"TASKCELL_TOKEN": token, **forge}))

    with signed_in(console_link(taskcell)) as http:
        assert "Attempt 2" in http.get(here).text
        assert taskcell("wait", task).code == 3
        assert all(text in http.get(here).text for text in ("Deciding run", ", chosen", "Accept and deliver"))
        runs = [http.get(f"{here}?run={task}-{number}").text for number in (1, 2, 3)]
        assert sum("Follow up…" in page for page in runs) == 2  # the chosen and the deciding run
    with session("reader", "read") as http:
        page = http.get(here).text
        assert "Accepting needs the scope approve" in page
        assert "Following up needs the scope submit" in page
        assert post(http, f"{here}/follow-up", kind="fork", prompt="Go on", once="1" * 32).status_code == 403
    with session("colleague", "read,submit") as http:
        refusal = post(http, f"{here}/follow-up", kind="fork", prompt="Go on", once="2" * 32)
        assert "would send your GITHUB_TOKEN" in refusal.json()["detail"]
    token = taskcell("token", "create", "another", "--person").out.strip()
    assert "would send your" in taskcell("fork", task, "Go on", env={"TASKCELL_TOKEN": token}).err
    with pytest.raises(BadInput, match="would send your"):
        fleet.client(token).fork(task, "Go on")
