"""The local server: the API and a worker in one process, for one user."""

import asyncio
import fcntl
import gc
import logging
import math
import os
import signal
import socket
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from functools import partial
from pathlib import Path

from fastapi import FastAPI
from tenacity import Retrying, retry_if_exception_type, stop_after_delay, wait_fixed

from taskcell.core.errors import TaskcellError
from taskcell.core.home import Home
from taskcell.fleet.monitoring.redaction import RedactingFormatter
from taskcell.fleet.nodes.standalone import standalone
from taskcell.vm.driver import Driver
from taskcell.vm.select import choose_driver
from taskcell_api.server.app import create_app
from taskcell_api.server.backing import Backing
from taskcell_api.server.lifetime import Lifetime, idle_limit
from taskcell_api.server.listening import bound, serving
from taskcell_api.server.loopback import ConsolePorts
from taskcell_api.ssh.hostkey import HostKey
from taskcell_api.transport.inheritance import code_stamp, network_stamp, settings_stamp
from taskcell_api.transport.local_server import LocalServer
from taskcell_api.wire import ServerInfo

logger = logging.getLogger(__name__)


class AlreadyServed(TaskcellError):
    """Another process is this home's server."""


def serve_local(home: Home, driver: Driver | None = None, port: int | None = None) -> None:
    """Serve until stopped. This is a process's whole job: the home stays locked until the process ends.

    With `port` it listens there too, on loopback. No client could start it so again, so it never idles out.
    """
    handler = logging.StreamHandler()
    handler.setFormatter(RedactingFormatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    for package in ("taskcell", "taskcell_api"):
        logging.getLogger(package).setLevel(logging.INFO)
    place = LocalServer(home)
    _lock(place)
    with ExitStack() as stack:
        ports = [] if port is None else [stack.enter_context(bound("127.0.0.1", port, "--port"))]
        asyncio.run(_serve(place, driver, ports))


async def _serve(place: LocalServer, driver: Driver | None, ports: list[socket.socket]) -> None:
    home, idle, code = place.home, math.inf if ports else idle_limit(), code_stamp()
    async with standalone(home, driver or choose_driver(home)) as fleet:
        info = ServerInfo(
            pid=os.getpid(),
            isolation=fleet.host.isolation,
            max_runs=fleet.host.max_runs,
            code=code,
            settings=settings_stamp(home),
            network=network_stamp(home),
            replaceable=driver is None and not ports,
        )
        lifetime = Lifetime(fleet.node.tasks, fleet.node.tokens, info)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, lifetime.stop, number.name)
        ssh_key = partial(HostKey.load_or_create, home.keys)
        console = ConsolePorts(fleet.node.engine, lifetime.note_console)
        backing = Backing(
            **vars(fleet.node),
            authenticate=lifetime.authenticate,
            ssh_key=ssh_key,
            alone=True,
            open_console_port=console.open,
        )
        app = create_app(backing, lifetime.routes())
        async with console, _listening(app, place, ports):
            logger.info("serving as process %d, with %s", info.pid, info.isolation)
            for port in ports:
                logger.info("listening on http://%s:%d, for callers with a token", *port.getsockname())
            stopped_by = await lifetime.until_stopped(idle, Path(place.address))
            # Still answering, so that whoever follows a task sees how it ends.
            await fleet.close(stopped_by)


def _lock(place: LocalServer) -> None:
    place.prepare()
    lock = os.open(place.lock, os.O_RDWR | os.O_CREAT, 0o600)
    # A client holds the lock for an instant when it asks whether there is a server.
    briefly = Retrying(
        retry=retry_if_exception_type(BlockingIOError),
        stop=stop_after_delay(1),
        wait=wait_fixed(0.01),
        reraise=True,
    )
    try:
        briefly(fcntl.flock, lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(lock)
        raise AlreadyServed(f"{place.home.root} has a server already; `taskcell down` stops it") from None
    os.ftruncate(lock, 0)
    os.write(lock, b"%d" % os.getpid())


@asynccontextmanager
async def _listening(app: FastAPI, place: LocalServer, ports: list[socket.socket]) -> AsyncIterator[None]:
    # Through the open folder: if the home is deleted and made again, the new socket is another server's.
    path = Path(place.address)
    path.unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(place.address)
        path.chmod(0o600)
        gc.freeze()  # what is loaded by now stays for good, and no collection need stop to walk it
        try:
            async with serving(app, [listener, *ports]):
                yield
        finally:
            path.unlink(missing_ok=True)
