"""What every real driver must do. Firecracker's half may run two emulators deep, so boots are few."""

import asyncio
import errno
import os
import signal
import sys
import time
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path

import pytest
import pytest_asyncio

from taskcell.core.home import Home
from taskcell.core.ids import new_id
from taskcell.core.units import MIB
from taskcell.vm.driver import VmSize
from taskcell.vm.firecracker import FirecrackerDriver
from taskcell.vm.guest import Command, GuestRefusal, Terminal
from taskcell.vm.kvm import kvm_usable
from taskcell.vm.launcher import Launcher
from taskcell.vm.pool import Kind
from taskcell.vm.pool.spare import Spare
from taskcell.vm.qemu import QemuDriver
from taskcell_images import Images
from tests.support.vms import VM_SIZE, is_running, request_for, until, vmm_pid

pytestmark = pytest.mark.asyncio(loop_scope="module")
NEEDS_KVM = pytest.mark.skipif(not kvm_usable(), reason="needs KVM; the lab's test runs it")
DISKS = (64 * MIB, 256 * MIB)


@dataclass
class Rig:
    name: str
    home: Home
    launcher: Launcher
    images: Images
    size: VmSize

    def request(self, **changes):
        return request_for(self.images, **{"size": self.size, "disk": DISKS[0], **changes})


@pytest.fixture(
    scope="module",
    params=[
        pytest.param("qemu", marks=pytest.mark.vm),
        pytest.param("firecracker", marks=[pytest.mark.firecracker, NEEDS_KVM]),
    ],
)
def rig(request, vm_home, images):
    home = Home(root=vm_home.root / request.param / ("Deep state " * 12).strip(), cache=vm_home.cache)
    if request.param == "qemu":
        driver, size = QemuDriver(), VM_SIZE
    else:
        driver, size = FirecrackerDriver(home), VmSize(cpus=1, memory=256 * MIB)
    return Rig(request.param, home, Launcher(home, driver, images), images, size)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def clones(rig):
    """Two live clones of one snapshot, by id, with scratch disks of different sizes."""
    async with AsyncExitStack() as stack:
        requests = [rig.request(disk=disk) for disk in DISKS]
        yield {each.id: await stack.enter_async_context(rig.launcher.launch(each)) for each in requests}


async def sh(launched, script):
    done = await launched.guest.run(Command(["/bin/sh", "-ec", script]))
    assert done.exit.code == 0, done.stderr
    return done.stdout.decode()


async def test_a_start_is_a_restore_even_in_a_home_too_deep_for_a_socket(rig, clones):
    assert len(str(rig.home.vms)) > 107
    assert [launched.restored for launched in clones.values()] == [True, True]


async def test_a_clone_has_the_hosts_time(rig, clones):
    launched = next(iter(clones.values()))
    before = time.time()
    guest_time = float(await sh(launched, "date +%s.%N"))
    slack = 0.3 * rig.launcher.driver.patience  # the time is in flight while the guest wakes
    assert before - slack < guest_time < time.time() + 1


async def test_a_pause_stops_a_terminal_which_then_goes_on_at_the_hosts_time(rig, clones):
    launched = next(iter(clones.values()))
    slack = 0.3 * rig.launcher.driver.patience
    command = Command(["/bin/sh", "-c", "read _; stty size </dev/tty"], terminal=Terminal(30, 100))
    async with await launched.guest.exec(command) as process:
        await launched.pause()
        await process.write(b"\r")
        output = process.output()
        echo = asyncio.ensure_future(anext(output))
        await asyncio.wait([echo], timeout=min(slack + 1, 5))
        assert not echo.done()
        await launched.resume()
        assert (await echo)[1] + b"".join([data async for _, data in output]) == b"\r\n30 100\r\n"
    before = time.time()
    assert before - slack < float(await sh(launched, "date +%s.%N")) < time.time() + 1


async def test_clones_share_no_randomness_identity_or_disk(clones):
    script = "echo mine >>/workspace/file; od -An -N16 -tx8 /dev/urandom; cat /etc/machine-id"
    script += " /proc/sys/kernel/hostname /workspace/file"
    first, second = [(await sh(launched, script)).splitlines() for launched in clones.values()]
    assert first[0] != second[0]
    assert first[1] != second[1]
    assert [first[2], second[2]] == list(clones)
    assert first[3:] == second[3:] == ["mine"]


async def test_a_guest_has_the_size_asked_for_and_no_network_device(rig, clones):
    launched = next(iter(clones.values()))
    script = "nproc; read _ memory _ </proc/meminfo; echo $memory; cd /sys/class/net; echo *"
    cpus, kibibytes, devices = (await sh(launched, script)).splitlines()
    assert int(cpus) == rig.size.cpus
    assert 0.7 * rig.size.memory < int(kibibytes) * 1024 <= rig.size.memory
    assert devices == "lo"


