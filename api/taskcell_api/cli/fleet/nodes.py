"""`taskcell fleet init`, `serve` and `worker`."""

import asyncio
import fcntl
import ipaddress
import os
import re
from argparse import Namespace
from importlib.metadata import version
from pathlib import Path

from pydantic import ValidationError

from taskcell.core.errors import BadInput, Conflict
from taskcell.core.home import Home
from taskcell.core.principal import plain_name
from taskcell.core.text import one_line
from taskcell.core.units import parse_size
from taskcell.fleet.access.tokens import Tokens
from taskcell.fleet.database import own_address
from taskcell.fleet.monitoring.json_logs import log_as_json
from taskcell.fleet.nodes.membership import joined, node_id, node_name
from taskcell.fleet.nodes.settings import FleetKey, FleetSettings, load_settings, save_settings
from taskcell.fleet.nodes.worker_node import WorkerNode
from taskcell.fleet.scheduling.capacity import pool_size, worker_room
from taskcell.fleet.scheduling.leases import Host
from taskcell.vm.driver import Driver
from taskcell.vm.launcher import Launcher
from taskcell.vm.select import choose_driver
from taskcell_api.cli.exits import Exit
from taskcell_api.cli.terminal import Terminal
from taskcell_api.server.fleet import serve_fleet
from taskcell_api.server.listening import bound


def init(arguments: Namespace, terminal: Terminal) -> Exit:
    """Run again, it only makes another token, which is how an admin who has lost theirs gets back in."""
    home, name = Home.from_environment(), arguments.admin
    try:
        plain_name(name)
    except ValueError as error:
        raise BadInput(f"--admin: {error}") from None
    known = (home.fleet_settings).exists()
    settings = load_settings(home) if known else _settings_of(arguments)
    if known and (arguments.database or arguments.bucket):
        given = _settings_of(arguments)
        if (given.database, given.bucket) != (settings.database, settings.bucket):
            raise Conflict(f"{home.fleet_settings} says otherwise; edit it, or leave the flags out")
    FleetKey.load_or_create(home)
    with joined(home, settings) as member:
        if not known:
            save_settings(home, settings)
        issued = Tokens(member.engine).bootstrap(name, f"`taskcell fleet init` on {node_name()}")
    terminal.note(
        f"The fleet is set up. Back up {home.keys / 'fleet.key'}: its stored secrets are lost without it.\n"
        "Start `taskcell serve` and `taskcell worker`. This is an admin's token, shown only now:"
    )
    terminal.say(issued.token)
    terminal.answer(issued.model_dump(mode="json"))
    return Exit.OK


def serve(arguments: Namespace, terminal: Terminal) -> Exit:
    if bool(arguments.tls_cert) != bool(arguments.tls_key):
        raise BadInput("give --tls-cert and --tls-key together")
    tls = (Path(arguments.tls_cert), Path(arguments.tls_key)) if arguments.tls_cert else None
    address, port = _address(arguments.listen)
    if not (tls or arguments.insecure_http or address.is_loopback):
        raise BadInput(
            f"tokens and keys would cross the network in the clear at {address}; give --tls-cert and "
            "--tls-key, or --insecure-http if a proxy that you trust ends TLS in front of this node"
        )
    home = Home.from_environment()
    load_settings(home)
    name = node_id(home, node_name())
    log_as_json(name)
    with bound(str(address), port, "--listen") as listener, joined(home) as member:
        asyncio.run(serve_fleet(home, name, member, listener, tls))
    return Exit.OK


def worker(arguments: Namespace, terminal: Terminal, driver: Driver | None = None) -> Exit:
    home, name, (address, port) = (
        Home.from_environment(),
        node_name(arguments.name),
        _address(arguments.listen),
    )
    if arguments.advertise and not re.fullmatch(
        r"[A-Za-z0-9.-]{1,253}|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*", arguments.advertise
    ):
        raise BadInput("--advertise takes a host's name or address, with no port")
    pool = pool_size(arguments.pool)
    load_settings(home)
    memory, disk = _size(arguments.memory, "--memory"), _size(arguments.disk, "--disk")
    _lock(home)
    identity, driver = node_id(home, name), driver or choose_driver(home)
    asyncio.run(Launcher(home, driver).sweep())  # a dead worker's disks must not count against the room
    room = worker_room(home, arguments.runs, arguments.cpus, memory, disk)
    log_as_json(identity)
    with bound(str(address), port, "--listen") as listener, joined(home) as member:
        advertised = arguments.advertise or (
            own_address(member.engine) if address.is_unspecified else address
        )
        host = Host(
            id=identity,
            name=name,
            address=f"{advertised}:{listener.getsockname()[1]}",
            version=version("taskcell"),
            isolation=driver.isolation.name,
            full=driver.isolation.enforcement == "full",
            max_runs=room.runs,
            cpus=room.cpus,
            memory=room.memory,
            disk=room.disk,
            starting=True,
        )
        asyncio.run(WorkerNode(home, member, host, driver, pool).work(listener))
    return Exit.OK


def _settings_of(arguments: Namespace) -> FleetSettings:
    if not (arguments.database and (place := re.fullmatch(r"s3://([^/]+)/?(.*)", arguments.bucket or ""))):
        raise BadInput("give --database postgresql://USER@HOST/NAME and --bucket s3://NAME/PREFIX")
    bucket = {
        "bucket": place[1],
        "prefix": place[2],
        "endpoint": arguments.endpoint,
        "region": arguments.region,
    }
    try:
        return FleetSettings.model_validate({"database": arguments.database, "bucket": bucket})
    except ValidationError as error:
        fault = error.errors()[0]
        raise BadInput(f"{fault['loc'][-1]}: {fault['msg'].removeprefix('Value error, ')}") from None


def _address(text: str) -> tuple[ipaddress.IPv4Address | ipaddress.IPv6Address, int]:
    host, _, port = text.rpartition(":")
    try:
        if re.fullmatch(r"[0-9]{1,5}", port) and int(port) < 65536:
            return ipaddress.ip_address("127.0.0.1" if host == "localhost" else host.strip("[]")), int(port)
    except ValueError:
        pass
    raise BadInput(f"--listen takes an IP address and a port, like 0.0.0.0:7400, not {one_line(text, 60)!r}")


def _size(text: str | None, flag: str) -> int | None:
    try:
        return None if text is None else parse_size(text)
    except ValueError as error:
        raise BadInput(f"{flag}: {error}") from None


def _lock(home: Home) -> None:
    """Until this process ends."""
    try:
        fcntl.flock(
            os.open(home.root / "worker.lock", os.O_RDWR | os.O_CREAT, 0o600), fcntl.LOCK_EX | fcntl.LOCK_NB
        )
    except BlockingIOError:
        raise Conflict(f"{home.root} has a worker already; give a second one its own TASKCELL_HOME") from None
