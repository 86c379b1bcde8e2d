"""The steps from a bare machine, or one with an earlier worker, to a worker that the fleet has seen."""

import hashlib
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from taskcell.core.errors import Conflict, TaskcellError
from taskcell.core.units import format_duration
from taskcell.fleet.nodes.membership import name_for, node_name
from taskcell_api.enrol import variables
from taskcell_api.enrol.machine import Machine
from taskcell_api.enrol.release import Release
from taskcell_api.enrol.roster import Roster

UNITS = Path(__file__).with_name("units")
PACKAGES = Path(__file__).with_name("packages.txt")
_UNIT = "taskcell-worker.service"
_POLL = 1  # seconds


@dataclass(frozen=True)
class Plan:
    release: Release
    variables: Mapping[str, str]  # these and the flags are added to what an earlier installation was given
    flags: Mapping[str, str]
    packages: bool
    wait: float  # seconds


@dataclass(frozen=True)
class Installed:
    name: str
    upgraded: bool


def install(machine: Machine, fleet: Roster, plan: Plan, note: Callable[[str], None]) -> Installed:
    hostname, upgrade, earlier_flags = _survey(machine)
    flags = {"--name": hostname, **earlier_flags, **plan.flags}
    name = node_name(flags["--name"])
    if not (upgrade and name == earlier_flags.get("--name", hostname)) and fleet.is_alive(name):
        raise Conflict(f"The fleet already has a live host named {name}. Give this one another --name.")

    if plan.packages:
        note("Installing the system packages.")
        machine.run("packages", *PACKAGES.read_text().split(), doing="install the system packages")

    release = plan.release
    note(f"Installing taskcell {release.id}.")
    key_sum = hashlib.sha256(fleet.key.encode()).hexdigest()
    files = {
        release.wheel_name: release.wheel,
        "constraints.txt": release.constraints.encode(),
        "key.sum": f"{key_sum}  -".encode(),
    }
    machine.run("install", release.id, doing="install taskcell", files=files)

    note("Restarting the worker, once it has finished its runs." if upgrade else "Starting the worker.")
    files = {
        **fleet.files,
        "worker.env": variables.render(plan.variables, flags),
        _UNIT: (UNITS / _UNIT).read_bytes(),
    }
    machine.run("start", release.id, doing="start the worker", files=files)

    note(f"Waiting for {name} to enrol. It builds its images first, which takes minutes on a new machine.")
    _await_enrolment(machine, fleet, name, plan.wait)
    return Installed(name, upgrade)


def _survey(machine: Machine) -> tuple[str, bool, dict[str, str]]:
    lines = machine.run("survey", doing="set up a worker").splitlines()
    facts = {fact: value for fact, _, value in (line.partition(" ") for line in lines)}
    hostname = name_for(facts.get("hostname", ""))
    return hostname, "installed" in facts, variables.read_flags(facts.get("flags", ""))


def _await_enrolment(machine: Machine, fleet: Roster, name: str, wait: float) -> None:
    # The earlier worker has exited, but its lease may last. Only a later one shows that the new worker lives.
    before = fleet.lease(name)
    deadline = time.monotonic() + wait
    while True:
        renewed = fleet.lease(name) > before
        report = machine.run("status", doing="ask after the worker")
        state, _, log = report.rpartition("taskcell-worker is ")[2].partition("\n")
        log = machine.censor(log) or "(nothing)"
        if state != "running":
            raise TaskcellError(
                f"The worker on {machine.host} stopped. Its log ends:\n{log}\n"
                "Fix that, and run this again. If it needs a password, pass it like --env PGPASSWORD."
            )
        if renewed:
            return
        if time.monotonic() > deadline:
            raise TaskcellError(
                f"The worker on {machine.host} runs, but has not enrolled after {format_duration(wait)}. "
                "If it is still building images, watch `taskcell host list`. If not, check that it can reach "
                f"the database and the bucket at the addresses in fleet.yaml. Its log ends:\n{log}"
            )
        time.sleep(_POLL)
