"""Browser sessions on a fleet."""

import pytest
from pydantic import SecretStr
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from taskcell_api.client import Client
from tests.support.browser import HOSTILE, PHONE
from tests.support.commands import Commands
from tests.support.cookies import Browser
from tests.support.fronts import TlsFront
from tests.support.projects import ok, refusal
from tests.support.servers import eventually

pytestmark = pytest.mark.fast


def link_of(member):
    return ok(member("POST", "/console-links", {"origin": member.api.urls[0]}))["url"]


def test_a_link_works_once_and_not_from_another_sites_page(api):
    link = link_of(api.member(api.project()))
    stranger, path = Browser(api.urls[0]), link.removeprefix(api.urls[0])
    assert (
        stranger.ask("GET", path, sec_fetch_site="cross-site", sec_fetch_dest="document").status_code == 403
    )
    refusal(stranger.ask("GET", "/v1/caller", cookie=f"taskcell={path.partition('=')[2]}"), 401)
    Browser.at(link)
    again = stranger.ask("GET", path, via=api.urls[1])
    assert (again.status_code, "has been used" in again.text) == (401, True)


def test_a_session_is_its_tokens_equal_on_every_node_until_it_is_signed_out(api):
    ada = api.member(api.project(), scopes=["read"], kind="machine")
    browser, other = Browser.of(ada), Browser.of(ada)
    assert ok(browser.ask("GET", "/v1/caller", via=api.urls[1])) == ok(ada("GET", "/caller"))
    assert "scope submit" in refusal(browser.ask("POST", "/v1/tasks", {}), 403)
    for outlasting in ("/v1/tokens", "/v1/console-links"):
        assert "command line" in refusal(browser.ask("POST", outlasting, {}), 403)
    refusal(browser.ask("POST", "/console/sign-in"), 422)
    for wrong in (other.csrf, "é".encode()):
        assert "CSRF" in refusal(browser.ask("POST", "/console/sign-out", x_csrf_token=wrong), 403)
    assert browser.ask("POST", "/console/sign-out", via=api.urls[1]).status_code == 204
    assert "has ended" in refusal(browser.ask("GET", "/v1/caller"), 401)
    ok(other.ask("GET", "/v1/caller"))


def test_a_link_needs_an_origin_and_carries_only_what_its_maker_may_send(api):
    project, origin = api.project(), {"origin": api.urls[0]}
    ada, reader = api.member(project), api.member(project, scopes=["read"])
    for body in ({}, {"origin": "https://a.test/path"}, {"origin": "javascript:0"}, origin | {"port": 8400}):
        assert "origin" in refusal(ada("POST", "/console-links", body), 422)
    refusal(ada("POST", "/console-links", origin | {"settings": {"HTTPS_PROXY": "http://a.test"}}), 403)
    keyed = origin | {"credentials": {"A_KEY": "made-up"}}
    assert [ok(each("POST", "/console-links", keyed))["carries"] for each in (ada, reader)] == [["A_KEY"], []]


def test_another_site_may_link_to_a_page_and_to_nothing_else(api):
    browser = Browser.of(api.member(api.project()))
    for path, destination, status in (
        ("/console/approvals", "document", 200),
        ("/console/approvals", "iframe", 403),
        ("/v1/tasks", "document", 403),
    ):
        answer = browser.ask("GET", path, sec_fetch_site="cross-site", sec_fetch_dest=destination)
        assert answer.status_code == status


def test_every_answer_has_the_headers_and_an_error_under_the_console_is_a_page(api):
    browser, stranger = Browser.of(api.member(api.project())), Browser(api.urls[0])
    missing = browser.ask("GET", "/console/tasks/nosuchtask")
    assert (missing.status_code, missing.headers["content-type"]) == (404, "text/html; charset=utf-8")
    assert "here is no task" in missing.text
    data = [browser.ask("GET", "/v1/tasks"), stranger.ask("GET", "/v1/tasks"), stranger.ask("GET", "/")]
    for answer in (missing, stranger.ask("GET", "/console/"), *data):
        policy = answer.headers["content-security-policy"]
        assert policy.startswith("default-src 'none'; base-uri 'none'; frame-ancestors 'none'")
        assert ("unsafe" in policy, "sandbox" in policy) == (False, answer in data)
        assert answer.headers["x-content-type-options"] == "nosniff"
        assert answer.headers["cache-control"] == "no-store"


def test_behind_a_proxy_that_ends_tls_the_cookie_is_secure_and_changes_get_through(fast_server, tmp_path):
    token = SecretStr(fast_server.client.create_token("remote", "machine").token)
    with (
        TlsFront(tmp_path, fast_server.place.address) as front,
        Client(fast_server.home, token=token, url=front.url, ca=front.ca) as client,
    ):
        browser = Browser.at(client.console_link().url)
        assert browser.cookie.startswith("__Host-taskcell=")
        assert {"HttpOnly", "Secure", "Path=/"} < set(browser.entered.headers["set-cookie"].split("; "))
        refusal(browser.ask("GET", "/v1/caller", cookie=browser.cookie.removeprefix("__Host-")), 401)
        refusal(browser.ask("POST", "/console/sign-out", origin=front.url.replace("https", "http")), 403)
        assert browser.ask("POST", "/console/sign-out", host="node.internal:8080").status_code == 204


@pytest.mark.long
def test_a_visit_ends_when_its_session_is_signed_out(api):
    ada = api.member(api.project())
    browser = Browser.of(ada)
    with ada.sandbox() as sandbox:
        url = f"ws{browser.origin.removeprefix('http')}/v1/tasks/{sandbox.id}/visit"
        headers = {"Cookie": browser.cookie, "Origin": browser.origin}
        with connect(url, additional_headers=headers, proxy=None) as visit:
            visit.send('{"kind": "exec", "command": "sleep 600"}')
            visit.recv(120)
            browser.ask("POST", "/console/sign-out")
            assert b"session has ended" in visit.recv(120)
            with pytest.raises(ConnectionClosed):
                visit.recv(120)


def test_a_phone_signs_in_with_a_token_and_stays_on_the_page_that_it_asked_for(api, browse):
    ada, asked = api.member(api.project()), f"{api.urls[0]}/console/tasks"
    page = browse(asked, **PHONE)
    for typed, said in ((HOSTILE, "not a token"), ("taskcell_wrong", "unknown, expired or revoked")):
        page.get_by_label("Token").fill(typed)
        page.keyboard.press("Enter")
        page.get_by_role("alert").filter(has_text=said).wait_for()
    page.get_by_label("Token").fill(f" {ada.token} ")
    page.keyboard.press("Enter")
    page.locator(".who", has_text="ada").wait_for()
    assert page.url == asked
    [cookie] = page.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"], ada.token in cookie["value"]) == (True, "Lax", False)


@pytest.mark.long
def test_the_command_signs_a_real_browser_in_to_a_fleet(api, fleet, chromium, tmp_path):
    opener, opened = tmp_path / "browser", tmp_path / "opened"
    opener.write_text(f'#!/bin/sh\necho "$1" > {opened}\n')
    opener.chmod(0o755)
    taskcell = Commands(fleet.env(tmp_path / "home", api.member(api.project()).token), tmp_path)
    assert "leave out --port" in taskcell("console", "--port", "8400").err
    with (
        chromium.new_context() as context,
        taskcell.start("console", env={"BROWSER": str(opener)}) as process,
    ):
        page = context.new_page()
        assert page.goto(eventually(lambda: opened.exists() and opened.read_text().strip())).status == 200
        assert page.url == f"{fleet.url}/console/"
        assert taskcell.finish(process).out == f"Opened {page.url} in your browser.\n"
