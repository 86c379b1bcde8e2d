"""Approvals, the policy and the fleet's page, with real held requests. Guests are in namespaces."""

import re
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect
from sqlmodel import Session

from taskcell.core.errors import Conflict
from taskcell.core.task import TaskSpec
from taskcell.fleet.database import sqlite_engine
from taskcell.fleet.tables.runs import HostRow
from taskcell.policy.document import Policy
from tests.support.browser import HOSTILE, PHONE, console_link, signed_in
from tests.support.commands import Commands
from tests.support.origins import serving
from tests.support.projects import Api, ok
from tests.support.repos import BUGGY, make_repo
from tests.support.servers import eventually, running_server

pytestmark = pytest.mark.fast

# Whatever is at the middle of a card's first button, as soon as the list has changed.
TAP_AT_ONCE = """() => document.querySelector("main").addEventListener("refreshed", () => setTimeout(() => {
    const button = document.querySelector(".approval button");
    const box = button.getBoundingClientRect();
    const under = document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
    window.tapped = under === button ? "the button" : under && "something else";
}), { once: true })"""


@pytest.fixture
def origin():
    with serving() as origin:
        yield origin


def asking(origin, **rule):
    return Policy(network={"rules": [{"ask": "api.test", "to": origin.to, "paths": ["/**"], **rule}]})


@contextmanager
def running(client, repo, command, policy):
    task = client.submit(TaskSpec(repo=str(repo), command=f"{command}; sleep 600"), policy=policy).id
    try:
        yield task
    finally:
        client.cancel(task)
        client.wait(task)


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth") <= PHONE["viewport"]["width"]


def test_a_person_answers_on_a_phone_and_edits_the_policy(fast_tasks, browse, origin):
    client, long_path = fast_tasks.server.client, "/" + "x" * 300
    fetch = "curl -s http://api.test"
    command = (
        f": '{HOSTILE}'; curl -s http://denied.test; {fetch}/no & {fetch}/once; wait; {fetch}{long_path}"
    )
    with running(client, fast_tasks.repo(), command, asking(origin, approver="human")) as task:
        page = browse(console_link(fast_tasks.taskcell), **PHONE)
        page.goto("/console/approvals")
        cards = page.locator(".approval")
        expect(cards).to_have_count(2)
        expect(page).to_have_title(re.compile(r"^\(2\) Approvals"))
        expect(cards.first).to_contain_text(
            re.compile(r"Time left \d+:\d\d.*ask: api.test.*<img src=x", re.S)
        )
        assert cards.first.get_by_role("button").first.bounding_box()["height"] >= 44

        page.evaluate(TAP_AT_ONCE)
        rejected = cards.filter(has_text="GET api.test:80/no")
        its_page = rejected.get_attribute("data-link")
        rejected.get_by_role("button", name="Reject").tap()
        assert page.wait_for_function("() => window.tapped").json_value() == "something else"
        expect(page.locator("#answered")).to_contain_text("Rejected. The log names")
        cards.get_by_role("button", name="Allow once").tap()

        cards.filter(has_text=long_path).get_by_role("link", name="Send a request?").tap()
        expect(page.get_by_role("heading", name="Approval", exact=True)).to_be_visible()
        assert fits(page)
        page.get_by_role("button", name="Allow for this task").press("Enter")
        expect(page.locator("#ending")).to_contain_text("Allowed for this task")
        page.goto(its_page)
        expect(page.locator("#ending")).to_contain_text(re.compile("Rejected.*a person, via console", re.S))
        eventually(lambda: [request.target for request in origin.requests] == ["/once", long_path])

        page.goto(f"/console/tasks/{task}/policy")
        editor, problem = page.get_by_label("The whole policy"), page.locator("form .problem")
        assert fits(page)
        page.get_by_role("button", name="Add this rule").tap()
        expect(page.locator("#version")).to_have_text("version 3")
        expect(page.locator(".denial").first).to_contain_text(re.compile("denied.test:80.*added", re.S))
        text = editor.input_value()
        editor.fill(wrong := text.replace("enforcement: any", "enforcement: some"))
        page.get_by_role("button", name="Apply").tap()
        expect(problem).to_contain_text("policy, line 2: enforcement")
        assert editor.input_value() == wrong
        assert page.evaluate("getSelection().toString()") == "enforcement: some"
        editor.fill(text.replace("timeout: 10m", "timeout: 1h"))
        page.get_by_role("button", name="Apply").tap()
        expect(page.locator("#version")).to_have_text("version 4")
        policy = client.policy(task).policy
        assert (policy.approvals.timeout, len(policy.grants), len(policy.network.rules)) == (3600, 1, 2)

        client.set_policy(task, policy.allowing(["other.test"]), replaces=4)
        page.get_by_role("button", name="Apply").tap()
        expect(problem).to_contain_text("version 4, and version 5 is in force")
        expect(page.locator("#stale")).to_be_visible()

    decided = (entry.data["resolution"] for entry in client.events(task) if entry.type == "approval.decided")
    answers = [
        (it["choice"], it["principal"]["kind"], it["channel"]) for it in (d["answer"] for d in decided)
    ]
    assert answers == [(choice, "person", "console") for choice in ("reject", "once", "task")]
    page.reload()
    expect(editor).not_to_be_editable()
    expect(page.locator("main")).to_contain_text(re.compile("its policy is final.*denied.test:80", re.S))
    page.get_by_role("link", name="Fleet").tap()
    expect(page.locator("#outcomes .plot .needs_review").last).to_be_attached()
    expect(page.locator(".host")).to_contain_text("ready")
    assert fits(page)


