"""The pool, with the real guest agent. The driver suite has a pooled VM on each real driver."""

import asyncio
import os
import signal
import time
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from taskcell.core.errors import VmFailure
from taskcell.core.home import Home
from taskcell.core.units import MIB
from taskcell.policy.document import Limits
from taskcell.vm import disks
from taskcell.vm.guest import Command
from taskcell.vm.pool import PooledLauncher, spare
from tests.support.namespaces import NamespaceDriver
from tests.support.vms import is_running, request_for, until, vmm_pid

pytestmark = pytest.mark.fast


@pytest.fixture
def home(tmp_path, vm_home):
    return Home(tmp_path, vm_home.cache)


@asynccontextmanager
async def filling(home, driver, images, size=1, room=100):
    pool = PooledLauncher(home, driver, images, size=size, fit=lambda kinds: len(kinds) <= room)
    pool.fill()
    try:
        yield pool
    finally:
        await pool.empty()
    assert not list(home.vms.glob("*"))


def usual(images, **changes):
    return request_for(images, disk=Limits().disk, **changes)


async def sh(launched, script):
    return (await launched.guest.run(Command(["sh", "-ec", script]))).stdout.decode()


async def test_a_pooled_vm_takes_its_runs_name_and_services_and_serves_once(home, namespace_driver, images):
    async def greet(stream):
        reached.set()
        stream.close()

    reached = asyncio.Event()
    async with filling(home, namespace_driver, images) as pool:
        await until(lambda: pool.ready)
        [folder] = home.vms.iterdir()
        pid = vmm_pid(folder)
        async with pool.launch(usual(images, id="first", services={"connect": greet})) as launched:
            assert (launched.pooled, list(home.vms.iterdir())) == (True, [folder])
            said = await sh(launched, "uname -n; cat /etc/hostname /etc/machine-id; touch /workspace/mine")
            assert said.split()[:2] == ["first", "first"]
            await sh(launched, "bash -c ': </dev/tcp/example.test/80'")
            await asyncio.wait_for(reached.wait(), 30)
        assert not is_running(pid)
        assert not folder.exists()

        await until(lambda: pool.ready)
        async with pool.launch(usual(images)) as launched:
            assert launched.pooled
            assert await sh(launched, "ls -A /workspace") == ""
            assert (await sh(launched, "cat /etc/machine-id")).strip() != said.split()[2]
            await pool.empty()
            assert await sh(launched, "echo unharmed") == "unharmed\n"


async def test_other_kinds_and_seeded_vms_start_afresh_and_the_pool_learns_only_the_former(
    home, namespace_driver, images, tmp_path
):
    async with filling(home, namespace_driver, images) as pool:
        await until(lambda: pool.ready)
        [default] = home.vms.iterdir()
        async with pool.launch(request_for(images, disk=64 * MIB)) as launched:
            assert not launched.pooled
            await sh(launched, "touch /var/tmp/seeded")
            await launched.save_disk(tmp_path / "seed")
        await until(lambda: pool.ready and not default.exists())
        async with pool.launch(request_for(images, disk=64 * MIB, seed=tmp_path / "seed")) as launched:
            assert (launched.pooled, await sh(launched, "ls /var/tmp")) == (False, "seeded\n")
        async with pool.launch(request_for(images, disk=64 * MIB)) as launched:
            assert (launched.pooled, await sh(launched, "ls /var/tmp")) == (True, "")


async def test_a_vm_that_dies_is_replaced_and_one_that_hangs_is_passed_over(
    home, namespace_driver, images, caplog, monkeypatch
):
    async with filling(home, namespace_driver, images) as pool:
        await until(lambda: pool.ready)
        [dead] = home.vms.iterdir()
        os.killpg(vmm_pid(dead), signal.SIGKILL)
        await until(lambda: not dead.exists() and pool.ready)
        assert "a pooled VM died" in caplog.text

        [hung] = home.vms.iterdir()
        os.killpg(vmm_pid(hung), signal.SIGSTOP)
        monkeypatch.setattr(spare, "_WAKING_SECONDS", 0.1)
        async with pool.launch(usual(images)) as launched:
            assert (launched.pooled, await sh(launched, "echo well")) == (False, "well\n")
            assert not hung.exists()


async def test_a_launch_that_is_cancelled_as_it_takes_a_vm_ends_that_vm(home, namespace_driver, images):
    async with filling(home, namespace_driver, images) as pool:
        await until(lambda: pool.ready)
        [hung] = home.vms.iterdir()
        os.killpg(pid := vmm_pid(hung), signal.SIGSTOP)
        with pytest.raises(TimeoutError):
            async with asyncio.timeout(0.1), pool.launch(usual(images)):
                pytest.fail("a stopped guest answered")
        assert not is_running(pid)
        assert not hung.exists()


@pytest.mark.usefixtures("namespace_driver")
@pytest.mark.parametrize("changed", ["system disk", "VMM"])
async def test_no_vm_is_served_once_what_it_came_from_has_changed(home, images, tmp_path, caplog, changed):
    class Upgraded(NamespaceDriver):
        version = "old"

        async def fingerprint(self):
            return self.version

    (link := tmp_path / "system").symlink_to(original := images.system.path)
    driver, images = Upgraded(), replace(images, system=replace(images.system, path=link))
    async with filling(home, driver, images) as pool:
        await until(lambda: pool.ready)
        if changed == "VMM":
            driver.version = "new"
        else:
            link.unlink()
            await disks.copy_disk(original, link)
        async with pool.launch(usual(images)) as launched:
            assert not launched.pooled
            assert not list(home.vms.glob("pool-*"))
        assert "has since been replaced" in caplog.text


async def test_a_waiting_vm_yields_its_room_and_returns_when_there_is_room_again(
    home, namespace_driver, images, caplog
):
    async with filling(home, namespace_driver, images, size=2, room=1) as pool:
        await until(lambda: pool.ready)
        assert "lacks the memory or disk for a pool of 2" in caplog.text
        async with pool.launch(request_for(images, id="another-kind")):
            await asyncio.sleep(
                0.7
            )  # past the aftermath of the start, so only the want of room is in the way
            assert [folder.name for folder in home.vms.iterdir()] == ["another-kind"]
        await until(lambda: pool.ready)


@pytest.mark.usefixtures("namespace_driver")
async def test_refills_that_fail_back_off_and_one_that_is_under_way_gives_way_to_a_run(home, images, caplog):
    class Failing(NamespaceDriver):
        @asynccontextmanager
        async def boot(self, spec, **options):
            if spec.id.startswith("pool-"):
                tries.append(time.monotonic())
                if len(tries) == 1:
                    raise VmFailure("No more VMs.")
                await asyncio.Event().wait()
            async with super().boot(spec, **options) as vm:
                yield vm

    tries = []
    async with filling(home, Failing(), images) as pool:
        await until(lambda: len(tries) == 2)
        assert tries[1] - tries[0] >= 1
        assert "No more VMs." in caplog.text
        async with pool.launch(usual(images, id="wanted")) as launched:
            await until(lambda: not list(home.vms.glob("pool-*")) or len(tries) > 2)
            assert await sh(launched, "uname -n") == "wanted\n"
        await until(lambda: len(tries) == 3)
