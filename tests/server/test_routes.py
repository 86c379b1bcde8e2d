"""The API of a real server. Its tasks ask for more isolation than QEMU gives, so they end without a VM."""

import os
import pwd
import shutil

import pytest

from taskcell.core.errors import BadInput, NotFound, TaskcellError
from taskcell.core.task import TaskSpec
from taskcell.policy.document import Policy
from taskcell.proof import verify
from taskcell_api.server.guards.limits import MAX_BODY
from taskcell_api.transport import sse
from tests.support.records import files_holding
from tests.support.repos import make_repo
from tests.support.servers import running_server

KEY = "sk-made-up-0123456789"
NO_VM = Policy(enforcement="full")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with running_server(tmp_path_factory.mktemp("routes"), "vm") as server:
        yield server


@pytest.fixture
def http(server):
    with server.http() as http:
        yield http


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    return TaskSpec(repo=str(make_repo(tmp_path_factory.mktemp("repo"))), command="true")


@pytest.fixture(scope="module")
def task(server, spec):
    return server.client.wait(server.client.submit(spec, NO_VM).id)


def body_of(spec):
    return {"spec": spec.model_dump(mode="json"), "policy": NO_VM.model_dump(mode="json")}


def detail_of(response, status):
    assert (response.status_code, response.json()["status"]) == (status, status), response.text
    assert response.headers["content-type"] == "application/problem+json"
    return response.json()["detail"]


def test_the_principal_is_the_sockets_peer_and_counts_as_a_machine(task):
    assert (task.principal.name, task.principal.kind) == (pwd.getpwuid(os.geteuid()).pw_name, "machine")


def test_a_downloaded_bundle_verifies_with_the_servers_key(server, task, tmp_path):
    server.client.download_bundle(task.id[:-1], tmp_path / "bundle")
    verification = verify(tmp_path / "bundle", server.client.key().encode())
    assert verification.ok
    assert verification.trusted


def test_the_event_stream_resumes_after_the_last_event_seen(server, http, task):
    entries = list(server.client.events(task.id))
    assert list(server.client.events(task.id, start=1, follow=True)) == entries[1:]
    resumed = http.get(f"/tasks/{task.id}/events", headers={"Last-Event-ID": "0"})
    assert [message.id for message in sse.decode([resumed.content])] == [*range(1, len(entries)), None]


def test_a_damaged_log_or_a_removed_bundle_is_reported_as_such(server, spec, tmp_path):
    task = server.client.wait(server.client.submit(spec, NO_VM).id)
    with (server.home.bundle(task.run) / "log.jsonl").open("a") as log:
        log.write("not an entry\n")
    with pytest.raises(TaskcellError, match="damaged"):
        list(server.client.events(task.id))
    shutil.rmtree(server.home.bundle(task.run))
    with pytest.raises(TaskcellError, match="no sealed bundle"):
        server.client.download_bundle(task.id, tmp_path / "bundle")


def test_cancelling_a_finished_task_changes_nothing(server, task):
    assert server.client.cancel(task.id) == task


def test_a_repeated_submission_is_one_task(http, spec):
    headers = {"Idempotency-Key": "once"}
    first, again = (http.post("/tasks", json=body_of(spec), headers=headers).json()["id"] for _ in range(2))
    assert first == again
    other = body_of(spec.model_copy(update={"command": "false"}))
    assert first in detail_of(http.post("/tasks", json=other, headers=headers), 409)


def test_pages_lead_through_every_task(server, http, spec, task):
    newest = server.client.submit(spec, NO_VM)
    seen, query = [], {}
    while query is not None:
        page = http.get("/tasks", params={"limit": 1} | query).json()
        seen += [task["id"] for task in page["tasks"]]
        query = {"cursor": page["next"]} if page["next"] else None
    assert seen == [task.id for task in server.client.list()]
    assert seen[0] == newest.id
    assert task.id in seen


def test_the_client_raises_what_the_server_did(server, task):
    before = len(list(server.client.list()))
    with pytest.raises(BadInput, match="no-such-repo"):
        server.client.submit(TaskSpec(repo="/no-such-repo", command="true"))
    assert len(list(server.client.list())) == before
    for unknown in ("zzz", "../key", ""):
        with pytest.raises(NotFound, match="taskcell list"):
            server.client.get(unknown)
    with pytest.raises(NotFound):
        server.client.blob(task.id, "0" * 64)


