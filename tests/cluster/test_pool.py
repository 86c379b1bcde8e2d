"""The warm pool of a fleet's worker."""

import signal

import pytest

from taskcell.core.task import TaskSpec
from tests.support.repos import make_repo
from tests.support.servers import eventually

pytestmark = [pytest.mark.fast, pytest.mark.long]


def test_a_workers_pool_serves_a_task_and_is_empty_while_its_host_is_drained(fragile_fleet, tmp_path):
    cluster = fragile_fleet(apis=1, workers=1, flags=("--pool", "2"))
    [worker], client = cluster.workers, cluster.client()
    eventually(lambda: "2 of 2 VMs ready" in worker.log)
    spec = TaskSpec(repo=str(make_repo(tmp_path / "repo")), command="echo new >new", check="test -s new")
    task = client.submit(spec).id
    assert client.wait(task).result.outcome == "pr"
    starts = [entry.data for entry in client.events(task) if entry.type == "vm.started"]
    assert {start["role"] for start in starts if start["pooled"]} == {"work", "check"}

    eventually(lambda: list(worker.home.vms.iterdir()))
    client.hosts.drain(worker.name)
    eventually(lambda: not list(worker.home.vms.iterdir()))
    filled = worker.log.count("2 of 2 VMs ready")
    client.hosts.resume(worker.name)
    eventually(lambda: worker.log.count("2 of 2 VMs ready") > filled)

    worker.signal(signal.SIGTERM)
    assert worker.process.wait(60) == 0
    assert not list(worker.home.vms.iterdir())
