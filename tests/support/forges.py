"""MOCKS of GitHub Enterprise and GitLab, written from their published API descriptions.

Only their git is real: `git http-backend` serves it. They show that taskcell follows the descriptions
as they were read here, not that the real services accept it.
"""

import base64
import json
import os
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, urlsplit

from taskcell.delivery.parcel import Parcel, Status
from taskcell.delivery.published import Kind, Statement
from tests.support.repos import git

TOKEN = "mock-token-0123456789"
VERDICT = b'{"stands in for": "a signed verdict"}'
LOST = "the request takes effect, and its answer never comes"


def parcel(commit, branch="taskcell/x", **changes):
    statements = (Statement(Kind.VERDICT, VERDICT),)
    fields = {"statements": statements, "status": Status(True, "fine " * 60), "title": "Fix", "body": "Text"}
    return Parcel(commit=commit, branch=branch, **fields | changes)


class Notices(list):
    async def __call__(self, message):
        self.append(message)


class MockForge:
    """`faults` holds (method, end of the path, answer or LOST), each used once."""

    def __init__(self, folder, clone):
        self.folder, self.origin = folder, None
        self.bare = folder / f"{self.path}.git"
        git(clone, "clone", "-q", "--bare", ".", self.bare)
        for key in ("http.receivepack", "uploadpack.allowFilter"):
            git(self.bare, "config", key, "true")
        self.pulls, self.statuses, self.faults, self.requests = [], [], [], []

    @property
    def url(self):
        return f"{self.origin}/{self.path}"

    @property
    def refs(self):
        return dict(line.split()[::-1] for line in git(self.bare, "show-ref").splitlines())

    def hook(self, name, script):
        (self.bare / "hooks").mkdir(exist_ok=True)
        (self.bare / "hooks" / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.bare / "hooks" / name).chmod(0o755)

    def answer(self, method, target, headers, content):
        url = urlsplit(target)
        self.requests.append((method, url.path, headers.get("Authorization")))
        fault = next((f for f in self.faults if f[0] == method and url.path.endswith(f[1])), None)
        if fault:
            self.faults.remove(fault)
            if fault[2] != LOST:
                return fault[2]
        if ".git/" in url.path:
            answer = self._git(method, url, headers, content)
        elif headers.get("Authorization") == f"Bearer {TOKEN}":
            answer = self.api(method, url.path, dict(parse_qsl(url.query)), json.loads(content or "{}"))
        else:
            answer = self.unauthorised(url.path)
        return None if fault else answer

    def _git(self, method, url, headers, content):
        login = base64.b64encode(f"{self.git_user}:{TOKEN}".encode()).decode()
        if headers.get("Authorization") != f"Basic {login}":
            return 401, {"WWW-Authenticate": 'Basic realm="mock"'}, b""
        variables = {f"HTTP_{name.upper().replace('-', '_')}": value for name, value in headers.items()}
        variables |= {"GIT_PROJECT_ROOT": str(self.folder), "GIT_HTTP_EXPORT_ALL": "1", "PATH": os.defpath}
        variables |= {"REQUEST_METHOD": method, "PATH_INFO": url.path, "QUERY_STRING": url.query}
        variables["CONTENT_TYPE"] = headers.get("Content-Type", "")
        output = subprocess.run(["git", "http-backend"], input=content, env=variables, capture_output=True)
        head, _, body = output.stdout.partition(b"\r\n\r\n")
        fields = dict(line.split(": ", 1) for line in head.decode().split("\r\n"))
        return int(fields.pop("Status", "200")[:3]), fields, body


