from pathlib import Path

import pytest

from taskcell.core.errors import BadInput
from taskcell.core.units import GIB
from taskcell.fleet.scheduling.capacity import max_runs, pool_size, runs_that_fit, sandboxes_that_fit, vms_fit
from taskcell.fleet.scheduling.placement import Room
from taskcell.vm.driver import VmSize
from taskcell.vm.launcher import LaunchRequest
from taskcell.vm.pool import Kind
from taskcell_images import RootImage


@pytest.mark.parametrize(("cpus", "gibibytes", "runs"), [(2, 64, 2), (64, 16, 4), (4, 2, 1)])
def test_the_scarcer_of_cores_and_memory_sets_the_cap(cpus, gibibytes, runs):
    assert runs_that_fit(cpus, gibibytes * GIB) == runs


@pytest.mark.parametrize("value", ["0", "-1", "many", "1.5"])
def test_a_cap_that_is_no_count_is_refused(monkeypatch, value):
    monkeypatch.setenv("TASKCELL_MAX_RUNS", value)
    with pytest.raises(BadInput, match="TASKCELL_MAX_RUNS"):
        max_runs()


@pytest.mark.parametrize(("runs", "gibibytes", "sandboxes"), [(2, 24, 7), (8, 64, 15), (4, 16, 1)])
def test_sandboxes_get_the_memory_that_runs_leave(runs, gibibytes, sandboxes):
    assert sandboxes_that_fit(runs, gibibytes * 2**30) == sandboxes


def test_the_pool_is_off_unless_it_is_given_a_size_and_the_flag_beats_the_variable(monkeypatch):
    monkeypatch.delenv("TASKCELL_POOL", raising=False)
    assert pool_size() == 0
    monkeypatch.setenv("TASKCELL_POOL", "3")
    assert (pool_size(), pool_size(5), pool_size(0)) == (3, 5, 0)


@pytest.mark.parametrize("value", ["-1", "101", "on", "1.5"])
def test_a_pool_size_that_is_no_count_is_refused(monkeypatch, value):
    monkeypatch.setenv("TASKCELL_POOL", value)
    with pytest.raises(BadInput, match=r"TASKCELL_POOL .* from 0 to 100"):
        pool_size()


@pytest.mark.parametrize(
    ("room", "most"), [(Room(memory=4 * GIB), 3), (Room(disk=25 * GIB), 2), (Room(cpus=1, disk=50 * GIB), 5)]
)
def test_vms_count_with_their_vmm_and_their_whole_disk_and_not_with_their_cpus(room, most):
    kind = Kind.of(LaunchRequest("", VmSize(2, GIB), 10 * GIB, RootImage(Path(), "", {})))
    assert vms_fit(room, [kind] * most)
    assert not vms_fit(room, [kind] * (most + 1))
