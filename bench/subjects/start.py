"""From the call that creates a sandbox to its first command's output, beside a bare restore."""

import asyncio
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from pathlib import Path
from statistics import median

from bench.baselines.restore import Files, first_output
from bench.profiles import Profile, moments, print_profile, steps_between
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
from tests.support.servers import Server, eventually, running_server

_COMMAND, _OUTPUT = ("uname",), b"Linux\n"  # not a program that the pool rehearses
_POOLS = {"start": 0, "start_pooled": 1}
_FULL = "the pool has 1 of 1 VMs ready"
_SETTLE = 0.3  # seconds


def measure(trial: Trial) -> Iterator[Figure]:
    home = Home(trial.folder / "own", Home.from_environment().cache)
    driver, emulated_host = choose_driver(home), Cpu.of_this_host().emulated
    # On an emulated host, a snapshot's cost grows with its memory, and there is one CPU.
    limits = Limits(cpus=1, memory=256 * MIB) if emulated_host else Limits()
    files = asyncio.run(_files(home, driver, VmSize(limits.cpus, limits.memory), trial))
    with ExitStack() as undo:
        sides = {
            row: _Product(undo.enter_context(_server(trial.folder / row, pool)), pool, limits, driver)
            for row, pool in _POOLS.items()
            if row in trial.rows
        }

        def when_quiet(side: Callable[[], float]) -> float:
            """No side pays for another's tidying up, or for the pool's refill."""
            for product in sides.values():
                product.await_full_pool()
            time.sleep(_SETTLE)
            return side()

        turns = (partial(_bare, files, limits, driver), *(product.start for product in sides.values()))
        bare, *taken = interleaved(trial.size(9, 1), *(partial(when_quiet, turn) for turn in turns))
    remark = f"{driver.isolation.name}, {limits.cpus} vCPU, {format_size(limits.memory)}"
    remark += ", on an emulated host" * emulated_host
    for row, samples in zip(sides, taken, strict=True):
        print_profile(trial, row, sides[row].profiles[1:])
        ours, theirs = median(samples) * 1000, median(bare) * 1000
        yield Figure(row, ours, theirs, f"{ours - theirs:+.0f} ms; {remark}")


def _server(folder: Path, pool: int) -> AbstractContextManager[Server]:
    return running_server(folder, "vm", TASKCELL_POOL=str(pool))


class _Product:
    def __init__(self, server: Server, pool: int, limits: Limits, driver: Driver) -> None:
        self.profiles: list[Profile] = []
        self._server = server
        self._pool = pool
        self._policy = Policy(limits=limits)
        self._driver = driver
        self._refills = 0  # that the server had logged when a sandbox was last made
        if pool and limits != Limits():
            server.client.sandboxes.create(policy=self._policy).remove()  # which shows the pool what to hold

    def await_full_pool(self) -> None:
        if self._pool:
            eventually(lambda: self._server.log.count(_FULL) > self._refills, 60 * self._driver.patience, 0.1)

    def start(self) -> float:
        arrivals: list[tuple[float, bytes]] = []
        self._refills = self._server.log.count(_FULL)
        started = time.time()  # the log's clock
        sandbox = self._server.client.sandboxes.create(policy=self._policy)
        with sandbox.start(_COMMAND) as process:
            code = process.wait(lambda data: arrivals.append((time.time(), data)), print)
        result = sandbox.remove()
        assert (code, [data for _, data in arrivals]) == (0, [_OUTPUT]), (code, arrivals)
        assert result.isolation == self._driver.isolation.name, result.isolation
        self._check_log(Path(result.bundle))
        self.profiles.append(_profile(Path(result.bundle), started, arrivals[0][0]))
        return arrivals[0][0] - started

    def _check_log(self, bundle: Path) -> None:
        verification = verify(bundle, self._server.client.key().encode())
        assert verification.ok, verification.faults
        match [*map(event_of, read_entries(bundle, types={VmStarted.type, VisitEnded.type}))]:
            case [VmStarted(restored=True, pooled=pooled), VisitEnded(exit_code=0)] if pooled == bool(
                self._pool
            ):
                return
            case logged:
                raise AssertionError(f"the log does not tell of this start: {logged}")


def _profile(bundle: Path, started: float, output: float) -> Profile:
    entries = list(read_entries(bundle))
    ends = {
        "admitting and queueing": moments(entries, "run.started")[0],
        "the policy, the run's CA and the base": moments(entries, "phase.started")[0],
        "getting a VM with its disks mounted": moments(entries, "vm.started")[0],
        "giving it the CA, a repository and the witness": moments(entries, "sandbox.ready")[0],
        "answering, and opening the visit": moments(entries, "visit.started")[0],
        "the command": output,
    }
    return steps_between(started, ends)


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
    seconds, output = first_output(files, limits.cpus, driver.isolation.name == "qemu-kvm", _COMMAND)
    assert output == _OUTPUT, output
    return seconds
