"""From the call that creates a sandbox to its first command's output, beside a bare restore."""

import asyncio
import os
import shutil
import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from statistics import median

from bench.baselines.restore import Files, first_output
from bench.rows import Figure
from bench.trial import Trial, interleaved
from taskcell.core.events import event_of
from taskcell.core.events.lifecycle import VmStarted
from taskcell.core.events.visits import VisitEnded
from taskcell.core.home import Home
from taskcell.core.units import MIB, format_size
from taskcell.policy.document import Limits, Policy
from taskcell.proof import read_entries, verify
from taskcell.vm import disks
from taskcell.vm.driver import Driver, VmSize
from taskcell.vm.firecracker.release import find_or_install
from taskcell.vm.kvm import Cpu
from taskcell.vm.launcher import Launcher
from taskcell.vm.qemu import PROGRAM
from taskcell.vm.select import choose_driver
from taskcell.vm.snapshots import snapshot_key
from tests.support.servers import Server, running_server

_COMMAND, _OUTPUT = ("echo", "ready"), b"ready\n"
_SETTLE = 0.3  # seconds for a server to put away the last sandbox, so that no side pays for another


def measure(trial: Trial) -> Iterator[Figure]:
    home = Home(trial.folder / "own", Home.from_environment().cache)
    driver, emulated_host = choose_driver(home), Cpu.of_this_host().emulated
    # On an emulated host, a snapshot's cost grows with its memory, and there is one CPU.
    limits = Limits(cpus=1, memory=256 * MIB) if emulated_host else Limits()
    files = asyncio.run(_files(home, driver, VmSize(limits.cpus, limits.memory), trial))
    with ExitStack() as servers:
        chosen = os.environ.get("TASKCELL_DRIVER", "")
        server = servers.enter_context(running_server(trial.folder / "start", "vm", TASKCELL_DRIVER=chosen))
        sides = {"start": partial(_through_the_api, server, Policy(limits=limits), driver)}
        bare, *taken = interleaved(trial.size(11, 1), partial(_bare, files, limits, driver), *sides.values())
    remark = f"{driver.isolation.name}, {limits.cpus} vCPU, {format_size(limits.memory)}"
    remark += ", on an emulated host" * emulated_host
    for row, samples in zip(sides, taken, strict=True):
        yield Figure(row, median(samples) * 1000, median(bare) * 1000, remark)


async def _files(home: Home, driver: Driver, size: VmSize, trial: Trial) -> Files:
    """Takes the snapshot that a sandbox starts from, unless the cache has it."""
    launcher = Launcher(home, driver)
    images = await launcher.images(trial.say)
    await launcher.prepare(size, None, trial.say)
    if driver.isolation.name == "firecracker":
        vmm = (await find_or_install(home.cache)).firecracker
    else:
        vmm = Path(shutil.which(PROGRAM) or PROGRAM)
    snapshot = home.cache / "snapshots" / snapshot_key(await driver.fingerprint(), images, size, None)
    parts = (images.kernel, images.initramfs, images.system, images.root)
    return Files(vmm, snapshot, *(part.path for part in parts), trial.folder / "scratch.ext4")


def _bare(files: Files, limits: Limits, driver: Driver) -> float:
    asyncio.run(disks.make_scratch(files.scratch, limits.disk))
    time.sleep(_SETTLE)
    seconds, output = first_output(files, limits.cpus, driver.isolation.name == "qemu-kvm", _COMMAND)
    assert output == _OUTPUT, output
    return seconds


def _through_the_api(server: Server, policy: Policy, driver: Driver) -> float:
    arrivals: list[tuple[float, bytes]] = []
    time.sleep(_SETTLE)
    started = time.perf_counter()
    sandbox = server.client.sandboxes.create(policy=policy)
    with sandbox.start(_COMMAND) as process:
        code = process.wait(lambda data: arrivals.append((time.perf_counter(), data)), print)
    result = sandbox.remove()
    assert (code, [data for _, data in arrivals]) == (0, [_OUTPUT]), (code, arrivals)
    assert result.isolation == driver.isolation.name, result.isolation
    _check_log(Path(result.bundle), server.client.key().encode())
    return arrivals[0][0] - started


def _check_log(bundle: Path, key: bytes) -> None:
    verification = verify(bundle, key)
    assert verification.ok, verification.faults
    match [*map(event_of, read_entries(bundle, types={VmStarted.type, VisitEnded.type}))]:
        case [VmStarted(restored=True), VisitEnded(exit_code=0)]:
            return
        case logged:
            raise AssertionError(f"the log does not tell of this start: {logged}")
