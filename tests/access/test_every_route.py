"""Walks every route that the application has, so that a new one cannot be left unguarded."""

import re
import time
from dataclasses import dataclass
from functools import cache
from unittest.mock import Mock

import httpx
import pytest
from fastapi.routing import iter_route_contexts
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from taskcell.core.task import TaskSpec
from taskcell_api.server.app import create_app
from taskcell_api.server.guards import scopes
from tests.support.cookies import Browser
from tests.support.oci import shell_layer, write_layout
from tests.support.origins import serving
from tests.support.projects import MEMBER, Member, ok, refusal
from tests.support.repos import make_repo
from tests.support.servers import eventually

pytestmark = pytest.mark.fast

EVERY = sorted(
    (method, route.path)
    for route in iter_route_contexts(create_app(Mock()).routes)
    for method in route.methods or ["WEBSOCKET"]
)
ROUTES = [(method, path.removeprefix("/v1")) for method, path in EVERY if path.startswith("/v1/")]
PAGES = [route for route in EVERY if not route[1].startswith("/v1/")]
OPEN_PAGES = [("GET", "/"), ("GET", "/console"), ("GET", "/console/static/{name}")]
OPEN = [("GET", "/health"), ("GET", "/health/ready")]
GUARDED = [route for route in ROUTES if route not in OPEN]
BODIES = {
    "/approvals/{approval}/answer": {"choice": "once"},
    "/tasks/{task}/policy": {"policy": {}},
    "/tasks/{task}/acceptance": {},
    "/sandboxes/{task}/close": {"deliver": False},
}


def needed(method, path):
    """The rules as docs/access.md words them, and apart from the server's own table."""
    subject = path.split("/")[1]
    if subject in ("hosts", "webhooks", "gc") or (
        subject in ("projects", "secrets", "policies") and method != "GET"
    ):
        return set()
    if subject in ("caller", "projects", "openapi.json", "console-links") or (
        subject == "tokens" and method != "GET"
    ):
        return set(MEMBER)
    if method == "GET" and not subject.endswith("uploads"):
        return {"read", "approve"} if "approvals" in path else {"read"}
    return {"approve"} if path.endswith(("/answer", "/policy", "/acceptance")) else {"submit"}


@dataclass
class Victim:
    member: Member
    ids: dict

    def ask(self, caller, method, path, query=""):
        digest = {"uploads": "upload", "image-uploads": "archive"}.get(path.split("/")[1], "digest")
        filled = path.format(**self.ids | {"digest": self.ids[digest]})
        if method != "WEBSOCKET":
            return caller.patiently(method, filled + query, None if method == "GET" else BODIES.get(path))
        url = f"ws{caller.api.urls[0].removeprefix('http')}/v1{filled}{query}"
        try:
            with connect(url, additional_headers=caller.headers, proxy=None):
                return httpx.Response(101)
        except InvalidStatus as error:
            answer = error.response
        if answer.status_code == 429:
            return self.ask(caller, method, path, query)
        headers, request = list(answer.headers.raw_items()), httpx.Request("GET", url)
        return httpx.Response(
            answer.status_code, headers=headers, content=bytes(answer.body), request=request
        )


@pytest.fixture(scope="module")
def victim(api, tmp_path_factory):
    """A project with one of everything, a waiting approval among them."""
    project = api.project()
    ada = api.member(project)
    api.store(project, "/secrets/VICTIMS_SECRET", value="made-up", hosts=["api.test"])
    api.store(project, "/policies/victims-policy", policy={"network": {"rules": [{"ask": "api.test"}]}})
    upload = ada.upload(make_repo(tmp_path_factory.mktemp("repo")))
    write_layout(layout := tmp_path_factory.mktemp("image"), shell_layer())
    with ada.client() as client:
        build = client.submit(TaskSpec(image=str(layout), build={"name": "victims-image"}))
    assert ada.wait(build.id)["result"]["outcome"] == "report"
    with serving() as receiver, ada.sandbox(stored_policy="victims-policy") as sandbox:
        webhook = ok(api.admin("POST", "/webhooks", {"url": f"http://{receiver.to}/", "project": project}))
        with sandbox.start(["curl", "-s", "http://api.test/"]):
            [approval] = eventually(lambda: ok(ada("GET", "/approvals"))["approvals"])
            ids = {"project": project, "task": sandbox.id, "approval": approval["id"], "token": ada.id}
            ids |= {"secret": "VICTIMS_SECRET", "policy": "victims-policy", "webhook": webhook["id"]}
            ids |= {"upload": upload.removeprefix("upload:"), "digest": "0" * 64, "host": "no-such-host"}
            ids |= {"image": "victims-image", "archive": build.spec.image.removeprefix("upload:")}
            yield Victim(ada, ids)
            assert ok(ada("GET", "/approvals"))["approvals"] == [approval], "a refused request took effect"
        ok(api.admin("DELETE", f"/webhooks/{webhook['id']}"))


