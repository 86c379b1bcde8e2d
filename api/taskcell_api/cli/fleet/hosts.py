"""`host list`, `host drain`, `host resume` and `host remove`."""

from argparse import Namespace
from collections.abc import Callable

from taskcell.core.errors import TaskcellError
from taskcell.core.units import format_size
from taskcell.fleet.views import HostView
from taskcell_api.cli.exits import Exit
from taskcell_api.cli.listings import counted, print_list, print_one
from taskcell_api.cli.server import connect
from taskcell_api.cli.terminal import Terminal


def list_hosts(arguments: Namespace, terminal: Terminal) -> Exit:
    with connect(terminal) as client:
        hosts = client.hosts.list()
    headings = ("ID", "NAME", "STATE", "RUNS", "CPUS", "MEMORY", "DISK", "ISOLATION", "VERSION", "ADDRESS")
    return print_list(terminal, hosts, headings, _row, "No workers yet. See `taskcell host add --help`.")


def drain(arguments: Namespace, terminal: Terminal) -> Exit:
    with connect(terminal) as client:
        host = client.hosts.drain(arguments.host)
        if arguments.wait and host.state in ("draining", "stopping"):
            terminal.note(
                f"Waiting for {counted(host.sessions, 'run')} on {host.name}; a sandbox counts as one."
            )
            try:
                host = client.hosts.wait_until_drained(host.id)
            except KeyboardInterrupt:
                raise KeyboardInterrupt(f"Stopped waiting. {host.name} goes on draining.") from None
    if arguments.wait and host.state not in ("drained", "stopped", "removed"):
        why = "somebody resumed it" if host.state == "ready" else "its runs are retried elsewhere"
        raise TaskcellError(f"host {host.name} is {host.state}, not drained: {why}")
    left = f", and has {counted(host.sessions, 'run')} left" if host.sessions else ""
    undo = f"`taskcell host resume {arguments.host}` lets it take work again."
    return print_one(terminal, host, f"Host {host.name} is {host.state}{left}. {undo}")


def resume(arguments: Namespace, terminal: Terminal) -> Exit:
    with connect(terminal) as client:
        host = client.hosts.resume(arguments.host)
    later = "" if host.state == "ready" else " It takes work once its worker is back."
    return print_one(terminal, host, f"Host {host.name} is {host.state}.{later}")


def remove(arguments: Namespace, terminal: Terminal) -> Exit:
    with connect(terminal) as client:
        host = client.hosts.remove(arguments.host, distrust=arguments.distrust)
    keys = "withdrawn; give verifiers `taskcell key` again" if arguments.distrust else "still trusted"
    return print_one(terminal, host, f"Host {host.name} is removed. Its keys are {keys}.")


def _row(host: HostView) -> tuple[str, ...]:
    has, held = host.capacity, host.reserved
    return (
        host.id,
        host.name,
        host.state,
        _share(held.runs, has.runs, str),
        _share(held.cpus, has.cpus, str),
        _share(held.memory, has.memory, format_size),
        _share(held.disk, has.disk, format_size),
        f"{host.isolation} ({host.enforcement})",
        host.version,
        host.address or "-",
    )


def _share(reserved: int | None, capacity: int | None, spelt: Callable[[int], str]) -> str:
    return (spelt(reserved) if reserved else "0") + ("" if capacity is None else f"/{spelt(capacity)}")