@pytest.mark.parametrize(
    ("method", "path", "status", "said"),
    [
        ("GET", "/nowhere", 404, "Not Found"),
        ("DELETE", "/tasks", 405, "Not Allowed"),
        ("GET", "/tasks?limit=0", 422, "limit"),
        ("GET", "/tasks?cursor=zzz", 422, "cursor"),
        ("GET", "/tasks/%00", 422, "task"),
        ("GET", "/tasks/{task}?wait=nan", 422, "wait"),
        ("GET", "/tasks/{task}/events?start=-1", 422, "start"),
        ("GET", "/tasks/{task}/blobs/checkpoint", 422, "digest"),
        ("POST", "/tasks", 422, "body"),
    ],
)
def test_a_bad_request_gets_a_problem(http, task, method, path, status, said):
    assert said in detail_of(http.request(method, path.format(task=task.id)), status)


@pytest.mark.parametrize(
    ("body", "status", "said"),
    [
        ('{"credentials": {"A": "KEY"}}', 422, "spec: Field required"),
        (
            '{"credentials": {"A": "KEY"}, "spec": {"repo": "/", "chek": "x"}}',
            422,
            "spec.chek: there is no such",
        ),
        ('{"credentials": {"A": ["KEY"]}}', 422, "credentials"),
        ('{"credentials": {"KEY": "A"}}', 422, "credentials"),
        ('{"credentials": {"A": "' + "KEY" * 1000 + '"}}', 422, "credentials"),
        ('{"credentials": {"A": "KEY"', 422, "not JSON"),
        ('{"spec": {"repo": "/", "command": "\\ud800"}, "credentials": {"A": "KEY"}}', 422, "spec.command"),
        ('["KEY", ' + "[" * 100_000, 400, "parsing the body"),
    ],
    ids=["no-spec", "misspelt", "list", "as-name", "long", "cut", "surrogate", "nested"],
)
def test_a_bad_submission_is_explained_without_quoting_its_key(server, http, body, status, said):
    response = http.post(
        "/tasks", content=body.replace("KEY", KEY), headers={"Content-Type": "application/json"}
    )
    assert said in detail_of(response, status)
    assert KEY not in response.text
    assert files_holding(server.home.root, KEY.encode()) == []


@pytest.mark.parametrize("framed", [bytes, lambda body: iter([body])], ids=["length", "chunked"])
def test_a_body_over_the_limit_is_refused(http, framed):
    assert "4MiB" in detail_of(http.post("/tasks", content=framed(b" " * (MAX_BODY + 1))), 413)


def test_the_api_describes_itself(http):
    assert "/v1/tasks/{task}/events" in http.get("/openapi.json").json()["paths"]


def test_a_token_names_the_principal_until_it_is_revoked(server, http, spec):
    issued = server.client.create_token("ci-bot", "machine")
    bearer = {"Authorization": f"Bearer {issued.token}"}
    assert http.post("/tasks", json=body_of(spec), headers=bearer).json()["principal"]["name"] == "ci-bot"
    assert issued.token not in http.get("/tokens").text
    server.client.revoke_token(issued.id)
    refusal = http.get("/approvals", headers=bearer)
    assert "revoked" in detail_of(refusal, 401)
    assert refusal.headers["www-authenticate"] == "Bearer"
    assert "Bearer" in detail_of(http.get("/tasks", headers={"Authorization": "Basic YTpi"}), 401)


def test_a_machine_is_refused_a_persons_token(http):
    assert "only a person" in detail_of(http.post("/tokens", json={"name": "ada", "kind": "person"}), 403)


def test_a_finished_task_shows_its_policy_and_takes_no_other(server, http, task):
    shown = server.client.policy(task.id)
    assert (shown.version, shown.policy) == (1, NO_VM)
    assert "finished" in detail_of(http.put(f"/tasks/{task.id}/policy", json={"policy": {}}), 409)
    assert server.client.approvals(task.id) == ()
    assert "waiting" in detail_of(http.post("/approvals/zzz/answer", json={"choice": "once"}), 404)


def test_a_secret_with_no_value_is_refused_before_the_task_is_queued(server, spec):
    policy = Policy.model_validate({"secrets": [{"env": "SERVICE_TOKEN", "hosts": ["a.test"]}]})
    with pytest.raises(BadInput, match="SERVICE_TOKEN"):
        server.client.submit(spec, policy)


def test_an_edit_to_the_operators_file_binds_the_next_submission(server, spec):
    config = server.home.root / "config.yaml"
    try:
        config.write_text("ceiling:\n  limits: {cpus: 1}\n")
        with pytest.raises(BadInput, match=r"ceiling.*cpus"):
            server.client.submit(spec, NO_VM)
        config.write_text("ceiling:\n  limtis: {cpus: 1}\n")
        with pytest.raises(BadInput, match=r"config\.yaml, line 2"):
            server.client.submit(spec, NO_VM)
    finally:
        config.unlink()
    assert server.client.submit(spec, NO_VM).id