class MockGitHub(MockForge):
    kind, path, git_user, collection = "github", "acme/app", "x-access-token", "/pulls"
    has_drafts = True

    def unauthorised(self, path):
        return 401, {"X-GitHub-Request-Id": "mock"} if path.startswith("/api/v3") else {}, {"message": "No"}

    def api(self, method, path, query, body):
        match method, path.removeprefix(f"/api/v3/repos/{self.path}").split("/")[1:]:
            case "GET", []:
                return 200, {}, {"archived": False, "default_branch": "main"}
            case "GET", ["pulls"]:
                owner, _, head = query.get("head", "").rpartition(":")
                pulls = [p for p in self.pulls if query.get("state", "open") in ("all", p["state"])]
                return 200, {}, [p for p in pulls if not owner or p["head"]["ref"] == head]
            case "POST", ["pulls"]:
                return self._create(body)
            case "PATCH", ["pulls", number]:
                self.pulls[int(number) - 1] |= {key: body[key] for key in ("title", "body") if key in body}
                return 200, {}, self.pulls[int(number) - 1]
            case "POST", ["statuses", commit]:
                if body["state"] not in ("error", "failure", "pending", "success"):
                    return self._invalid("state is not included in the list")
                if len(body["description"]) > 140:
                    return self._invalid("description is too long (maximum is 140 characters)")
                self.statuses.append((commit, body["context"], body["state"] == "success"))
                return 201, {}, body
            case "POST", ["api", "graphql"] if "markPullRequestReadyForReview" in body["query"]:
                next(p for p in self.pulls if p["node_id"] == body["variables"]["id"])["draft"] = False
                return 200, {}, {"data": {}}
        return 404, {}, {"message": "Not Found"}

    def _create(self, body):
        if any(pull["head"]["ref"] == body["head"] and pull["state"] == "open" for pull in self.pulls):
            return self._invalid(f"A pull request already exists for acme:{body['head']}.")
        if not {f"refs/heads/{body[side]}" for side in ("head", "base")} <= self.refs.keys():
            return self._invalid("head or base is invalid")
        if body.get("draft") and not self.has_drafts:
            return self._invalid("Draft pull requests are not supported in this repository.")
        number = len(self.pulls) + 1
        link = f"{self.url}/pull/{number}"
        known = {"number": number, "node_id": f"PR_{number}", "html_url": link, "state": "open"}
        head = {"ref": body["head"], "sha": self.refs[f"refs/heads/{body['head']}"]}
        self.pulls.append(body | known | {"head": head})
        return 201, {}, self.pulls[-1]

    def _invalid(self, message):
        return 422, {}, {"message": "Validation Failed", "errors": [{"code": "custom", "message": message}]}


class MockGitLab(MockForge):
    kind, path, git_user, collection = "gitlab", "acme/tools/app", "oauth2", "/merge_requests"

    def unauthorised(self, path):
        return (401, {}, {"message": "401 Unauthorized"}) if path.startswith("/api/v4") else (404, {}, b"")

    def api(self, method, path, query, body):
        match method, path.removeprefix(f"/api/v4/projects/{quote(self.path, safe='')}").split("/")[1:]:
            case "GET", []:
                return 200, {}, {"archived": False, "merge_requests_access_level": "enabled"}
            case "GET", ["merge_requests"]:
                found = [p for p in reversed(self.pulls) if p["source_branch"] == query["source_branch"]]
                page, size = int(query.get("page", 1)), min(int(query.get("per_page", 20)), 100)
                following = str(page + 1) if len(found) > page * size else ""
                return 200, {"X-Next-Page": following}, found[(page - 1) * size : page * size]
            case "POST", ["merge_requests"]:
                return self._create(body)
            case "PUT", ["merge_requests", number]:
                pull = self.pulls[int(number) - 1]
                pull |= body
                pull["draft"] = pull["title"].startswith("Draft:")
                return 200, {}, pull
            case "POST", ["statuses", commit]:
                if body["state"] not in ("pending", "running", "success", "failed", "canceled", "skipped"):
                    return 400, {}, {"error": "state does not have a valid value"}
                if len(body["description"]) > 255:
                    return 400, {}, {"message": {"description": ["is too long (maximum is 255 characters)"]}}
                self.statuses.append((commit, body["name"], body["state"] == "success"))
                return 201, {}, body
        return 404, {}, {"message": "404 Project Not Found"}

    def _create(self, body):
        if any(p["source_branch"] == body["source_branch"] and p["state"] == "opened" for p in self.pulls):
            return 409, {}, {"message": ["Another open merge request already exists for this source branch"]}
        number = len(self.pulls) + 1
        known = {"iid": number, "web_url": f"{self.url}/-/merge_requests/{number}", "state": "opened"}
        known |= {"source_project_id": 1, "target_project_id": 1, "draft": body["title"].startswith("Draft:")}
        self.pulls.append(body | known)
        return 201, {}, self.pulls[-1]


@contextmanager
def serving(forge, tls=None):
    """With `tls`, the server is also a proxy, whose every tunnel ends at the mock itself."""

    class Handler(BaseHTTPRequestHandler):
        def respond(self):
            content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if answer := forge.answer(self.command, self.path, self.headers, content):
                status, headers, body = answer
                body = body if isinstance(body, bytes) else json.dumps(body).encode()
                self.send_response(status)
                for name, value in (headers | {"Content-Length": len(body)}).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

        do_GET = do_POST = do_PUT = do_PATCH = respond

        def do_CONNECT(self):
            self.send_response(200)
            self.end_headers()
            with tls.wrap_socket(self.connection, server_side=True) as inner:
                Handler(inner, self.client_address, self.server)

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        forge.origin = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield forge
        finally:
            server.shutdown()
