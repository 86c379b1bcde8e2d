"""The warm pool of the local server."""

import pytest

from taskcell.proof import read_entries
from tests.support.servers import eventually, running_server
from tests.support.vms import is_running, vmm_pid

pytestmark = pytest.mark.fast


def waiting_vm(server, number):
    eventually(lambda: server.log.count("the pool has 1 of 1 VMs ready") == number)
    [folder] = server.home.vms.glob("pool-*")
    return folder, vmm_pid(folder)


def test_a_sandbox_comes_from_the_pool_and_no_way_of_stopping_leaves_a_vm(tmp_path):
    with running_server(tmp_path, TASKCELL_POOL="1") as server:
        waiting_vm(server, 1)
        sandbox = server.client.sandboxes.create()
        name = sandbox.exec("uname -n").stdout.decode().strip()
        entries = read_entries(server.home.bundle(sandbox.remove().run), types={"vm.started"})
        assert [(entry.data["vm"], entry.data["pooled"]) for entry in entries] == [(name, True)]

        abandoned, pid = waiting_vm(server, 2)
        server.kill()
        eventually(lambda: not is_running(pid))
        server.start()
        assert not abandoned.exists()
        _, pid = waiting_vm(server, 3)
    assert not is_running(pid)
    assert not list(server.home.vms.iterdir())
