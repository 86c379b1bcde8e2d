"""Both clients reach every route of a real server, and it takes what they send."""

import json
import re

import pytest
from pydantic import SecretStr

from taskcell.core.errors import Conflict, NotFound, TaskcellError
from taskcell.core.task import TaskSpec
from taskcell.policy.document import Policy
from taskcell_api.client import AsyncClient, BatchTask, Client
from taskcell_api.sandboxes import Sandbox
from taskcell_api.sandboxes.async_sandbox import AsyncSandbox
from taskcell_api.transport.connection import Connection
from taskcell_api.wire import ProjectSettings
from tests.support.oci import shell_layer, write_layout
from tests.support.repos import FIX, branches, make_repo
from tests.support.servers import eventually

pytestmark = pytest.mark.fast


@pytest.fixture
def requests(monkeypatch):
    """Each as `METHOD /v1/PATH`."""
    made, exchange = set(), Connection._exchange

    def recording(connection, request):
        made.add(f"{request.method} /v1{request.path}")
        return exchange(connection, request)

    monkeypatch.setattr(Connection, "_exchange", recording)
    return made


def run_a_task(client, folder):
    repo = make_repo(folder / "repo")
    client.policies.set("quiet", Policy())
    spec = TaskSpec(repo=str(repo), command=FIX, check="grep 'a + b' calc.py")
    task = client.submit(spec, "quiet", idempotency_key=folder.name, priority=5)
    assert client.submit(spec, "quiet", idempotency_key=folder.name, priority=5).id == task.id
    assert list(client.events(task.id, follow=True))[-1].type == "run.ended"
    result = client.wait(task.id).result
    assert result.branch in branches(repo)
    assert b"a + b" in client.blob(task.id, result.checks[0].output)
    assert [run.id for run in client.runs(task.id)] == [result.run]
    assert client.cancel(task.id).result.outcome == "pr"
    assert client.get(task.id).id == next(client.list()).id
    assert client.policy(task.id).version == 1
    assert client.approvals() == client.approvals(task.id) == ()
    with pytest.raises(Conflict):
        client.set_policy(task.id, Policy())
    with pytest.raises(Conflict, match="needs no accepting"):
        client.accept(task.id)
    for absent in (client.acceptance, client.approval, lambda name: client.answer(name, "once")):
        with pytest.raises(NotFound, match=task.id):
            absent(task.id)


def run_a_batch(client, folder):
    word = folder.name.replace("_", "")
    spec = TaskSpec(repo=str(folder / "repo"), command=f"echo {word}", report=True)
    [task] = client.submit_many([BatchTask(spec)])
    assert client.wait(task.id).result.outcome == "report"
    assert [run.id for run in client.runs_of([task.id])] == [task.run]
    assert eventually(lambda: [hit.run for hit in client.search(word)]) == [task.run]


def send_an_image(client, folder):
    write_layout(folder / "layout", shell_layer(), env=[f"UNLIKE_ANY_OTHER={folder.name}"])
    assert client.images.upload(folder / "layout").size > 0
    assert list(client.images.list()) == []  # an upload has no name
    for absent in (client.images.get, client.images.remove):
        with pytest.raises(NotFound, match="nothing"):
            absent("nothing")


def hold_a_sandbox(client):
    sandbox = client.sandboxes.create()
    try:
        assert sandbox.id in [view.id for view in client.sandboxes.list()]
        assert (sandbox.pause().state, sandbox.resume().state) == ("paused", "ready")
        ssh = client.ssh(sandbox.id)
        assert ssh.receive().payload.startswith(b"SSH-2.0")
        ssh.close()
    finally:
        sandbox.remove()


def keep_a_project(client):
    client.projects.set("covered", ProjectSettings(max_runs=3))
    assert client.projects.get("covered") in client.projects.list()
    secret = client.secrets.set("A_KEY", SecretStr("made-up"), ["api.test"], project="covered")
    assert client.secrets.list(project="covered") == [secret]
    assert client.secrets.remove("A_KEY", project="covered") == secret
    assert client.policies.list() == [client.policies.get("quiet")] == [client.policies.remove("quiet")]
    token = client.create_token("reader", "machine", scopes=["read"], project="covered")
    assert client.tokens(project="covered")[0].scopes == ("read",)
    assert client.revoke_token(token.id).state == "revoked"
    webhook = client.webhooks.add(
        "http://127.0.0.1:9/", ["run.finished"], project="covered"
    )  # which has no runs
    assert list(client.webhooks.deliveries(webhook.id)) == []
    assert client.webhooks.list(project="covered") == [client.webhooks.remove(webhook.id)]


def look_after_the_server(client):
    assert client.caller().project == "clients"
    assert client.console_link().url.startswith(f"{client.url}/console/enter?code=")
    assert client.health().alive
    assert client.readiness().ready
    assert "taskcell_" in client.metrics()
    trusted = client.keys()
    assert client.key() in trusted
    assert client.ssh_key().startswith("ssh-ed25519 ")
    assert client.gc(dry_run=True).dry_run
    [host] = client.hosts.list()
    try:
        client.hosts.drain(host.name)
        assert client.hosts.wait_until_drained(host.name).state == "drained"
    finally:
        assert client.hosts.resume(host.name).state == "ready"
    with pytest.raises(NotFound, match="nowhere"):
        client.hosts.remove("nowhere")
    assert client.server().pid


def test_every_route_of_the_openapi_document_is_reached(connect, front, fast_server, requests, tmp_path):
    client = connect(front.url, front.token, ca=front.ca)
    run_a_task(client, tmp_path)
    run_a_batch(client, tmp_path)
    send_an_image(client, tmp_path)
    hold_a_sandbox(client)
    keep_a_project(client)
    look_after_the_server(client)
    reader = client.create_token("reader", "machine", scopes=["read"])
    with pytest.raises(TaskcellError, match="admin"):  # so the shared server stays up
        connect(home=fast_server.home, token=reader.token).shutdown()

    paths = json.loads(client.openapi())["paths"]
    routes = [f"{method.upper()} {path}" for path, methods in paths.items() for method in methods]
    assert len(routes) > 40
    patterns = {route: re.compile(re.sub(r"{\w+}", "[^/]+", route)) for route in routes}
    assert [route for route in routes if not any(map(patterns[route].fullmatch, requests))] == []


@pytest.mark.parametrize(("blocking", "awaited"), [(Client, AsyncClient), (Sandbox, AsyncSandbox)])
def test_the_two_kinds_have_the_same_methods(blocking, awaited):
    public = [{name for name in dir(kind) if not name.startswith("_")} for kind in (blocking, awaited)]
    assert public[0] == public[1]