def test_the_server_describes_exactly_these_routes_each_with_its_scopes(api):
    document = ok(api.admin("GET", "/openapi.json"))
    described = {("WEBSOCKET", path): operation for path, operation in document["x-websockets"].items()}
    for path, operations in document["paths"].items():
        described |= {(method.upper(), path): operation for method, operation in operations.items()}
    assert document["components"]["securitySchemes"]["token"]["scheme"] == "bearer"
    for method, path in ROUTES:
        listed = {
            scope for way in described.pop((method, f"/v1{path}"))["security"] for scope in way["token"]
        }
        assert listed == (set() if (method, path) in OPEN else needed(method, path) or {"admin"}), path
    assert described == {}
    for path, operations in document["paths"].items():
        for operation in operations.values():
            [success] = (answer for status, answer in operation["responses"].items() if status[0] == "2")
            assert operation["description"], path
            assert success["content"], path


def test_the_table_of_scopes_names_no_route_that_is_gone():
    assert set(scopes._NEEDED) - {" ".join(route) for route in ROUTES} == {"GET /server"}  # a local server's


def test_only_health_answers_without_a_token(api, victim):
    nobody = Member(api, None)
    for route in OPEN:
        ok(victim.ask(nobody, *route))
    for route in GUARDED:
        response = victim.ask(nobody, *route)
        assert "needs a token" in refusal(response, 401)
        assert response.headers["www-authenticate"] == "Bearer"


def test_no_route_takes_a_revoked_token_even_an_admins(api, victim):
    revoked = api.member(victim.ids["project"], scopes=["admin"])
    ok(revoked("GET", "/caller"))
    ok(api.admin("DELETE", f"/tokens/{revoked.id}", node=1))
    for route in GUARDED:
        assert "revoked" in refusal(victim.ask(revoked, *route), 401)


def test_no_route_takes_all_the_other_scopes_for_its_own(api, victim):
    holding = cache(lambda *others: api.member(victim.ids["project"], scopes=others))
    for route in GUARDED:
        if others := sorted(set(MEMBER) - needed(*route)):
            assert "needs the scope" in refusal(victim.ask(holding(*others), *route), 403)


def test_its_own_scope_alone_opens_each_route_that_changes_nothing(api, victim):
    callers = {scope: api.member(victim.ids["project"], scopes=[scope]) for scope in (*MEMBER, "admin")}
    not_yet = {"bundle": 409, "acceptance": 404, "blobs": 404, "{host}": 404}
    for method, path in (route for route in GUARDED if route[0] in ("GET", "WEBSOCKET")):
        expected = next((status for word, status in not_yet.items() if word in path), 200)
        for scope in needed(method, path) or ["admin"]:
            response = victim.ask(callers[scope], method, path)
            assert response.status_code == (expected if method == "GET" else 101), (path, response.text)


def test_another_project_finds_nothing_of_this_one(api, victim):
    outsider = api.member(api.project())
    for method, path in GUARDED:
        for query in ("", f"?project={victim.ids['project']}"):
            response = victim.ask(outsider, method, path, query)
            if not needed(method, path):
                refusal(response, 403)
            elif "{" in path:
                detail = refusal(response, 404)
                assert "{task}" not in path or "there is no task" in detail
            elif response.is_success:
                assert not re.search("|".join(victim.ids.values()), response.text), path
            else:
                assert response.status_code in (404, 422), (path, response.text)


