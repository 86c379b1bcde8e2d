"""How many runs and sandboxes this machine takes at once, and how many VMs it keeps ready."""

import os
import re
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from taskcell.core.errors import BadInput
from taskcell.core.home import Home
from taskcell.core.text import one_line
from taskcell.core.units import MIB
from taskcell.fleet.scheduling.placement import VMM_MEMORY, Room, Use
from taskcell.policy.document import Limits
from taskcell.vm.pool import Kind

_VMS_PER_RUN = 2  # the work VM stays up while the check VM runs
_CPUS_PER_CORE = 4  # an agent mostly waits for its model
_LARGEST_POOL = 100
_MEMORY_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def max_runs() -> int:
    return _chosen("TASKCELL_MAX_RUNS") or runs_that_fit(len(os.sched_getaffinity(0)), _memory())


def max_sandboxes() -> int:
    return _chosen("TASKCELL_MAX_SANDBOXES") or sandboxes_that_fit(max_runs(), _memory())


def pool_size(flag: int | None = None) -> int:
    source, chosen = ("TASKCELL_POOL", os.getenv("TASKCELL_POOL")) if flag is None else ("--pool", str(flag))
    if chosen and not (re.fullmatch(r"[0-9]{1,3}", chosen) and int(chosen) <= _LARGEST_POOL):
        raise BadInput(
            f"{source} is {one_line(chosen, 40)!r}; give the number of VMs to keep ready, "
            f"from 0 to {_LARGEST_POOL}"
        )
    return int(chosen or 0)


def vms_fit(room: Room, kinds: Sequence[Kind]) -> bool:
    """CPUs are left out, since a VM that waits in the pool uses none."""
    memory, disk = sum(kind.size.memory + VMM_MEMORY for kind in kinds), sum(kind.disk for kind in kinds)
    return room.holds(Use(memory=memory, disk=disk))


def worker_room(
    home: Home,
    runs: int | None = None,
    cpus: int | None = None,
    memory: int | None = None,
    disk: int | None = None,
) -> Use:
    """What a fleet's worker offers, where its operator has not said. Only CPUs are promised twice."""
    for flag, chosen, most in (
        ("runs", runs, 10**5),
        ("cpus", cpus, 10**5),
        ("memory", memory, 2**60),
        ("disk", disk, 2**60),
    ):
        if chosen is not None and not 0 < chosen <= most:
            raise BadInput(f"--{flag} is out of range; give an amount from 1 to {most}, or leave it out")
    cpus = cpus or _CPUS_PER_CORE * len(os.sched_getaffinity(0))
    free = shutil.disk_usage(home.root).free
    return Use(
        runs or cpus, cpus, memory or _memory() * 9 // 10 // MIB * MIB, disk or free * 8 // 10 // MIB * MIB
    )


def runs_that_fit(cpus: int, memory: int) -> int:
    """Of the default size. Memory is never promised twice; an agent mostly waits, so one core will do."""
    return max(1, min(cpus, memory // (_VMS_PER_RUN * Limits().memory)))


def sandboxes_that_fit(runs: int, memory: int) -> int:
    """In what the runs leave, with one VM to spare for a closing sandbox's checks. Never none."""
    return max(1, memory // Limits().memory - _VMS_PER_RUN * runs - 1)


def _chosen(variable: str) -> int | None:
    chosen = os.environ.get(variable)
    if chosen and not re.fullmatch(r"[1-9][0-9]{0,3}", chosen):
        raise BadInput(f"{variable} is {one_line(chosen, 40)!r}; set it to a number from 1 to 9999")
    return int(chosen) if chosen else None


def _memory() -> int:
    """The machine's, or a container's share of it."""
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for limit in _MEMORY_LIMITS:
        with suppress(OSError, ValueError):  # no such cgroup, or no limit
            memory = min(memory, int(Path(limit).read_text()))
    return memory
