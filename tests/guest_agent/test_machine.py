"""What only a real kernel shows. One test, since each boot is dear."""

import random
import shutil
import time

import pytest

from taskcell.core.units import MIB
from taskcell.run.guests.equip import equip
from taskcell.vm import disks
from taskcell.vm.driver import VmSize, VmSpec
from taskcell.vm.guest import Command, Exit, connect
from taskcell.vm.qemu import QemuDriver
from tests.support.certificates import authority
from tests.support.far_side import FarSide

pytestmark = pytest.mark.vm


async def make_spec(images, folder):
    folder.mkdir()
    await disks.make_scratch(folder / "scratch", 64 * MIB)
    files = (images.kernel, images.initramfs, images.system, images.root)
    return VmSpec(
        folder.name, folder, VmSize(1, 256 * MIB), *(file.path for file in files), folder / "scratch"
    )


async def freeze_in_mid_traffic(vm, patience, snapshot):
    async with connect(vm, {}, patience=patience) as guest:
        stale = await guest.run(Command(["date", "--set", "2001-01-01"], user="root"))
        assert stale.exit == Exit(0)
        await (await guest.exec(Command(["sh"], cwd="/", resident="shell"))).detach()
        floods = [await guest.exec(Command(["yes"])) for _ in range(3)]
        await floods[-1].write(bytes(200_000))
        await vm.snapshot(snapshot)


async def interview(guest):
    async with await guest.attach("shell") as shell:
        await shell.write(b"date +%s; hostname; cat /etc/machine-id; od -An -N16 -tx8 /dev/urandom\n")
        await shell.write(b"cat /proc/sys/kernel/random/boot_id\n")  # the kernel draws it at the first read
        await shell.close_stdin()
        return b"".join([data async for _, data in shell.output()]).decode().splitlines()


async def exercise(guest):
    sandbox = ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--unshare-all"]
    assert (await guest.run(Command([*sandbox, "id", "-un"]))).stdout == b"agent\n"
    data = random.Random(1).randbytes(MIB)
    assert (await guest.run(Command(["cat"]), stdin=data, limit=2 * MIB)).stdout == data
    late = await guest.run(Command(["sh", "-c", "setsid sleep 600 & sleep 600"], timeout=1))
    assert late.exit == Exit(137, timed_out=True)
    assert (await guest.run(Command(["tail", "/dev/zero"]))).exit == Exit(137, oom=True)
    left = await guest.run(Command(["pgrep", "-l", "sleep|yes"], root="system"))
    assert (left.exit, left.stdout) == (Exit(1), b"")


async def test_clones_of_a_busy_guest_resynchronise_with_fresh_time_entropy_and_identity(images, tmp_path):
    driver, snapshot, answers = QemuDriver(), tmp_path / "snapshot", []
    snapshot.mkdir()
    async with driver.boot(await make_spec(images, tmp_path / "original"), for_snapshot=True) as vm:
        await freeze_in_mid_traffic(vm, driver.patience, snapshot)

    for name in ("first", "second"):
        spec, far = await make_spec(images, tmp_path / name), FarSide()
        if name == "second":
            shutil.copy(tmp_path / "first/scratch", spec.scratch_disk)
        async with (
            driver.restore(spec, snapshot) as vm,
            connect(vm, far.services, patience=driver.patience) as guest,
        ):
            before = time.time()
            await guest.activate(name)
            now, hostname, *unique = await interview(guest)
            assert before - 1 <= int(now) <= time.time() + 1
            assert hostname == name
            answers += unique
            await equip(guest, ca_pem=authority(name).pem, files={f"/etc/{name}": b"kept"})
            if name == "first":
                await guest.freeze()
            else:
                assert (await guest.run(Command(["cat", "/etc/first"]))).stdout == b"kept"
                await far.exercise(guest)
                await exercise(guest)
            assert "Traceback" not in vm.console()
    assert len(set(answers)) == 6