@pytest.mark.long
def test_an_admin_drains_a_host_and_a_hosts_name_stays_text(namespace_driver, browse, tmp_path):
    with running_server(tmp_path) as server:
        engine = sqlite_engine(server.home.root / "records" / "tasks.db")
        with Session(engine) as db, db.begin():
            db.add(HostRow(id="odd", name=HOSTILE, isolation=HOSTILE, max_runs=1, lease_expires=2**33))
        engine.dispose()
        page = browse(console_link(Commands(server.env, tmp_path)))
        page.goto("/console/fleet?span=7d")
        host = page.locator("#host-odd")
        expect(host.get_by_role("heading")).to_contain_text("<img src=x onerror=alert(1)>")
        expect(page.locator("#outcomes")).to_contain_text("No task finished")
        host.get_by_role("button", name="Drain").click()
        expect(host.locator(".badge")).to_have_text("drained")
        assert server.client.hosts.get("odd").state == "drained"
        host.get_by_role("button", name="Resume").click()
        expect(host.locator(".badge")).to_have_text("ready")


@pytest.mark.long
def test_the_pages_follow_a_task_from_the_queue_to_an_approval_that_ran_out(
    namespace_driver, origin, tmp_path
):
    policy = Policy(network=asking(origin).network, approvals={"timeout": 0.2})
    with running_server(tmp_path) as server, signed_in(console_link(Commands(server.env, tmp_path))) as http:
        client, live = server.client, {"x-live": "1"}
        client.hosts.drain("local")
        with running(client, make_repo(tmp_path / "repo", BUGGY), "curl http://api.test/a", policy) as task:
            page = http.get(f"/console/tasks/{task}/policy").text
            assert "The task is queued" in page
            assert "Queued now</dt><dd><strong>1<" in http.get("/console/fleet?span=1h").text
            client.hosts.resume("local")
            [decided] = eventually(
                lambda: [it for it in client.events(task) if it.type == "approval.decided"]
            )
            news = re.search(r'data-live="([^"]+/policy[^"]+)"', page)[1]
            assert http.get(news, headers=live).headers["live"] == "reload"
            ended = http.get(f"/console/approvals/{decided.data['resolution']['approval']}?task={task}")
            assert re.search("Refused without an answer.*nobody answered within 0.2s", ended.text, re.S)
            following = http.get("/console/approvals", headers=live).headers["live-next"]
            assert http.get(following, headers=live).status_code == 204


@pytest.mark.long
def test_on_a_fleet_each_member_is_offered_what_the_api_would_allow(fleet, origin, tmp_path):
    def console(member):
        return signed_in(console_link(Commands(fleet.env(tmp_path, member.token), tmp_path)))

    def buttons(page):
        return re.findall(r'/answer"[^>]*"action-\w+">([^<]+)', page.text)

    with Api(fleet.urls, fleet.admin, tmp_path) as api:
        project = api.project(separate_approver=True)
        policy = asking(origin, approver="human").model_dump(mode="json")
        api.store(project, "/policies/asking", policy=policy)
        ada, bo = api.member(project), api.member(project, "bo")
        spec = {"repo": ada.upload(make_repo(tmp_path / "repo", BUGGY)), "command": "curl http://api.test/a"}
        task = ok(ada("POST", "/tasks", {"spec": spec, "stored_policy": "asking"}))["id"]
        [held] = eventually(lambda: ok(ada("GET", "/approvals"))["approvals"], every=0.3)
        link = f"/console/approvals/{held['id']}?task={task}"
        everything = ["Allow once", "Allow for this task", "Reject"]
        for member, offered, said in (
            (ada, ["Reject"], "keeps submitters from approving"),
            (api.member(project, "bot", kind="machine"), ["Reject"], "Only a person"),
            (api.member(project, "reader", ["read"]), [], "needs the scope approve"),
            (api.member(project, "approver", ["approve"]), everything, "GET api.test:80/a"),
            (api.member(api.project(), "stranger"), [], "Nothing waits"),
        ):
            with console(member) as http:
                page = http.get("/console/approvals")
                assert (buttons(page), said in page.text) == (offered, True)
                assert ("curl http" in page.text) == ("Nothing" not in said and offered != everything)
        with console(bo) as http, bo.client() as client:
            page = http.get("/console/fleet").text
            assert "Project <bdi>" in page
            assert re.search(r"Running now</dt><dd><strong>1<", page)
            assert "host-" not in page
            assert http.get("/console/fleet/hosts").status_code == 403
            with pytest.raises(Conflict, match="version 1 is in force"):
                client.set_policy(task, client.policy(task).policy, replaces=2)
            http.headers["x-csrf-token"] = re.search(r'name="csrf" content="(.+?)"', page)[1]
            ok(http.post(f"/v1/approvals/{held['id']}/answer", json={"choice": "once", "channel": "console"}))
            ada.wait(task)
            assert "bo, a person, via console" in http.get(link).text
            assert http.get(link.partition("?")[0]).status_code == 404