async def test_every_byte_crosses_the_channel_both_ways(clones):
    guest = next(iter(clones.values())).guest
    content = bytes(range(256)) * 1024 + os.urandom(50_000)
    await guest.put("/tmp/bytes", content)
    assert b"".join([chunk async for chunk in guest.get("/tmp/bytes", MIB)]) == content


async def test_a_scratch_disk_is_sparse_and_its_cap_stops_only_its_own_guest(rig, clones):
    (_, small), (large_id, large) = clones.items()
    assert (rig.home.vms / large_id / "scratch.ext4").stat().st_blocks * 512 < DISKS[1] / 10
    await sh(small, f"! fallocate -l {2 * DISKS[0]} /workspace/big")
    with pytest.raises(GuestRefusal) as refusal:
        await small.guest.put("/workspace/more", bytes(4 * MIB))
    assert refusal.value.errno == errno.ENOSPC
    await sh(small, "rm /workspace/big")
    await sh(large, f"fallocate -l {2 * DISKS[0]} /workspace/big")


async def test_each_vmm_is_under_seccomp_with_a_uid_of_its_own(rig, clones):
    uids = set()
    for name in clones:
        lines = Path(f"/proc/{vmm_pid(rig.home.vms / name)}/status").read_text().splitlines()
        status = {key: value.split() for key, _, value in (line.partition(":") for line in lines)}
        assert status["Seccomp"] == ["2"]
        assert int(status["CapEff"][0], 16) == 0
        assert "0" not in status["Uid"] + status["Gid"] + status["Groups"]
        uids.add(status["Uid"][0])
    assert len(uids) == (2 if os.geteuid() == 0 else 1)


async def test_a_pooled_vm_waits_with_no_cpu_and_wakes_with_its_name_and_the_hosts_time(rig):
    def ticks():
        return sum(map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]))

    request = rig.request()
    spare = await Spare.start(rig.launcher, Kind.of(request))
    try:
        [folder] = rig.home.vms.glob("pool-*")
        pid = vmm_pid(folder)
        await asyncio.sleep(1)  # for its last writes to reach the disk
        waiting = ticks()
        await asyncio.sleep(2)
        assert ticks() - waiting <= 1
        before = time.time()
        launched = await spare.hand_over(request, await rig.launcher.snapshot_key(request))
        name, now = (await sh(launched, "uname -n; date +%s.%N")).split()
        assert (name, launched.restored) == (request.id, True)
        assert before - 1 < float(now) < time.time() + 1
    finally:
        await spare.end()
    assert not is_running(pid)
    assert not folder.exists()


async def test_a_killed_vmm_is_reported_and_leaves_nothing(rig):
    request = rig.request()
    async with rig.launcher.launch(request) as launched:
        os.kill(vmm_pid(rig.home.vms / request.id), signal.SIGKILL)
        assert "killed by signal 9" in str(await launched.lost())
    assert not (rig.home.vms / request.id).exists()


async def test_a_launch_that_is_cancelled_half_way_leaves_nothing(rig):
    request = rig.request()
    folder = rig.home.vms / request.id

    async def hold():
        async with rig.launcher.launch(request):
            await asyncio.Event().wait()

    launching = asyncio.create_task(hold())
    await until(lambda: launching.done() or (folder / "vmm.pid").exists(), 600)
    pid = vmm_pid(folder)
    launching.cancel()
    with pytest.raises(asyncio.CancelledError):
        await launching
    assert not is_running(pid)
    assert not folder.exists()


async def test_a_killed_worker_takes_its_vmm_along_and_a_sweep_removes_only_what_it_left(rig, clones):
    name = new_id()
    variables = {
        "TASKCELL_HOME": rig.home.root,
        "TASKCELL_CACHE": rig.home.cache,
        "TASKCELL_DRIVER": rig.name,
    }
    worker = await asyncio.create_subprocess_exec(
        *(
            sys.executable,
            "-m",
            "tests.support.doomed_worker",
            name,
            str(rig.size.cpus),
            str(rig.size.memory),
        ),
        env=os.environ | variables,
        cwd=Path(__file__).parents[2],
        stdout=asyncio.subprocess.PIPE,
    )
    try:
        assert await worker.stdout.readline() == b"up\n"
        pid = vmm_pid(rig.home.vms / name)
        assert is_running(pid)
    finally:
        worker.kill()
        await worker.wait()
    await until(lambda: not is_running(pid))
    assert (rig.home.vms / name / "scratch.ext4").exists()

    await rig.launcher.sweep()

    assert sorted(folder.name for folder in rig.home.vms.iterdir()) == sorted(clones)
    assert await sh(next(iter(clones.values())), "echo alive") == "alive\n"
