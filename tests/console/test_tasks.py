"""The inbox, the list and the form, on a server of their own so that its list starts empty."""

import re
import sqlite3
from contextlib import closing

import pytest
from playwright.sync_api import expect

from taskcell_api.scripted_model import Say, ScriptedModel
from tests.support.browser import HOSTILE, PHONE, console_link, signed_in
from tests.support.dsh import KEY
from tests.support.repos import FIX
from tests.support.servers import running_server
from tests.support.tasks import Tasks

pytestmark = pytest.mark.fast


@pytest.fixture
def own(namespace_driver, tmp_path):
    with running_server(tmp_path) as server:
        yield Tasks(server, tmp_path)


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= document.documentElement.clientWidth")


def test_a_task_goes_from_the_form_to_the_inbox_and_is_found_in_the_list(own, browse):
    client, repo = own.server.client, own.repo()
    page = browse(console_link(own.taskcell), **PHONE)
    expect(page.get_by_text("No tasks yet")).to_be_visible()
    inbox = page.context.new_page()
    inbox.goto("/console/")

    page.get_by_role("link", name="New task").click()
    prompt = f"Mend {HOSTILE} {'w' * 300}"
    page.get_by_label("Prompt").fill(prompt)
    page.get_by_label("Repository").fill(str(repo))
    page.get_by_role("button", name="Submit the task").click()
    expect(page.get_by_role("alert")).to_contain_text("DEEPSEEK_API_KEY is not set")
    expect(page.get_by_label("DEEPSEEK_API_KEY")).to_have_attribute("aria-invalid", "true")
    page.get_by_label("Command").fill(FIX)  # the refusal names it, which unfolds it
    expect(page.get_by_label("DEEPSEEK_API_KEY")).to_be_hidden()

    limits, limit = page.get_by_text("network, policy, time"), page.get_by_label("Time limit")
    limits.click()
    limit.fill("<i>soon")
    limits.click()
    page.get_by_role("button", name="Submit the task").click()
    expect(page.get_by_role("alert")).to_contain_text("“Time limit”: '<i>soon' is not a duration")
    expect(limit).to_have_attribute("aria-invalid", "true")
    assert fits(page)
    limit.fill("5m")
    limit.press("Enter")
    page.wait_for_url(re.compile(r"/console/tasks/\w+$"))
    [task] = client.list()
    assert (task.spec.prompt, task.spec.timeout, task.principal.kind) == (prompt, 300, "person")

    row = inbox.get_by_role("table", name="Needs review").locator("tbody tr")  # with no reload
    expect(row).to_contain_text("no checks")
    expect(row).to_contain_text(r"<script>alert(2)</script>\x1b]0;title\x07\x1b[2J\u202e")
    expect(row).to_contain_text(repo.name)
    assert re.fullmatch(r"[0-9ms]+", row.locator(".figure").first.inner_text())
    assert [each.id for each in client.list(unsettled=True, repository=str(repo))] == [task.id]
    assert list(client.list(state="running")) == []

    page.goto("/console/tasks")
    assert fits(page)
    page.get_by_label("Search").fill("onerror")
    page.get_by_label("Status").select_option("Needs review")
    page.get_by_label("Repository").select_option(repo.name)
    page.get_by_label("Search").press("Enter")
    expect(page.locator("tbody mark")).to_have_text("onerror")
    assert fits(page)
    assert page.locator("main img").count() == 0
    page.get_by_label("Status").select_option("PR")
    page.get_by_role("button", name="Apply").click()
    expect(page.get_by_text("No task matches")).to_be_visible()
    expect(page.get_by_label("Search")).to_have_value("onerror")

    with closing(sqlite3.connect(own.server.home.root / "records" / "tasks.db")) as db, db:
        db.execute("UPDATE run SET finished = finished - 8 * 86400")
    expect(inbox.get_by_role("link", name="Some older results were never settled")).to_be_visible()
    accept = page.request.put(
        f"/v1/tasks/{task.id}/acceptance",
        data={},
        headers={"x-csrf-token": page.locator("meta[name=csrf]").get_attribute("content")},
    )
    assert accept.ok, accept.text()
    expect(inbox.get_by_role("table", name="Recently finished")).to_contain_text("accepted")
    expect(inbox.locator(".empty")).to_contain_text("Nothing needs you")
    expect(inbox.locator(".empty a")).to_have_count(0)


def test_bad_filters_are_explained_a_repeat_is_one_task_and_scopes_decide_what_is_offered(fast_tasks):
    client, repo = fast_tasks.server.client, fast_tasks.repo()
    with signed_in(console_link(fast_tasks.taskcell, env={"OPENAI_API_KEY": KEY})) as http:
        for query, words in (
            ({"q": '">!'}, "The query has no letter or digit"),
            ({"status": "<b>"}, "There is no such status"),
            ({"cursor": "gone"}, "cursor is not known"),
            ({"repository": "a\0b"}, "Repository: "),
        ):
            answer = http.get("/console/tasks", params=query)
            assert answer.status_code == 422
            assert words in answer.text
            assert "<b>" not in answer.text
        assert (
            "<img src=x" not in http.get("/console/tasks", params={"submitter": HOSTILE, "q": HOSTILE}).text
        )

        form = http.get("/console/new").text
        assert ('name="deepseek_key"' in form, 'name="openai_key"' in form, KEY in form) == (
            True,
            False,
            False,
        )
        headers = {"x-csrf-token": re.search(r'name="csrf" content="(\w+)"', form)[1]}
        typed = {"nonce": "a" * 32, "repo": str(repo), "command": "true"}
        first, again = (http.post("/console/new", json=typed, headers=headers).json() for _ in range(2))
        assert first == again == {"id": client.wait(first["id"]).id}
        assert f'<option value="{repo}">' in http.get("/console/new").text

    token = client.create_token("ci", "machine", scopes=["submit"]).token
    with fast_tasks.server.http() as http:
        http.base_url, http.headers["authorization"] = "http://taskcell", f"Bearer {token}"
        landed = http.get("/console/", follow_redirects=True)
        assert (landed.status_code, landed.url.path) == (200, "/console/new")
        assert str(repo) not in landed.text
        assert http.get("/console/tasks").status_code == 403
        refused = http.post("/console/new", json=typed | {"nonce": "b" * 32})
        assert "Only an admin names a path" in refused.json()["detail"]


@pytest.mark.long
def test_a_key_typed_into_the_form_reaches_the_scripted_model_and_its_tokens_are_listed(own, browse):
    with ScriptedModel([Say("It subtracts.")]) as model:
        page = browse(console_link(own.taskcell))
        page.goto("/console/new")
        page.get_by_label("Prompt").fill("What does add do?")
        page.get_by_label("Repository").fill(str(own.repo()))
        page.get_by_label("Ask for a report").check()
        page.get_by_label("DEEPSEEK_API_KEY").fill(KEY)
        page.get_by_text("model, attempts, command").click()
        page.get_by_label("Model URL").fill(model.url())
        page.get_by_label("Prompt").press("Control+Enter")
        page.wait_for_url(re.compile(r"/console/tasks/\w+$"))
        page.goto("/console/tasks")
        expect(page.locator("tbody .status")).to_have_text("report")
    [task] = own.server.client.list()
    assert task.result.tokens.total > 0
    expect(page.locator("tbody tr")).to_contain_text(f"{task.result.tokens.total:,}")
