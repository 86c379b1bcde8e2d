"""A local console is no more open than the local socket."""

import os
import socket
import subprocess
import time

import httpx
import pytest
from pydantic import SecretStr

from taskcell.core.errors import Conflict
from taskcell_api.cli.browser import open_in_browser
from taskcell_api.socket_owner import owner_of
from tests.support.browser import console_link
from tests.support.commands import Commands
from tests.support.cookies import Browser
from tests.support.fronts import Answer, scripted_server
from tests.support.ports import free_port
from tests.support.projects import NO_VM, ok, refusal
from tests.support.records import files_holding
from tests.support.servers import eventually, running_server

pytestmark = pytest.mark.fast

NOBODY = 65534
KEY = "made-up-console-key"


def curl(uid, *arguments):
    """The status, and then the body."""
    command = ["curl", "-qs", "--noproxy", "*", "-w", "%{stderr}%{http_code}", *arguments]
    done = subprocess.run(command, user=uid, cwd="/", capture_output=True, text=True, check=True)
    return int(done.stderr), done.stdout


def test_another_user_can_use_neither_a_stolen_link_nor_a_stolen_cookie(fast_server):
    link = fast_server.client.console_link().url
    assert curl(NOBODY, link)[0] == 403
    browser = Browser.at(link)  # so it was not spent
    for path in ("/v1/caller", "/v1/health", "/console/static/console.js"):
        asked = ("-H", f"Cookie: {browser.cookie}", browser.origin + path)
        status, body = curl(NOBODY, *asked)
        assert (status, "another user" in body) == (403, True)
        assert curl(os.geteuid(), *asked)[0] == 200


@pytest.mark.parametrize(("family", "address"), [("AF_INET", "127.0.0.1"), ("AF_INET6", "::ffff:127.0.0.1")])
def test_a_connection_has_an_owner_only_while_it_is_open(family, address):
    if family == "AF_INET6" and not os.path.exists("/proc/net/tcp6"):
        pytest.skip("this kernel has no IPv6")
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.socket(getattr(socket, family)) as peer:
        peer.connect((address, listener.getsockname()[1]))
        accepted, name = listener.accept()
        with accepted:
            assert owner_of(name, accepted.getsockname()) == os.geteuid()
            peer.close()
            assert owner_of(name, accepted.getsockname()) is None


def test_a_session_is_a_persons_only_if_it_was_asked_for_on_a_terminal(fast_server, tmp_path):
    def kind(link):
        return ok(Browser.at(link).ask("GET", "/v1/caller"))["principal"]["kind"]

    assert kind(console_link(Commands(fast_server.env, tmp_path))) == "person"
    assert kind(fast_server.client.console_link().url) == "machine"


def test_a_session_is_good_only_at_its_own_address(fast_server):
    browser = Browser.at(fast_server.client.console_link().url)
    assert not browser.origin.startswith("http://127.0.0.1:")
    assert {"HttpOnly", "SameSite=strict"} < set(browser.entered.headers["set-cookie"].split("; "))
    assert "taskcell console" in Browser(browser.origin).ask("GET", "/console/").text
    assert refusal(Browser(browser.origin).ask("GET", "/v1/caller"), 401)
    rebound = f"attacker.test:{browser.origin.rpartition(':')[2]}"
    assert "answers only as" in refusal(browser.ask("GET", "/v1/caller", host=rebound), 403)
    followed = browser.ask("GET", "/console/", sec_fetch_site="same-site", sec_fetch_dest="document")
    assert followed.status_code == 403

    port = free_port()
    other = Browser.at(fast_server.client.console_link(port=port).url)
    assert other.origin == f"http://127.0.0.1:{port}"
    moved = f"{other.cookie.partition('=')[0]}={browser.cookie.partition('=')[2]}"
    assert "another address" in refusal(other.ask("GET", "/v1/caller", cookie=moved), 401)
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(Conflict, match="another --port"):
        fast_server.client.console_link(port=taken.getsockname()[1])


