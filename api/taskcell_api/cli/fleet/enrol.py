"""`taskcell host add`."""

import os
import re
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from taskcell.core.errors import BadInput
from taskcell.core.home import Home
from taskcell.core.units import parse_duration, parse_size
from taskcell.fleet.scheduling.capacity import pool_size
from taskcell_api.cli.exits import Exit
from taskcell_api.cli.terminal import Terminal
from taskcell_api.enrol import variables
from taskcell_api.enrol.host_keys import HostKeys
from taskcell_api.enrol.installation import Plan, install
from taskcell_api.enrol.login import Destination, log_in
from taskcell_api.enrol.machine import Machine
from taskcell_api.enrol.release import Release
from taskcell_api.enrol.roster import open_roster

_WORKER_FLAGS = ("name", "listen", "advertise", "cpus", "memory", "disk", "runs", "pool")
_SYSTEM_HOSTS = Path("/etc/ssh/ssh_known_hosts")


def add(arguments: Namespace, terminal: Terminal) -> Exit:
    to = Destination.parse(arguments.destination, arguments.port)
    host_keys, prefix = _host_keys(arguments, to), _prefix(arguments)
    plan = Plan(
        variables=variables.chosen(arguments.env or (), os.environ),
        flags=_worker_flags(arguments),
        packages=not arguments.no_packages,
        wait=_quantity("--wait", arguments.wait, parse_duration),
        release=Release.running(_path(arguments.wheel)),
    )
    with (
        open_roster(Home.from_environment()) as fleet,
        log_in(to, host_keys, _path(arguments.identity)) as transport,
    ):
        secrets = (*fleet.secrets, *plan.variables.values())
        machine = Machine(transport, to, prefix, not arguments.no_systemd, secrets)
        installed = install(machine, fleet, plan, terminal.note)

    if arguments.no_systemd:
        terminal.warn("nothing starts this worker again after a crash or a reboot")
    verb = "is back in" if installed.upgraded else "has joined"
    terminal.say(f"{installed.name} {verb} the fleet, with taskcell {plan.release.version}.", "good")
    terminal.answer({"host": installed.name, "release": plan.release.id, "upgraded": installed.upgraded})
    return Exit.OK


def _host_keys(arguments: Namespace, to: Destination) -> HostKeys:
    given = _path(arguments.known_hosts)
    if arguments.fingerprint is not None:
        if given:
            raise BadInput("Give either --fingerprint or --known-hosts, not both.")
        return HostKeys.pinned(arguments.fingerprint)
    if given and not given.exists():
        raise BadInput(f"--known-hosts: there is no file {given}.")
    files = [given] if given else [Path.home() / ".ssh/known_hosts", _SYSTEM_HOSTS]
    return HostKeys.known(files, to.host, to.port)


def _prefix(arguments: Namespace) -> str:
    prefix: str | None = arguments.prefix
    if prefix is None:
        return ""
    if not re.fullmatch(r"(/[\w.+-]+)+/?", prefix, re.ASCII):
        raise BadInput("--prefix must be an absolute path of letters, digits, dots and hyphens.")
    if not arguments.no_systemd:
        raise BadInput("systemd would not find a worker under --prefix. Add --no-systemd, or leave it out.")
    return prefix.rstrip("/")


def _worker_flags(arguments: Namespace) -> dict[str, str]:
    """A mistake here would otherwise show only after the running worker had been stopped."""
    given = {f"--{name}": value for name in _WORKER_FLAGS if (value := getattr(arguments, name)) is not None}
    for flag in given.keys() & {"--memory", "--disk"}:
        _quantity(flag, given[flag], parse_size)
        given[flag] = given[flag].replace(" ", "")
    for flag in given.keys() & {"--cpus", "--runs"}:
        if given[flag] < 1:
            raise BadInput(f"{flag} must be at least 1.")
    if arguments.pool is not None:
        pool_size(arguments.pool)
    if not re.fullmatch(
        r"(localhost|[0-9.]+|\[[0-9a-fA-F:.]+\]):[0-9]{1,5}", given.get("--listen", "[::]:0")
    ):
        raise BadInput("--listen takes an IP address and a port, like 0.0.0.0:7401.")
    flags = {flag: str(value) for flag, value in given.items()}
    variables.check_flags(flags)
    return flags


def _quantity(flag: str, text: str, parse: Callable[[str], float]) -> float:
    try:
        return parse(text)
    except ValueError as error:
        raise BadInput(f"{flag}: {error}.") from None


def _path(text: str | None) -> Path | None:
    return None if text is None else Path(text).expanduser()
