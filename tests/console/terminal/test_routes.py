"""A real shell, in real Chromium."""

import pytest
from playwright.sync_api import expect

from taskcell.proof import read_blob
from tests.support.browser import PHONE, console_link
from tests.support.commands import Commands
from tests.support.lanes import long_in_a_vm
from tests.support.sandboxes import open_sandbox

PASTE = """(field, text) => {
  const clipboardData = new DataTransfer();
  clipboardData.setData("text/plain", text);
  field.dispatchEvent(new ClipboardEvent("paste", { clipboardData, cancelable: true }));
}"""
OPENS = """(url) => new Promise((resolve) => {
  Object.assign(new WebSocket(url), { onopen: () => resolve(true), onerror: () => resolve(false) });
})"""


def open_shell(page, task):
    page.goto(f"/console/tasks/{task}/terminal")
    page.get_by_role("button", name="Open a shell").click()
    expect(page.locator("#screen")).to_contain_text("$")
    return page.locator("#screen")


def enter(page, line):
    page.keyboard.insert_text(line)
    page.keyboard.press("Enter")


@long_in_a_vm()
def test_a_person_works_in_a_shell_whose_output_stays_text_and_is_logged(tasks, browse):
    with open_sandbox(tasks, tasks.repo()) as sandbox:
        page = browse(console_link(tasks.taskcell))
        screen, keyboard = open_shell(page, sandbox.id), page.keyboard
        title = page.title()

        keyboard.type("echo $((6*7))x")
        for key in ("Backspace", "Enter", "ArrowUp", "1", "Enter"):
            keyboard.press(key)
        expect(screen.get_by_text("421", exact=True)).to_be_visible()

        enter(page, r"printf '\e]0;owned\a\e[31m<img src=x onerror=alert(%s)>\e[m\n' 1")
        expect(screen.get_by_text("<img src=x onerror=alert(1)>")).to_have_css("color", "rgb(244, 112, 103)")
        assert page.title() == title

        enter(page, r"printf '\e[6n\e[c\e[21t'; read -t .3 -n 1; echo answer=$?")
        expect(screen).to_contain_text("answer=142")  # it timed out

        page.locator("#keyboard").evaluate(PASTE, "echo pas''ted\x1b[201~\necho tw''o\n")
        expect(screen).to_contain_text("echo tw''o")
        expect(screen).not_to_contain_text("pasted")
        keyboard.press("Enter")
        expect(screen).to_contain_text("pasted[201~")

        enter(page, "yes fl''ood")
        expect(page.locator("#scrollback > div")).to_have_count(1000)
        keyboard.press("Control+c")
        expect(screen).to_contain_text("$")
        page.set_viewport_size({"width": 700, "height": 500})
        expect(screen.locator("> div")).to_have_count(16)
        enter(page, "clear; echo rows=$(tput lines)")
        expect(screen).to_contain_text("rows=16")

        keyboard.press("Shift+Tab")
        expect(page.locator("#keyboard")).not_to_be_focused()
        screen.click()
        enter(page, "exit 7")
        expect(page.get_by_text("The shell exited with code 7")).to_be_visible()

    expect(page.get_by_text("guest is gone")).to_be_visible()
    [started], [recording] = sandbox.ended.logged("visit.started"), sandbox.ended.logged("visit.terminal")
    assert (started["via"], started["principal"]["kind"]) == ("console", "person")
    assert b"421" in read_blob(sandbox.ended.bundle, recording["cast"])


@pytest.mark.fast
@pytest.mark.long
def test_a_phone_has_the_missing_keys_and_sees_a_pause_and_the_end(fast_tasks, browse):
    with open_sandbox(fast_tasks, None) as sandbox:
        page = browse(console_link(fast_tasks.taskcell), **PHONE)
        screen = open_shell(page, sandbox.id)
        enter(page, "echo sle''eping; sleep 999")
        expect(screen).to_contain_text("sleeping")
        page.get_by_role("button", name="Ctrl").tap()
        page.keyboard.insert_text("c")
        enter(page, "echo code=$?")
        expect(screen).to_contain_text("code=130")
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["viewport"]["width"]

        sandbox.typed.pause()
        page.get_by_role("button", name="Resume it").tap()
        expect(page.get_by_text("is paused")).to_be_hidden()
        page.get_by_role("button", name="Up").tap()
        page.keyboard.insert_text("\n")
        expect(screen).to_contain_text("code=0")
    expect(page.get_by_role("alert")).to_contain_text("The sandbox is closing.")


@pytest.mark.fast
@pytest.mark.long
def test_a_running_task_can_be_entered_until_its_agent_ends(fast_tasks, browse):
    waits = ("--command", "until [ -e go ]; do sleep .1; done", "--check", "test -e go", "--detach")
    task = fast_tasks.taskcell("submit", "--repo", fast_tasks.repo(), *waits).out.strip()
    page = browse(console_link(fast_tasks.taskcell))
    open_shell(page, task)
    enter(page, "touch go")
    expect(page.get_by_text("This task's guest is gone")).to_be_visible()
    expect(page.locator("#keyboard")).to_be_disabled()
    assert fast_tasks.server.client.wait(task).result.commit


@pytest.mark.fast
@pytest.mark.long
def test_on_a_fleet_it_needs_the_scope_of_a_visit_and_ends_with_its_token(fleet, browse, tmp_path):
    taskcell = Commands(fleet.env(tmp_path / "home"), tmp_path)
    admin = fleet.client()
    task = taskcell("sandbox", "create", "--json").json["id"]

    def link(name, *scopes):
        flags = [word for scope in scopes for word in ("--scope", scope)]
        made = taskcell("token", "create", name, "--machine", *flags, "--json").json
        return made, console_link(taskcell, {"TASKCELL_TOKEN": made["token"]})

    try:
        page = browse(link("onlooker", "read")[1])
        page.goto(f"/console/tasks/{task}/terminal")
        expect(page.get_by_text("You may not open a shell")).to_be_visible()
        assert page.evaluate(OPENS, page.url.replace("http", "ws") + "/socket") is False

        token, visitors = link("visitor", "read", "submit")
        page = browse(visitors)
        screen = open_shell(page, task)
        assert page.evaluate(OPENS, page.url.replace("http", "ws") + "/socket") is True
        enter(page, "yes fl''ood")
        expect(page.locator("#scrollback > div")).to_have_count(1000)
        page.keyboard.press("Control+c")
        expect(screen).to_contain_text("$")
        enter(page, "echo do''ne")
        expect(screen).to_contain_text("done")
        assert taskcell("token", "revoke", token["id"]).code == 0
        expect(page.locator("#said")).to_have_text("Disconnected")
    finally:
        admin.cancel(task)
