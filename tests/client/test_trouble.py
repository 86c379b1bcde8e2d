"""What a remote client does when a fleet falters. The server here is scripted, to falter on cue."""

import asyncio
import json
import socket
from contextlib import ExitStack

import pytest
from pydantic import SecretStr

from taskcell.core.errors import BadInput, TaskcellError
from taskcell.core.task import TaskSpec
from taskcell.core.visits import ExecVisit
from taskcell_api.client import AsyncClient
from taskcell_api.transport import sse
from tests.support.fronts import HANG_UP, Answer, problem, scripted_server

SPEC = TaskSpec(repo="https://forge.test/a/b", command="true")
PEM = Answer(body=b"a key")


def task(run="t-1"):
    return {
        "id": "t",
        "project": "default",
        "principal": {"name": "me", "kind": "machine"},
        "state": "running",
        "run": run,
        "spec": SPEC.model_dump(mode="json"),
        "base": {"repository": SPEC.repo, "commit": "0" * 40},
        "created": "2026-01-01T00:00:00Z",
    }


def log(run, seqs, last=None, cut=False):
    entry = {"time": "2026-01-01T00:00:00Z", "source": "host", "type": "notice", "data": {"run": run}}
    messages = [("entry", entry | {"seq": seq}) for seq in seqs] + ([last] if last else [])
    body = b"".join(bytes(sse.Message(event, json.dumps(data).encode())) for event, data in messages)
    return Answer(body=body + b"event: entry\ndata: {" * cut, headers={"Taskcell-Run": run}, cut=cut)


def test_a_submission_rides_out_every_kind_of_trouble_under_one_key(connect):
    troubles = Answer(502, b"<html>"), problem(503), HANG_UP, problem(429, Retry_After=0)
    with scripted_server(*troubles, Answer(201, task())) as server:
        assert connect(server.url).submit(SPEC, "strict", priority=7).id == "t"
    assert len(server.asked) == 5
    [(key, body)] = {(request.headers["Idempotency-Key"], request.body) for request in server.asked}
    assert key
    assert json.loads(body).items() >= {"priority": 7, "stored_policy": "strict", "settings": None}.items()


def test_a_callers_own_key_is_sent_if_it_fits_a_header(connect):
    with scripted_server(Answer(201, task())) as server:
        connect(server.url).submit(SPEC, idempotency_key="build-17")
        with pytest.raises(BadInput, match="idempotency key"):
            connect(server.url).submit(SPEC, idempotency_key="a\r\nCookie: b")
    assert [request.headers["Idempotency-Key"] for request in server.asked] == ["build-17"]


@pytest.mark.parametrize("trouble", [HANG_UP, Answer(504)], ids=["hang-up", "504"])
def test_what_may_have_happened_is_not_done_twice(connect, trouble):
    with (
        scripted_server(problem(503), trouble) as server,
        pytest.raises(TaskcellError, match=r"may have taken effect.*taskcell token list"),
    ):
        connect(server.url).create_token("bot", "machine")
    assert len(server.asked) == 2


@pytest.mark.parametrize(
    "answer",
    [problem(500), problem(429), problem(429, Retry_After=3600), Answer(307, headers={"Location": "/v2"})],
    ids=["500", "429", "429 for an hour", "redirect"],
)
def test_what_waiting_will_not_mend_is_raised_at_once(connect, answer):
    with scripted_server(answer, PEM) as server, pytest.raises(TaskcellError, match=r"went wrong|307"):
        connect(server.url).key()
    assert len(server.asked) == 1


def test_patience_ends(connect):
    with (
        scripted_server(problem(503, "the database is away")) as server,
        pytest.raises(TaskcellError, match="the database is away"),
    ):
        connect(server.url, patience=0.1).key()
    assert len(server.asked) > 1


def test_even_an_unsafe_request_waits_for_a_node_that_is_not_listening_yet(connect, monkeypatch):
    with socket.socket() as reserved, ExitStack() as later:
        reserved.bind(("127.0.0.1", 0))
        port = reserved.getsockname()[1]
        with pytest.raises(TaskcellError, match="cannot reach the server"):
            connect(f"http://127.0.0.1:{port}", patience=0).gc()

        def start_instead_of_pausing(*_):
            reserved.close()
            later.enter_context(scripted_server(Answer(body={"dry_run": False, "removed": []}), port=port))
            return 0

        monkeypatch.setattr("taskcell_api.transport.patience.Patience.pause_after", start_instead_of_pausing)
        assert connect(f"http://127.0.0.1:{port}").gc().removed == ()


