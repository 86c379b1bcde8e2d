"""What an idle sandbox costs its host: in the worker's process, and in the VMM with its guest."""

import os
import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from statistics import mean

from bench.rows import Figure
from bench.trial import Trial
from taskcell.core.events import event_of
from taskcell.core.events.lifecycle import VmStarted
from taskcell.core.units import KIB, MIB, format_size
from taskcell.policy.document import Limits
from taskcell.proof import read_entries, verify
from taskcell_api.sandboxes.sandbox import Sandbox
from tests.support.servers import Server, running_server
from tests.support.vms import vmm_pid

_SETTLE = 3.0  # seconds for the last guest to go idle


def measure(trial: Trial) -> Iterator[Figure]:
    count = trial.size(50, 2)
    with running_server(trial.folder, "vm", TASKCELL_MAX_SANDBOXES=str(count)) as server:
        # What only a server's first sandbox pays for, such as imports and the snapshot, is no cost per VM.
        isolation = _remove(server, server.client.sandboxes.create())
        before = sum(map(_private, _family(server.pid)))
        trial.say(f"starting {count} sandboxes")
        sandboxes = [server.client.sandboxes.create() for _ in range(count)]
        time.sleep(_SETTLE)
        vmms = [vmm_pid(folder) for folder in server.home.vms.iterdir()]
        assert len(vmms) == count, vmms
        worker = sum(map(_private, _family(server.pid) - {*vmms})) - before
        clones, tables = [*map(_private, vmms)], [*map(_page_tables, vmms)]
        trial.say("checking that each of them works, and removing it")
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
            assert set(threads.map(lambda each: _remove(server, each), sandboxes)) == {isolation}
    limits = Limits()
    yield Figure("host_memory", worker / count / MIB, remark=f"{isolation}, {count} VMs")
    yield Figure(
        "clone_memory",
        mean(clones) / MIB,
        remark=f"{isolation}, {limits.cpus} vCPU, {format_size(limits.memory)}; "
        f"the kernel's page tables add {mean(tables) / MIB:.1f} MiB",
    )


def _remove(server: Server, sandbox: Sandbox) -> str:
    """Returns its isolation, once it has shown that it was a live clone with a sound log."""
    assert sandbox.exec(("echo", "alive")).stdout == b"alive\n"
    result = sandbox.remove()
    verification = verify(Path(result.bundle), server.client.key().encode())
    assert verification.ok, verification.faults
    [started] = map(event_of, read_entries(Path(result.bundle), types={VmStarted.type}))
    assert isinstance(started, VmStarted)
    assert started.restored, "it was booted, so it is no clone"
    return result.isolation


def _family(pid: int) -> set[int]:
    """With its children, so that a process that is kept for each VM would be counted too."""
    family = {pid}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):  # it has ended
            if int(stat.read_bytes().rpartition(b")")[2].split()[1]) == pid:
                family.add(int(stat.parent.name))
    return family


def _private(pid: int) -> int:
    """Every page that no other process maps: clean or dirty, in memory or swapped out."""
    return _bytes_in(Path(f"/proc/{pid}/smaps_rollup"), r"Private_\w+|SwapPss")


def _page_tables(pid: int) -> int:
    return _bytes_in(Path(f"/proc/{pid}/status"), "VmPTE")


def _bytes_in(file: Path, fields: str) -> int:
    return KIB * sum(map(int, re.findall(rf"^(?:{fields}):\s+(\d+) kB", file.read_text(), re.MULTILINE)))
