"""One task's whole life in real Chromium, with real dsh and a scripted model."""

import re

from playwright.sync_api import expect

from taskcell.policy.document import Policy
from taskcell_api.scripted_model import Call, Say, ScriptedModel
from tests.support.browser import console_link
from tests.support.dsh import KEY
from tests.support.lanes import long_in_a_vm
from tests.support.origins import serving
from tests.support.repos import FIX, PYTEST, branches


@long_in_a_vm()
def test_a_task_is_submitted_watched_approved_entered_and_read(tasks, browse):
    repo = tasks.repo()
    script = [
        Call("bash", command=FIX, description="Fix the operator"),
        Call("bash", command="curl -s http://docs.test/add", description="Read the specification"),
        Say("`add` subtracted its arguments. It now adds them."),
    ]
    with serving() as origin, ScriptedModel(script) as model:
        rule = {"ask": "docs.test", "to": origin.to, "paths": ["/**"], "approver": "human"}
        tasks.server.client.policies.set("careful", Policy(network={"rules": [rule]}))
        page = browse(console_link(tasks.taskcell, env={"DEEPSEEK_API_KEY": KEY}))

        page.get_by_role("link", name="New task").click()
        for folded in ("model, attempts, command", "network, policy, time"):
            page.get_by_text(folded).click()
        fields = {"prompt": "Fix add() so that its test passes", "repo": str(repo), "check": PYTEST}
        for name, text in (fields | {"model_url": model.url(), "stored_policy": "careful"}).items():
            page.locator(f"#{name}").fill(text)
        page.get_by_role("button", name="Submit the task").click()

        expect(page.locator("#conversation")).to_contain_text(FIX, timeout=600_000)
        expect(page.locator("#waiting")).to_contain_text("GET docs.test:80/add")
        assert origin.requests == []

        shell = page.context.new_page()
        shell.goto(page.get_by_role("link", name="Open a terminal").get_attribute("href"))
        shell.get_by_role("button", name="Open a shell").click()
        expect(shell.locator("#screen")).to_contain_text("$")
        shell.keyboard.type("cat calc.py\n")
        expect(shell.locator("#screen")).to_contain_text("return a + b")
        shell.close()

        page.get_by_role("button", name="Allow once").click()
        expect(page.locator("#verification")).to_contain_text("The bundle verifies")
        expect(page.locator("#verdict")).to_contain_text("Proven")
        expect(page.locator("#change .added")).to_have_text("+    return a + b")
        expect(page.locator("#approvals")).to_contain_text(re.compile("a person, via console"))
        assert [request.target for request in origin.requests] == ["/add"]

    assert f"taskcell/{page.url.rpartition('/')[2]}" in branches(repo)
    tasks.server.client.policies.remove("careful")