def test_the_command_opens_a_browser_whose_session_carries_the_keys(fast_server, tmp_path):
    opener = tmp_path / "browser"
    opener.write_text(f'#!/bin/sh\necho "$1" > {tmp_path}/link\n')
    opener.chmod(0o755)
    ran = Commands(fast_server.env, tmp_path)("console", env={"BROWSER": str(opener), "GITHUB_TOKEN": KEY})
    link = (tmp_path / "link").read_text().strip()
    assert ran.out == f"Opened {link.partition('enter')[0]} in your browser.\n"
    assert "GITHUB_TOKEN" in ran.err
    assert "session is a machine's" in ran.err

    def submit(browser):
        policy = NO_VM | {"secrets": [{"env": "GITHUB_TOKEN", "hosts": ["api.test"]}]}
        return browser.ask("POST", "/v1/tasks", {"spec": {"sandbox": {}}, "policy": policy})

    browser = Browser.at(link)
    fast_server.client.wait(ok(submit(browser))["id"])
    assert "not set" in refusal(submit(Browser.at(fast_server.client.console_link().url)), 422)
    assert KEY not in browser.ask("GET", "/console/new").text
    assert files_holding(fast_server.home.root / "records", KEY.encode()) == []


def test_a_fleets_link_reaches_the_browser_but_not_its_arguments(tmp_path, monkeypatch):
    opener = tmp_path / "browser"
    opener.write_text(
        f"""#!/bin/sh
echo "$1" > {tmp_path}/arguments
(setpriv --reuid {NOBODY} curl -qsL --noproxy '*' -A stranger "$1"; curl -qsL --noproxy '*' -A owner "$1") &
"""
    )
    opener.chmod(0o755)
    monkeypatch.setenv("BROWSER", str(opener))
    with scripted_server(Answer()) as fleet:
        assert open_in_browser(f"{fleet.url}/console/enter?code=secret", secret=True)
        [asked] = eventually(lambda: fleet.asked)
    assert (asked.path, asked.headers["User-Agent"]) == ("/console/enter?code=secret", "owner")
    assert "secret" not in (tmp_path / "arguments").read_text()


def test_another_ports_page_can_neither_read_embed_nor_change_anything(fast_server, browse):
    page = browse(fast_server.client.console_link(port=free_port()).url)
    origin = page.url.partition("/console")[0]
    assert page.evaluate("document.cookie") == ""
    foreign = page.context.new_page()
    with scripted_server(Answer(200, b"<p>", {"Content-Type": "text/html"})) as site:
        foreign.goto(site.url)
        attempts = """async (origin) => {
            const ended = (target) => new Promise((done) => {
                for (const kind of ["load", "open", "error"]) target.addEventListener(kind, () => done(kind));
            });
            const sent = { method: "POST", mode: "no-cors", credentials: "include" };
            await fetch(origin + "/console/sign-out", sent).catch(() => {});
            const frame = Object.assign(document.createElement("iframe"), { src: origin + "/console/" });
            await ended(document.body.appendChild(frame));
            return [
                await fetch(origin + "/v1/tasks", { credentials: "include" }).catch(() => "error"),
                await ended(new WebSocket(origin.replace("http", "ws") + "/v1/tasks/0/visit")),
            ];
        }"""
        assert foreign.evaluate(attempts, origin) == ["error", "error"]
        assert not foreign.frames[1].url.startswith(origin)
    assert page.reload().status == 200
    page.locator(".who summary").click()
    page.get_by_role("button", name="Sign out").click()
    page.get_by_role("heading", name="Sign in").wait_for()
    assert page.context.cookies() == []


@pytest.mark.long
def test_the_server_stays_for_an_open_console_whose_sessions_end_with_it(tmp_path):
    with running_server(tmp_path, TASKCELL_IDLE="3s") as server, server.http() as http:
        port = free_port()
        browser = Browser.at(server.client.console_link({"A_KEY": SecretStr(KEY)}, port=port).url)
        time.sleep(5)
        assert "console" in refusal(http.post("/server/shutdown?if_idle=true"), 409)
        server.kill()
        with pytest.raises(httpx.ConnectError):
            browser.ask("GET", "/v1/caller")
        server.start()
        server.client.console_link(port=port)
        assert "has ended" in refusal(browser.ask("GET", "/v1/caller"), 401)
