"""Serves the application on sockets that the caller has bound."""

import asyncio
import os
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp

from taskcell.core.errors import BadInput, TaskcellError
from taskcell.core.visits import MAX_PAYLOAD
from taskcell_api.server.guards.peers import PeerProtocol

_PING = 10.0  # seconds
_LAST_ANSWERS = 10  # seconds that requests in progress get when the server exits
_KEEP_ALIVE = 75  # seconds; longer than a load balancer's usual 60, so that it closes first


class _Uvicorn(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave them to the caller, which may have runs to end first."""
        yield


def bound(address: str, port: int, flag: str) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        listener = socket.create_server((address, port), family=family, backlog=2048)
    except OSError as error:
        cause = os.strerror(error.errno or 0)
        raise TaskcellError(f"cannot listen on {address}:{port}: {cause}; choose another {flag}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # for keystrokes; connections inherit it
    return listener


@asynccontextmanager
async def serving(
    app: ASGIApp, listeners: list[socket.socket], tls: tuple[Path, Path] | None = None
) -> AsyncIterator[None]:
    """`tls` is a certificate's file and its key's."""
    config = uvicorn.Config(
        app,
        http=PeerProtocol,
        ws="websockets-sansio",
        ws_max_size=MAX_PAYLOAD + 1,
        ws_per_message_deflate=False,
        # A ping that cannot be written shows that a visitor has gone, even while its input is not being read.
        # None needs an answer, which would wait behind that input.
        ws_ping_interval=_PING,
        ws_ping_timeout=None,
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_KEEP_ALIVE,
        timeout_graceful_shutdown=_LAST_ANSWERS,
        ssl_certfile=tls[0] if tls else None,
        ssl_keyfile=tls[1] if tls else None,
    )
    try:
        config.load()
    except OSError as error:
        raise BadInput(
            f"cannot use --tls-cert and --tls-key: {error.strerror}; give a PEM chain and its unencrypted key"
        ) from None
    server = _Uvicorn(config)
    answering = asyncio.create_task(server.serve(listeners))
    try:
        yield
    finally:
        server.should_exit = True
        await answering
