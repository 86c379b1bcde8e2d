"""A fleet's API node. Any number may run, and any of them can answer any request."""

import asyncio
import gc
import logging
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from taskcell.core.home import Home
from taskcell.fleet.access.browser_sessions import erasing_ended_sessions
from taskcell.fleet.nodes.api_node import api_node
from taskcell.fleet.nodes.membership import Member
from taskcell_api.server.app import create_app
from taskcell_api.server.backing import Backing
from taskcell_api.server.guards.peers import authenticate_token
from taskcell_api.server.listening import serving
from taskcell_api.ssh.hostkey import HostKey

_THREADS = 64  # most of them wait for the database or the bucket

logger = logging.getLogger(__name__)


async def serve_fleet(
    home: Home, name: str, member: Member, listener: socket.socket, tls: tuple[Path, Path] | None
) -> None:
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()
    loop.set_default_executor(ThreadPoolExecutor(_THREADS))
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stopping.set)
    async with api_node(home, name, member) as node:
        backing = Backing(
            **vars(node),
            authenticate=partial(authenticate_token, tokens=node.tokens),
            ssh_key=partial(HostKey.from_seed, member.key.derive("ssh host")),
            alone=False,
        )
        app = create_app(backing)
        gc.freeze()  # what is loaded by now stays for good, and no collection need stop to walk it
        async with serving(app, [listener], tls):
            logger.info("listening on %s://%s:%d", "https" if tls else "http", *listener.getsockname()[:2])
            with erasing_ended_sessions(node.engine):
                await stopping.wait()
