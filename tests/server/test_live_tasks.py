"""A server with real guests in namespaces and room for one run, so that a second task has to queue."""

import hashlib
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from unittest.mock import AsyncMock

import pytest
from pydantic import SecretStr

from taskcell.core.errors import Conflict
from taskcell.core.task import TaskSpec
from taskcell.proof import read_entries, verify
from taskcell_api.client import Client, State
from taskcell_api.scripted_model import Say, ScriptedModel
from taskcell_api.transport.local_connection import LocalConnection
from tests.support.records import files_holding
from tests.support.repos import FIX, branches, make_repo
from tests.support.servers import running_server

pytestmark = pytest.mark.fast

KEY = "sk-made-up-0123456789"


@pytest.fixture(scope="module")
def shared_server(tmp_path_factory):
    with running_server(tmp_path_factory.mktemp("live"), "fast", TASKCELL_MAX_RUNS="1") as server:
        yield server


@pytest.fixture
def server(shared_server):
    if shared_server.client.server() is None:
        shared_server.start()
    yield shared_server
    if shared_server.client.server() is not None:
        for task in shared_server.client.list():
            shared_server.client.wait(shared_server.client.cancel(task.id).id)


@pytest.fixture
def repo(tmp_path):
    return make_repo(tmp_path / "repo")


@pytest.fixture
def sleeper(server, repo):
    """A task that holds the server's one place."""
    task = server.client.submit(TaskSpec(repo=str(repo), command="sleep 600"))
    assert any(entry.data.get("phase") == "agent" for entry in server.client.events(task.id, follow=True))
    return task


def sealed_reasons(task):
    assert verify(Path(task.result.bundle), None).ok
    return [reason.code for reason in task.result.reasons]


def rows(server, database, query):
    with closing(sqlite3.connect(server.home.root / "records" / database)) as connection:
        return connection.execute(query).fetchall()


def test_a_follower_sees_the_whole_log_of_a_task_that_is_delivered(server, repo):
    task = server.client.submit(TaskSpec(repo=str(repo), command=FIX, check="grep 'a + b' calc.py"))
    followed = list(server.client.events(task.id, follow=True))
    result = server.client.wait(task.id).result
    assert followed == list(read_entries(Path(result.bundle)))
    assert result.branch in branches(repo)
    output = server.client.blob(task.id, result.checks[0].output)
    assert b"a + b" in output
    assert hashlib.sha256(output).hexdigest() == result.checks[0].output
    assert rows(server, "tasks.db", f"SELECT delivering_run FROM task WHERE id = '{task.id}'") == [
        (task.run,)
    ]


def test_a_queued_task_that_is_cancelled_gets_its_bundle_without_waiting_for_its_turn(
    server, repo, sleeper, tmp_path
):
    queued = server.client.submit(TaskSpec(repo=str(repo), command="true"))
    assert list(server.client.events(queued.id)) == []
    with pytest.raises(Conflict, match="still queued"):
        server.client.download_bundle(queued.id, tmp_path / "bundle")
    with pytest.raises(Conflict, match="still queued"):
        server.client.set_policy(queued.id, server.client.policy(queued.id).policy)
    server.client.cancel(queued.id)
    assert sealed_reasons(server.client.wait(queued.id)) == ["cancelled"]
    assert server.client.get(sleeper.id).state is State.RUNNING


def test_a_busy_server_with_older_code_is_pointed_out_and_left_alone(server, sleeper, monkeypatch):
    older = server.client.server().model_copy(update={"code": "older", "replaceable": True})
    monkeypatch.setattr(LocalConnection, "info", AsyncMock(return_value=older.model_dump_json()))
    notices = []
    with Client(server.home, notices.append) as newer:
        assert newer.get(sleeper.id).state is State.RUNNING
    [notice] = notices
    assert "another version" in notice


def test_after_sigkill_the_running_task_is_sealed_and_the_queued_one_runs_with_its_key(server, repo, sleeper):
    with ScriptedModel([Say("nothing to do")]) as model:
        spec = TaskSpec(repo=str(repo), prompt="look around", model_url=model.url("deepseek"))
        queued = server.client.submit(spec, credentials={"DEEPSEEK_API_KEY": SecretStr(KEY)})
        events = server.client.events(sleeper.id, follow=True)
        followed = [next(events)]
        server.kill()
        leftovers = list(server.home.vms.glob("*/"))
        assert leftovers
        assert len(rows(server, "tasks.db", "SELECT * FROM credentials")) == 1
        assert files_holding(server.home.root / "records", KEY.encode()) == []

        server.start()
        assert not any(folder.exists() for folder in leftovers)
        assert sealed_reasons(server.client.get(sleeper.id)) == ["host_lost"]
        followed += events
        assert followed == list(read_entries(server.home.bundle(sleeper.run)))
        assert [entry.type for entry in followed].count("run.started") == 1
        assert "no_change" in sealed_reasons(server.client.wait(queued.id))
        assert KEY in " ".join(model.requests[0].headers.values())
    assert rows(server, "tasks.db", "SELECT * FROM credentials") == []
    assert files_holding(server.home.root, KEY.encode()) == []


def test_the_queue_holds_only_json_under_a_fixed_executor_and_version(server, sleeper):
    query = "SELECT DISTINCT serialization, executor_id, application_version FROM workflow_status"
    assert rows(server, "queue.db", f"{query} WHERE status = 'PENDING'") == [("portable_json", "local", "1")]
    assert files_holding(server.home.root / "records", f'"positionalArgs":["{sleeper.run}"]'.encode())


def test_shutdown_ends_every_task_with_a_bundle_and_a_follower_hears_how(server, repo, sleeper):
    queued = server.client.submit(TaskSpec(repo=str(repo), command="true"))
    with Client(server.home) as follower, ThreadPoolExecutor() as pool:
        events = follower.events(sleeper.id, follow=True)
        next(events)
        rest = pool.submit(list, events)
        assert server.client.shutdown()
        assert Path(f"/proc/{server.pid}/cmdline").read_bytes() == b"", "only a zombie is left"
        assert rest.result()[-1].type == "run.ended"
        assert sealed_reasons(follower.wait(sleeper.id)) == ["cancelled"]
    assert server.client.server() is None
    assert list(server.home.vms.glob("*/")) == []

    server.start()
    assert sealed_reasons(server.client.get(queued.id)) == ["cancelled"]