def test_another_project_cannot_name_this_ones_things_in_a_body_or_a_cursor(api, victim):
    outsider, ids = api.member(api.project()), victim.ids
    spec = {"sandbox": {}}
    secret = {"secrets": [{"env": ids["secret"], "hosts": ["api.test"]}]}
    assert "not set" in refusal(outsider("POST", "/tasks", {"spec": spec, "policy": secret}), 422)
    refusal(outsider("POST", "/tasks", {"spec": spec, "stored_policy": ids["policy"]}), 404)
    refusal(outsider("POST", "/tasks", {"spec": spec | {"repo": f"upload:{ids['upload']}"}}), 404)
    refusal(outsider("POST", "/tasks", {"spec": spec | {"image": f"upload:{ids['archive']}"}}), 404)
    refusal(outsider("POST", "/tokens", {"name": "x", "kind": "machine", "project": ids["project"]}), 404)
    refusal(outsider("GET", f"/tasks?cursor={ids['task']}"), 422)
    refusal(outsider("GET", f"/tokens?cursor={ids['token']}"), 422)
    mine = ok(outsider("POST", "/tasks", {"spec": spec, "policy": {"enforcement": "full"}}))["id"]
    outsider.wait(mine)
    for part in ("events", "bundle"):
        refusal(outsider("GET", f"/tasks/{mine}/{part}?run={ids['task']}-1"), 404)


def needed_by_page(method, path):
    if path.endswith("/hosts"):
        return set()
    if method == "WEBSOCKET" or path.endswith(("/new", "/follow-up")):
        return {"submit"}
    if method == "GET":
        return {"read", "approve"} if "approvals" in path else {"read"}
    return {"approve"}


def visit(victim, browser, method, path, **headers):
    """Whatever a page's path names is the victim's."""
    filled = re.sub(r"{(\w+)[^}]*}", lambda name: victim.ids.get(name[1], "0"), path)
    while (response := browser.ask(method, filled, **headers)).status_code == 429:
        time.sleep(int(response.headers["retry-after"]))
    return response


def test_no_page_answers_without_a_session_in_force(api, victim):
    member = api.member(victim.ids["project"], scopes=["admin"])
    fallen = Browser.of(member)
    ok(api.admin("DELETE", f"/tokens/{member.id}", node=1))
    assert set(OPEN_PAGES) < set(PAGES)
    for route in set(PAGES) - set(OPEN_PAGES):
        for browser in (Browser(api.urls[0]), fallen):
            assert visit(victim, browser, *route).status_code == 401, route


def test_no_route_takes_a_cookie_from_another_sites_page_or_a_change_without_its_csrf_token(api, victim):
    browser = Browser.of(api.member(victim.ids["project"], scopes=["admin"]))
    exempt = {*OPEN_PAGES, ("GET", "/console/enter"), *((method, f"/v1{path}") for method, path in OPEN)}
    for method, path in set(EVERY) - exempt:
        forgeries = [{"origin": "http://127.0.0.1:1"}, {"sec_fetch_site": "same-site"}]
        if method != "GET":
            forgeries.append({"origin": None} if method == "WEBSOCKET" else {"x_csrf_token": None})
        for headers in forgeries:
            assert visit(victim, browser, method, path, **headers).status_code == 403, (path, headers)


def test_each_page_needs_its_scope_and_shows_nothing_of_another_project(api, victim):
    holding = cache(lambda *scopes: Browser.of(api.member(victim.ids["project"], scopes=scopes)))
    outsider = Browser.of(api.member(api.project()))
    for method, path in set(PAGES) - set(OPEN_PAGES):
        if path in ("/console/enter", "/console/sign-in", "/console/sign-out"):
            continue
        others = sorted(set(MEMBER) - needed_by_page(method, path))
        refused = 303 if path == "/console/" else 403  # the inbox leads on to a page that the scopes allow
        assert visit(victim, holding(*others), method, path).status_code == refused, path
        response = visit(victim, outsider, method, path)
        assert response.status_code < 500, path
        assert victim.ids["project"] not in response.text, path
        if "{task}" in path:
            assert response.status_code == 404, path
        elif "{approval}" in path:
            assert "api.test" not in response.text, path
        else:
            assert not re.search(f"{victim.ids['task'][:8]}|{victim.ids['approval']}", response.text), path