def test_an_upload_is_sent_whole_each_time(connect, tmp_path):
    (file := tmp_path / "bundle").write_bytes(content := bytes(range(256)) * 5000)
    with scripted_server(Answer(502), Answer(201, {"repo": "upload:0", "size": len(content)})) as server:
        connect(server.url).upload(file)
    assert [request.body for request in server.asked] == [content, content]


def test_a_follower_resumes_in_its_own_run_and_then_goes_on_to_the_next(connect):
    answers = (
        log("t-1", [0, 1], cut=True),
        log("t-1", [2], ("problem", problem(503).body)),
        log("t-1", [3], ("end", task("t-2"))),
        log("t-2", [0, 1], ("end", task("t-2"))),
    )
    notices = []
    with scripted_server(*answers) as server:
        entries = list(connect(server.url, notify=notices.append).events("t", follow=True))
    assert [f"{entry.data['run']}:{entry.seq}" for entry in entries] == [
        "t-1:0",
        "t-1:1",
        "t-1:2",
        "t-1:3",
        "t-2:0",
        "t-2:1",
    ]
    assert [request.path.partition("?")[2] for request in server.asked] == [
        "start=0&follow=1",
        "start=2&follow=1&run=t-1",
        "start=3&follow=1&run=t-1",
        "start=0&follow=1&run=t-2",
    ]
    assert "starts again as run t-2" in notices[-1]


def test_a_follower_of_one_run_stops_with_it(connect):
    with scripted_server(log("t-1", [0], ("end", task("t-2")))) as server:
        assert len(list(connect(server.url).events("t", follow=True, run="t-1"))) == 1


def test_a_blob_is_found_in_the_run_before_a_retry(connect):
    runs = [{"id": f"t-{attempt}", "attempt": attempt, "state": "finished"} for attempt in (1, 2)]
    with scripted_server(problem(404), Answer(body={"runs": runs}), Answer(body=b"output")) as server:
        assert connect(server.url).blob("t", "0" * 64) == b"output"
    assert server.asked[-1].path.endswith("?run=t-1")


def test_a_visits_handshake_is_repeated_but_never_redirected(connect):
    with (
        scripted_server(problem(503), HANG_UP, Answer(307, headers={"Location": "/v2"})) as server,
        pytest.raises(TaskcellError, match="307"),
    ):
        connect(server.url).visit("t", ExecVisit(command="true"))
    assert [request.path for request in server.asked] == ["/v1/tasks/t/visit"] * 3


def test_a_node_that_is_not_ready_says_so_without_an_error(connect):
    report = Answer(503, {"ready": False, "checks": {"bucket": False}}, {"Content-Type": "application/json"})
    with scripted_server(Answer(503, b"<html>"), report) as server:
        assert connect(server.url).readiness().checks == {"bucket": False}


def test_a_newer_fleets_extra_fields_are_passed_over_and_pages_are_followed(connect):
    pages = [
        {"projects": [{"name": name, "settings": {"new": 1}}], "next": after}
        for name, after in (("a", "a"), ("b", None))
    ]
    with scripted_server(*(Answer(body=page) for page in pages)) as server:
        assert [project.name for project in connect(server.url).projects.list()] == ["a", "b"]
    assert server.asked[1].path.endswith("cursor=a")


def test_https_to_a_plain_port_is_explained(connect):
    with scripted_server(PEM) as server, pytest.raises(TaskcellError, match="does not speak TLS"):
        connect(server.url.replace("http", "https"), patience=0).key()


def test_a_loop_that_ends_with_a_log_half_read_has_nothing_to_complain_of(caplog):
    async def first_entry(url):
        async with AsyncClient(url=url, token=SecretStr("made-up")) as client:
            entries = client.events("t", follow=True)
            return entries, await anext(entries)

    with scripted_server(log("t-1", [0, 1], cut=True)) as server:
        _, entry = asyncio.run(first_entry(server.url))
    assert entry.seq == 0
    assert [record.getMessage() for record in caplog.records if record.name == "asyncio"] == []
