"""Services, from a task file to a verdict."""

import pytest
import yaml

from tests.support.repos import BUGGY

COUNTER = """\
import http.server, itertools, sys
calls = itertools.count(1)
class Counter(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"call %d\\n" % next(calls))
http.server.HTTPServer(("127.0.0.1", 8123), Counter).serve_forever()
"""
LEDGER = {
    "ledger.py": "def total(db):\n    return db.execute('select max(amount) from entry').fetchone()[0]\n",
    "schema.sql": "create table entry (amount integer);\n",
    "test_ledger.py": """\
import os, psycopg, ledger
def test_total():
    with psycopg.connect(os.environ["DATABASE_URL"]) as db:
        db.execute("insert into entry values (2), (3)")
        assert ledger.total(db) == 5
""",
}


def task_file(tasks, **fields):
    path = tasks.folder / "task.yaml"
    path.write_text(yaml.safe_dump(fields))
    return "-f", path


@pytest.mark.fast
def test_each_vm_has_its_own_service_from_before_setup(fast_tasks):
    repo = fast_tasks.repo({"counter.py": COUNTER, "note": "old\n"})
    counter = {"run": "python3 /workspace/counter.py", "port": 8123, "env": {"URL": "http://localhost:8123"}}
    flags = task_file(
        fast_tasks,
        services=[
            {"name": "counter", **counter},
            {"name": "brief", "run": "until rm /tmp/stop; do sleep 0.1; done; exit 7", "ready": "true"},
        ],
        env={"WORD": "new"},
        command='curl -s "$URL"; echo "$WORD" >note; touch /tmp/stop; '
        "while [ -e /tmp/stop ]; do sleep 0.1; done; sleep 1",
        check='curl -s "$URL" | grep -x "call 1" && grep -x new note',
    )
    ended = fast_tasks.run(repo, *flags)

    assert ended.verdict == "pr"
    assert ended.output("agent") == "call 1\n"
    ready = [entry["vm"] for entry in ended.logged("service.ready") if entry["name"] == "counter"]
    assert ready == [entry["vm"] for entry in ended.logged("vm.started")]
    assert ("brief", "ended with exit code 7") in [
        (entry["name"], entry["why"]) for entry in ended.logged("service.failed")
    ]


@pytest.mark.fast
@pytest.mark.parametrize(
    ("run", "timeout", "why"),
    [
        ("echo no such port; exit 3", 600, "ended with exit code 3 before it was ready"),
        ("echo no such port; sleep 99", 3, "was not ready within"),
    ],
)
def test_a_service_that_does_not_start_ends_the_run_with_its_last_words(fast_tasks, run, timeout, why):
    flags = task_file(fast_tasks, services=[{"name": "db", "run": run, "port": 8123, "timeout": timeout}])
    ended = fast_tasks.run(fast_tasks.repo(BUGGY), *flags, "--command", "touch x")

    assert ended.verdict == ["setup_failed"]
    assert f"The service db {why}" in ended.messages
    assert "It last said: no such port" in ended.messages
    assert ended.output("agent") == ""


@pytest.mark.fast
def test_a_change_that_breaks_a_service_fails_its_checks(fast_tasks):
    flags = task_file(
        fast_tasks,
        services=[{"name": "db", "run": "cat /workspace/db.conf", "ready": "cat /workspace/db.conf"}],
    )
    ended = fast_tasks.run(
        fast_tasks.repo({"db.conf": ""}), *flags, "--command", "rm db.conf", "--check", "ls"
    )

    assert ended.verdict == ["checks_failed"]
    assert "No such file" in ended.output("setup")


@pytest.mark.long
@pytest.mark.timeout(3000)
def test_a_suite_that_needs_postgresql_passes(tasks):
    ended = tasks.run(
        tasks.repo(LEDGER),
        *("--service", "postgres", "--service", "redis", "--timeout", "45m"),
        *("--setup", "pip install -q psycopg && psql -v ON_ERROR_STOP=1 -f schema.sql"),
        *("--command", "sed -i s/max/sum/ ledger.py; psql -c 'insert into entry values (100)'"),
        *("--check", "python3 -m pytest -q", "--check", 'redis-cli -e -u "$REDIS_URL" ping'),
    )

    assert ended.verdict == "pr"  # so the agent's row was not in the check VM's database
    assert "INSERT 0 1" in ended.output("agent")
    assert "assert 3 == 5" in ended.output("check")


@pytest.mark.vm
@pytest.mark.long
@pytest.mark.timeout(3000)
def test_root_runs_a_container_on_the_guests_own_network(vm_tasks):
    podman = "podman --root /tmp/storage --events-backend none"
    ended = vm_tasks.run(
        vm_tasks.repo(),
        *("--policy", vm_tasks.policy(user="root"), "--report", "--prepare"),
        "apt-get update && apt-get install -y --no-install-recommends "
        "podman crun netavark busybox-static iproute2",
        "--command",
        f"tar -c -C /bin busybox | {podman} import - box"
        f" && {podman} run --network host box /busybox echo inside"
        " && ! ip link add name bridge0 type bridge",
    )

    assert ended.verdict == "report"
    assert "inside" in ended.output("agent").splitlines()
