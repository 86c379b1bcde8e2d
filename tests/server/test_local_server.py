"""The server that a client starts by itself. No task here needs a VM."""

import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from taskcell.core.errors import TaskcellError
from taskcell.core.home import Home
from taskcell.core.task import TaskSpec
from taskcell.policy.document import Policy
from taskcell_api.client import Client
from taskcell_api.transport import inheritance, local_connection
from taskcell_api.transport.local_server import LocalServer
from tests.support.repos import make_repo
from tests.support.servers import cli_environment, eventually

NO_VM = Policy(enforcement="full")
FIRST_USE = (
    "from taskcell_api.client import Client; c = Client.from_environment(); c.key(); print(c.server().pid)"
)


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("TASKCELL_DRIVER", "qemu")
    return Home(tmp_path / ("A deep home, 100% odd? #" * 6) / "home", tmp_path / "cache")


@pytest.fixture
def client(home):
    with Client(home) as client:
        yield client
        client.shutdown()


@pytest.fixture
def spec(tmp_path):
    return TaskSpec(repo=str(make_repo(tmp_path / "repo")), command="true")


def test_importing_the_client_loads_nothing_of_the_servers():
    script = "import sys, taskcell_api.client; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert {"fastapi", "starlette", "uvicorn", "dbos", "sqlalchemy", "cryptography", "websockets"}.isdisjoint(
        loaded
    )


def test_asking_after_a_server_starts_none(client, home):
    assert client.server() is None
    assert client.shutdown() is False
    assert not home.root.exists()


def test_racing_callers_start_one_private_server_that_keeps_nothing_of_theirs(client, home, tmp_path):
    keys = {"DEEPSEEK_API_KEY": "sk-made-up", "ANY_NAME": "sk-made-up", "TASKCELL_A_TOKEN": "sk-made-up"}
    callers = [
        subprocess.Popen(
            [sys.executable, "-c", FIRST_USE],
            env=cli_environment(home) | keys,
            cwd=tmp_path,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        for _ in range(3)
    ]
    # This returns only when every holder of the pipe has closed it.
    [pid] = {int(caller.communicate(timeout=120)[0]) for caller in callers}

    place, process = LocalServer(home), Path(f"/proc/{pid}")
    assert place.log.read_text().count("\n") == 1
    assert os.getsid(pid) == pid, "a terminal's Ctrl-C goes to one session"
    assert (process / "cwd").readlink() == Path("/")
    assert b"sk-made-up" not in (process / "environ").read_bytes()
    assert len(str(place.socket)) > 107
    assert [path.stat().st_mode & 0o777 for path in (place.folder, place.socket)] == [0o700, 0o600]

    shutil.rmtree(home.root)
    place.wait_until_gone(pid)  # nobody could reach it to stop it


def test_a_failure_to_start_is_reported_with_its_cause(client, home):
    (home.root / "records").mkdir(parents=True)
    (home.root / "records" / "tasks.db").write_text("not a database, " * 100)
    with pytest.raises(
        TaskcellError, match=r"could not start: cannot use .*tasks\.db: file is not a database"
    ):
        client.key()


def test_a_home_that_cannot_be_made_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(TaskcellError, match="set TASKCELL_HOME"):
        Client(Home(tmp_path / "file" / "home", tmp_path)).key()


def test_an_idle_server_exits_and_the_next_request_brings_it_back(client, home, spec, monkeypatch):
    monkeypatch.setenv("TASKCELL_IDLE", "0.5s")
    task = client.wait(client.submit(spec, NO_VM).id)
    eventually(lambda: LocalServer(home).pid() is None)
    assert client.get(task.id) == task


def test_submissions_that_race_a_shutdown_are_each_taken_once(client, home, spec):
    def submit(_):
        with Client(home) as racer:
            return [racer.submit(spec, NO_VM).id for _ in range(4)]

    client.key()
    with ThreadPoolExecutor(3) as pool:
        batches = pool.map(submit, range(3))
        eventually(lambda: list(client.list()))
        pid = client.server().pid
        os.kill(pid, signal.SIGTERM)
        submitted = [task for batch in batches for task in batch]
    LocalServer(home).wait_until_gone(pid)
    assert sorted(task.id for task in client.list()) == sorted(submitted)
    assert {client.wait(task).result.reasons[0].code for task in submitted} <= {"vm_failed", "cancelled"}


def test_any_edit_of_the_code_changes_its_stamp(tmp_path, monkeypatch):
    (tmp_path / "stamped" / "__pycache__").mkdir(parents=True)
    (tmp_path / "stamped" / "__init__.py").write_text("")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(inheritance, "_PACKAGES", ("stamped",))
    before = inheritance.code_stamp()
    (tmp_path / "stamped" / "__pycache__" / "compiled.pyc").touch()
    assert inheritance.code_stamp() == before
    (tmp_path / "stamped" / "__init__.py").write_text("edited = True")
    assert inheritance.code_stamp() != before


def test_an_idle_server_with_other_code_or_settings_is_replaced(client, home, spec, monkeypatch):
    client.key()
    first = client.server()
    with monkeypatch.context() as upgrade, Client(home) as newer:
        upgrade.setattr(local_connection, "code_stamp", lambda: "newer")
        newer.key()
    assert client.server().pid != first.pid

    monkeypatch.setenv("TASKCELL_MAX_RUNS", "77")
    client.submit(spec, NO_VM)
    assert client.server().max_runs == 77


def test_an_idle_server_takes_the_next_submitters_network_settings_but_no_login(client, spec, monkeypatch):
    client.key()
    monkeypatch.setenv("npm_config_registry", "http://mirror.test")
    monkeypatch.setenv("npm_config__auth", "made-up-login")
    client.submit(spec, NO_VM)
    environment = Path(f"/proc/{client.server().pid}/environ").read_bytes()
    assert b"npm_config_registry=http://mirror.test" in environment
    assert b"made-up-login" not in environment
